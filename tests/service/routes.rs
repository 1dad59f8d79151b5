//! Every route, tried by every kind of caller, on a public repository, a private one and one that doesn't exist.

use std::collections::BTreeSet;

use lockstep_fake_github::{Change, Repository, Visibility};
use lockstep_protocol::{Bisect, Claim, Client, Secret, ToolchainQuery};
use reqwest::Method;
use serde_json::json;

use crate::login::PRIVATE;
use crate::world::samples::{note, suite, workflow};
use crate::world::{BRANCH, Browser, Database, GATE, Visit, World, assert_has, job, pool_token, soon};

const PUBLIC: &str = "example/runtime";

/// Who gets in.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Rule {
    /// Everyone gets this status.
    Open(u16),
    /// It lists what the caller may read.
    List,
    /// Those who may read the repository. To others it is as if there were none.
    Read,
    Dispatch,
    /// A token with the scope `decide`, for the run's repository.
    Decide,
    /// A gatekeeper's token with that scope.
    Operate,
    Session,
    /// A session, with its own CSRF field.
    Form,
    Pool,
    Lease,
}

/// The method, the path, what follows the path, and the rule. A new route needs a line here.
const ROUTES: &[(&str, &str, &str, Rule)] = &[
    ("GET", "/healthz", "", Rule::Open(200)),
    ("GET", "/readyz", "", Rule::Open(200)),
    ("GET", "/runs", "", Rule::List),
    ("GET", "/metrics", "", Rule::Open(200)),
    ("GET", "/style.css", "", Rule::Open(200)),
    ("GET", "/script.js", "", Rule::Open(200)),
    ("GET", "/icon.svg", "", Rule::Open(200)),
    ("GET", "/api/v1/openapi.json", "", Rule::Open(200)),
    ("GET", "/login", "", Rule::Open(303)),
    ("GET", "/login/callback", "", Rule::Open(400)),
    ("POST", "/webhooks/github", "", Rule::Open(401)),
    ("GET", "/", "", Rule::List),
    ("GET", "/api/v1/runs", "", Rule::List),
    ("GET", "/inbox", "", Rule::List),
    ("GET", "/jobs", "", Rule::List),
    ("GET", "/results", "", Rule::List),
    ("GET", "/audit", "", Rule::List),
    ("GET", "/pools", "", Rule::List),
    ("GET", "/trends", "?repository={name}", Rule::Read),
    ("GET", "/api/v1/me", "", Rule::List),
    ("GET", "/api/v1/inbox", "", Rule::List),
    ("GET", "/api/v1/jobs", "", Rule::List),
    ("GET", "/api/v1/tests", "", Rule::List),
    ("GET", "/api/v1/audit", "", Rule::List),
    ("GET", "/api/v1/exceptions", "", Rule::List),
    ("GET", "/api/v1/pools", "", Rule::List),
    ("GET", "/commits", "?repository={name}", Rule::Read),
    ("GET", "/tests", "?repository={name}", Rule::Read),
    ("GET", "/flaky", "?repository={name}", Rule::Read),
    ("GET", "/slow", "?repository={name}", Rule::Read),
    ("GET", "/features", "?repository={name}", Rule::Read),
    ("GET", "/compare", "?repository={name}", Rule::Read),
    ("GET", "/start", "?repository={name}", Rule::Read),
    ("GET", "/bisect", "?repository={name}", Rule::Read),
    ("GET", "/api/v1/trends", "?repository={name}", Rule::Read),
    ("GET", "/api/v1/commits", "?repository={name}", Rule::Read),
    ("GET", "/api/v1/green", "?repository={name}", Rule::Read),
    ("GET", "/api/v1/test-grid", "?repository={name}", Rule::Read),
    ("GET", "/api/v1/flaky-tests", "?repository={name}", Rule::Read),
    ("GET", "/api/v1/slow-tests", "?repository={name}", Rule::Read),
    ("GET", "/api/v1/features", "?repository={name}", Rule::Read),
    ("GET", "/api/v1/feature-changes", "?repository={name}", Rule::Read),
    ("GET", "/api/v1/workflows", "?repository={name}", Rule::Read),
    ("GET", "/test", "?repository={name}&name=a.test", Rule::Read),
    ("GET", "/api/v1/test-history", "?repository={name}&name=a.test", Rule::Read),
    ("GET", "/api/v1/comparison", "?repository={name}&from={commit}&to={commit}", Rule::Read),
    ("GET", "/test-steps/{id}/result", "?name=Suite :: a.test", Rule::Read),
    ("GET", "/api/v1/attempts/{id}/matches", "?text=a", Rule::Read),
    ("GET", "/attempts/{id}", "", Rule::Read),
    ("GET", "/bisections/{id}", "", Rule::Read),
    ("GET", "/api/v1/bisections/{id}", "", Rule::Read),
    ("GET", "/api/v1/attempts/{id}/lines", "", Rule::Read),
    ("GET", "/api/v1/jobs/{id}", "", Rule::Read),
    ("GET", "/api/v1/runs/{id}/features", "", Rule::Read),
    ("GET", "/runs/{id}", "", Rule::Read),
    ("GET", "/test-steps/{id}", "", Rule::Read),
    ("GET", "/never-ran", "?repository={name}", Rule::Read),
    ("GET", "/api/v1/runs/{id}", "", Rule::Read),
    ("GET", "/api/v1/attempts/{id}/log", "", Rule::Read),
    ("GET", "/api/v1/test-steps/{id}/results", "", Rule::Read),
    ("GET", "/api/v1/test-steps/{id}/environment", "", Rule::Read),
    ("GET", "/api/v1/never-ran", "?repository={name}", Rule::Read),
    ("GET", "/api/v1/toolchain", "?repository={name}&of=main&name=default", Rule::Read),
    ("GET", "/api/v1/abi-report", "?repository={name}&from={commit}&to={commit}", Rule::Read),
    ("GET", "/api/v1/repositories/{repository}/trees/{tree}", "", Rule::Read),
    ("POST", "/api/v1/repositories/{repository}/chunks", "", Rule::Read),
    ("POST", "/api/v1/repositories/{repository}/chunks/damaged", "", Rule::Read),
    ("POST", "/api/v1/dispatches", "", Rule::Dispatch),
    ("POST", "/api/v1/bisections", "", Rule::Dispatch),
    ("POST", "/api/v1/imports", "", Rule::Dispatch),
    ("GET", "/api/v1/imports", "?repository={name}", Rule::Read),
    ("POST", "/api/v1/actions/passes", "", Rule::Open(401)),
    ("POST", "/api/v1/actions/records", "", Rule::Open(401)),
    ("GET", "/api/v1/actions/toolchain", "", Rule::Open(401)),
    ("POST", "/api/v1/decisions", "", Rule::Decide),
    ("POST", "/api/v1/holds", "", Rule::Operate),
    ("POST", "/decisions", "", Rule::Form),
    ("POST", "/holds", "", Rule::Form),
    ("POST", "/start", "", Rule::Form),
    ("POST", "/bisect", "", Rule::Form),
    ("GET", "/account", "", Rule::Session),
    ("POST", "/account/tokens", "", Rule::Form),
    ("POST", "/account/tokens/{id}/revoke", "", Rule::Form),
    ("GET", "/api/v1/pool", "", Rule::Pool),
    ("POST", "/api/v1/pool/claims", "", Rule::Pool),
    ("POST", "/api/v1/pool/departures", "", Rule::Pool),
    ("POST", "/api/v1/pool/sickness", "", Rule::Pool),
    ("POST", "/api/v1/lease/heartbeat", "", Rule::Lease),
    ("PUT", "/api/v1/lease/report", "", Rule::Lease),
    ("PUT", "/api/v1/lease/log/{offset}", "", Rule::Lease),
    ("POST", "/api/v1/lease/credentials", "", Rule::Lease),
    ("POST", "/api/v1/lease/image", "", Rule::Lease),
    ("POST", "/api/v1/lease/revision", "", Rule::Lease),
    ("POST", "/api/v1/lease/shard", "", Rule::Lease),
    ("POST", "/api/v1/lease/cache", "", Rule::Lease),
    ("POST", "/api/v1/lease/chunks", "", Rule::Lease),
    ("PUT", "/api/v1/lease/chunks", "", Rule::Lease),
    ("POST", "/api/v1/lease/chunks/damaged", "", Rule::Lease),
    ("POST", "/api/v1/lease/chunks/missing", "", Rule::Lease),
    ("PUT", "/api/v1/lease/trees", "", Rule::Lease),
    ("GET", "/api/v1/lease/trees/{tree}", "", Rule::Lease),
    ("GET", "/api/v1/lease/git/{source}/info/refs", "", Rule::Lease),
    ("POST", "/api/v1/lease/git/{source}/git-upload-pack", "", Rule::Lease),
    // Last, since it ends the sessions.
    ("POST", "/logout", "", Rule::Form),
];

/// A repository, and what stands for each parameter of a path to it.
struct Target {
    name: &'static str,
    values: Vec<(&'static str, String)>,
}

impl Target {
    fn fill(&self, address: &str) -> String {
        let fixed = [("{offset}", "0"), ("{source}", "own"), ("{name}", self.name), ("tokens/{id}", "0")];
        let values = self.values.iter().map(|(key, value)| (*key, value.as_str())).chain(fixed);
        values.fold(address.to_owned(), |address, (key, value)| match key.rsplit_once('/') {
            Some((before, _)) => address.replace(key, &format!("{before}/{value}")),
            None => address.replace(key, value),
        })
    }

    fn new(name: &'static str, numbers: [i64; 6], tree: String, commit: String) -> Self {
        let keys = ["{repository}", "runs/{id}", "attempts/{id}", "test-steps/{id}", "jobs/{id}", "bisections/{id}"];
        let numbers = keys.into_iter().zip(numbers.map(|number| number.to_string()));
        Self { name, values: numbers.chain([("{tree}", tree), ("{commit}", commit)]).collect() }
    }

    /// Runs a build and a test, takes the lease of a last job, and leaves an outsider's PR waiting.
    async fn run(world: &World, repository: &Repository, name: &'static str) -> (Self, Secret) {
        let last = "\n  last: { needs: [build, e2e], runs-on: pvc, steps: [run: 'true'] }";
        let bisection = bisect(world, repository, name).await;
        let jobs = format!("{}{}{last}", crate::toolchains::BUILD, E2E);
        let files = [suite(&[("a", "RUN: true")]), vec![workflow(&jobs), Change::file("NOTES", name)]].concat();
        let commit = repository.commit("main", "A change", &files).await.unwrap();
        let claim = Claim::new("by-hand");
        soon(async { while world.client.claim(&pool_token("pvc"), &claim).await.unwrap().is_none() {} }).await;

        let waiting = repository.open_pull("outsider", "main", "To be approved", &note("a change")).await.unwrap();
        soon(repository.wait_for_check(&waiting.head(), GATE, |_| true)).await;

        repository.grant_read_access("reader");
        repository.grant_read_access("gatekeeper");
        let token = world.log_in("reader").await.token(&["read"], &[name]).await;
        let client = Client::new(&world.url).unwrap().with_token(token.into());
        let query = ToolchainQuery { repository: Some(name.into()), of: "main".into(), name: "default".into() };
        let stored = client.ask(&query).await.unwrap();
        let run = client.run(stored.run.id).await.unwrap();
        let e2e = job(&run, "e2e");
        let numbers =
            [stored.repository.0, stored.run.id.0, e2e.attempts[0].id.0, e2e.tests[0].id.0, e2e.number.0, bisection];
        (Self::new(name, numbers, stored.publication.tree.to_string(), commit), claim.lease)
    }
}

const E2E: &str = "
  e2e:
    needs: build
    runs-on: build
    steps:
      - uses: actions/checkout@v4
      - uses: lockstep/install-toolchain@v1
      - { uses: lockstep/test@v1, with: { suite: e2e, run: lit suite } }";

/// Leaves a bisection, and a decision on record.
async fn bisect(world: &World, repository: &Repository, name: &str) -> i64 {
    let mut commits = Vec::new();
    for text in ["good", "bad"] {
        let jobs = workflow(&format!("{}{E2E}", crate::toolchains::BUILD));
        let files = [suite(&[("a", "RUN: true")]), vec![jobs, Change::file("NOTES", text)]].concat();
        commits.push(repository.commit("main", "A change", &files).await.unwrap());
        soon(repository.wait_for_check(&commits[commits.len() - 1], BRANCH, |check| check.conclusion.is_some())).await;
    }
    repository.grant_write_access("writer");
    let client =
        world.client.clone().with_token(world.log_in("writer").await.token(&["dispatch"], &[name]).await.into());
    let asked = json!({ "test": "a.test", "good": commits[0], "bad": commits[1] });
    client.ask(&serde_json::from_value::<Bisect>(asked).unwrap()).await.unwrap().id.0
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Anonymous,
    Session,
    Token,
    Guess,
    Pool,
    Lease,
}

struct Caller {
    name: &'static str,
    kind: Kind,
    browser: Browser,
    bearer: Option<String>,
    reads_private: bool,
    starts: &'static [&'static str],
}

async fn callers(world: &World, leases: [Secret; 2]) -> Vec<Caller> {
    let plain = |name, kind, bearer: Option<&str>| {
        let (browser, bearer) = (Browser::new(&world.url), bearer.map(str::to_owned));
        Caller { name, kind, browser, bearer, reads_private: false, starts: &[] }
    };
    let mut callers = vec![
        plain("anonymous", Kind::Anonymous, None),
        plain("a guessed token", Kind::Guess, Some("lockstep_guess")),
        plain("a pool", Kind::Pool, Some(pool_token("pvc").expose())),
        plain("a public job", Kind::Lease, Some(leases[0].expose())),
        plain("a private job", Kind::Lease, Some(leases[1].expose())),
    ];
    for login in ["outsider", "reader", "writer", "gatekeeper"] {
        let (browser, reads_private) = (world.log_in(login).await, login != "outsider");
        callers.push(Caller { browser, reads_private, ..plain(login, Kind::Session, None) });
    }
    let (both, public, none): (&[_], &[_], &[_]) = (&[PUBLIC, PRIVATE], &[PUBLIC], &[]);
    for (name, owner, scopes, repositories, reads_private, starts) in [
        ("a token to read", "writer", &["read"][..], both, true, none),
        ("a token to dispatch", "writer", &["dispatch", "decide"], both, false, both),
        ("a token for the public one", "writer", &["read", "dispatch", "decide"], public, false, public),
        ("an outsider's token", "outsider", &["read"], public, false, none),
    ] {
        let token = world.log_in(owner).await.token(scopes, repositories).await;
        callers.push(Caller { reads_private, starts, ..plain(name, Kind::Token, Some(&token)) });
    }
    callers
}

impl Caller {
    async fn call(&self, method: &str, address: &str, rule: Rule, target: &Target) -> Visit {
        let request = self.browser.request(method.parse().unwrap(), &target.fill(address));
        let request = self.bearer.iter().fold(request, |request, token| request.bearer_auth(token));
        // Each body is refused once the caller has been let in, so that the walk changes nothing.
        let mut visit = Visit::of(match rule {
            Rule::Dispatch if address.ends_with("bisections") => {
                let commit = target.fill("{commit}");
                request.json(&json!({ "repository": target.name, "test": "none", "good": commit, "bad": commit }))
            }
            Rule::Dispatch if address.ends_with("imports") => {
                request.json(&json!({ "repository": target.name, "since": "1d" }))
            }
            Rule::Decide => request.json(
                &json!({ "run": target.values[1].1.parse::<i64>().unwrap(), "action": "override", "reason": "r" }),
            ),
            Rule::Operate => request.json(&json!({ "pool": "cuda", "action": "release" })),
            Rule::Dispatch => request.json(&json!({ "repository": target.name, "workflow": "none", "ref": "main" })),
            Rule::Pool if method == "POST" => request.json(&json!({ "worker": "by-hand", "lease": "short" })),
            _ => request,
        })
        .await;
        // The link to log in leads back to the address that was asked for.
        if visit.text.contains("/login?next=") {
            visit.text = visit.text.replace(&format!("next={}", visit.between("/login?next=", "\"")), "");
        }
        visit
    }

    async fn check(&self, method: &str, address: &str, rule: Rule, [public, private, absent]: &[Target; 3]) {
        let call = async |target| self.call(method, address, rule, target).await;
        let (public, private, absent) = (call(public).await, call(private).await, call(absent).await);
        let place = format!("{method} {address} as {}: {public:?}\n{private:?}\n{absent:?}", self.name);
        let statuses = [public.status, private.status, absent.status];
        let is_viewer = matches!(self.kind, Kind::Anonymous | Kind::Session | Kind::Token);
        let is_let_in = |status: &u16| !matches!(status, 401 | 403 | 410 | 500..);
        let is_hidden = (private.status, &private.text) == (absent.status, &absent.text);
        let holds = match rule {
            Rule::Open(status) => statuses == [status; 3] && !public.text.contains(PRIVATE),
            Rule::List | Rule::Read | Rule::Dispatch if !is_viewer => statuses == [401; 3],
            // These have nothing of either repository to show.
            Rule::List if address.ends_with("pools") || address.ends_with("exceptions") => {
                public.status == 200 && (self.reads_private || !public.text.contains(PRIVATE))
            }
            Rule::List => public.status == 200 && public.text.contains(PRIVATE) == self.reads_private,
            Rule::Read if self.reads_private => statuses == [200, 200, 404],
            Rule::Read => statuses == [200, 404, 404] && is_hidden && !private.text.contains(PRIVATE),
            Rule::Dispatch | Rule::Decide | Rule::Operate if self.kind != Kind::Token => statuses == [401; 3],
            Rule::Dispatch | Rule::Decide if self.starts.is_empty() => statuses == [403; 3],
            Rule::Operate => statuses == [403; 3],
            Rule::Decide if self.starts.contains(&PRIVATE) => statuses == [409, 409, 404],
            Rule::Decide => statuses == [409, 404, 404] && is_hidden,
            Rule::Dispatch if self.starts.contains(&PRIVATE) => statuses == [422, 422, 404],
            Rule::Dispatch => statuses == [422, 404, 404] && is_hidden,
            Rule::Session if self.kind == Kind::Session => {
                public.status == 200 && public.text.contains(PRIVATE) == self.reads_private
            }
            Rule::Form if self.kind == Kind::Session => statuses == [403; 3],
            Rule::Pool if self.kind == Kind::Pool => statuses.iter().all(is_let_in),
            Rule::Session | Rule::Form | Rule::Pool => statuses == [401; 3],
            // A job's own repository is the only one whose trees it finds.
            Rule::Lease if self.kind == Kind::Lease && address.ends_with("{tree}") => {
                statuses == if self.name == "a public job" { [200, 404, 404] } else { [404, 200, 404] }
            }
            Rule::Lease if self.kind == Kind::Lease => statuses.iter().all(is_let_in),
            Rule::Lease => statuses == [if self.bearer.is_some() { 410 } else { 401 }; 3],
        };
        assert!(holds, "{rule:?} does not hold for {place}");
    }
}

#[tokio::test]
async fn every_route_lets_in_only_those_whom_its_rule_names() {
    let mut world = World::with(Database::Sqlite, "timing.lease = '1h'").await;
    world.add_worker("build", "").await;
    let private = world.github.create_repository(PRIVATE, Visibility::Private).await.unwrap();
    let (public, public_lease) = Target::run(&world, &world.repository, PUBLIC).await;
    let (private, private_lease) = Target::run(&world, &private, PRIVATE).await;
    let targets = [public, private, Target::new("example/absent", [999; 6], "0".repeat(64), "0".repeat(40))];
    let callers = callers(&world, [public_lease, private_lease]).await;

    // The server lists its paths, and each path names its methods when it refuses another.
    let mut served = BTreeSet::new();
    for path in lockstep_server::paths() {
        let refusal = Visit::of(callers[0].browser.request(Method::TRACE, &targets[0].fill(&path))).await;
        let methods = refusal.header("allow").split(',').filter(|method| *method != "HEAD");
        served.extend(methods.map(|method| format!("{method} {path}")));
    }
    let known = ROUTES.iter().map(|(method, path, ..)| format!("{method} {path}")).collect();
    assert_eq!(Vec::from_iter(served.symmetric_difference(&known)), [""; 0], "ROUTES and the server differ in these");

    answers_fit_the_openapi_document(&world, &targets[0]).await;

    let others_csrf = world.log_in("author").await.csrf().await;
    for (method, path, query, rule) in ROUTES {
        for caller in &callers {
            caller.check(method, &format!("{path}{query}"), *rule, &targets).await;
            if *rule == Rule::Form && caller.kind == Kind::Session {
                let (mut browser, path) = (caller.browser.clone(), targets[0].fill(path));
                assert_eq!(browser.post(&path, &[("csrf", &others_csrf)]).await.status, 403, "{path}");
                assert!(matches!(browser.submit(&path, &[]).await.status, 303 | 400 | 404), "{path}");
            }
        }
    }
    world.finish().await;
}

/// The document has all of the API but the workers' and the store's routes, and describes what is really answered.
async fn answers_fit_the_openapi_document(world: &World, target: &Target) {
    let mut document = world.api("/openapi.json").await;
    for (method, path, query, rule) in ROUTES {
        let is_internal = matches!(rule, Rule::Pool | Rule::Lease | Rule::Open(_)) || path.contains("/repositories/");
        let Some(path) = path.strip_prefix("/api/v1").filter(|_| !is_internal) else { continue };
        let operation = document["paths"][path][method.to_lowercase()].clone();
        assert!(operation["summary"].is_string(), "{path} is not described");
        if *method == "GET" && !path.ends_with("/log") {
            document["allOf"] = json!([operation["responses"]["200"]["content"]["application/json"]["schema"]]);
            let (schema, answer) = (
                jsonschema::draft202012::new(&document).unwrap(),
                world.api(&target.fill(&format!("{path}{query}"))).await,
            );
            assert_eq!(Vec::from_iter(schema.iter_errors(&answer).map(|error| error.to_string())), [""; 0], "{path}");
            assert!(!schema.is_valid(&json!(7)), "{path} is described as anything");
        }
    }
}

#[tokio::test]
async fn a_malformed_request_gets_a_page_or_json_of_our_own() {
    let world = World::start(Database::Sqlite).await;
    let mut browser = Browser::new(&world.url);

    for (path, status, cause) in [
        ("/runs/x", 404, "here is nothing at this address"),
        ("/runs/%ff", 404, "here is nothing at this address"),
        ("/runs/99999999999999999999", 404, "here is nothing at this address"),
        ("/nowhere", 404, "here is nothing at this address"),
        ("/never-ran?runs=x", 400, " is wrong: invalid digit"),
    ] {
        let (page, json) = (browser.get(path).await, browser.get(&format!("/api/v1{path}")).await);
        assert_eq!((page.status, json.status), (status, status), "{path}");
        assert_has(page.header("content-type"), &["text/html"]);
        assert_has(&page.text, &["<h1>", cause]);
        assert_has(&json.text, &["{\"error\":", cause]);
    }
    assert_has(&browser.get("/api/v1/dispatches").await.text, &["{\"error\":", "does not take that method"]);
    world.finish().await;
}

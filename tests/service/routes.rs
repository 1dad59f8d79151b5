//! Every route, tried by every kind of caller, on a public repository, a private one and one that doesn't exist.

use std::collections::BTreeSet;

use lockstep_fake_github::{Change, Repository, Visibility};
use lockstep_protocol::{Claim, Client, Secret, ToolchainQuery};
use reqwest::Method;
use serde_json::json;

use crate::login::PRIVATE;
use crate::world::samples::{note, suite, test_job, workflow};
use crate::world::{Browser, Database, GATE, Visit, World, assert_has, job, pool_token, soon};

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
    Session,
    /// A session, with its own CSRF field.
    Form,
    Pool,
    Lease,
}

/// The method, the path, what follows the path, and the rule. A new route needs a line here.
const ROUTES: &[(&str, &str, &str, Rule)] = &[
    ("GET", "/healthz", "", Rule::Open(200)),
    ("GET", "/metrics", "", Rule::Open(200)),
    ("GET", "/style.css", "", Rule::Open(200)),
    ("GET", "/login", "", Rule::Open(303)),
    ("GET", "/login/callback", "", Rule::Open(400)),
    ("POST", "/webhooks/github", "", Rule::Open(401)),
    ("GET", "/", "", Rule::List),
    ("GET", "/api/v1/runs", "", Rule::List),
    ("GET", "/approvals", "", Rule::List),
    ("GET", "/api/v1/approvals", "", Rule::List),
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
    ("GET", "/account", "", Rule::Session),
    ("POST", "/account/tokens", "", Rule::Form),
    ("POST", "/account/tokens/{id}/revoke", "", Rule::Form),
    ("GET", "/api/v1/pool", "", Rule::Pool),
    ("POST", "/api/v1/pool/claims", "", Rule::Pool),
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

    fn new(name: &'static str, numbers: [i64; 4], tree: String, commit: String) -> Self {
        let keys = ["{repository}", "runs/{id}", "attempts/{id}", "test-steps/{id}"];
        let numbers = keys.into_iter().zip(numbers.map(|number| number.to_string()));
        Self { name, values: numbers.chain([("{tree}", tree), ("{commit}", commit)]).collect() }
    }

    /// Runs a build and a test, takes the lease of a last job, and leaves an outsider's PR waiting.
    async fn run(world: &World, repository: &Repository, name: &'static str) -> (Self, Secret) {
        let last = "\n  last: { needs: [build, e2e], runs-on: pvc, steps: [run: 'true'] }";
        let jobs = format!("{}{}{last}", crate::toolchains::BUILD, test_job("e2e", "build", "run: lit suite"));
        let files = [suite(&[("a", "RUN: true")]), vec![workflow(&jobs), Change::file("NOTES", name)]].concat();
        let commit = repository.commit("main", "A change", &files).await.unwrap();
        let claim = Claim { worker: "by-hand".to_owned(), lease: Secret::random() };
        soon(async { while world.client.claim(&pool_token("pvc"), &claim).await.unwrap().is_none() {} }).await;

        let waiting = repository.open_pull("outsider", "main", "To be approved", &note("a change")).await.unwrap();
        soon(repository.wait_for_check(&waiting.head(), GATE, |_| true)).await;

        repository.grant_read_access("reader");
        repository.grant_read_access("gatekeeper");
        repository.grant_write_access("writer");
        let token = world.log_in("reader").await.token(&["read"], &[name]).await;
        let client = Client::new(&world.url).unwrap().with_token(token.into());
        let query = ToolchainQuery { repository: Some(name.into()), of: "main".into(), name: "default".into() };
        let stored = client.ask(&query).await.unwrap();
        let run = client.run(stored.run.id).await.unwrap();
        let e2e = job(&run, "e2e");
        let numbers = [stored.repository.0, stored.run.id.0, e2e.attempts[0].id.0, e2e.tests[0].id.0];
        (Self::new(name, numbers, stored.publication.tree.to_string(), commit), claim.lease)
    }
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
        ("a token to dispatch", "writer", &["dispatch"], both, false, both),
        ("a token for the public one", "writer", &["read", "dispatch"], public, false, public),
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
            Rule::List => public.status == 200 && public.text.contains(PRIVATE) == self.reads_private,
            Rule::Read if self.reads_private => statuses == [200, 200, 404],
            Rule::Read => statuses == [200, 404, 404] && is_hidden && !private.text.contains(PRIVATE),
            Rule::Dispatch if self.kind != Kind::Token => statuses == [401; 3],
            Rule::Dispatch if self.starts.is_empty() => statuses == [403; 3],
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
    let targets = [public, private, Target::new("example/absent", [999; 4], "0".repeat(64), "0".repeat(40))];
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

#[tokio::test]
async fn a_malformed_request_gets_a_page_or_json_of_our_own() {
    let world = World::start(Database::Sqlite).await;
    let mut browser = Browser::new(&world.url);

    for (path, status, cause) in [
        ("/runs/x", 404, "there is nothing at this address"),
        ("/runs/%ff", 404, "there is nothing at this address"),
        ("/runs/99999999999999999999", 404, "there is nothing at this address"),
        ("/nowhere", 404, "there is nothing at this address"),
        ("/never-ran?runs=x", 400, "the request is malformed: runs"),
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

//! Logging in and out, and what a session then shows.

use lockstep_fake_github::{Fault, Membership, Repository, Visibility};
use sqlx::Connection;

use crate::world::samples::workflow;
use crate::world::{BRANCH, Browser, Database, World, assert_has, soon};

pub const PRIVATE: &str = "example/unreleased";
/// So that a story need not wait for a change of rights to show.
pub const ASK_EACH_TIME: &str = "timing.rights = '0s'";

/// A private repository whose one run is titled "A secret of <name>", and waits for a worker.
pub async fn private_repository(world: &World, name: &str) -> Repository {
    let repository = world.github.create_repository(name, Visibility::Private).await.unwrap();
    let files = [workflow(crate::toolchains::BUILD), lockstep_fake_github::Change::file("NOTES", name)];
    let commit = repository.commit("main", &format!("A secret of {name}"), &files).await.unwrap();
    soon(repository.wait_for_check(&commit, BRANCH, |_| true)).await;
    repository
}

async fn a_reader_logs_in_from_a_private_runs_page_and_out_again(database: Database) {
    let world = World::start(database).await;
    private_repository(&world, PRIVATE).await.grant_read_access("reader");
    let mut browser = Browser::new(&world.url);

    let hidden = browser.get("/runs/1").await;
    assert_eq!(hidden.status, 404);
    assert_has(&hidden.text, &["href=\"/login?next=%2Fruns%2F1\""]);
    let back = browser.authorize("reader", "%2Fruns%2F1").await;
    let arrival = browser.get(&back).await;

    assert_eq!(arrival.header("location"), format!("{}/runs/1", world.url));
    assert_has(arrival.header("set-cookie"), &["lockstep-session=", "HttpOnly", "SameSite=Lax", "Max-Age=604800"]);
    let page = browser.get("/runs/1").await;
    assert_has(&page.text, &["A secret of", ">reader</a>", "Log out"]);
    assert_eq!(page.header("cache-control"), "no-store");
    assert_has(&browser.get("/").await.text, &["A secret of"]);

    let mut copy = browser.clone();
    assert_eq!(browser.submit("/logout", &[]).await.status, 303);
    assert!(browser.cookies.is_empty());
    assert_eq!(copy.get("/runs/1").await.status, 404);
    world.finish().await;
}

on_both_databases!(a_reader_logs_in_from_a_private_runs_page_and_out_again);

#[tokio::test]
async fn a_login_ends_only_in_the_browser_that_began_it_and_only_on_this_site() {
    let world = World::start(Database::Sqlite).await;
    let (mut first, mut second) = (Browser::new(&world.url), Browser::new(&world.url));
    let (back, others) = (first.authorize("author", "/").await, second.authorize("gatekeeper", "/").await);

    for mut stranger in [Browser::new(&world.url), second.clone()] {
        assert_has(&stranger.get(&back).await.text, &["began in another browser"]);
    }
    // A code that has leaked fits no other browser's verifier.
    let ((code, _), (_, state)) = (others.split_once('&').unwrap(), back.split_once('&').unwrap());
    assert_has(&first.get(&format!("{code}&{state}")).await.text, &["bad_verification_code"]);
    assert_has(&first.get(&format!("/login/callback?error=access_denied&{state}")).await.text, &["turned down"]);
    assert_eq!(first.get("/account").await.status, 401);
    assert_eq!(first.clone().get(&back).await.status, 303);
    assert_eq!(first.get(&back).await.status, 403, "a code serves once");

    for (next, path) in [("https://else.example", "/"), ("@else.example", "/"), ("//x", "//x"), ("/%0d%0aa:b", "/")] {
        let back = first.authorize("author", next).await;
        assert_eq!(first.get(&back).await.header("location"), format!("{}{path}", world.url));
    }
    world.finish().await;
}

#[tokio::test]
async fn behind_tls_the_cookies_are_bound_to_the_host() {
    let world = World::with(Database::Sqlite, "public_url = 'https://ci.example.org/'").await;
    world.github.add_callback_url("https://ci.example.org/login/callback");
    let mut browser = Browser::new(&world.url);

    let back = browser.authorize("author", "/").await;

    assert_has(browser.get(&back).await.header("set-cookie"), &["__Host-lockstep-session=", "Secure", "Path=/"]);
    assert_eq!(browser.get("/account").await.status, 200);
    world.finish().await;
}

#[tokio::test]
async fn the_database_holds_no_secret_of_a_session_or_a_token_and_both_expire() {
    let world = World::start(Database::Postgres).await;
    private_repository(&world, PRIVATE).await.grant_read_access("reader");
    let mut browser = world.log_in("reader").await;
    let token = browser.token(&["read"], &[PRIVATE]).await;
    let client = world.client.clone().with_token(token.clone().into());
    let mut database = sqlx::PgConnection::connect(world.database_url()).await.unwrap();

    let select = "SELECT concat(people, sessions, api_tokens) FROM people, sessions, api_tokens";
    let rows: String = sqlx::query_scalar(select).fetch_one(&mut database).await.unwrap();
    for secret in [&browser.cookies["lockstep-session"], &token["lockstep_".len()..], "ghu_"] {
        assert!(!rows.contains(secret), "{rows}");
    }
    assert_eq!(client.runs().await.unwrap().len(), 1);
    let age = "UPDATE sessions SET expires_at = expires_at - 7 * 86400000::BIGINT;
               UPDATE api_tokens SET expires_at = expires_at - 30 * 86400000::BIGINT";
    sqlx::raw_sql(age).execute(&mut database).await.unwrap();

    assert_eq!(browser.get("/account").await.status, 401);
    assert_has(&client.runs().await.unwrap_err().to_string(), &["401", "expired"]);
    world.finish().await;
}

#[tokio::test]
async fn roles_follow_permissions_and_teams_and_not_a_login_that_has_changed_hands() {
    let world = World::with(Database::Sqlite, ASK_EACH_TIME).await;
    let private = private_repository(&world, PRIVATE).await;
    let mut browser = world.log_in("member").await;
    let mut role = async || {
        let page = browser.get("/account").await;
        page.text.contains(PRIVATE).then(|| page.between(&format!("{PRIVATE}</td><td>"), "<").to_owned())
    };

    assert_eq!(role().await, None);
    private.grant_read_access("member");
    assert_eq!(role().await.unwrap(), "reader");
    private.grant_write_access("member");
    world.github.set_team_member("example", "gatekeepers", "member", Membership::Pending);
    assert_eq!(role().await.unwrap(), "writer");
    world.github.set_team_member("example", "gatekeepers", "member", Membership::Active);
    assert_eq!(role().await.unwrap(), "gatekeeper");
    private.revoke_access("member");
    assert_eq!(role().await, None, "a team alone opens no repository");

    world.github.rename_user("member", "former-member");
    private.grant_write_access("member");
    assert_eq!(role().await, None);
    world.finish().await;
}

#[tokio::test]
async fn github_is_asked_once_for_many_requests_and_its_silence_opens_nothing() {
    let world = World::start(Database::Sqlite).await;
    private_repository(&world, PRIVATE).await.grant_read_access("reader");
    let mut browser = world.log_in("reader").await;
    let questions = || world.github.calls().iter().filter(|call| call.path.ends_with("/reader/permission")).count();

    world.github.fail(Fault::status(502).on("/reader/permission").times(1));
    assert_eq!(browser.get("/runs/1").await.status, 404);
    for path in ["/runs/1", "/", "/api/v1/runs/1"] {
        assert_has(&browser.get(path).await.text, &["A secret of"]);
    }

    assert_eq!(questions(), 2);
    world.finish().await;
}

#[tokio::test]
async fn githubs_news_of_a_team_or_a_revoked_login_counts_at_once() {
    let world = World::with(Database::Sqlite, "timing.rights = '1h'").await;
    private_repository(&world, PRIVATE).await.grant_read_access("gatekeeper");
    let (mut browser, mut other) = (world.log_in("gatekeeper").await, world.log_in("author").await);
    assert_has(&browser.get("/account").await.text, &["<td>gatekeeper</td>"]);

    world.github.remove_team_member("example", "gatekeepers", "gatekeeper").await;
    soon(async { while browser.get("/account").await.text.contains("<td>gatekeeper</td>") {} }).await;
    assert_has(&browser.get("/account").await.text, &["<td>reader</td>"]);
    world.github.revoke_authorization("gatekeeper").await;
    soon(async { while browser.get("/account").await.status != 401 {} }).await;

    assert_eq!(other.get("/account").await.status, 200);
    world.finish().await;
}

#[tokio::test]
async fn two_installations_on_one_server_see_nothing_of_each_other() {
    let policy = |owner| format!("{{ repository = '{owner}/*', gatekeepers = '{owner}/gatekeepers' }}");
    let mut world =
        World::with(Database::Sqlite, &format!("policy = [{}, {}]", policy("example"), policy("rival"))).await;
    world.add_worker("build", "").await;
    let mut sides = Vec::new();
    for (name, login) in [("example/compiler", "ours"), ("rival/compiler", "theirs")] {
        let repository = private_repository(&world, name).await;
        repository.grant_write_access(login);
        let mut browser = world.log_in(login).await;
        let client = world.client.clone().with_token(browser.token(&["read", "dispatch"], &[name]).await.into());
        let head = client.runs().await.unwrap().remove(0).head;
        soon(repository.wait_for_check(head.as_str(), BRANCH, |check| check.conclusion.is_some())).await;
        let query = lockstep_protocol::ToolchainQuery {
            repository: Some(name.into()),
            of: "main".into(),
            name: "default".into(),
        };
        sides.push((name, browser, client.ask(&query).await.unwrap(), client));
    }

    for (own, other) in [(0, 1), (1, 0)] {
        let ((name, browser, mine, client), (other, _, theirs, _)) = (&sides[own], &sides[other]);
        let mut browser = browser.clone();
        assert_eq!(&mine.run.repository, name);
        assert_eq!(client.runs().await.unwrap().len(), 1);
        for path in ["/", "/account", "/api/v1/runs", "/never-ran?repository=none/such"] {
            let text = browser.get(path).await.text;
            assert!(text.contains(name) && !text.contains(other), "{path}: {text}");
        }
        let tree = |repository, tree| format!("/api/v1/repositories/{repository}/trees/{tree}");
        assert_eq!(browser.get(&tree(mine.repository, mine.publication.tree)).await.status, 200);
        for path in [
            format!("/runs/{}", theirs.run.id),
            format!("/api/v1/toolchain?repository={name}&of=run:{}&name=default", theirs.run.id),
            tree(theirs.repository, theirs.publication.tree),
            tree(mine.repository, theirs.publication.tree),
        ] {
            assert_eq!(browser.get(&path).await.status, 404, "{path}");
        }
        let start = serde_json::json!({ "repository": other, "workflow": "ci", "ref": "main" });
        assert_has(
            &client
                .ask(&serde_json::from_value::<lockstep_protocol::Dispatch>(start).unwrap())
                .await
                .unwrap_err()
                .to_string(),
            &["404"],
        );
    }
    world.finish().await;
}

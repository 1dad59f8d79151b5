//! Tokens that people make for their scripts.

use serde_json::json;

use crate::login::{ASK_EACH_TIME, PRIVATE, private_repository};
use crate::world::{BRANCH, Database, Process, World, assert_has, lockstep, soon};

async fn a_token_opens_a_private_repository_to_the_commands_until_it_is_revoked(database: Database) {
    let mut world = World::start(database).await;
    world.add_worker("build", "").await;
    let private = private_repository(&world, PRIVATE).await;
    private.grant_read_access("reader");
    let mut browser = world.log_in("reader").await;
    let token = browser.token(&["read"], &[PRIVATE]).await;
    let head = world.client.clone().with_token(token.clone().into()).runs().await.unwrap().remove(0).head;
    soon(private.wait_for_check(head.as_str(), BRANCH, |check| check.conclusion.is_some())).await;
    let run = async |arguments: &[&str], token: &str| {
        let mut command = lockstep(arguments);
        command.env("LOCKSTEP_REPOSITORY", PRIVATE);
        command.env("LOCKSTEP_SERVER", &world.url).env("XDG_CACHE_HOME", world.path("cache"));
        Process::start("command", command.env("LOCKSTEP_API_TOKEN", token)).end().await
    };
    let (fetch, report) = (["toolchain", "fetch", "main"], ["abi", "report", head.as_str(), head.as_str()]);

    assert_has(&run(&fetch, &format!("{token}\r\n")).await.stdout, &["export PATH="]);
    assert_has(&run(&report, &token).await.stdout, &["commits 0"]);
    assert_has(&run(&fetch, "").await.stderr, &["the repositories that you may see"]);

    let page = browser.get("/account").await;
    assert!(!page.text.contains(&token));
    let revoke = format!("/account/tokens/{}", page.between("action=\"/account/tokens/", "\""));
    assert_eq!(world.log_in("author").await.submit(&revoke, &[]).await.status, 404);
    assert_eq!(run(&report, &token).await.code, Some(0));
    assert_eq!(browser.submit(&revoke, &[]).await.status, 303);
    assert_has(&run(&report, &token).await.stderr, &["revoked", "/account"]);
    world.finish().await;
}

on_both_databases!(a_token_opens_a_private_repository_to_the_commands_until_it_is_revoked);

#[tokio::test]
async fn a_token_has_no_more_rights_than_its_owner_has_now() {
    let world = World::with(Database::Sqlite, ASK_EACH_TIME).await;
    let private = private_repository(&world, PRIVATE).await;
    private.grant_write_access("member");
    let mut browser = world.log_in("member").await;
    let client = world.client.clone().with_token(browser.token(&["read", "dispatch"], &[PRIVATE]).await.into());
    let start: lockstep_protocol::Dispatch =
        serde_json::from_value(json!({ "workflow": "ci", "ref": "main" })).unwrap();
    let refusal = async || client.ask(&start).await.unwrap_err().to_string();
    assert_has(&refusal().await, &["lacks `workflow_dispatch`"]);

    private.grant_read_access("member");
    assert_has(&refusal().await, &["403", "needs write access"]);
    assert_has(&browser.ask_for_token(&["dispatch"], &[PRIVATE]).await.text, &["needs write access"]);
    assert_eq!(client.runs().await.unwrap().len(), 1);

    private.revoke_access("member");
    assert!(!refusal().await.contains(PRIVATE));
    assert!(client.runs().await.unwrap().is_empty());
    world.finish().await;
}

#[tokio::test]
async fn a_form_that_asks_for_too_much_or_too_little_makes_no_token() {
    let world = World::start(Database::Sqlite).await;
    private_repository(&world, PRIVATE).await.grant_read_access("reader");
    private_repository(&world, "example/hidden").await.grant_read_access("insider");
    let hidden = world.log_in("insider").await.box_of("example/hidden").await;
    let mut browser = world.log_in("reader").await;
    let own = browser.box_of(PRIVATE).await;
    let good = [("name", "<b>mine</b>"), ("days", "366"), ("scope", "read"), ("repository", &own)];

    for (field, value, cause) in [
        ("name", Some(" "), "needs a name"),
        ("name", Some("a\0b"), "needs a name"),
        ("days", Some("367"), "from 1 to 366 days"),
        ("days", Some("-1"), "from 1 to 366 days"),
        ("scope", Some("admin"), "A scope is"),
        ("scope", None, "at least one scope"),
        ("repository", None, "one repository"),
        ("repository", Some(&hidden), "or you may not see it"),
        ("repository", Some("99"), "or you may not see it"),
    ] {
        let others = good.into_iter().filter(|(name, _)| *name != field);
        let fields: Vec<_> = others.chain(value.map(|value| (field, value))).collect();
        assert_has(&browser.submit("/account/tokens", &fields).await.text, &[cause]);
    }

    assert_has(&browser.get("/account").await.text, &["You have none."]);
    assert_has(&browser.submit("/account/tokens", &good).await.text, &["&lt;b&gt;mine", "LOCKSTEP_API_TOKEN="]);
    world.finish().await;
}

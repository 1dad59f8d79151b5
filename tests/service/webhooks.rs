//! What arrives at the webhook's route, and that nothing acknowledged is lost.

use hmac::{Hmac, Mac};
use lockstep_fake_github::{Fault, Visibility, WebhookFormat};

use crate::world::samples::{note, pull_workflow, workflow};
use crate::world::{Database, GATE, World, assert_has, http, soon};

/// Ends at once, with no worker.
const JOB: &str = " { a: { if: 'false', runs-on: build, steps: [run: 'true'] } }";

async fn post(world: &World, event: &str, secret: Option<&str>, body: Vec<u8>) -> (u16, String) {
    let mut request = http().post(format!("{}/webhooks/github", world.url));
    if let Some(secret) = secret {
        let signature = Hmac::<sha2::Sha256>::new_from_slice(secret.as_bytes()).unwrap().chain_update(&body).finalize();
        request = request.header("X-Hub-Signature-256", format!("sha256={}", hex::encode(signature.into_bytes())));
    }
    let response =
        request.header("X-GitHub-Event", event).header("X-GitHub-Delivery", "by-hand").body(body).send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

#[tokio::test]
async fn a_bad_delivery_is_answered_with_its_cause_and_does_not_spoil_a_good_one() {
    let world = World::start(Database::Sqlite).await;
    world.github.hold_webhooks();
    let commit = world.commit(&[workflow(JOB)]).await;
    let mut push = world.github.take_held_webhooks().remove(0).body;
    let (secret, good) = (world.github.app().webhook_secret, push.to_string());

    for (event, secret, body, status, cause) in [
        ("push", None, &*good, 401, "X-Hub-Signature-256 is missing"),
        ("push", Some("another secret"), &good, 401, "does not match the body"),
        ("push", Some(&*secret), "{\"ref\": ", 400, "the body is not JSON: EOF while parsing"),
        ("push", Some(&secret), &"[".repeat(100_000), 400, "recursion limit"),
        ("push", Some(&secret), "{}", 400, "missing field `ref`"),
        ("push", Some(&secret), &good.replace(&commit, "--upload-pack=x"), 400, "is not a commit's SHA"),
        ("a_new_kind_of_event", Some(&secret), "{}", 200, "Ignored"),
    ] {
        let answer = post(&world, event, secret, body.into()).await;
        assert_eq!(answer.0, status, "{}", answer.1);
        assert_has(&answer.1, &[cause]);
    }
    assert!(world.client.runs().await.unwrap().is_empty());

    push["a_large_new_field"] = "x".repeat(5 << 20).into();
    assert_eq!(post(&world, "push", Some(&secret), push.to_string().into()).await, (202, "Stored.\n".to_owned()));
    world.trunk_passes(&commit).await;
    world.finish().await;
}

#[tokio::test]
async fn news_of_an_installation_makes_the_server_look_at_its_repositories_at_once() {
    let world = World::start(Database::Sqlite).await;
    world.commit(&[pull_workflow(JOB)]).await;
    world.github.hold_webhooks();
    let unannounced = world.open(&note("opened before the App was let in")).await;

    let (secret, body) = (world.github.app().webhook_secret, r#"{ "action": "added" }"#);
    assert_eq!(post(&world, "installation_repositories", Some(&secret), body.into()).await.0, 202);

    world.check(&unannounced.head(), GATE).await;
    world.finish().await;
}

#[tokio::test]
async fn a_hook_may_send_forms() {
    let world = World::start(Database::Sqlite).await;
    world.github.set_webhook_format(WebhookFormat::Form);

    world.gate(&world.try_out(&[pull_workflow(JOB)]).await, "success").await;
    world.finish().await;
}

#[tokio::test]
async fn a_repository_that_no_policy_covers_runs_nothing() {
    let world = World::start(Database::Sqlite).await;
    let stranger = world.github.create_repository("stranger/project", Visibility::Public).await.unwrap();

    stranger.commit("main", "Use their machines", &[workflow(JOB)]).await.unwrap();

    let answer = world.github.webhooks().pop().unwrap().response.unwrap();
    assert_has(&answer.text, &["no [[policy]]", "stranger/project"]);
    assert!(world.client.runs().await.unwrap().is_empty());
    world.finish().await;
}

async fn an_acknowledged_webhook_survives_an_outage_and_a_crash(database: Database) {
    let mut world = World::start(database).await;
    world.github.fail(Fault::status(503));
    let pull = world.try_out(&[pull_workflow(JOB)]).await;
    assert_eq!(world.github.webhooks().pop().unwrap().response.unwrap().status, 202);
    // More failures than any delivery has tries: an outage doesn't use them up.
    soon(world.github.wait_for_faults(30)).await;

    world.server.kill().await;
    world.github.recover();
    world.restart_server().await;

    world.gate(&pull, "success").await;
    world.finish().await;
}

async fn doubled_and_reordered_deliveries_leave_one_run_of_the_newest_commit(database: Database) {
    let world = World::start(database).await;
    world.commit(&[pull_workflow(JOB)]).await;
    world.github.hold_webhooks();
    let pull = world.open(&note("first")).await;
    pull.push("Second", &note("second")).await.unwrap();
    pull.push("Third", &note("third")).await.unwrap();
    let held = world.github.take_held_webhooks();

    for webhook in held.iter().rev().chain(&held) {
        assert_eq!(world.github.deliver(webhook).await.unwrap().status, 202);
    }

    world.catch_up(&pull).await;
    world.gate(&pull, "success").await;
    let heads: Vec<_> = world.client.runs().await.unwrap().iter().map(|run| run.head.to_string()).collect();
    assert_eq!(heads, [pull.head()]);
    world.finish().await;
}

#[tokio::test]
async fn a_commit_that_cannot_be_fetched_says_so_on_its_gate() {
    let world = World::start(Database::Sqlite).await;
    world.commit(&[pull_workflow(JOB)]).await;
    world.github.fail(Fault::status(500).on(".git/"));

    let pull = world.open(&note("unreachable")).await;

    assert_has(&world.gate(&pull, "failure").await.summary, &["could not fetch", "git fetch failed", "500"]);
    world.github.recover();
    pull.push("Again", &note("reachable")).await.unwrap();
    world.gate(&pull, "success").await;
    world.finish().await;
}

on_both_databases!(
    an_acknowledged_webhook_survives_an_outage_and_a_crash,
    doubled_and_reordered_deliveries_leave_one_run_of_the_newest_commit,
);

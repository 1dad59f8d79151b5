//! The inbox, decisions from the API, and the audit.

use serde_json::json;

use crate::abi::with_baseline;
use crate::world::samples::{loader, note, test, tested, workflow};
use crate::world::{Database, World, assert_has, blocking, column, job, jobs, soon};

async fn the_inbox_has_what_waits_on_me_oldest_first_until_it_is_decided(database: Database) {
    let world = with_baseline(database, "").await;
    let breaks = world.open(&[loader(&["urInit"])]).await;
    world.gate(&breaks, "action_required").await;
    let outsiders = world.open_by_outsider(&note("hello")).await;
    let own = world.open_by_member("gatekeeper", &[loader(&["urInit", "urFinish"])]).await;
    world.gate(&own, "action_required").await;
    let (gatekeeper, author) = (world.person("gatekeeper").await, world.person("author").await);

    let inbox = gatekeeper.get("/inbox").await;
    assert_eq!(column(&inbox["items"], "/waits_for"), json!(["decision", "approval"]));
    assert_eq!(column(&gatekeeper.get("/inbox?all=true").await["items"], "/run/pull"), json!([1, 2, 3]));

    let (run, one) = (&inbox["items"][0]["run"]["id"], &inbox["items"][0]["findings"][0]);
    let asked = json!({ "run": run, "action": "override", "reason": "agreed", "findings": [one["fingerprint"]] });
    assert_has(&author.refusal("/decisions", &asked).await, &["409", "Only members of the team"]);
    assert_has(
        &gatekeeper.refusal("/decisions", &json!({ "run": run, "action": "override" })).await,
        &["`reason` is missing"],
    );
    let mistyped = json!({ "run": run, "action": "override", "reason": "agreed", "findings": ["72b7"] });
    assert_has(
        &gatekeeper.refusal("/decisions", &mistyped).await,
        &["Name one finding", one["fingerprint"].as_str().unwrap()],
    );
    let too_early = json!({ "run": run, "action": "override", "reason": "agreed", "seen_at": "2020-01-01T00:00:00Z" });
    assert_has(&gatekeeper.refusal("/decisions", &too_early).await, &["was found after"]);
    let entry = gatekeeper.post("/decisions", &asked).await;
    assert_eq!(entry["subjects"], json!([format!("abi-break {}", one["subject"].as_str().unwrap())]));
    assert_eq!(blocking(&world.run(&breaks.head()).await).len(), 1);
    assert_has(&soon(breaks.wait_for_reply(0)).await.body, &["Recorded as decision 1", "agreed"]);

    gatekeeper.post("/decisions", &json!({ "run": run, "action": "override", "reason": "this too" })).await;
    gatekeeper.post("/decisions", &json!({ "run": inbox["items"][1]["run"]["id"], "action": "approve" })).await;
    world.gate_turns(&breaks, "success").await;
    world.gate_turns(&outsiders, "success").await;
    own.close().await.unwrap();
    world.catch_up(&own).await;
    assert_eq!(world.api("/inbox").await["items"], json!([]));

    assert_eq!(
        column(&world.api("/audit").await["items"], "/action"),
        json!(["refused", "approve", "override", "override"])
    );
    for (filter, ids) in [
        ("actor=GateKeeper&pull=1", json!([2, 1])),
        ("action=approve", json!([3])),
        ("text=AGREED", json!([1])),
        ("until=1d", json!([])),
    ] {
        assert_eq!(column(&world.api(&format!("/audit?{filter}")).await["items"], "/id"), ids, "{filter}");
    }
    assert_eq!(world.api("/audit?limit=3").await["next"], "2");
    world.finish().await;
}

#[tokio::test]
async fn a_decision_on_a_run_that_a_push_has_replaced_is_refused_whatever_it_is() {
    let world = with_baseline(Database::Sqlite, "").await;
    let pull = world.open_by_outsider(&note("harmless")).await;
    let (seen, gatekeeper) = (world.run(&pull.head()).await.summary.id, world.person("gatekeeper").await);

    // The server has not even heard of this push.
    world.github.hold_webhooks();
    pull.push("Not harmless", &note("other")).await.unwrap();
    for has_heard in [false, true] {
        for action in ["approve", "override", "waive_test", "waive_pool", "revoke", "retry", "refresh", "cancel"] {
            let asked = json!({ "run": seen, "action": action, "reason": "r", "subject": (action != "revoke").then_some("cuda"), "until": "1d" });
            assert_has(&gatekeeper.refusal("/decisions", &asked).await, &["has moved on"]);
        }
        for webhook in world.github.take_held_webhooks().iter().filter(|_| !has_heard) {
            world.github.deliver(webhook).await.unwrap();
            world.gate(&pull, "action_required").await;
        }
    }
    assert_eq!(world.api("/audit").await["items"], json!([]));
    world.finish().await;
}

async fn a_pull_request_that_is_red_for_a_full_disk_waits_and_its_waiver_outlives_it_until_revoked(database: Database) {
    let mut world = World::start(database).await;
    world.add_worker("cuda", "").await;
    world.trunk_passes(&world.commit(&tested(&[("t", "RUN: true")])).await).await;
    let (unlucky, faulty) =
        (world.open(&[test("t", "RUN: cp %s /dev/full")]).await, world.open(&[test("t", "RUN: false")]).await);
    world.gate(&unlucky, "failure").await;
    world.gate(&faulty, "failure").await;
    let gatekeeper = world.person("gatekeeper").await;
    let inbox = gatekeeper.get("/inbox").await;
    assert_eq!(
        (column(&inbox["items"], "/run/pull"), &inbox["items"][0]["waits_for"]),
        (json!([1]), &json!("unrelated"))
    );

    let run = &inbox["items"][0]["run"]["id"];
    let waiver =
        json!({ "run": run, "action": "waive_test", "subject": "t.test", "until": "2D", "reason": "the disk" });
    let decision = gatekeeper.post("/decisions", &waiver).await["decision"].to_string();
    world.gate_turns(&faulty, "success").await;
    unlucky.close().await.unwrap();
    assert_eq!(column(&world.api("/exceptions").await["waivers"], "/decision/reason"), json!(["the disk"]));

    gatekeeper.post("/decisions", &json!({ "run": run, "action": "revoke", "subject": decision })).await;
    world.gate_turns(&faulty, "failure").await;
    assert_eq!(world.api("/exceptions").await["waivers"], json!([]));

    let run = world.run(&faulty.head()).await;
    let waiver = json!({ "run": run.summary.id, "action": "waive_job", "subject": job(&run, "e2e").number.to_string(), "reason": "later" });
    assert_eq!(gatekeeper.post("/decisions", &waiver).await["reason"], "later");
    world.gate_turns(&faulty, "success").await;
    world.person("author").await.post("/decisions", &json!({ "run": run.summary.id, "action": "refresh" })).await;
    world.server.says("planned a run run=4").await;
    world.finish().await;
}

#[tokio::test]
async fn a_member_cancels_and_retries_a_branchs_run_on_record() {
    let mut world = World::start(Database::Sqlite).await;
    let commit = world.commit(&[workflow(" { a: { runs-on: build, steps: [run: 'true'] } }")]).await;
    world.server.says("planned a run").await;
    let (author, outsider) = (world.person("author").await, world.person("outsider").await);
    let asked = |action| json!({ "run": 1, "action": action });

    assert_has(&outsider.refusal("/decisions", &asked("cancel")).await, &["write access"]);
    assert_has(&author.refusal("/decisions", &asked("approve")).await, &["only on a pull request's own run"]);
    author.post("/decisions", &asked("cancel")).await;
    world.trunk_ends(&commit, "cancelled").await;
    author.post("/decisions", &asked("retry")).await;
    world.add_worker("build", "").await;
    world.server.says("a job ended").await;

    soon(async { while jobs(&world.run(&commit).await) != ["a: success"] {} }).await;
    assert_eq!(column(&world.api("/audit?actor=author").await["items"], "/via"), json!(["api", "api"]));
    world.finish().await;
}

#[tokio::test]
async fn an_open_abi_window_is_listed_and_a_closed_one_is_not() {
    let surface = |name: &str, until: &str| {
        format!("{{ name = '{name}', libraries = ['*'], windows = [{{ from = '2020-01-01', until = '{until}' }}] }}")
    };
    let policy = format!(
        "policy = [{{ repository = 'example/*', surfaces = [{}, {}] }}]",
        surface("Open", "2999-01-01"),
        surface("Closed", "2021-01-01")
    );
    let world = World::with(Database::Sqlite, &policy).await;

    assert_eq!(column(&world.api("/exceptions").await["windows"], "/surface"), json!(["Open"]));
    world.finish().await;
}

on_both_databases!(
    the_inbox_has_what_waits_on_me_oldest_first_until_it_is_decided,
    a_pull_request_that_is_red_for_a_full_disk_waits_and_its_waiver_outlives_it_until_revoked,
);

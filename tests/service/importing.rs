//! `lockstep import`

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use lockstep_fake_github::{Fault, Occasion};
use serde_json::json;

use crate::hosted::{policy, theirs};
use crate::world::runner::ends;
use crate::world::samples::note;
use crate::world::{Database, Process, World, assert_has, classes, column, lockstep, soon};

const RED: &str = "-- Testing: 2 tests, 1 workers --\nPASS: Suite :: fine.test (1 of 2)\nFAIL: Suite :: broken.test (2 of 2)\n\
                   Testing Time: 0.1s\nTotal Discovered Tests: 2\n  Passed: 1 (50.00%)\n  Failed: 1 (50.00%)\n";

fn hours_ago(hours: i64) -> Timestamp {
    Timestamp::constant(Timestamp::now().as_second(), 0) - SignedDuration::from_hours(hours)
}

/// A push that the server never heard of.
async fn past_push(world: &World, hours: i64) -> String {
    let commit = world.commit(&[theirs("ci.yml", "[push, pull_request]"), note(&hours.to_string())[0].clone()]).await;
    let run = world.repository.start_workflow("ci.yml", Occasion::Push("main")).await.unwrap();
    run.set_time(hours_ago(hours));
    ends(&run, "e2e", "failure", RED).await;
    run.end("failure").await;
    commit
}

async fn an_import_gives_triage_its_evidence_and_neither_posts_nor_duplicates(database: Database) {
    let world = World::with(database, &policy("required = ['ci.yml']")).await;
    world.github.hold_webhooks();
    let (_too_old, older, newer) =
        (past_push(&world, 1000).await, past_push(&world, 50).await, past_push(&world, 2).await);
    let closed = world.open(&note("abandoned")).await;
    let run = world.repository.start_workflow("ci.yml", Occasion::Pull(&closed)).await.unwrap();
    ends(&run, "e2e", "success", "").await;
    run.end("success").await;
    closed.close().await.unwrap();
    world.github.take_held_webhooks();
    let author = world.person("author").await;
    world.github.fail(Fault::rate_limited(Duration::from_secs(1)).on("actions/runs").times(1));
    world.github.fail(Fault::rate_limited(Duration::from_secs(1)).on("/logs").times(1));

    let first = author.command(&["import", "example/runtime", "--since", "30d"]).await;
    let again = author.command(&["import", "--since", "30d"]).await;

    assert_eq!((first.code, again.code), (Some(0), Some(0)));
    assert_has(&first.stderr, &["Waiting 1 s for GitHub's rate limit", "New runs so far: 3", "is complete"]);
    assert_has(&again.stderr, &["New runs so far: 0"]);
    assert_eq!(column(&world.api("/runs").await["items"], "/head"), json!([closed.head(), newer, older]));
    assert_eq!(column(&world.api("/runs").await["items"], "/conclusion"), json!(["success", "failure", "failure"]));
    assert_eq!((world.count("SELECT COUNT(*) FROM jobs").await, world.repository.all_check_runs().len()), (3, 0));
    assert_eq!(classes(&world.run(&newer).await), ["failing-on-base Suite :: broken.test"]);
    assert_has(&author.command(&["runs", "-2"]).await.stdout, &["broken.test"]);

    let pull = world.open(&note("today")).await;
    let run = world.repository.start_workflow("ci.yml", Occasion::Pull(&pull)).await.unwrap();
    ends(&run, "e2e", "failure", RED).await;
    run.end("failure").await;
    world.gate(&pull, "failure").await;
    assert_eq!(classes(&world.run(&pull.head()).await), ["failing-on-base Suite :: broken.test"]);
    assert_eq!(column(&world.api("/runs?since=1d").await["items"], "/id"), json!([1, -1, -2]));
    assert_eq!(column(&world.api("/runs?until=1d").await["items"], "/id"), json!([-3]));
    assert_eq!(column(&world.api("/runs?limit=1&cursor=-1").await["items"], "/id"), json!([-2]));
    assert_eq!(world.api("/commits").await["rows"][0]["runs"], json!([-2]));
    world.finish().await;
}

#[tokio::test]
async fn an_import_of_several_pages_goes_on_after_its_command_and_its_server_were_killed() {
    let mut world = World::with(Database::Sqlite, &policy("workflows = ['ci.yml']")).await;
    world.github.hold_webhooks();
    past_push(&world, 500).await;
    for number in 0..230 {
        let file = if number % 10 == 0 { "ci.yml" } else { "other.yml" };
        let run = world.repository.start_workflow(file, Occasion::Schedule("main")).await.unwrap();
        // More than a page of them are of one second.
        run.set_time(Timestamp::constant(hours_ago(240 - number.min(110)).as_second() / 3600 * 3600, 0));
        ends(&run, "nightly", "success", "").await;
        run.end("success").await;
    }
    world.github.take_held_webhooks();
    let author = world.person("author").await;
    world.github.fail(Fault::status(503).on("/logs"));
    let variables = [("LOCKSTEP_SERVER", &world.url), ("LOCKSTEP_API_TOKEN", &author.token)];
    let mut import = Process::start("import", lockstep(&["import"]).envs(variables));
    import.says("goes on if you stop").await;
    soon(world.github.wait_for_faults(1)).await;
    import.kill().await;
    world.server.kill().await;
    world.github.recover();
    world.restart_server().await;

    assert_eq!(author.command(&["import"]).await.code, Some(0));

    let ended =
        "SELECT COUNT(*) FROM jobs JOIN runs ON runs.id = run_id WHERE state = 'ended' AND runs.conclusion IS NOT NULL";
    assert_eq!((world.count("SELECT COUNT(*) FROM jobs").await, world.count(ended).await), (24, 24));
    world.finish().await;
}

on_both_databases!(an_import_gives_triage_its_evidence_and_neither_posts_nor_duplicates);

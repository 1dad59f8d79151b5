//! Retention keeps the database bounded, and never drops the audit.

use serde_json::json;

use crate::world::samples::{note, test, tested};
use crate::world::{Browser, Database, World, assert_has, column, soon};

async fn old_runs_and_logs_go_but_for_what_is_still_needed_and_every_decision_stays(database: Database) {
    let mut world = World::start(database).await;
    world.add_worker("cuda", "").await;
    let first = world.commit(&tested(&[("t", "RUN: true")])).await;
    world.trunk_passes(&first).await;
    world.repository.tag("v1", &first).await.unwrap();
    let (closed, open) = (world.open(&[test("t", "RUN: false")]).await, world.open(&note("open")).await);
    world.gate(&closed, "failure").await;
    world.gate(&open, "success").await;
    world.ask(&closed, "gatekeeper", "/lockstep override it is known").await;
    closed.close().await.unwrap();
    let last = world.commit(&note("last")).await;
    world.trunk_passes(&last).await;

    world.server.kill().await;
    world.change_settings("retention = { logs = '0s', pull_history = '0s', history = '0s' }");
    world.restart_server().await;
    soon(world.server.says("dropped what had outlived its retention")).await;

    let runs = world.api("/runs").await;
    assert_eq!(
        (column(&runs["items"], "/branch"), column(&runs["items"], "/pull")),
        (json!(["main", "main", "v1"]), json!([null, 2, null]))
    );
    assert_eq!(world.api("/jobs").await["items"].as_array().unwrap().len(), 3);
    let audit = world.api("/audit").await;
    assert_eq!(
        (&audit["items"][0]["reason"], &audit["items"][0]["subjects"]),
        (&json!("it is known"), &json!(["test-failure Suite :: t.test"]))
    );
    let mut browser = Browser::new(&world.url);
    assert_has(&browser.get("/attempts/5").await.text, &["has outlived"]);
    assert_eq!(browser.get("/api/v1/attempts/5/log").await.status, 410);

    let later = world.open(&[test("t", "RUN: false")]).await;
    assert_has(&world.gate(&later, "failure").await.summary, &[&format!("It was PASS at {}", &last[..7])]);
    world.finish().await;
}

on_both_databases!(old_runs_and_logs_go_but_for_what_is_still_needed_and_every_decision_stays);

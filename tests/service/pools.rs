//! Pools as people see them, and pausing, draining and releasing them.

use lockstep_fake_github::{Membership, Visibility};
use serde_json::json;

use crate::world::samples::{note, workflow};
use crate::world::{Database, World, assert_has, column, job};

async fn a_paused_pool_keeps_its_queue_and_a_drained_workers_job_moves_to_another(database: Database) {
    let mut world = World::start(database).await;
    world.add_worker("cuda", "").await;
    let (gatekeeper, barrier) = (world.person("gatekeeper").await, world.barrier("running"));
    let hold = |action: &str, worker: Option<&str>| json!({ "pool": "CUDA", "worker": worker, "action": action, "reason": "drivers" });
    assert_has(&world.person("author").await.refusal("/holds", &hold("pause", None)).await, &["403", "gatekeeper"]);
    assert_has(&gatekeeper.refusal("/holds", &hold("pause", Some("cuda-9"))).await, &["no such worker"]);
    assert_has(&gatekeeper.refusal("/holds", &hold("release", None)).await, &["neither paused nor drained"]);

    gatekeeper.post("/holds", &hold("pause", None)).await;
    let jobs = format!(
        " {{ a: {{ runs-on: cuda, steps: [run: {barrier}] }}, b: {{ runs-on: cuda, steps: [run: 'false'] }} }}"
    );
    let commit = world.commit(&[workflow(&jobs)]).await;
    world.server.says("planned a run").await;
    let paused = &world.api("/pools?pool=cuda").await[0];
    assert_eq!(
        (column(&paused["queue"], "/job/name"), column(&paused["queue"], "/position")),
        (json!(["a", "b"]), json!([1, 2]))
    );
    assert_eq!((&paused["hold"]["actor"], &paused["workers"][0]["state"]), (&json!("gatekeeper"), &json!("idle")));

    gatekeeper.post("/holds", &hold("release", None)).await;
    let waiting = barrier.reached().await;
    assert_eq!(world.api("/pools?pool=cuda").await[0]["workers"][0]["job"]["name"], "a");
    gatekeeper.post("/holds", &hold("drain", Some("cuda-1"))).await;
    waiting.dies().await;
    world.add_worker("cuda", "").await;
    drop(barrier.reached().await);
    world.trunk_ends(&commit, "failure").await;

    let run = world.run(&commit).await;
    assert_eq!(Vec::from_iter(job(&run, "a").attempts.iter().map(|it| &*it.worker)), ["cuda-1", "cuda-2"]);
    assert_eq!(job(&run, "b").attempts[0].worker, "cuda-2");
    assert_eq!(column(&world.api("/audit").await["items"], "/action"), json!(["drain", "release", "pause"]));
    for since in ["", "1d", "30d"] {
        let points = world.api(&format!("/trends?since={since}")).await["pools"][0]["points"].clone();
        let sum =
            |field: &str| points.as_array().unwrap().iter().map(|point| point[field].as_i64().unwrap()).sum::<i64>();
        assert_eq!((sum("jobs"), sum("passed")), (2, 1), "{since}");
    }
    world.finish().await;
}

#[tokio::test]
async fn a_worker_that_loses_its_job_shows_it_until_it_reports_another() {
    let mut world = World::with(Database::Sqlite, "timing.lease = '1s'\ntiming.sweep = '100ms'").await;
    let (mut worker, barrier) = (world.worker("cuda", "name = 'gpu'").await, world.barrier("running"));
    let commit = world.commit(&[workflow(&format!(" {{ a: {{ runs-on: cuda, steps: [run: {barrier}] }} }}"))]).await;
    let waiting = barrier.reached().await;
    worker.kill().await;
    waiting.dies().await;
    world.server.says("an attempt was lost").await;
    crate::world::soon(async { while world.api("/pools?pool=cuda").await[0]["workers"][0]["losses"] != 1 {} }).await;

    world.add_worker("cuda", "name = 'gpu'").await;
    drop(barrier.reached().await);
    world.trunk_passes(&commit).await;
    assert_eq!(world.api("/pools?pool=cuda").await[0]["workers"][0]["losses"], 0);
    world.finish().await;
}

#[tokio::test]
async fn one_organisations_gatekeeper_neither_holds_a_shared_pool_nor_sees_anothers_jobs_in_its_queue() {
    let settings = "pools.pvc.operators = 'other/lab'
        policy = [{ repository = 'example/*', gatekeepers = 'example/gatekeepers' }, { repository = 'other/*' }]";
    let world = World::with(Database::Sqlite, settings).await;
    let private = world.github.create_repository("other/unreleased", Visibility::Private).await.unwrap();
    world.github.set_team_member("other", "lab", "technician", Membership::Active);
    private
        .commit(
            "main",
            "A secret",
            &[workflow(" { secret: { runs-on: cuda, steps: [run: 'true'] } }"), note("")[0].clone()],
        )
        .await
        .unwrap();
    world.server.says("planned a run").await;
    let (gatekeeper, pause) =
        (world.person("gatekeeper").await, |pool| json!({ "pool": pool, "action": "pause", "reason": "r" }));

    assert_has(&gatekeeper.refusal("/holds", &pause("cuda")).await, &["every repository"]);
    assert_has(&gatekeeper.refusal("/holds", &pause("pvc")).await, &["a member of other/lab"]);
    world.person("technician").await.post("/holds", &pause("pvc")).await;
    let queue = &gatekeeper.get("/pools?pool=cuda").await[0]["queue"];
    assert_eq!((&queue[0]["position"], &queue[0]["job"]), (&json!(1), &json!(null)));
    world.finish().await;
}

on_both_databases!(a_paused_pool_keeps_its_queue_and_a_drained_workers_job_moves_to_another);

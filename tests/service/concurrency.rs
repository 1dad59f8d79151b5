//! Concurrency groups, which span a repository's runs.

use lockstep_fake_github::Change;

use crate::world::samples::{WORKFLOW, note};
use crate::world::{Database, World, assert_has, jobs};

on_both_databases!(one_runs_one_waits_and_a_newcomer_replaces_the_waiter, a_newcomer_can_cancel_what_is_in_progress);

/// Each run's first job waits at the barrier that its commit's NOTES names.
fn grouped(world: &World, concurrency: &str) -> Change {
    let first = format!("[uses: actions/checkout@v4, run: 'cat {}/$(cat NOTES)']", world.shared.display());
    Change::file(
        WORKFLOW,
        format!(
            "on: [push, pull_request]\nconcurrency: {concurrency}\njobs:
  first: {{ runs-on: build, steps: {first} }}
  second: {{ needs: first, runs-on: build, steps: [run: 'true'] }}"
        ),
    )
}

async fn one_runs_one_waits_and_a_newcomer_replaces_the_waiter(database: Database) {
    let mut world = World::start(database).await;
    world.add_worker("build", "slots = 3").await;
    let [a, c] = ["a", "c"].map(|name| world.barrier(name));
    let running = world.commit(&[grouped(&world, "Deploy"), note("a")[0].clone()]).await;
    let waiting = a.reached().await;

    let replaced = world.commit(&[grouped(&world, "deploy"), note("b")[0].clone()]).await;
    let newest = world.commit(&note("c")).await;

    assert_has(&world.trunk_ends(&replaced, "cancelled").await.summary, &["took its place in the concurrency group"]);
    assert_eq!(jobs(&world.run(&newest).await), ["first: held"]);
    drop(waiting);
    let waiting = c.reached().await;
    assert_eq!(jobs(&world.run(&running).await), ["first: success", "second: success"]);
    drop(waiting);
    world.trunk_passes(&newest).await;
    world.finish().await;
}

async fn a_newcomer_can_cancel_what_is_in_progress(database: Database) {
    let mut world = World::start(database).await;
    world.add_worker("build", "slots = 3").await;
    let [a, b, c] = ["a", "b", "c"].map(|name| world.barrier(name));
    let older =
        world.commit(&[grouped(&world, "{ group: all, cancel-in-progress: true }"), note("a")[0].clone()]).await;
    let waiting = a.reached().await;

    let newer = world.commit(&note("b")).await;

    waiting.dies().await;
    world.trunk_ends(&older, "cancelled").await;
    let waiting = b.reached().await;
    // An outsider can only wait.
    let pull = world.open_by_outsider(&note("c")).await;
    world.approve(&pull).await;
    drop(waiting);
    world.trunk_passes(&newer).await;
    drop(c.reached().await);
    world.gate(&pull, "success").await;
    world.finish().await;
}

#[tokio::test]
async fn jobs_of_a_group_with_a_queue_all_run_and_never_together() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("build", "slots = 4").await;
    let lock = world.shared.join("lock");
    let workflow = crate::world::samples::workflow(&format!(
        "
  a:
    strategy: {{ matrix: {{ leg: [1, 2, 3, 4] }} }}
    concurrency: {{ group: gpu, queue: max }}
    runs-on: build
    steps: [run: mkdir {0}, uses: actions/checkout@v4, run: rmdir {0}]",
        lock.display()
    ));

    let commit = world.commit(&[workflow]).await;

    assert_has(&world.trunk_ends(&commit, "success").await.title, &["Passed: 4 jobs"]);
    world.finish().await;
}

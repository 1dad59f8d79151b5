//! A suite split among workers.

use lockstep_fake_github::Change;
use lockstep_protocol::RunDetail;

use crate::world::samples::{note, suite, test, workflow};
use crate::world::{Database, World, assert_has, blocking};

fn sharded(numbers: &str, count: u32) -> Change {
    workflow(&format!(
        "
  e2e:
    runs-on: cuda
    strategy: {{ matrix: {{ shard: [{numbers}] }} }}
    steps:
      - uses: actions/checkout@v4
      - {{ uses: lockstep/test@v1, with: {{ suite: e2e, run: lit suite, shard: '${{{{ matrix.shard }}}}/{count}' }} }}"
    ))
}

/// The tests that each job executed, without their suite's name and their suffix.
async fn parts(world: &World, run: &RunDetail) -> Vec<Vec<String>> {
    let mut parts = Vec::new();
    for job in &run.jobs {
        let results = world.results(job.tests[0].id).await;
        let executed = results.into_iter().filter(|test| test.code.was_executed());
        parts.push(executed.map(|test| test.name.replace("Suite :: ", "").replace(".test", "")).collect());
    }
    parts
}

async fn shards_are_balanced_by_recorded_durations_and_run_each_test_once(database: Database) {
    let mut world = World::start(database).await;
    world.add_worker("cuda", "").await;
    world.add_worker("cuda", "").await;
    let quick = ["a", "b (x+y)", "c", "c too", "d"].map(|name| (name, "RUN: true"));
    let tests = suite(&[&quick[..], &[("slow", "RUN: sleep 3")]].concat());
    let trunk = world.commit(&[tests, vec![sharded("1, 2", 2)]].concat()).await;
    world.trunk_passes(&trunk).await;

    let pull = world.open(&[test("new", "RUN: true"), test("slow", "RUN: true")]).await;

    world.gate(&pull, "success").await;
    assert_eq!(parts(&world, &world.run(&trunk).await).await, [["a", "c too", "d"], ["b (x+y)", "c", "slow"]]);
    let run = world.run(&pull.head()).await;
    assert_eq!(parts(&world, &run).await, [vec!["slow"], vec!["a", "b (x+y)", "c too", "c", "d", "new"]]);
    assert!(run.findings.is_empty());
    world.finish().await;
}

#[tokio::test]
async fn a_shard_may_be_empty_but_none_may_be_missing_and_not_all_empty() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("cuda", "slots = 2").await;
    world
        .trunk_passes(&world.commit(&[suite(&[("only", "RUN: true")]), vec![sharded("1, 2, 3", 3)]].concat()).await)
        .await;
    world.gate(&world.open(&note("with durations")).await, "success").await;

    let skipping = world.open(&[test("only", "REQUIRES: nothing\nRUN: true")]).await;
    assert_has(&world.gate(&skipping, "failure").await.summary, &["No shard executed any test"]);
    let gap = world.commit(&[sharded("1, 3", 3)]).await;

    assert_has(&world.trunk_ends(&gap, "failure").await.summary, &["Only the shards 1/3, 3/3 ran"]);
    assert_eq!(blocking(&world.run(&gap).await), ["incomplete-tests e2e"]);
    world.finish().await;
}

#[tokio::test]
async fn a_failure_that_the_base_shares_stops_no_other_shard() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("cuda", "").await;
    let trunk = [suite(&[("a", "RUN: false"), ("b", "RUN: true")]), vec![sharded("1, 2", 2)]].concat();
    world.trunk_ends(&world.commit(&trunk).await, "failure").await;

    let pull = world.open(&note("harmless")).await;

    world.gate(&pull, "success").await;
    assert_eq!(parts(&world, &world.run(&pull.head()).await).await, [["a"], ["b"]]);
    world.finish().await;
}

on_both_databases!(shards_are_balanced_by_recorded_durations_and_run_each_test_once);

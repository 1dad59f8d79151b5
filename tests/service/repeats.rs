//! An author with no GPU has one test run many times.

use lockstep_fake_github::{Change, Pull};

use crate::world::samples::{pull_workflow, suite};
use crate::world::{Database, World, assert_has, blocking, job, soon};

/// Its toolchain's `tool` fails at every fourth call in a job.
async fn green_pull(world: &mut World) -> Pull {
    world.add_worker("build", "").await;
    world.add_worker("cuda", "").await;
    let jobs = "
  build:
    runs-on: build
    steps: [uses: actions/checkout@v4, { uses: lockstep/publish-toolchain@v1, with: { path: install } }]
  e2e:
    needs: build
    runs-on: cuda
    steps:
      - uses: actions/checkout@v4
      - uses: lockstep/install-toolchain@v1
      - { uses: lockstep/test@v1, with: { suite: e2e, run: lit -v suite } }";
    let tool = "#!/bin/sh\necho >> /tmp/calls\n[ $(($(wc -l < /tmp/calls) % 4)) != 0 ] || { echo a race; exit 1; }\n";
    let tests = suite(&[("racy", "RUN: tool"), ("other", "RUN: true")]);
    let pull =
        world.try_out(&[tests, vec![pull_workflow(jobs), Change::executable("install/bin/tool", tool)]].concat()).await;
    world.gate(&pull, "success").await;
    world.github.add_user("member");
    world.repository.grant_write_access("member");
    pull
}

async fn a_test_is_repeated_on_another_pool_with_the_stored_toolchain_and_its_rate_is_told(database: Database) {
    let mut world = World::start(database).await;
    let pull = green_pull(&mut world).await;

    world.ask(&pull, "member", "/lockstep repeat racy.test 8 PVC").await;
    let asked = pull.comments().last().unwrap().id;
    world.add_worker("pvc", "").await;

    let answer = soon(pull.wait_for_reply(asked)).await.body;
    assert_has(&answer, &["`Suite :: racy.test` **failed 2 of 8 times (25%)** on `pvc`", "a race"]);
    let run = world.run(&pull.head()).await;
    assert_eq!((job(&run, "build").attempts.len(), run.jobs.len(), blocking(&run).len()), (1, 3, 0));
    assert_eq!(run.jobs[2].tests[0].counts.values().sum::<u64>(), 8);
    world.gate(&pull, "success").await;
    world.finish().await;
}

#[tokio::test]
async fn a_repeat_that_cannot_be_done_is_refused_before_a_worker_is_taken() {
    let mut world = World::with(Database::Sqlite, "timing.collect = '20ms'\nretention.pull = '0s'").await;
    let pull = green_pull(&mut world).await;
    world.server.says_until(|| world.stored_bytes() == 0).await;

    for (user, words, cause) in [
        ("outsider", "racy.test 8 cuda", "write access"),
        ("member", "racy.test 501 cuda", "1 to 500 times"),
        ("member", "racy.test 8 amd", "`build`, `cuda`, `pvc`"),
        ("member", "absent.test 8 cuda", "No job of this run has run that test"),
        ("member", "racy.test 8 cuda", "toolchain has expired"),
    ] {
        assert_has(&world.ask(&pull, user, &format!("/lockstep repeat {words}")).await, &[cause]);
    }

    assert_eq!(world.run(&pull.head()).await.jobs.len(), 2);
    world.finish().await;
}

on_both_databases!(a_test_is_repeated_on_another_pool_with_the_stored_toolchain_and_its_rate_is_told);

//! A gatekeeper sets a test, a dead pool or a job aside.

use jiff::{SignedDuration, Timestamp};

use crate::world::samples::{note, pull_workflow, suite, test, test_job};
use crate::world::{Database, World, assert_has, blocking, jobs};

fn in_days(days: i64) -> String {
    (Timestamp::now() + SignedDuration::from_hours(24 * days)).strftime("%F").to_string()
}

async fn a_waived_test_blocks_no_pull_request_until_the_waiver_is_revoked(database: Database) {
    let mut world = World::start(database).await;
    world.add_worker("cuda", "").await;
    let tests = suite(&[("hangs", "RUN: false"), ("sum", "RUN: true")]);
    let first = world.try_out(&[tests, vec![pull_workflow(&test_job("e2e", "cuda", "run: lit suite"))]].concat()).await;
    world.gate(&first, "failure").await;
    let waive = |days| format!("/lockstep waive test hangs.test until {} the driver hangs", in_days(days));
    assert_has(&world.ask(&first, "author", &waive(7)).await, &["example/gatekeepers"]);
    assert_has(&world.ask(&first, "gatekeeper", &waive(-2)).await, &["has to end in the future"]);

    world.ask(&first, "gatekeeper", &waive(7)).await;

    assert_has(&world.gate_turns(&first, "success").await.summary, &["Excused, not passed", "the driver hangs"]);
    let (second, third) = (world.open(&note("two")).await, world.open(&[test("sum", "RUN: false")]).await);
    world.gate(&second, "success").await;
    world.gate(&third, "failure").await;
    assert_eq!(blocking(&world.run(&third.head()).await), ["test-failure Suite :: sum.test"]);

    world.ask(&third, "gatekeeper", "/lockstep revoke 3").await;
    world.gate_turns(&first, "failure").await;
    world.gate_turns(&second, "failure").await;
    world.finish().await;
}

async fn a_dead_pools_jobs_are_waived_and_never_shown_as_passed(database: Database) {
    let mut world = World::start(database).await;
    world.add_worker("cuda", "").await;
    let both = ["cuda", "pvc"].map(|pool| test_job(pool, pool, "run: lit suite")).concat();
    let waiting = world.try_out(&[suite(&[("sum", "RUN: true")]), vec![pull_workflow(&both)]].concat()).await;
    world.check(&waiting.head(), "CI / cuda (pull_request)").await;

    world.ask(&waiting, "gatekeeper", &format!("/lockstep waive pool pvc until {} the rack is down", in_days(2))).await;

    let later = world.open(&note("later")).await;
    for pull in [&waiting, &later] {
        assert_eq!(world.gate(pull, "success").await.title, "Allowed by a gatekeeper: 1 job excused");
        assert_eq!(jobs(&world.run(&pull.head()).await), ["cuda: success", "pvc: waived"]);
        assert_eq!(world.check(&pull.head(), "CI / pvc (pull_request)").await.title, "Waived, and not run");
    }
    world.finish().await;
}

#[tokio::test]
async fn a_waiver_ends_by_itself() {
    let mut world = World::with(Database::Sqlite, "timing.sweep = '50ms'").await;
    world.add_worker("cuda", "").await;
    let trunk = [suite(&[("hangs", "RUN: false")]), vec![pull_workflow(&test_job("e2e", "cuda", "run: lit suite"))]];
    let pull = world.try_out(&trunk.concat()).await;
    world.gate(&pull, "failure").await;
    let end = Timestamp::now() + SignedDuration::from_secs(8);

    world.ask(&pull, "gatekeeper", &format!("/lockstep waive test hangs.test until {end} for a moment")).await;

    world.gate_turns(&pull, "success").await;
    world.gate_turns(&pull, "failure").await;
    assert!(Timestamp::now() >= end);
    world.finish().await;
}

#[tokio::test]
async fn a_jobs_waiver_covers_one_commit() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("build", "").await;
    let pull =
        world.try_out(&[pull_workflow("\n  docs: { name: Build docs, runs-on: build, steps: [run: exit 1] }")]).await;
    world.gate(&pull, "failure").await;

    world.ask(&pull, "gatekeeper", "/lockstep waive job build docs its mirror is down").await;
    world.gate_turns(&pull, "success").await;
    pull.push("More", &note("more")).await.unwrap();

    world.gate(&pull, "failure").await;
    world.finish().await;
}

on_both_databases!(
    a_waived_test_blocks_no_pull_request_until_the_waiver_is_revoked,
    a_dead_pools_jobs_are_waived_and_never_shown_as_passed
);

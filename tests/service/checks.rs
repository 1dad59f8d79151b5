//! GitHub's checks end up telling the truth, whatever GitHub does meanwhile.

use std::time::{Duration, Instant};

use lockstep_fake_github::{Change, Fault, Limits, Rate};
use lockstep_protocol::Conclusion;

use crate::abi::with_baseline;
use crate::world::samples::{WORKFLOW, loader, note, pull_workflow, suite};
use crate::world::{Database, GATE, World, assert_has, soon};

const JOB: &str = "CI / a (pull_request)";

async fn a_job_that_ends_while_github_is_down_is_posted_when_it_is_back(database: Database) {
    let mut world = World::start(database).await;
    world.add_worker("build", "").await;
    let barrier = world.barrier("running");
    let pull = world
        .try_out(&[pull_workflow(&format!(" {{ a: {{ runs-on: build, steps: [run: {barrier}; false] }} }}"))])
        .await;
    let waiting = barrier.reached().await;
    soon(world.repository.wait_for_check(&pull.head(), JOB, |check| check.status == "in_progress")).await;

    world.github.fail(Fault::status(502));
    drop(waiting);
    soon(world.github.wait_for_faults(6)).await;
    assert_eq!(world.run(&pull.head()).await.summary.conclusion, Some(Conclusion::Failure));
    assert!(world.repository.check_runs(&pull.head()).iter().all(|check| check.conclusion.is_none()));
    // Not even a crash loses what is still to be said.
    world.server.kill().await;
    world.github.recover();
    world.github.expire_tokens();
    world.restart_server().await;

    assert_eq!(world.gate(&pull, "failure").await.title, world.run(&pull.head()).await.headline);
    assert_eq!(world.check(&pull.head(), JOB).await.conclusion.as_deref(), Some("failure"));
    assert_eq!(world.repository.check_runs(&pull.head()).len(), 2);
    world.finish().await;
}

#[tokio::test]
async fn a_write_that_takes_effect_long_after_its_failure_is_not_made_twice() {
    let world = World::with(Database::Sqlite, "timing.landing = '4s'").await;
    let delay = std::time::Duration::from_secs(1);
    world.github.fail(Fault::status(504).on("check-runs").method("POST").before_effect(delay).times(1));

    let pull = world.try_out(&note("no workflow")).await;

    world.gate(&pull, "failure").await;
    soon(async { while world.count("SELECT COUNT(*) FROM outbox WHERE due_at IS NOT NULL").await > 0 {} }).await;
    let posts =
        world.github.calls().into_iter().filter(|call| call.method == "POST" && call.path.ends_with("check-runs"));
    assert_eq!((posts.count(), world.repository.check_runs(&pull.head()).len()), (1, 1));
    world.finish().await;
}

async fn a_write_whose_answer_is_lost_is_not_made_twice(database: Database) {
    let world = with_baseline(database, "").await;
    world.github.fail(Fault::status(502).on("check-runs").method("POST").after_effect());
    world.github.fail(Fault::status(502).on("check-runs").method("PATCH").after_effect().times(3));
    world.github.fail(Fault::status(502).on("comments").method("POST").after_effect());

    let pull = world.open(&[loader(&["urInit"])]).await;
    world.gate(&pull, "action_required").await;
    world.ask(&pull, "gatekeeper", "/lockstep override Agreed").await;
    world.gate_turns(&pull, "success").await;
    world.check(&pull.head(), "CI / build (pull_request)").await;
    let lookup_follows = world.ask(&pull, "author", "/lockstep hello").await;

    assert_has(&lookup_follows, &["no such command"]);
    let mut checks: Vec<_> = world.repository.check_runs(&pull.head()).into_iter().map(|check| check.name).collect();
    checks.sort();
    // A completed check can't change, so the override adds one gate, and only one.
    assert_eq!(checks, ["CI / build (pull_request)", GATE, GATE]);
    assert_eq!(pull.comments().iter().filter(|comment| comment.body.contains("Recorded as decision")).count(), 1);
    world.finish().await;
}

#[tokio::test]
async fn a_rate_limit_is_waited_out() {
    let world = World::start(Database::Sqlite).await;
    world.github.fail(Fault::rate_limited(Duration::from_secs(1)).on("check-runs").times(1));
    let started = Instant::now();

    let pull = world.try_out(&[pull_workflow(" { a: { runs-on: nowhere, steps: [run: 'true'] } }")]).await;

    soon(world.repository.wait_for_check(&pull.head(), JOB, |_| true)).await;
    assert!(started.elapsed() >= Duration::from_secs(1));
    world.gate(&pull, "failure").await;
    world.finish().await;
}

#[tokio::test]
async fn a_run_of_twelve_jobs_costs_at_most_thirty_writes() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("build", "").await;
    let barrier = world.barrier("running");
    let legs = "strategy: { fail-fast: false, matrix: { leg: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12] } }";
    let pull = world
        .try_out(&[pull_workflow(&format!(" {{ a: {{ {legs}, runs-on: build, steps: [run: {barrier}; false] }} }}"))])
        .await;

    // At its dearest: GitHub sees every state of every job, and each changes the gate's answer.
    for leg in 1..=12 {
        let (waiting, name) = (barrier.reached().await, format!("CI / a ({leg}) (pull_request)"));
        soon(world.repository.wait_for_check(&pull.head(), &name, |check| check.status == "in_progress")).await;
        drop(waiting);
        world.check(&pull.head(), &name).await;
    }

    assert_eq!(world.gate(&pull, "failure").await.title, "Failed: 12 failed jobs");
    let writes =
        world.github.calls().iter().filter(|call| call.method != "GET" && call.path.starts_with("/repos/")).count();
    assert!(writes <= 30, "{writes}");
    world.finish().await;
}

#[tokio::test]
async fn the_last_of_the_hours_calls_are_saved_for_gates() {
    let limits = Limits { calls: Rate { amount: 50, per: Duration::from_hours(1) }, ..Limits::default() };
    let mut world = World::limited(Database::Sqlite, "", limits).await;
    world.add_worker("build", "slots = 4").await;
    let legs = format!("strategy: {{ matrix: {{ leg: {:?} }} }}", Vec::from_iter(1..=60));
    let pull =
        world.try_out(&[pull_workflow(&format!(" {{ a: {{ {legs}, runs-on: build, steps: [run: 'true'] }} }}"))]).await;

    assert_eq!(world.gate(&pull, "success").await.title, "Passed: 60 jobs");

    assert!(world.github.calls().iter().all(|call| call.status != 403 && call.status != 429));
    assert!(world.repository.check_runs(&pull.head()).len() < 60);
    world.finish().await;
}

#[tokio::test]
async fn no_job_can_take_the_gates_name_or_another_jobs() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("build", "").await;
    let job = |key: &str| format!("  {key}: {{ name: gate, runs-on: build, steps: [run: 'true'] }}\n");
    let workflow = format!("name: lockstep\non: pull_request\njobs:\n{}{}", job("a"), job("b"));

    let pull = world.try_out(&[Change::file(WORKFLOW, workflow)]).await;

    for name in ["lockstep / gate (pull_request)", "lockstep / gate (pull_request, 2)", GATE] {
        world.check(&pull.head(), name).await;
    }
    assert_eq!(world.repository.check_runs(&pull.head()).len(), 3);
    world.finish().await;
}

async fn a_flood_of_hostile_failures_stays_text_and_fits_the_summary(database: Database) {
    let mut world = World::start(database).await;
    world.add_worker("build", "").await;
    let failure = |number| serde_json::json!({ "name": format!("é{number} `@everyone` <img> \0 {}", "ü".repeat(40)), "code": "FAIL", "output": "```\n# Big\0" });
    let report = serde_json::json!({ "tests": (0..1500).map(failure).collect::<Vec<_>>() }).to_string();
    let workflow = pull_workflow(
        "
  a:
    runs-on: build
    steps:
      - uses: actions/checkout@v4
      - uses: lockstep/test@v1
        with: { suite: '@suite', run: touch report.json, results: '*.json' }",
    );

    let pull = world.try_out(&[suite(&[]), vec![workflow, Change::file("report.json", report)]].concat()).await;

    let gate = world.gate(&pull, "failure").await;
    assert_eq!(gate.title, "Failed: 1500 failing tests");
    assert_has(&gate.summary, &["`` é0 `@everyone` <img>", "````", "more entries do not fit", "[The whole run]("]);
    assert_has(&world.check(&pull.head(), JOB).await.summary, &["more entries do not fit"]);
    world.finish().await;
}

on_both_databases!(
    a_job_that_ends_while_github_is_down_is_posted_when_it_is_back,
    a_write_whose_answer_is_lost_is_not_made_twice,
    a_flood_of_hostile_failures_stays_text_and_fits_the_summary,
);

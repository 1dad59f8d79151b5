//! A pull request can't pass by taking work out of its own pipeline.

use lockstep_fake_github::Change;

use crate::world::samples::{WORKFLOW, note, suite, workflow};
use crate::world::{Database, GATE, World, assert_has, blocking, jobs, soon};

const POLICY: &str = "policy = [
    { repository = 'example/*', branches = ['main'], gatekeepers = 'example/gatekeepers', required_jobs = ['e2e'] },
    { repository = 'example/*' }]";

fn pipeline(id: &str, condition: &str) -> Change {
    let text = format!(
        "on: {{ pull_request: {{ paths-ignore: [docs/**], types: [opened, synchronize, labeled] }} }}
jobs:
  detect:
    runs-on: build
    outputs: {{ gpu: '${{{{ steps.look.outputs.gpu }}}}' }}
    steps: [uses: actions/checkout@v4, {{ id: look, run: 'test ! -f kernel || echo gpu=yes >> $GITHUB_OUTPUT' }}]
  {id}: {{ needs: detect, if: \"{condition}\", runs-on: build, steps: [run: 'true'] }}"
    );
    Change::file(WORKFLOW, text)
}

const WHEN_DUE: &str = "needs.detect.outputs.gpu || contains(github.event.pull_request.labels.*.name, 'gpu')";

async fn started(database: Database) -> World {
    let mut world = World::with(database, POLICY).await;
    world.add_worker("build", "").await;
    let other = Change::file(
        ".lockstep/workflows/other.yml",
        "on: workflow_dispatch\njobs: { a: { runs-on: build, steps: [run: 'true'] } }",
    );
    world.commit(&[pipeline("e2e", WHEN_DUE), other]).await;
    world
}

#[tokio::test]
async fn a_required_job_that_the_base_would_skip_is_satisfied() {
    let world = started(Database::Sqlite).await;

    let docs = world.open(&[Change::file("docs/page.md", "Words")]).await;
    assert_has(&world.gate(&docs, "success").await.title, &["Nothing to run"]);
    let plain = world.open(&note("no kernel")).await;
    assert_eq!(world.gate(&plain, "success").await.title, "Passed: 1 job");

    plain.label("gpu").await;
    world.catch_up(&plain).await;
    soon(world.repository.wait_for_check(&plain.head(), GATE, |gate| gate.title == "Passed: 2 jobs")).await;
    world.finish().await;
}

async fn a_required_job_that_is_renamed_switched_off_or_deleted_blocks_until_it_is_waived(database: Database) {
    let world = started(database).await;

    for change in [pipeline("renamed", WHEN_DUE), pipeline("e2e", "false"), Change::remove(WORKFLOW)] {
        let pull = world.open(&[change, Change::file("kernel", "")]).await;

        assert_has(&world.gate(&pull, "failure").await.summary, &["`e2e`", "The policy requires it"]);
        world.ask(&pull, "gatekeeper", "/lockstep override The new pipeline is fine").await;
        assert!(world.run(&pull.head()).await.headline.starts_with("Failed"));
        world.ask(&pull, "gatekeeper", "/lockstep waive job e2e It has moved").await;
        world.gate_turns(&pull, "success").await;
    }
    world.finish().await;
}

#[tokio::test]
async fn another_branchs_policy_requires_other_jobs() {
    let world = started(Database::Sqlite).await;
    world.repository.commit("release", "No e2e here", &[pipeline("smoke", "true")]).await.unwrap();

    let backport = world.repository.open_pull("author", "release", "A backport", &note("a fix")).await.unwrap();
    world.gate(&backport, "success").await;

    world.commit(&[pipeline("smoke", "true")]).await;
    let pull = world.open(&note("on trunk")).await;
    assert_has(&world.gate(&pull, "failure").await.summary, &["required\\_jobs", "no workflow does"]);
    assert_eq!(jobs(&world.run(&pull.head()).await).last().unwrap(), "e2e: failure");
    world.finish().await;
}

#[tokio::test]
async fn a_suite_that_a_pull_request_takes_out_of_a_job_is_missed() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("cuda", "").await;
    let job =
        |step: &str| workflow(&format!(" {{ e2e: {{ runs-on: cuda, steps: [uses: actions/checkout@v4, {step}] }} }}"));
    let tests = job("{ uses: lockstep/test@v1, with: { suite: kernels, run: lit -v suite } }");
    world.trunk_passes(&world.commit(&[suite(&[("t", "RUN: true")]), vec![tests]].concat()).await).await;

    let pull = world.open(&[job("run: 'true'")]).await;

    world.gate(&pull, "failure").await;
    assert_eq!(
        blocking(&world.run(&pull.head()).await),
        ["incomplete-tests kernels", &format!("pipeline-changed {WORKFLOW}")]
    );
    world.finish().await;
}

on_both_databases!(a_required_job_that_is_renamed_switched_off_or_deleted_blocks_until_it_is_waived);

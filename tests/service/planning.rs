//! From an event to a run: what is selected, and how the author hears of what can't run.

use lockstep_fake_github::Change;

use crate::world::samples::{WORKFLOW, note, pull_workflow};
use crate::world::{BRANCH, Database, World, assert_has, jobs};

const JOB: &str = " { a: { runs-on: build, steps: [run: 'true'] } }";

#[tokio::test]
async fn an_invalid_workflow_fails_the_gate_with_its_position_while_the_others_run() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("build", "").await;
    let invalid = "on: push\njobs:\n  a:\n    runs_on: build\n    steps: [run: x]\n";
    let trunk = world.commit(&[pull_workflow(JOB), Change::file(".lockstep/workflows/other.yml", invalid)]).await;

    let pull = world.open(&note("a change")).await;

    let gate = world.gate(&pull, "failure").await;
    assert_has(&gate.summary, &[".lockstep/workflows/other.yml:4:5", "runs_on: build", "runs-on"]);
    assert_eq!(jobs(&world.run(&pull.head()).await), ["a: success"]);
    assert_eq!(world.check(&trunk, BRANCH).await.conclusion.as_deref(), Some("failure"));
    world.finish().await;
}

#[tokio::test]
async fn an_unknown_pool_fails_at_once_and_lists_the_known_ones() {
    let world = World::start(Database::Sqlite).await;

    let pull = world.try_out(&[pull_workflow(" { a: { runs-on: [Linux, cudda], steps: [run: 'true'] } }")]).await;

    let summary = world.gate(&pull, "failure").await.summary.replace('\\', "");
    assert_has(&summary, &["No pool has the labels [Linux, cudda]", "cuda [Linux, cuda]"]);
    world.finish().await;
}

#[tokio::test]
async fn a_conflict_with_the_base_names_the_files() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("build", "").await;
    let pull = world.try_out(&[pull_workflow(JOB)]).await;
    world.gate(&pull, "success").await;
    world.commit(&note("trunk's text")).await;

    pull.push("More", &note("the author's text")).await.unwrap();

    assert_has(&world.gate(&pull, "failure").await.summary, &["conflicts with main", "NOTES", "rebase"]);
    assert!(world.run(&pull.head()).await.jobs.is_empty());
    pull.push("Take trunk's", &note("trunk's text")).await.unwrap();
    world.gate(&pull, "success").await;
    world.finish().await;
}

#[tokio::test]
async fn syntax_that_lockstep_cannot_run_fails_the_job_that_reaches_it() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("build", "").await;
    let workflow = pull_workflow(
        "
  boxed: { runs-on: build, container: debian, steps: [run: 'true'] }
  action: { runs-on: build, steps: [uses: someone/else@v1] }
  spared: { runs-on: build, steps: [{ if: 'false', uses: someone/else@v1 }] }",
    );

    let pull = world.try_out(&[workflow]).await;

    assert_has(&world.gate(&pull, "failure").await.summary, &["container", "someone/else"]);
    assert_eq!(jobs(&world.run(&pull.head()).await), ["boxed: failure", "action: failure", "spared: success"]);
    world.finish().await;
}

#[tokio::test]
async fn a_change_that_no_workflow_asks_for_is_green_but_a_repository_with_no_workflow_is_not() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("build", "").await;
    let early = world.try_out(&[Change::file("README", "")]).await;
    assert_has(&world.gate(&early, "failure").await.summary, &["There is no workflow in .lockstep/workflows/"]);
    // As an editor on Windows saves it.
    let text = format!("\u{feff}on:\n  pull_request:\n    paths: ['src/**']\n\njobs:{JOB}\n").replace('\n', "\r\n");
    world.commit(&[Change::file(".lockstep/workflows/CI.YML", text)]).await;

    let (docs, code) = (world.open(&note("only words")).await, world.open(&[Change::file("src/a/b.c", "")]).await);

    assert_eq!(world.gate(&docs, "success").await.title, "Nothing to run: no job applies to this change");
    assert_eq!(world.gate(&code, "success").await.title, "Passed: 1 job");
    world.finish().await;
}

#[tokio::test]
async fn reopening_or_retargeting_tests_the_commit_again_with_every_workflow() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("build", "").await;
    let job = "{ a: { runs-on: build, steps: [run: 'test $GITHUB_BASE_REF = release'] } }";
    world
        .commit(&[Change::file(
            WORKFLOW,
            format!("on: {{ pull_request: {{ types: [opened, synchronize] }} }}\njobs: {job}"),
        )])
        .await;
    world.repository.commit("release", "Branch off", &[Change::file("VERSION", "1")]).await.unwrap();
    let pull = world.open(&note("a change")).await;
    let first = world.gate(&pull, "failure").await;

    // The workflow doesn't listen to `reopened`, which must not make the gate green.
    pull.close().await.unwrap();
    world.catch_up(&pull).await;
    pull.reopen().await.unwrap();
    let is_new =
        |gate: &lockstep_fake_github::CheckRun| gate.details_url != first.details_url && gate.conclusion.is_some();
    let again = crate::world::soon(world.repository.wait_for_check(&pull.head(), crate::world::GATE, is_new)).await;
    assert_eq!(again.conclusion.as_deref(), Some("failure"));

    pull.retarget("release").await.unwrap();
    world.gate_turns(&pull, "success").await;
    world.finish().await;
}

#[tokio::test]
async fn a_tag_runs_its_commit_and_a_deleted_branch_runs_nothing() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("build", "").await;
    let job =
        "{ a: { runs-on: build, steps: [uses: actions/checkout@v4, run: 'echo $GITHUB_REF_TYPE $GITHUB_REF_NAME'] } }";
    let commit =
        world.commit(&[Change::file(WORKFLOW, format!("on: {{ push: {{ tags: ['v*'] }} }}\njobs: {job}"))]).await;
    world.repository.commit("topic", "Work", &note("work")).await.unwrap();
    world.repository.delete_branch("topic").await.unwrap();

    world.repository.tag("v1.0", &commit).await.unwrap();

    world.trunk_passes(&commit).await;
    assert_has(&world.log(&commit, "a").await, &["tag v1.0"]);
    assert_eq!(world.client.runs().await.unwrap().len(), 1);
    world.finish().await;
}

//! What happens to pull requests and installations, and what the server missed of it.

use lockstep_fake_github::{Change, CheckRun, Visibility};

use crate::world::samples::{WORKFLOW, note, pull_workflow, workflow};
use crate::world::{Database, GATE, World, assert_has, jobs, soon};

/// Ends at once, with no worker.
const JOB: &str = " { a: { if: 'false', runs-on: build, steps: [run: 'true'] } }";

#[tokio::test]
async fn a_draft_runs_what_its_workflow_says_and_more_once_it_is_ready() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("build", "").await;
    let text = "on: { pull_request: { types: [opened, synchronize, ready_for_review] } }
jobs: { a: { if: '!github.event.pull_request.draft', runs-on: build, steps: [run: 'false'] } }";
    let pull = world.try_out(&[Change::file(WORKFLOW, text)]).await;
    world.gate(&pull, "failure").await;
    pull.set_draft(true).await;
    pull.label("not one of its types").await;
    world.catch_up(&pull).await;
    assert_eq!(world.client.runs().await.unwrap().len(), 1);

    pull.push("Work in progress", &note("more")).await.unwrap();
    world.gate(&pull, "success").await;
    pull.set_draft(false).await;

    world.gate_turns(&pull, "failure").await;
    world.finish().await;
}

#[tokio::test]
async fn what_a_label_asked_for_outlasts_an_approval_an_edit_and_another_label() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("build", "").await;
    let file = |name: &str, action: &str, condition: &str, run: &str| {
        let job = format!("{name}: {{ if: \"{condition}\", runs-on: build, steps: [run: '{run}'] }}");
        Change::file(
            format!(".lockstep/workflows/{name}.yml"),
            format!("on: {{ pull_request: {{ types: [{action}] }} }}\njobs: {{ {job} }}"),
        )
    };
    let gpu =
        file("gpu", "labeled", "github.event.label.name == 'gpu'", &format!("cat {}/mended", world.shared.display()));
    world.commit(&[gpu, file("title", "opened, edited", "true", "true")]).await;
    let pull = world.open_by_outsider(&note("a kernel")).await;
    let ends_with = async |run: usize, conclusion: &str| {
        let is_its = |gate: &CheckRun| gate.conclusion.is_some() && gate.summary.contains(&format!("/runs/{run})"));
        let gate = soon(world.repository.wait_for_check(&pull.head(), GATE, is_its)).await;
        assert_eq!(gate.conclusion.as_deref(), Some(conclusion), "{}", gate.summary);
        gate.summary
    };

    pull.label("gpu").await;
    world.approve(&pull).await;
    assert_has(&ends_with(3, "failure").await, &["`gpu`", "Fix what failed"]);
    pull.describe("Better words").await;
    assert_has(&ends_with(4, "failure").await, &["`gpu`", "has not passed on this commit"]);
    pull.label("docs").await;
    ends_with(5, "failure").await;

    world.set_machine("mended", "");
    pull.label("gpu").await;
    ends_with(6, "success").await;
    pull.describe("The last word").await;
    ends_with(7, "success").await;
    world.finish().await;
}

#[tokio::test]
async fn a_pull_request_whose_fork_is_gone_is_nobodys_and_still_has_a_gate() {
    let world = World::start(Database::Sqlite).await;
    let pull = world.try_out(&[pull_workflow(JOB)]).await;
    world.gate(&pull, "success").await;
    pull.delete_fork();

    world.command(&pull, "author", "/lockstep refresh").await;

    assert_has(&world.gate_turns(&pull, "action_required").await.title, &["approval"]);
    world.approve(&pull).await;
    world.gate(&pull, "success").await;
    world.finish().await;
}

#[tokio::test]
async fn deleting_a_branch_stops_its_run() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("build", "").await;
    let barrier = world.barrier("running");
    world.commit(&note("no workflow yet")).await;
    let job = workflow(&format!(" {{ a: {{ runs-on: build, steps: [run: {barrier}] }} }}"));
    let commit = world.repository.commit("topic", "A topic", &[job]).await.unwrap();
    let waiting = barrier.reached().await;

    world.repository.delete_branch("topic").await.unwrap();

    waiting.dies().await;
    assert_has(&world.trunk_ends(&commit, "cancelled").await.summary, &["was deleted"]);
    world.finish().await;
}

async fn after_downtime_the_server_asks_for_what_it_missed(database: Database) {
    let mut world = World::start(database).await;
    let closed = world.try_out(&[workflow(JOB)]).await;
    let approved = world.open_by_outsider(&note("waits")).await;
    world.server.kill().await;

    let trunk = world.commit(&[Change::file("NEWS", "while it was down")]).await;
    let opened = world.open(&note("a member's")).await;
    closed.close().await.unwrap();
    approved.comment("gatekeeper", "/lockstep approve").await.unwrap();
    world.restart_server().await;

    world.trunk_passes(&trunk).await;
    world.gate_turns(&opened, "success").await;
    world.gate_turns(&approved, "success").await;
    assert_has(&world.ask(&closed, "author", "/lockstep refresh").await, &["is closed"]);
    world.finish().await;
}

async fn a_pull_request_that_no_webhook_announced_is_found_but_its_pusher_is_not_assumed(database: Database) {
    let mut world = World::with(database, "timing.reconcile = '200ms'").await;
    world.add_worker("build", "").await;
    let barrier = world.barrier("running");
    let closed =
        world.try_out(&[pull_workflow(&format!(" {{ a: {{ runs-on: build, steps: [run: {barrier}] }} }}"))]).await;
    let waiting = barrier.reached().await;

    world.github.hold_webhooks();
    let pull = world.open(&note("from a fork, by a member or not")).await;
    closed.close().await.unwrap();

    waiting.dies().await;
    assert_has(&world.gate(&closed, "cancelled").await.summary, &["was closed"]);
    assert_has(&world.gate(&pull, "action_required").await.title, &["approval"]);
    for webhook in world.github.take_held_webhooks() {
        world.github.deliver(&webhook).await.unwrap();
    }
    drop(barrier.reached().await);
    world.gate_turns(&pull, "success").await;
    world.finish().await;
}

async fn what_was_left_to_say_is_said_when_a_suspension_ends(database: Database) {
    let mut world = World::start(database).await;
    world.add_worker("build", "").await;
    let barrier = world.barrier("running");
    let pull =
        world.try_out(&[pull_workflow(&format!(" {{ a: {{ runs-on: build, steps: [run: {barrier}] }} }}"))]).await;
    let waiting = barrier.reached().await;
    soon(world.repository.wait_for_check(&pull.head(), GATE, |_| true)).await;

    world.repository.set_suspended(true).await;
    drop(waiting);
    world.server.says("a job ended").await;
    world.repository.set_suspended(false).await;

    world.gate(&pull, "success").await;
    assert_eq!(jobs(&world.run(&pull.head()).await), ["a: success"]);
    world.finish().await;
}

#[tokio::test]
async fn a_renamed_repository_keeps_its_history_and_its_gates() {
    let world = World::start(Database::Sqlite).await;
    let pull = world.try_out(&[workflow(JOB)]).await;
    world.gate(&pull, "success").await;

    world.repository.rename("offload").await;
    pull.push("More", &note("more")).await.unwrap();

    world.gate(&pull, "success").await;
    let runs = world.client.runs().await.unwrap();
    assert_eq!(Vec::from_iter(runs.iter().map(|run| run.repository.as_str())), ["example/offload"; 3]);
    world.finish().await;
}

#[tokio::test]
async fn a_repository_that_is_made_private_stays_hidden_when_an_old_event_arrives_late() {
    let world = World::start(Database::Sqlite).await;
    let pull = world.try_out(&[pull_workflow(JOB)]).await;
    world.gate(&pull, "success").await;
    world.github.hold_webhooks();
    let comment = pull.comment("author", "/lockstep help").await.unwrap();
    let late = world.github.take_held_webhooks();

    world.repository.set_visibility(Visibility::Private).await;
    world.github.deliver(&late[0]).await.unwrap();
    soon(pull.wait_for_reply(comment)).await;
    assert!(world.client.runs().await.unwrap().is_empty());

    world.repository.set_visibility(Visibility::Public).await;
    soon(async { while world.client.runs().await.unwrap().is_empty() {} }).await;
    world.finish().await;
}

#[tokio::test]
async fn an_uninstalled_app_keeps_the_history_and_catches_up_when_it_is_installed_again() {
    let world = World::start(Database::Sqlite).await;
    let pull = world.try_out(&[pull_workflow(JOB)]).await;
    world.gate(&pull, "success").await;

    world.repository.set_installed(false).await;
    world.github.hold_webhooks();
    pull.push("Unseen", &note("more")).await.unwrap();
    world.github.take_held_webhooks();
    assert_eq!(world.client.runs().await.unwrap().len(), 1);

    world.repository.set_installed(true).await;
    assert_has(&world.gate(&pull, "action_required").await.title, &["approval"]);
    world.finish().await;
}

on_both_databases!(
    after_downtime_the_server_asks_for_what_it_missed,
    a_pull_request_that_no_webhook_announced_is_found_but_its_pusher_is_not_assumed,
    what_was_left_to_say_is_said_when_a_suspension_ends,
);

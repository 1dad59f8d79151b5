//! Whose code runs, where, and who has to agree first.

use lockstep_fake_github::{Change, Membership, Pull};
use lockstep_protocol::{InboxQuery, RunSummary, Wait};

use crate::world::samples::{WORKFLOW, note, pull_workflow};
use crate::world::{Database, GATE, World, assert_has, http, jobs, soon};

const JOB: &str = " { a: { runs-on: build, steps: [run: 'true'] } }";

async fn with_a_job(database: Database, settings: &str) -> World {
    let mut world = World::with(database, settings).await;
    world.add_worker("build", "").await;
    world.commit(&[pull_workflow(JOB)]).await;
    world
}

async fn assert_waits(world: &World, pull: &Pull) {
    assert_has(&world.gate(pull, "action_required").await.title, &["approval"]);
    assert_eq!(jobs(&world.run(&pull.head()).await), [""; 0]);
}

async fn waiting(world: &World) -> Vec<RunSummary> {
    let inbox = world.client.ask(&InboxQuery { kind: Some(Wait::Approval), ..InboxQuery::default() }).await.unwrap();
    inbox.items.into_iter().map(|item| item.run).collect()
}

async fn an_outsiders_commit_is_listed_until_it_is_approved_and_the_next_one_waits_again(database: Database) {
    let world = with_a_job(database, "").await;
    let pull = world.open_by_outsider(&note("first")).await;
    assert_has(&world.check(&pull.head(), GATE).await.summary, &["`example/gatekeepers`", "/lockstep approve"]);
    assert_eq!(Vec::from_iter(waiting(&world).await.iter().map(|run| run.author.clone())), ["outsider"]);
    let page = http().get(format!("{}/inbox", world.url)).send().await.unwrap().text().await.unwrap();
    assert_has(&page, &["outsider", "has waited"]);
    for user in ["outsider", "author"] {
        assert_has(&world.ask(&pull, user, "/lockstep approve").await, &["Only members of the team"]);
    }

    world.command(&pull, "gatekeeper", "Looks harmless.\r\n/Lockstep APPROVE\r\n").await;

    world.gate_turns(&pull, "success").await;
    assert!(waiting(&world).await.is_empty());
    pull.push("Second", &note("second")).await.unwrap();
    assert_waits(&world, &pull).await;
    assert_eq!(waiting(&world).await.len(), 1);
    world.finish().await;
}

async fn no_other_event_starts_an_unapproved_commit(database: Database) {
    let world = with_a_job(database, "").await;
    let types = "on: { pull_request: { types: [opened, closed, reopened, labeled, edited, ready_for_review] } }";
    world.commit(&[Change::file(WORKFLOW, format!("{types}\njobs:{JOB}"))]).await;
    world.repository.commit("release", "A release", &[Change::file("VERSION", "1")]).await.unwrap();
    let pull = world.open_by_outsider(&note("unread")).await;
    let gate = world.check(&pull.head(), GATE).await;

    pull.close().await.unwrap();
    pull.reopen().await.unwrap();
    pull.label("run-everything").await;
    pull.describe("Please run it.").await;
    pull.set_draft(true).await;
    pull.set_draft(false).await;
    pull.retarget("release").await.unwrap();
    world.repository.rerequest("gatekeeper", &gate).await;
    world.repository.rerequest_suite("author", &pull.head()).await.unwrap();
    world.repository.press("author", &gate, "Approve").await.unwrap();
    for command in ["retry", "rerun", "refresh", "override it is fine", "repeat t 1 build"] {
        pull.comment("gatekeeper", &format!("/lockstep {command}")).await.unwrap();
    }
    world.catch_up(&pull).await;

    for run in world.client.runs().await.unwrap() {
        assert_eq!(jobs(&world.client.run(run.id).await.unwrap()), [""; 0]);
    }
    assert_eq!(world.run(&pull.head()).await.summary.unapproved.len(), 1);
    world.finish().await;
}

#[tokio::test]
async fn an_approval_never_covers_a_commit_that_its_writer_may_not_have_seen() {
    let world = with_a_job(Database::Sqlite, "").await;
    let pull = world.open_by_outsider(&note("harmless")).await;
    let (read, button) = (pull.head(), world.check(&pull.head(), GATE).await);

    // The comment's webhook overtakes that of the push.
    world.github.hold_webhooks();
    pull.push("Swap it", &note("harmful")).await.unwrap();
    let late = world.github.take_held_webhooks();
    assert_has(&world.ask(&pull, "gatekeeper", "/lockstep approve").await, &["has no run yet"]);
    world.github.deliver(&late[0]).await.unwrap();
    assert_waits(&world, &pull).await;

    for named in ["", &read] {
        assert_has(
            &world.ask(&pull, "gatekeeper", &format!("/lockstep approve {named}")).await,
            &["has changed lately", &pull.head()[..16]],
        );
    }
    let last = pull.comments().last().unwrap().id;
    world.repository.press("gatekeeper", &button, "Approve").await.unwrap();
    assert_has(&soon(pull.wait_for_reply(last)).await.body, &["has moved on"]);
    assert_waits(&world, &pull).await;

    world.repository.press("gatekeeper", &world.check(&pull.head(), GATE).await, "Approve").await.unwrap();
    world.gate_turns(&pull, "success").await;
    world.finish().await;
}

async fn trust_follows_the_person_who_pushed(database: Database) {
    let settings =
        "policy = [{ repository = 'example/*', gatekeepers = 'example/gatekeepers', members = ['example/staff'] }]";
    let world = with_a_job(database, settings).await;
    world.github.set_team_member("example", "staff", "colleague", Membership::Active);
    let pull = world.repository.open_pull("colleague", "main", "From a fork", &note("own")).await.unwrap();
    world.gate(&pull, "success").await;

    let shared = world.open(&note("a member's")).await;
    for pusher in ["outsider", "colleague"] {
        shared.push_as(pusher, "On top", &note(pusher)).await.unwrap();
        assert_waits(&world, &shared).await;
    }

    // Reopening one's own pull request is no push.
    let reopened = world.open(&note("another member's")).await;
    world.github.hold_webhooks();
    reopened.push_as("outsider", "Unannounced", &note("unseen")).await.unwrap();
    reopened.close().await.unwrap();
    world.github.take_held_webhooks();
    reopened.reopen().await.unwrap();
    assert_waits(&world, &reopened).await;
    reopened.push("On top of what nobody announced", &note("still unseen")).await.unwrap();
    assert_waits(&world, &reopened).await;

    // A member's fix on top of what was approved needs no second approval.
    let outsiders = world.open_by_outsider(&note("theirs")).await;
    outsiders.push_as("author", "Unread, with a fix", &note("fixed")).await.unwrap();
    assert_waits(&world, &outsiders).await;
    world.approve(&outsiders).await;
    outsiders.push_as("author", "Another fix", &note("fixed again")).await.unwrap();
    world.gate(&outsiders, "success").await;

    world.github.remove_team_member("example", "staff", "colleague").await;
    pull.push("After leaving", &note("own again")).await.unwrap();
    assert_waits(&world, &pull).await;
    world.finish().await;
}

#[tokio::test]
async fn an_approval_that_names_another_commit_is_refused_however_it_is_typed() {
    let world = with_a_job(Database::Sqlite, "timing.reading = '0s'").await;
    let pull = world.open_by_outsider(&note("harmless")).await;
    let (read, url) = (pull.head(), pull.html_url());
    pull.push("Swap it", &note("harmful")).await.unwrap();
    assert_waits(&world, &pull).await;

    for named in [format!("{url}/commits/{read}"), format!("({})", &read[..7]), "1a2b3c".to_owned()] {
        assert_has(&world.ask(&pull, "gatekeeper", &format!("/lockstep approve {named}")).await, &["another commit"]);
    }
    assert_has(&world.ask(&pull, "gatekeeper", "/lockstep approve\n/lockstep cancel").await, &["one command"]);

    world.command(&pull, "gatekeeper", &format!("/lockstep approve {url}/commits/{}", pull.head())).await;
    world.gate_turns(&pull, "success").await;
    world.finish().await;
}

#[tokio::test]
async fn what_only_the_merge_queue_would_run_needs_approval_too() {
    let world = with_a_job(Database::Sqlite, "").await;
    world.commit(&[Change::file(WORKFLOW, format!("on: merge_group\njobs:{JOB}"))]).await;
    let pull = world.open_by_outsider(&note("unread")).await;

    let early = pull.enqueue(None).await.unwrap();
    assert_has(&world.check(&early.head, GATE).await.summary, &["still waits for a gatekeeper's approval"]);
    assert_eq!(jobs(&world.run(&early.head).await), [""; 0]);
    early.dequeue().await.unwrap();

    world.approve(&pull).await;
    world.commit(&[Change::file("NEWS", "trunk has moved")]).await;
    assert_eq!(world.check(&pull.enqueue(None).await.unwrap().head, GATE).await.title, "Passed: 1 job");
    world.finish().await;
}

#[tokio::test]
async fn an_outsiders_job_runs_only_on_pools_that_are_open_to_outsiders() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("build", "").await;
    world.add_worker("pvc", "").await;
    let job = |pool: &str| format!("\n  {pool}: {{ runs-on: {pool}, steps: [run: 'true'] }}");
    let members = world.try_out(&[pull_workflow(&(job("build") + &job("pvc")))]).await;
    world.gate(&members, "success").await;

    let pull = world.open_by_outsider(&note("theirs")).await;
    world.approve(&pull).await;

    assert_has(&world.gate(&pull, "failure").await.summary, &["`pvc`", "outsiders"]);
    let run = world.run(&pull.head()).await;
    assert_eq!(jobs(&run), ["build: success", "pvc: failure"]);
    assert!(run.jobs[1].attempts.is_empty());
    world.finish().await;
}

#[tokio::test]
async fn a_changed_pipeline_runs_in_its_own_pull_request_and_the_gate_says_so() {
    let world = with_a_job(Database::Sqlite, "").await;
    let plain = world.open(&note("no change to the pipeline")).await;
    assert_has(&world.gate(&plain, "success").await.summary, &["The workflows are the base's"]);
    let edit = |word: &str| [pull_workflow(&JOB.replace("'true'", &format!("echo {word}")))];

    let members = world.open(&edit("members")).await;
    let outsiders = world.open_by_outsider(&edit("outsiders")).await;
    assert_waits(&world, &outsiders).await;
    world.approve(&outsiders).await;

    for (pull, word) in [(members, "members\n"), (outsiders, "outsiders\n")] {
        let gate = world.gate(&pull, "action_required").await;
        assert_has(&gate.summary, &["pipeline-changed", "with this pull request's changes"]);
        assert_has(&world.log(&pull.head(), "a").await, &[word]);
    }
    world.finish().await;
}

on_both_databases!(
    an_outsiders_commit_is_listed_until_it_is_approved_and_the_next_one_waits_again,
    no_other_event_starts_an_unapproved_commit,
    trust_follows_the_person_who_pushed,
);

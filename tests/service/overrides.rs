//! Gatekeepers' decisions, and what they do and don't excuse.

use lockstep_fake_github::{Change, Membership};
use lockstep_protocol::{Grant, Ruling};

use crate::abi::with_baseline;
use crate::world::samples::{WORKFLOW, loader, note, pull_workflow, suite};
use crate::world::{Database, GATE, World, assert_has, blocking};

const OVERRIDE: &str = "/lockstep override It is experimental";

async fn a_gatekeeper_lifts_the_gate_and_the_decision_is_on_record(database: Database) {
    let world = with_baseline(database, "").await;
    let pull = world.open(&[loader(&["urInit", "urFinish"])]).await;
    world.gate(&pull, "action_required").await;

    let reply = world.ask(&pull, "gatekeeper", "Fine by me.\r\n/Lockstep Override It is experimental\r\n").await;

    assert_has(&reply, &["Recorded as decision", "`gatekeeper`", "`It is experimental`", "`urEnqueueExp`"]);
    let gate = world.gate_turns(&pull, "success").await;
    assert_eq!(gate.title, "Allowed by a gatekeeper: 1 finding excused");
    assert_has(&gate.summary, &["### Excused, not passed", "`urEnqueueExp`", "`It is experimental`"]);
    let run = world.run(&pull.head()).await;
    let decision = &run.decisions[0];
    assert_eq!((&*decision.actor, &*decision.reason), ("gatekeeper", "It is experimental"));
    let grant = Grant { fingerprint: run.findings[0].finding.fingerprint.clone(), owners: None, until: None };
    assert_eq!((decision.head.as_str(), &decision.ruling), (&*pull.head(), &Ruling::Override { grants: vec![grant] }));

    // Delivered again under another id, the comment is still one decision with one reply.
    let mut again = world.github.webhooks().into_iter().find(|webhook| webhook.event == "issue_comment").unwrap();
    again.guid = "another-delivery".to_owned();
    world.github.deliver(&again).await.unwrap();
    world.catch_up(&pull).await;
    assert_eq!(pull.comments().iter().filter(|comment| comment.body.contains("Recorded as decision")).count(), 1);
    world.finish().await;
}

async fn anyone_else_gets_a_refusal_that_says_why(database: Database) {
    let world = with_baseline(database, "").await;
    world.github.set_team_member("example", "gatekeepers", "invitee", Membership::Pending);
    let changes = [loader(&["urInit", "urFinish"])];
    let pull = world.repository.open_pull("gatekeeper", "main", "A gatekeeper's own change", &changes).await.unwrap();
    world.github.set_team_member("example", "gatekeepers", "second-gatekeeper", Membership::Active);
    world.gate(&pull, "action_required").await;

    let attempts = [
        ("author", OVERRIDE, "Only members of the team `example/gatekeepers` can decide"),
        ("invitee", OVERRIDE, "Your invitation to the team `example/gatekeepers` is still pending"),
        ("gatekeeper", OVERRIDE, "This is your own pull request"),
        ("second-gatekeeper", "/lockstep override", "A decision needs a reason"),
        ("second-gatekeeper", "/lockstep override <reason>", "A decision needs a reason"),
        ("second-gatekeeper", "/lockstep overide typo", "no such command"),
    ];
    for (user, comment, cause) in attempts {
        assert_has(&world.ask(&pull, user, comment).await, &["Refused", user, cause]);
    }
    let quoted = pull.comment("second-gatekeeper", &format!("> {OVERRIDE}\n\nWhat does that do?")).await.unwrap();
    pull.edit_comment(quoted, OVERRIDE).await.unwrap();
    world.catch_up(&pull).await;

    world.gate(&pull, "action_required").await;
    let decisions = world.run(&pull.head()).await.decisions;
    assert_eq!(decisions.len(), attempts.len() + 1);
    assert!(decisions.iter().all(|decision| matches!(decision.ruling, Ruling::Refusal { .. })));
    world.finish().await;
}

#[tokio::test]
async fn a_team_that_the_app_cannot_see_is_named_as_the_cause() {
    let world =
        with_baseline(Database::Sqlite, "policy = [{ repository = 'example/*', gatekeepers = 'example/typo' }]").await;
    let pull = world.open(&[loader(&["urInit"])]).await;
    world.gate(&pull, "action_required").await;

    assert_has(&world.ask(&pull, "gatekeeper", OVERRIDE).await, &["Refused", "can't see the team `example/typo`"]);
    world.finish().await;
}

async fn an_override_outlives_a_push_but_does_not_cover_a_new_break(database: Database) {
    let world = with_baseline(database, "").await;
    let pull = world.open(&[loader(&["urInit", "urFinish"])]).await;
    world.gate(&pull, "action_required").await;
    world.ask(&pull, "gatekeeper", OVERRIDE).await;

    pull.push("Something unrelated", &note("unrelated")).await.unwrap();
    world.gate(&pull, "success").await;
    assert_has(&world.ask(&pull, "gatekeeper", OVERRIDE).await, &["Refused", "No finding blocks"]);

    pull.push("Remove another", &[loader(&["urInit"])]).await.unwrap();
    world.gate(&pull, "action_required").await;
    assert_eq!(blocking(&world.run(&pull.head()).await), ["abi-break urFinish"]);

    let other = world.open(&[loader(&["urInit", "urFinish"]), Change::file("other", "")]).await;
    world.gate(&other, "action_required").await;
    world.finish().await;
}

async fn an_override_never_covers_what_its_writer_cannot_have_seen(database: Database) {
    let world = with_baseline(database, "").await;
    let pull = world.open(&[loader(&["urInit", "urFinish"])]).await;
    world.gate(&pull, "action_required").await;

    // The author's push is at GitHub, and has not reached Lockstep.
    world.github.hold_webhooks();
    pull.push("Remove another", &[loader(&["urInit"])]).await.unwrap();
    let push = world.github.take_held_webhooks();
    assert_has(&world.ask(&pull, "gatekeeper", OVERRIDE).await, &["Refused", &pull.head()[..7], "has no run yet"]);

    // A comment of that time is delivered late, after the push's run has found more.
    world.github.hold_webhooks();
    let comment = pull.comment("gatekeeper", OVERRIDE).await.unwrap();
    let mut late =
        world.github.take_held_webhooks().into_iter().find(|hook| hook.body["comment"]["id"] == comment).unwrap();
    late.body["comment"]["created_at"] = "2020-01-01T00:00:00Z".into();
    world.github.deliver(&push[0]).await.unwrap();
    world.gate(&pull, "action_required").await;
    world.github.deliver(&late).await.unwrap();

    assert_has(
        &crate::world::soon(pull.wait_for_reply(comment)).await.body,
        &["Refused", "found after you wrote this"],
    );
    assert_eq!(blocking(&world.run(&pull.head()).await), ["abi-break urEnqueueExp", "abi-break urFinish"]);
    world.finish().await;
}

async fn a_failed_job_is_excused_only_if_its_findings_are_the_whole_story(database: Database) {
    let mut world = World::start(database).await;
    world.add_worker("build", "").await;
    let workflow = pull_workflow(
        "
  test:
    runs-on: build
    steps:
      - uses: actions/checkout@v4
      - run: test ! -e broken-build
      - id: more
        run: if [ -e more-steps ]; then echo wanted=yes >> $GITHUB_OUTPUT; fi
      - uses: lockstep/test@v1
        with: { suite: unit, run: lit suite }
      - if: steps.more.outputs.wanted
        run: echo never reached",
    );
    let flaky = world.try_out(&[suite(&[("flaky", "RUN: false")]), vec![workflow]].concat()).await;
    let hides_step = world.open(&[Change::file("more-steps", "")]).await;
    let broken = world.open(&[Change::file("broken-build", "")]).await;
    for pull in [&flaky, &hides_step, &broken] {
        world.gate(pull, "failure").await;
    }

    world.ask(&flaky, "gatekeeper", "/lockstep override Known to be flaky").await;
    world.gate_turns(&flaky, "success").await;
    let job = world.check(&flaky.head(), "CI / test (pull_request)").await;
    assert_eq!(job.conclusion.as_deref(), Some("failure"), "excused is not passed");
    flaky.push("Another commit", &note("another")).await.unwrap();
    world.gate(&flaky, "failure").await;

    assert_has(
        &world.ask(&hides_step, "gatekeeper", "/lockstep override Known to be flaky").await,
        &["Recorded as decision", "Failed: 1 failed job"],
    );
    assert_eq!(world.gate(&hides_step, "failure").await.title, "Failed: 1 failed job");
    assert_has(&world.ask(&broken, "gatekeeper", "/lockstep override Please").await, &["Refused", "It needs a fix"]);
    world.finish().await;
}

async fn editing_the_workflow_needs_a_gatekeeper_for_each_version_of_it(database: Database) {
    let world = with_baseline(database, "").await;
    let weaker = |text: &str| {
        [Change::file(WORKFLOW, format!("on: push # {text}\njobs: {{ a: {{ runs-on: build, steps: [run: x] }} }}"))]
    };

    let pull = world.open(&weaker("no longer runs on pull requests")).await;

    assert_has(&world.gate(&pull, "action_required").await.summary, &["@@ -1", "-on: "]);
    assert_eq!(blocking(&world.run(&pull.head()).await), [format!("pipeline-changed {WORKFLOW}")]);
    world.ask(&pull, "gatekeeper", "/lockstep override Agreed").await;
    world.gate_turns(&pull, "success").await;
    pull.push("Edit it again", &weaker("edited after the override")).await.unwrap();
    world.gate(&pull, "action_required").await;
    world.finish().await;
}

#[tokio::test]
async fn protected_paths_can_be_written_as_in_codeowners() {
    let policy = "policy = [{ repository = 'example/*', protected = [{ paths = ['a/', '/b.sh', './c/*.py', 'd'] }] }]";
    let world = with_baseline(Database::Sqlite, policy).await;
    let paths = ["a/deep/x", "b.sh", "c/lit.py", "d/x", "c/other.txt", "dd", "e/b.sh"];

    let pull = world.open(&paths.map(|path| Change::file(path, ""))).await;

    world.gate(&pull, "action_required").await;
    assert_eq!(
        blocking(&world.run(&pull.head()).await),
        paths[..4].iter().map(|path| format!("pipeline-changed {path}")).collect::<Vec<_>>()
    );
    world.finish().await;
}

async fn a_commit_in_two_pull_requests_shows_the_worse_gate(database: Database) {
    let world = with_baseline(database, "").await;
    let first = world.open(&[loader(&["urInit", "urFinish"])]).await;
    world.gate(&first, "action_required").await;
    let second = world.repository.open_pull_at("author", "main", "The same commit", &first.head()).await.unwrap();
    let is_about = |number: u64| {
        move |gate: &lockstep_fake_github::CheckRun| gate.summary.contains(&format!("pull request #{number}"))
    };

    world.ask(&first, "gatekeeper", OVERRIDE).await;

    let head = first.head();
    let waits_for_second =
        |gate: &_| is_about(second.number())(gate) && gate.conclusion.as_deref() == Some("action_required");
    crate::world::soon(world.repository.wait_for_check(&head, GATE, waits_for_second)).await;
    assert!(
        world
            .repository
            .check_runs(&head)
            .iter()
            .all(|check| check.name != GATE || check.conclusion.as_deref() != Some("success"))
    );
    second.close().await.unwrap();
    world.gate_turns(&first, "success").await;
    world.finish().await;
}

on_both_databases!(
    a_gatekeeper_lifts_the_gate_and_the_decision_is_on_record,
    anyone_else_gets_a_refusal_that_says_why,
    an_override_outlives_a_push_but_does_not_cover_a_new_break,
    an_override_never_covers_what_its_writer_cannot_have_seen,
    a_failed_job_is_excused_only_if_its_findings_are_the_whole_story,
    editing_the_workflow_needs_a_gatekeeper_for_each_version_of_it,
    a_commit_in_two_pull_requests_shows_the_worse_gate,
);

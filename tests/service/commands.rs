//! Running jobs again, and stopping them, by comment and by button.

use lockstep_fake_github::{Change, Pull};

use crate::abi::with_baseline;
use crate::world::samples::{loader, note, pull_workflow, test, tested, workflow};
use crate::world::{BRANCH, Database, GATE, World, assert_has, blocking, job, jobs, soon};

/// `build` publishes a toolchain. Of the two legs that use it, the second fails while the machines are sick.
async fn red_pull(world: &mut World) -> Pull {
    world.add_worker("build", "").await;
    world.set_machine("sick", "2");
    let jobs = format!(
        "
  build:
    runs-on: build
    steps:
      - run: mkdir -p install/bin; cat /proc/sys/kernel/random/uuid > install/bin/stamp
      - {{ uses: lockstep/publish-toolchain@v1, with: {{ path: install }} }}
  run:
    needs: build
    strategy: {{ fail-fast: false, matrix: {{ leg: [1, 2] }} }}
    runs-on: build
    steps: [uses: lockstep/install-toolchain@v1, run: '! grep ${{{{ matrix.leg }}}} {}/sick']
  last: {{ needs: run, runs-on: build, steps: [run: echo attempt $GITHUB_RUN_ATTEMPT] }}",
        world.shared.display()
    );
    let pull = world.try_out(&[pull_workflow(&jobs)]).await;
    world.gate(&pull, "failure").await;
    world.set_machine("sick", "");
    pull
}

async fn replaced(world: &World, pull: &Pull) -> Vec<String> {
    world.run(&pull.head()).await.replaced_jobs.into_iter().map(|job| job.name).collect()
}

async fn retry_runs_what_failed_on_the_same_toolchain_and_rerun_runs_everything(database: Database) {
    let mut world = World::start(database).await;
    let pull = red_pull(&mut world).await;
    let before = world.run(&pull.head()).await;
    assert_has(&world.ask(&pull, "outsider", "/lockstep retry").await, &["write access"]);

    world.command(&pull, "author", "/lockstep retry").await;

    assert_eq!(world.gate_turns(&pull, "success").await.title, "Passed: 4 jobs");
    assert_eq!(replaced(&world, &pull).await, ["run (2)", "last"]);
    let after = world.run(&pull.head()).await;
    assert_eq!(job(&after, "build").number, job(&before, "build").number);
    assert_has(&world.log(&pull.head(), "last").await, &["attempt 2\n"]);
    let leg = "CI / run (2) (pull_request)";
    soon(world.repository.wait_for_check(&pull.head(), leg, |check| check.conclusion.as_deref() == Some("success")))
        .await;
    assert_has(&world.ask(&pull, "author", "/lockstep retry").await, &["No job of this run has failed"]);

    world.set_machine("sick", "1");
    world.command(&pull, "author", "/lockstep rerun").await;
    world.gate_turns(&pull, "failure").await;
    let again = world.run(&pull.head()).await;
    assert_eq!(jobs(&again), ["build: success", "run (1): failure", "run (2): success", "last: blocked"]);
    assert_eq!(again.summary.commit, before.summary.commit);
    assert_ne!(job(&again, "build").number, job(&before, "build").number);
    world.finish().await;
}

#[tokio::test]
async fn buttons_do_what_their_commands_do() {
    let mut world = World::start(Database::Sqlite).await;
    let pull = red_pull(&mut world).await;
    world.repository.press("author", &world.check(&pull.head(), GATE).await, "Retry").await.unwrap();
    world.gate_turns(&pull, "success").await;

    world.set_machine("sick", "1");
    world.repository.rerequest("author", &world.check(&pull.head(), "CI / run (1) (pull_request)").await).await;
    world.gate_turns(&pull, "failure").await;
    assert_eq!(replaced(&world, &pull).await, ["run (1)", "run (2)", "last", "last"]);

    world.set_machine("sick", "");
    world.repository.rerequest_suite("author", &pull.head()).await.unwrap();
    world.gate_turns(&pull, "success").await;
    assert_eq!(replaced(&world, &pull).await.len(), 8);
    world.finish().await;
}

#[tokio::test]
async fn a_member_can_run_a_branchs_job_again() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("build", "").await;
    let steps = format!(" {{ a: {{ runs-on: build, steps: [run: cat {}/mended] }} }}", world.shared.display());
    let trunk = world.commit(&[workflow(&steps)]).await;
    let failed = world.trunk_ends(&trunk, "failure").await;
    world.set_machine("mended", "");

    world.repository.press("outsider", &failed, "Retry").await.unwrap();
    world.server.says("takes write access").await;
    world.repository.press("author", &failed, "Retry").await.unwrap();

    soon(world.repository.wait_for_check(&trunk, BRANCH, |check| check.conclusion.as_deref() == Some("success"))).await;
    assert_eq!(world.run(&trunk).await.replaced_jobs.len(), 1);
    world.finish().await;
}

async fn a_retry_that_passes_takes_back_the_failing_tests_finding(database: Database) {
    let mut world = World::start(database).await;
    world.add_worker("cuda", "").await;
    world.commit(&tested(&[("t", "RUN: true")])).await;
    let pull = world.open(&[test("t", &format!("RUN: cat {}/mended", world.shared.display()))]).await;
    world.gate(&pull, "failure").await;
    assert_eq!(blocking(&world.run(&pull.head()).await), ["test-failure Suite :: t.test"]);
    world.set_machine("mended", "");

    world.command(&pull, "author", "/lockstep retry").await;

    world.gate_turns(&pull, "success").await;
    assert_eq!(blocking(&world.run(&pull.head()).await), [""; 0]);
    world.finish().await;
}

async fn cancel_stops_a_run_and_retry_goes_on_from_there(database: Database) {
    let mut world = World::start(database).await;
    world.add_worker("build", "").await;
    let barrier = world.barrier("running");
    let step = |name: &str, needs: &str, run: &str| {
        format!("\n  {name}: {{ needs: [{needs}], runs-on: build, steps: [run: '{run}'] }}")
    };
    let jobs_in_order = step("a", "", "true") + &step("b", "a", &barrier.to_string()) + &step("c", "b", "true");
    let pull = world.try_out(&[pull_workflow(&jobs_in_order.replace("needs: [], ", ""))]).await;
    let waiting = barrier.reached().await;
    assert_has(&world.ask(&pull, "author", "/lockstep rerun").await, &["still under way"]);

    world.command(&pull, "author", "/lockstep cancel").await;

    waiting.dies().await;
    assert_has(&world.gate(&pull, "cancelled").await.summary, &["`author` cancelled it"]);
    world.check(&pull.head(), "CI / b (pull_request)").await;
    world.command(&pull, "author", "/lockstep retry").await;
    drop(barrier.reached().await);
    assert_eq!(world.gate_turns(&pull, "success").await.title, "Passed: 3 jobs");
    assert!(!replaced(&world, &pull).await.contains(&"a".to_owned()));
    world.finish().await;
}

async fn refresh_tests_on_todays_base_and_keeps_approvals_and_overrides(database: Database) {
    let world = with_baseline(database, "").await;
    let pull = world.open_by_outsider(&[loader(&["urInit"])]).await;
    world.approve(&pull).await;
    world.gate(&pull, "action_required").await;
    world.ask(&pull, "gatekeeper", "/lockstep override Agreed").await;
    world.gate_turns(&pull, "success").await;
    let today = world.commit(&[Change::file("NEWS", "trunk has moved")]).await;
    world.trunk_passes(&today).await;

    world.command(&pull, "author", "/lockstep refresh").await;

    let is_new =
        |gate: &lockstep_fake_github::CheckRun| gate.conclusion.is_some() && gate.summary.contains(&today[..7]);
    let gate = soon(world.repository.wait_for_check(&pull.head(), GATE, is_new)).await;
    assert_has(&gate.title, &["Allowed by a gatekeeper"]);
    assert_eq!(world.run(&pull.head()).await.summary.base.unwrap().as_str(), today);
    world.finish().await;
}

#[tokio::test]
async fn an_override_outlives_redelivery_and_its_reply_says_what_a_push_does_to_it() {
    let world = with_baseline(Database::Sqlite, "").await;
    let pull = world.open(&[loader(&["urInit"])]).await;
    world.gate(&pull, "action_required").await;
    let reply = world.ask(&pull, "gatekeeper", "/lockstep override Agreed").await;
    world.gate_turns(&pull, "success").await;
    let runs = world.client.runs().await.unwrap().len();

    for webhook in world.github.webhooks() {
        world.github.deliver(&webhook).await.unwrap();
    }
    world.catch_up(&pull).await;

    world.gate(&pull, "success").await;
    assert_eq!(world.client.runs().await.unwrap().len(), runs);
    assert_has(&reply, &["push"]);
    pull.push("A typo", &note("no other break")).await.unwrap();
    assert_has(&world.gate(&pull, "success").await.summary, &["Excused, not passed", "Agreed"]);
    world.finish().await;
}

#[tokio::test]
async fn help_is_for_anyone_and_a_refusal_gets_its_own_reaction() {
    let world = World::start(Database::Sqlite).await;
    let pull = world.try_out(&note("no workflow")).await;

    assert_has(&world.ask(&pull, "outsider", "/lockstep help").await, &["`/lockstep retry`", "`/lockstep approve"]);
    let refused = pull.comment("outsider", "/lockstep cancel").await.unwrap();

    assert_eq!(soon(pull.wait_for_reaction(refused)).await, "confused");
    world.finish().await;
}

on_both_databases!(
    retry_runs_what_failed_on_the_same_toolchain_and_rerun_runs_everything,
    a_retry_that_passes_takes_back_the_failing_tests_finding,
    cancel_stops_a_run_and_retry_goes_on_from_there,
    refresh_tests_on_todays_base_and_keeps_approvals_and_overrides,
);

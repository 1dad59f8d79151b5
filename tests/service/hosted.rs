//! Jobs that GitHub Actions runs, in the gate and the history.

use lockstep_fake_github::{Change, Occasion, Pull, Visibility, WorkflowRun};
use serde_json::json;

use crate::world::runner::{SECRET, ends};
use crate::world::samples::{note, pull_workflow, suite};
use crate::world::{Database, GATE, Visit, World, assert_has, blocking, classes, http, job, jobs, soon};

pub fn theirs(file: &str, on: &str) -> Change {
    Change::file(
        format!(".github/workflows/{file}"),
        format!("on: {on}\njobs: {{ a: {{ runs-on: any, steps: [run: 'true'] }} }}"),
    )
}

pub fn policy(actions: &str) -> String {
    format!("policy = [{{ repository = 'example/*', gatekeepers = 'example/gatekeepers', actions = {{ {actions} }} }}]")
}

async fn start(world: &World, pull: &Pull) -> WorkflowRun {
    world.repository.start_workflow("ci.yml", Occasion::Pull(pull)).await.unwrap()
}

async fn gate_waits(world: &World, pull: &Pull, why: &str) {
    let waits = |gate: &lockstep_fake_github::CheckRun| gate.conclusion.is_none() && gate.summary.contains(why);
    soon(world.repository.wait_for_check(&pull.head(), GATE, waits)).await;
}

async fn all_is_read(world: &World) {
    let left =
        "SELECT (SELECT COUNT(*) FROM deliveries WHERE due_at IS NOT NULL) + (SELECT COUNT(*) FROM watched_commits)";
    soon(async { while world.count(left).await > 0 {} }).await;
}

async fn the_gate_waits_for_a_required_workflow_and_follows_its_reruns(database: Database) {
    let mut world = World::with(database, &policy("required = ['ci.yml']")).await;
    world.add_worker("build", "").await;
    let own = pull_workflow(" { linux: { runs-on: build, steps: [run: 'true'] } }");
    let pull = world.try_out(&[own, theirs("ci.yml", "pull_request")]).await;
    world.check(&pull.head(), "CI / linux (pull_request)").await;
    gate_waits(&world, &pull, "GitHub has not started it yet").await;

    let run = start(&world, &pull).await;
    ends(&run, "macos", "success", "fine").await;
    ends(&run, "windows", "failure", "a.c:1: error: broken").await;
    ends(&run, "package", "skipped", "").await;
    run.end("failure").await;

    assert_has(&world.gate(&pull, "failure").await.summary, &["`windows`", "\"Re-run\" there"]);
    assert_eq!(
        jobs(&world.run(&pull.head()).await),
        ["linux: success", "macos: success", "windows: failure", "package: blocked"]
    );
    assert_eq!(world.log(&pull.head(), "windows").await, "a.c:1: error: broken\n");
    assert_has(&world.ask(&pull, "author", "/lockstep retry").await, &["Re-run"]);

    run.rerun(true).await;
    for name in ["windows", "package"] {
        ends(&run, name, "success", "fine").await;
    }
    run.end("success").await;

    assert_eq!(world.gate_turns(&pull, "success").await.title, "Passed: 4 jobs");
    let run = world.run(&pull.head()).await;
    assert_eq!(Vec::from_iter(run.replaced_jobs.iter().map(|job| &job.name)), ["windows"]);
    assert_eq!(job(&run, "windows").attempts[0].pool, "github:windows-latest");
    let found = world.api("/jobs?pool=github:windows-latest&result=success").await;
    assert_eq!(found["items"].as_array().unwrap().len(), 3);
    let page = Visit::of(http().get(format!("{}/runs/{}", world.url, run.summary.id))).await.text;
    assert_has(&page, &["GitHub Actions: ci.yml", job(&run, "windows").url.as_ref().unwrap()]);
    world.finish().await;
}

#[tokio::test]
async fn only_what_is_required_and_due_holds_the_gate() {
    let world = World::with(Database::Sqlite, &policy("workflows = ['*'], required = ['ci.yml:test']")).await;
    world
        .commit(&[theirs("ci.yml", "{ pull_request: { paths: [src/**] } }"), theirs("lint.yml", "pull_request")])
        .await;

    let docs = world.open(&note("only docs")).await;
    let lint = world.repository.start_workflow("lint.yml", Occasion::Pull(&docs)).await.unwrap();
    ends(&lint, "spelling", "failure", "").await;
    world.gate(&docs, "success").await;

    let code = world.open(&[Change::file("src/a.c", "")]).await;
    let run = start(&world, &code).await;
    ends(&run, "test (1)", "success", "").await;
    ends(&run, "optional", "cancelled", "").await;
    run.end("cancelled").await;
    world.gate(&code, "success").await;

    let renaming = world.open(&[Change::file("src/b.c", ""), theirs("ci.yml", "[pull_request]")]).await;
    let run = start(&world, &renaming).await;
    ends(&run, "tests", "success", "").await;
    run.end("success").await;
    assert_has(&world.gate(&renaming, "failure").await.summary, &["requires its job \"test\""]);
    assert_eq!(blocking(&world.run(&renaming.head()).await), ["pipeline-changed .github/workflows/ci.yml"]);
    let mut beside = jobs(&world.run(&docs.head()).await);
    beside.sort();
    assert_eq!(beside, ["lint.yml: queued", "spelling: failure"]);
    world.finish().await;
}

#[tokio::test]
async fn a_workflow_that_never_starts_or_breaks_at_its_start_fails_until_it_is_waived() {
    let world = World::with(
        Database::Sqlite,
        &format!("{}\ntiming = {{ queue_timeout = '2s', reconcile = '300ms' }}", policy("required = ['ci.yml']")),
    )
    .await;
    let silent = world.try_out(&[theirs("ci.yml", "pull_request")]).await;
    let broken = world.open(&note("another")).await;
    world.github.hold_webhooks();
    start(&world, &broken).await.end("startup_failure").await;

    assert_has(&world.gate(&silent, "failure").await.summary, &["has not started it in time"]);
    assert_has(&world.gate(&broken, "failure").await.summary, &["ended as startup"]);
    world.github.take_held_webhooks();
    world.command(&silent, "gatekeeper", "/lockstep waive job ci.yml It is disabled").await;
    world.gate_turns(&silent, "success").await;
    world.finish().await;
}

#[tokio::test]
async fn a_run_that_skips_everything_turns_no_red_gate_green() {
    let world = World::with(Database::Sqlite, &policy("required = ['ci.yml']")).await;
    let pull = world.try_out(&[theirs("ci.yml", "pull_request")]).await;
    for (conclusion, name) in [("failure", "test (1)"), ("skipped", "test")] {
        let run = start(&world, &pull).await;
        ends(&run, name, conclusion, "").await;
        run.end(conclusion).await;
    }

    all_is_read(&world).await;

    world.gate_turns(&pull, "failure").await;
    assert_eq!(jobs(&world.run(&pull.head()).await), ["test (1): failure"]);
    world.finish().await;
}

/// One job, of those steps.
async fn play(world: &World, occasion: Occasion<'_>, steps: &[&str]) {
    let run = world.repository.start_workflow("ci.yml", occasion).await.unwrap();
    let (mut runner, mut has_passed) = (world.runner(&run, "e2e").await, true);
    for step in steps {
        has_passed = runner.step(step).await;
    }
    runner.end().await;
    run.end(if has_passed { "success" } else { "failure" }).await;
}

#[tokio::test]
async fn a_test_that_fails_on_the_base_too_is_excused_only_if_nothing_else_is_amiss_and_no_secret_is_kept() {
    const TEST: &str = "lockstep test --suite e2e -- lit -s suite";
    let world = World::with(Database::Sqlite, &policy("required = ['ci.yml']")).await;
    let broken = format!("RUN: echo the key is {SECRET} && false");
    let files = [suite(&[("broken", &broken), ("fine", "RUN: true")]), vec![theirs("ci.yml", "[push, pull_request]")]];
    let trunk = world.commit(&files.concat()).await;
    play(&world, Occasion::Push("main"), &[TEST]).await;
    world.trunk_ends(&trunk, "failure").await;

    for (steps, conclusion) in [
        (&[TEST][..], "success"),
        (&[TEST, "echo more work"], "failure"),
        (&[&format!("{TEST} || true; echo; echo more; false")], "failure"),
    ] {
        let pull = world.open(&note(conclusion)).await;
        play(&world, Occasion::Pull(&pull), steps).await;

        world.gate(&pull, conclusion).await;
        let run = world.run(&pull.head()).await;
        assert_eq!(classes(&run), ["failing-on-base Suite :: broken.test"]);
        let output = world.results(job(&run, "e2e").tests[0].id).await.remove(0).output;
        assert!(output.contains("the key is ***") && !output.contains(SECRET), "{output}");
    }
    world.finish().await;
}

#[tokio::test]
async fn while_the_server_is_down_the_tests_verdict_stands_and_the_gate_waits_for_its_record() {
    let mut world = World::with(Database::Sqlite, &policy("required = ['ci.yml']")).await;
    world.commit(&[suite(&[("a", "RUN: true")]), vec![theirs("ci.yml", "pull_request")]].concat()).await;
    world.repository.commit("topic", "A change", &note("a change")).await.unwrap();
    let pull = world.repository.open_pull_from("author", "main", "A change", "topic").await.unwrap();
    gate_waits(&world, &pull, "ci.yml").await;
    let run = start(&world, &pull).await;
    world.server.kill().await;

    let mut runner = world.runner(&run, "e2e").await;
    runner.uploads = false;
    assert!(runner.step("lockstep test -- lit suite").await);
    assert_has(&runner.end().await, &["the connection to the server failed"]);
    run.end("success").await;
    world.restart_server().await;

    gate_waits(&world, &pull, "reached neither the server nor an artifact").await;
    run.rerun(false).await;
    let mut runner = world.runner(&run, "e2e").await;
    assert!(runner.step("sleep 1; lockstep test -- lit suite").await);
    runner.end().await;
    run.end("success").await;
    world.gate(&pull, "success").await;
    assert!(run.artifacts().is_empty());
    world.finish().await;
}

#[tokio::test]
async fn a_token_that_is_expired_forged_or_foreign_is_refused_with_its_cause() {
    let world = World::with(Database::Sqlite, &policy("workflows = ['ci.yml']")).await;
    let older = world.commit(&[theirs("ci.yml", "push")]).await;
    let stranger = world.github.create_repository("stranger/fork", Visibility::Public).await.unwrap();
    world.commit(&note("later")).await;
    let [run, ended, unfollowed] = [("ci.yml"), ("ci.yml"), ("other.yml")]
        .map(|file| world.repository.start_workflow(file, Occasion::Push("main")));
    let (run, ended, unfollowed) = (run.await.unwrap(), ended.await.unwrap(), unfollowed.await.unwrap());
    ended.end("success").await;
    let signed = |name: &str, value: serde_json::Value| {
        let mut claims = run.identity_claims(&world.url);
        claims[name] = value;
        world.github.sign_identity(&claims).unwrap()
    };
    let ask = async |token: &str| {
        Visit::of(http().post(format!("{}/api/v1/actions/passes", world.url)).bearer_auth(token)).await
    };
    let (good, other) = (signed("actor", json!("author")), signed("actor", json!("other")));
    soon(async { while ask(&good).await.status != 200 {} }).await;

    for (token, cause) in [
        (signed("exp", json!(1_000_000_000)), "it has expired"),
        (signed("aud", json!("https://elsewhere.example")), "it is meant for another server"),
        (signed("iss", json!("https://elsewhere.example")), "its issuer is not"),
        (signed("repository_id", json!(stranger.id().to_string())), "which this server does not serve"),
        (signed("run_id", json!("7")), "has no workflow run 7"),
        (signed("run_id", json!(ended.id().to_string())), "its workflow run has ended"),
        (signed("run_id", json!(unfollowed.id().to_string())), "follows other.yml"),
        (signed("sha", json!(older)), "is not that of its workflow run"),
        (format!("{}.{}", other.rsplit_once('.').unwrap().0, good.rsplit_once('.').unwrap().1), "its signature is not"),
        ("nonsense".to_owned(), "it is not a JWT"),
    ] {
        let answer = ask(&token).await;
        assert_eq!(answer.status, 401, "{cause}");
        assert_has(&answer.text, &[cause]);
    }
    world.finish().await;
}

#[tokio::test]
async fn a_scheduled_run_gets_a_run_of_its_own_with_the_reports_that_its_job_uploaded() {
    let world = World::with(Database::Sqlite, &policy("workflows = ['nightly.yml']")).await;
    let trunk = world.commit(&[theirs("nightly.yml", "{ schedule: [cron: '0 3 * * *'] }")]).await;
    let run = world.repository.start_workflow("nightly.yml", Occasion::Schedule("main")).await.unwrap();
    let mut runner = world.runner(&run, "unit").await;
    let report = r#"<testsuite name="S"><testcase classname="S" name="a"/><testcase classname="S" name="b"><failure/></testcase></testsuite>"#;
    runner.step(&format!("echo '{report}' > report.xml; false")).await;
    runner.upload("junit-unit", &runner.path("work/report.xml"));
    runner.end().await;
    run.end("failure").await;

    assert_eq!(world.check(&trunk, "lockstep / schedule").await.conclusion.as_deref(), Some("failure"));
    assert_eq!(blocking(&world.run(&trunk).await), ["test-failure S.b"]);
    world.finish().await;
}

on_both_databases!(the_gate_waits_for_a_required_workflow_and_follows_its_reruns);

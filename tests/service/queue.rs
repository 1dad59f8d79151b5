//! Jobs on their way through the queue, with real workers.

use lockstep_fake_github::Change;
use lockstep_protocol::AttemptState;

use crate::world::samples::{note, pull_workflow, workflow};
use crate::world::{Database, World, assert_has, blocking, job, jobs};

pub const SHORT_LEASE: &str = "timing = { lease = '3s', sweep = '50ms' }";

async fn jobs_follow_their_needs_onto_the_pools_that_their_labels_name(database: Database) {
    let mut world = World::start(database).await;
    for pool in ["build", "cuda", "pvc"] {
        world.add_worker(pool, "").await;
    }
    let workflow = pull_workflow(
        r#"
  plan:
    runs-on: [self-hosted, linux, BUILD]
    outputs: { pools: "${{ steps.pick.outputs.pools }}" }
    steps:
      - id: pick
        run: echo 'pools=["cuda", "pvc"]' >> $GITHUB_OUTPUT
  e2e:
    needs: plan
    strategy: { matrix: { pool: "${{ fromJSON(needs.plan.outputs.pools) }}" } }
    runs-on: [Linux, "${{ matrix.pool }}"]
    env: { DEVICE: "${{ matrix.pool }}:gpu" }
    steps:
      - run: echo "$DEVICE for PR ${{ github.event.pull_request.number }} into $GITHUB_BASE_REF"
  nightly:
    needs: e2e
    if: github.event_name == 'schedule'
    runs-on: build
    steps: [run: "false"]"#,
    );

    let pull = world.try_out(&[workflow]).await;

    world.gate(&pull, "success").await;
    let run = world.run(&pull.head()).await;
    assert_eq!(jobs(&run), ["plan: success", "e2e (cuda): success", "e2e (pvc): success", "nightly: skipped"]);
    for pool in ["cuda", "pvc"] {
        let name = format!("e2e ({pool})");
        assert_eq!(job(&run, &name).attempts[0].pool, pool);
        assert_has(&world.log(&pull.head(), &name).await, &[&format!("{pool}:gpu for PR 1 into main")]);
    }
    world.finish().await;
}

async fn a_failed_build_stops_the_jobs_that_need_it_and_none_of_them_looks_passed(database: Database) {
    let mut world = World::start(database).await;
    world.add_worker("build", "").await;
    let workflow = pull_workflow(
        "
  build: { runs-on: build, steps: [{ name: Compile, run: echo 'loader.c:7 is wrong'; exit 3 }] }
  e2e: { needs: build, runs-on: cuda, steps: [run: 'true'] }
  report: { needs: e2e, if: failure(), runs-on: build, steps: [run: 'true'] }
  optional: { continue-on-error: true, runs-on: build, steps: [run: 'false'] }",
    );

    let pull = world.try_out(&[workflow]).await;

    let gate = world.gate(&pull, "failure").await;
    assert_eq!(gate.title, "Failed: 1 failed job, 1 stopped job");
    assert_has(
        &gate.summary,
        &["`build`: The step \"Compile\" failed: exit status 3", "`e2e`: It did not run, because build"],
    );
    let run = world.run(&pull.head()).await;
    assert_eq!(jobs(&run), ["build: failure", "optional: failure", "e2e: blocked", "report: success"]);
    assert_has(&world.check(&pull.head(), "CI / build (pull_request)").await.summary, &["loader.c:7 is wrong"]);
    assert_eq!(world.check(&pull.head(), "CI / e2e (pull_request)").await.conclusion.as_deref(), Some("cancelled"));
    world.finish().await;
}

async fn a_newer_push_cancels_the_older_run_and_frees_its_worker(database: Database) {
    let mut world = World::start(database).await;
    world.add_worker("build", "").await;
    let barrier = world.barrier("slow");
    let workflow = pull_workflow(&format!(
        "
  build:
    runs-on: build
    steps:
      - uses: actions/checkout@v4
      - run: if [ -e slow ]; then {barrier}; fi
      - {{ if: cancelled(), run: echo tidied up }}
  waiting: {{ runs-on: build, steps: [run: 'true'] }}
  e2e: {{ needs: build, runs-on: build, steps: [run: 'true'] }}"
    ));
    world.commit(&[workflow]).await;
    let pull = world.open(&[Change::file("slow", "")]).await;
    let (older, waiting) = (pull.head(), barrier.reached().await);

    pull.push("Make it quick", &[Change::remove("slow")]).await.unwrap();

    waiting.dies().await;
    world.gate(&pull, "success").await;
    let gate = world.check(&older, crate::world::GATE).await;
    assert_eq!(gate.conclusion.as_deref(), Some("cancelled"));
    assert_has(&gate.summary, &[&format!("A newer run, of {}", &pull.head()[..7])]);
    assert_eq!(jobs(&world.run(&older).await), ["build: cancelled", "waiting: cancelled"]);
    assert_has(&world.log(&older, "build").await, &["tidied up"]);
    world.finish().await;
}

async fn closing_a_pull_request_cancels_its_run_but_a_push_never_cancels_trunks(database: Database) {
    let mut world = World::start(database).await;
    let first = world.commit(&[workflow(" { a: { runs-on: build, steps: [run: 'true'] } }")]).await;
    let second = world.commit(&note("right behind")).await;
    let pull = world.open(&note("soon closed")).await;
    world.catch_up(&pull).await;

    pull.close().await.unwrap();

    assert_has(&world.gate(&pull, "cancelled").await.summary, &["was closed"]);
    world.add_worker("build", "").await;
    world.trunk_passes(&first).await;
    world.trunk_passes(&second).await;
    pull.reopen().await.unwrap();
    world.gate_turns(&pull, "success").await;
    world.finish().await;
}

async fn every_job_and_every_retry_tests_the_one_merge_though_trunk_moves_on(database: Database) {
    let mut world = World::with(database, SHORT_LEASE).await;
    world.add_worker("build", "").await;
    let mut doomed = world.worker("cuda", "").await;
    let (building, running) = (world.barrier("building"), world.barrier("running"));
    let show = "{ uses: actions/checkout@v4, with: { fetch-depth: 2 } }, run: 'echo at $(git log -1 --format=\"%H %P\" && cat trunk NOTES)'";
    let workflow = pull_workflow(&format!(
        "
  build: {{ runs-on: build, steps: [{show}, run: {building}] }}
  e2e: {{ needs: build, runs-on: cuda, steps: [{show}, run: {running}] }}"
    ));
    let base = world.commit(&[workflow, Change::file("trunk", "old\n")]).await;
    let pull = world.open(&note("mine")).await;

    let build = building.reached().await;
    world.commit(&[Change::file("trunk", "new\n")]).await;
    drop(build);
    let first_try = running.reached().await;
    doomed.kill().await;
    first_try.dies().await;
    world.add_worker("cuda", "").await;
    drop(running.reached().await);

    world.gate(&pull, "success").await;
    let run = world.run(&pull.head()).await;
    let seen = format!("at {} {base} {} old mine", run.summary.commit.as_ref().unwrap(), pull.head());
    for name in ["build", "e2e"] {
        assert_has(&world.log(&pull.head(), name).await, &[&seen]);
    }
    let attempts: Vec<_> = job(&run, "e2e").attempts.iter().map(|attempt| (&*attempt.worker, attempt.state)).collect();
    assert_eq!(attempts, [("cuda-2", AttemptState::Lost), ("cuda-3", AttemptState::Reported)]);
    assert_has(&world.check(&pull.head(), "CI / e2e (pull_request)").await.summary, &["was silent for 3s"]);
    world.finish().await;
}

async fn a_job_goes_on_through_a_server_crash_and_loses_no_line(database: Database) {
    let mut world = World::start(database).await;
    world.add_worker("build", "").await;
    let (before, during) = (world.barrier("before"), world.barrier("during"));
    let script = format!("seq 1 1000; {before}; seq 1001 900000; {during}; echo the end");
    let pull =
        world.try_out(&[pull_workflow(&format!(" {{ a: {{ runs-on: build, steps: [run: '{script}'] }} }}"))]).await;

    let waiting = before.reached().await;
    world.server.kill().await;
    drop(waiting);
    // The step got this far with no server to take its 6 MB of output.
    let waiting = during.reached().await;
    world.restart_server().await;
    drop(waiting);

    world.gate(&pull, "success").await;
    let numbers: String = (1..=900_000).map(|number| format!("{number}\n")).collect();
    assert!(world.log(&pull.head(), "a").await.ends_with(&format!("\n{numbers}the end\n")));
    assert_eq!(job(&world.run(&pull.head()).await, "a").attempts.len(), 1);
    world.finish().await;
}

async fn a_worker_that_is_stopped_hands_its_job_back_until_the_tries_run_out(database: Database) {
    let mut world = World::with(database, "limits.attempts = 2").await;
    let barrier = world.barrier("running");
    let pull =
        world.try_out(&[pull_workflow(&format!(" {{ a: {{ runs-on: build, steps: [run: {barrier}] }} }}"))]).await;

    for _ in 0..2 {
        let worker = world.worker("build", "").await;
        let waiting = barrier.reached().await;
        assert_eq!(worker.stop().await.code, Some(0));
        waiting.dies().await;
    }

    let gate = world.gate(&pull, "failure").await;
    assert_has(&gate.summary, &["no fault of this change", "given up after 2 attempts", "the worker was stopped"]);
    assert_eq!(blocking(&world.run(&pull.head()).await), ["infrastructure a"]);
    world.finish().await;
}

async fn a_matrix_obeys_max_parallel_and_fail_fast(database: Database) {
    let mut world = World::start(database).await;
    world.add_worker("build", "slots = 4").await;
    let barriers = ["1", "2"].map(|leg| world.barrier(leg));
    let workflow = pull_workflow(&format!(
        "
  leg:
    strategy: {{ max-parallel: 2, matrix: {{ number: [1, 2, 3] }} }}
    runs-on: build
    steps: [run: 'cat {}/${{{{ matrix.number }}}}; false']",
        world.shared.display()
    ));
    let pull = world.try_out(&[workflow]).await;
    let (first, second) = (barriers[0].reached().await, barriers[1].reached().await);
    assert_eq!(jobs(&world.run(&pull.head()).await), ["leg (1): running", "leg (2): running", "leg (3): held"]);

    drop(first);

    second.dies().await;
    assert_has(&world.gate(&pull, "failure").await.summary, &["leg (1) failed, and its matrix has fail-fast on"]);
    assert_eq!(jobs(&world.run(&pull.head()).await), ["leg (1): failure", "leg (2): cancelled", "leg (3): cancelled"]);
    world.finish().await;
}

async fn a_job_that_no_worker_takes_ends_at_its_deadline(database: Database) {
    let world = World::with(database, "timing = { lease = '10ms', sweep = '10ms', queue_timeout = '100ms' }").await;

    let pull = world.try_out(&[pull_workflow(" { a: { runs-on: [Linux, pvc], steps: [run: 'true'] } }")]).await;

    assert_has(
        &world.gate(&pull, "failure").await.summary,
        &["No worker with the labels", "Linux, pvc", "within 100ms"],
    );
    world.finish().await;
}

on_both_databases!(
    jobs_follow_their_needs_onto_the_pools_that_their_labels_name,
    a_failed_build_stops_the_jobs_that_need_it_and_none_of_them_looks_passed,
    a_newer_push_cancels_the_older_run_and_frees_its_worker,
    closing_a_pull_request_cancels_its_run_but_a_push_never_cancels_trunks,
    every_job_and_every_retry_tests_the_one_merge_though_trunk_moves_on,
    a_job_goes_on_through_a_server_crash_and_loses_no_line,
    a_worker_that_is_stopped_hands_its_job_back_until_the_tries_run_out,
    a_matrix_obeys_max_parallel_and_fail_fast,
    a_job_that_no_worker_takes_ends_at_its_deadline,
);

//! Workers that hang, fill their disks and take a GPU with them. None of it is blamed on a pull request.

use lockstep_fake_github::{Change, Pull};
use serde_json::json;

use crate::world::samples::{note, pull_workflow, suite};
use crate::world::{Database, World, assert_has, blocking, job, on_small_disk};

pub async fn one_job(world: &World, steps: &str) -> Pull {
    world.try_out(&[pull_workflow(&format!(" {{ a: {{ runs-on: cuda, steps: [{steps}] }} }}"))]).await
}

/// Its GPU is hung while a file of its name is in the shared directory, which a job can bring about.
fn with_gpu(world: &World) -> String {
    let hung = format!("{}/$LOCKSTEP_WORKER.hung", world.shared.display());
    format!("hooks = {{ health = 'if [ -e {hung} ]; then echo GPU HANG: ecode 12:1; exit 3; fi', recheck = '1h' }}")
}

#[tokio::test]
async fn a_worker_that_stops_is_out_of_service_at_once() {
    let mut world = World::with(Database::Sqlite, "timing.sweep = '1h'").await;
    let stopped = world.worker("cuda", "").await;
    world.worker_is("cuda", "cuda-1", "idle").await;

    stopped.stop().await;

    assert_eq!(world.api("/pools?pool=cuda").await[0]["workers"][0]["state"], "silent");
    world.finish().await;
}

async fn a_gpu_that_hangs_in_a_job_is_quarantined_with_the_evidence_and_the_job_moves(database: Database) {
    let mut world = World::start(database).await;
    let (settings, barrier, shared) = (with_gpu(&world), world.barrier("hang"), world.shared.display().to_string());
    world.add_worker("cuda", &settings).await;
    let hang = format!("RUN: sh -c 'if mkdir {shared}/once; then touch {shared}/cuda-1.hung; {barrier}; fi' %s");
    let steps = "[uses: actions/checkout@v4, { run: lit -j1 suite, timeout-minutes: 0.15 }]";
    let workflow = pull_workflow(&format!(" {{ a: {{ runs-on: cuda, steps: {steps} }} }}"));
    let pull = world.try_out(&[suite(&[("hangs", &hang)]), vec![workflow]].concat()).await;
    barrier.reached().await.dies().await;

    let sick = world.worker_is("cuda", "cuda-1", "quarantined").await;
    assert_eq!(sick["sickness"], json!({ "cause": "its health hook failed (exit status: 3)", "evidence": "" }));
    let gatekeeper = world.person("gatekeeper").await;
    assert_eq!(gatekeeper.get("/pools").await[1]["workers"][0]["sickness"]["evidence"], "GPU HANG: ecode 12:1");
    assert_has(&gatekeeper.command(&["pools", "workers", "cuda"]).await.stdout, &["quarantined", "health hook failed"]);
    assert_has(&world.log_in("gatekeeper").await.get("/pools").await.text, &["GPU HANG", "Release this worker"]);
    assert_has(
        &world.log(&pull.head(), "a").await,
        &["These had not ended", "suite/hangs.test", "GPU HANG: ecode 12:1"],
    );

    world.add_worker("cuda", &settings).await;
    world.gate(&pull, "success").await;
    assert_eq!(world.workers_of(&pull.head(), "a").await, ["cuda-1", "cuda-2"]);
    let lost = job(&world.run(&pull.head()).await, "a").attempts[0].id;
    assert_has(
        &world.log_in("author").await.get(&format!("/attempts/{lost}")).await.text,
        &["This attempt was lost", "last attempt"],
    );

    std::fs::remove_file(world.shared.join("cuda-1.hung")).unwrap();
    gatekeeper.post("/holds", &json!({ "pool": "cuda", "worker": "cuda-1", "action": "release" })).await;
    world.worker_is("cuda", "cuda-1", "idle").await;
    world.finish().await;
}

#[tokio::test]
async fn a_worker_whose_reset_fails_takes_nothing_until_it_is_sound_and_a_pause_outlasts_that() {
    let mut world = World::start(Database::Sqlite).await;
    let hook = format!(
        "test $LOCKSTEP_MOMENT = idle -a ! -e {0}/broken || {{ touch {0}/broken; false; }}",
        world.shared.display()
    );
    let first = world.worker("cuda", &format!("hooks = {{ reset = '{hook}', recheck = '50ms' }}")).await;
    let pull = one_job(&world, "run: 'true'").await;
    world.worker_is("cuda", "cuda-1", "quarantined").await;
    let gatekeeper = world.person("gatekeeper").await;
    gatekeeper.post("/holds", &json!({ "pool": "cuda", "worker": "cuda-1", "action": "pause", "reason": "r" })).await;

    std::fs::remove_file(world.shared.join("broken")).unwrap();
    first.says("sound again").await;
    assert_eq!(world.worker_is("cuda", "cuda-1", "idle").await["hold"]["action"], "pause");
    world.add_worker("cuda", "").await;

    world.gate(&pull, "success").await;
    assert_eq!(world.workers_of(&pull.head(), "a").await, ["cuda-1", "cuda-2"]);
    first.stop().await;
    world.finish().await;
}

#[tokio::test]
async fn a_job_that_takes_down_every_machine_is_given_up_before_the_last() {
    let mut world = World::with(Database::Sqlite, "limits.attempts = 10").await;
    for number in 1..=3 {
        world.add_worker("cuda", &with_gpu(&world)).await;
        world.worker_is("cuda", &format!("cuda-{number}"), "idle").await;
    }
    let pull = one_job(&world, &format!("run: touch {}/$RUNNER_NAME.hung; false", world.shared.display())).await;

    assert_has(&world.gate(&pull, "failure").await.summary, &["after 2 attempts", "none to spare"]);
    assert_eq!(blocking(&world.run(&pull.head()).await), ["infrastructure a"]);
    world.worker_is("cuda", "cuda-3", "idle").await;
    world.finish().await;
}

#[tokio::test]
async fn a_device_lister_that_hangs_or_loses_a_device_gives_an_infrastructure_result() {
    let listed = "echo \"[cuda:gpu][cuda:0] NVIDIA CUDA BACKEND, NVIDIA A10 8.6 [CUDA 12.6]\"";
    for (trouble, cause) in [("sleep 1000", "did not end within 2s"), ("true", "no longer lists cuda:gpu NVIDIA A10")] {
        let mut world = World::with(Database::Sqlite, "limits.attempts = 1").await;
        let lister = format!("if [ $LOCKSTEP_MOMENT = idle ]; then {listed}; else {trouble}; fi");
        world.add_worker("cuda", &format!("hooks = {{ devices = '{lister}', timeout = '2s' }}")).await;
        assert_eq!(world.worker_is("cuda", "cuda-1", "idle").await["devices"][0]["driver"], "CUDA 12.6");

        let pull = one_job(&world, "run: 'true'").await;

        assert_has(&world.gate(&pull, "failure").await.summary, &["no fault of this change", cause]);
        world.finish().await;
    }
}

#[tokio::test]
async fn the_hooks_run_after_a_job_however_it_ends() {
    let mut world = World::start(Database::Sqlite).await;
    let (record, barrier) = (world.path("hooks"), world.barrier("running"));
    let hook = format!("echo $LOCKSTEP_MOMENT${{LOCKSTEP_TOKEN-}} | tee -a {}", record.display());
    let mut command = crate::world::lockstep(&[]);
    command.env("LOCKSTEP_TOKEN", crate::world::pool_token("cuda").expose());
    let worker = world.worker_through(command, "cuda", &format!("hooks.reset = '{hook}'")).await;
    let jobs = format!(
        "
  passes: {{ runs-on: cuda, steps: [run: 'true'] }}
  fails: {{ runs-on: cuda, steps: [run: 'false'] }}
  slow: {{ runs-on: cuda, timeout-minutes: 0.01, steps: [run: sleep 1000] }}
  cancelled: {{ runs-on: cuda, steps: [run: {barrier}] }}"
    );
    let pull = world.try_out(&[pull_workflow(&jobs)]).await;
    let waiting = barrier.reached().await;
    world.command(&pull, "author", "/lockstep cancel").await;
    waiting.dies().await;
    world.check(&pull.head(), "CI / cancelled (pull_request)").await;
    assert_has(&world.log(&pull.head(), "cancelled").await, &["reset hook, after the job\nafter"]);

    world.command(&pull, "author", "/lockstep retry").await;
    let _waiting = barrier.reached().await;
    worker.stop().await;

    assert_eq!(std::fs::read_to_string(record).unwrap(), format!("idle\n{}", "before\nafter\n".repeat(7)));
    world.finish().await;
}

#[tokio::test]
async fn a_process_that_a_job_leaves_is_named_in_its_log_without_its_secrets() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("cuda", "").await;
    let hold = "touch lock; setsid flock lock sleep 1000 $((6 * 7))00 & until ! flock -n lock true; do :; done";
    let jobs = format!(
        "\n  a: {{ runs-on: cuda, steps: [run: '{hold}'] }}\n  b: {{ needs: a, runs-on: cuda, steps: [run: 'true'] }}"
    );

    let pull = world.try_out(&[pull_workflow(&jobs)]).await;

    world.gate(&pull, "success").await;
    let (first, second) = (world.log(&pull.head(), "a").await, world.log(&pull.head(), "b").await);
    assert_has(&first, &["The job left these running, and they are killed:\n  - flock lock\n"]);
    assert!(!first.contains("4200") && !second.contains("left these"));
    world.finish().await;
}

#[tokio::test]
async fn a_workspace_that_cannot_be_deleted_is_reported_and_the_next_job_gets_a_fresh_one() {
    let mut world = World::start(Database::Sqlite).await;
    let data = world.path("worker");
    // A mount point can't be deleted, even by root.
    let command = on_small_disk(&data.join("jobs/1-1/work"), 1 << 20);
    let mut worker = world.worker_through(command, "cuda", &format!("data = {data:?}\nisolation = 'none'")).await;

    let pull = one_job(&world, "run: 'test -z \"$(ls -A)\"'").await;

    world.gate(&pull, "success").await;
    assert_has(&worker.says("a workspace is left behind").await, &["jobs/1-1"]);
    assert_eq!(world.worker_is("cuda", "cuda-1", "idle").await["leaks"], 1);
    worker.kill().await;
    world.finish().await;
}

#[tokio::test]
async fn a_worker_below_its_disk_floor_evicts_its_cache_or_declines_and_a_job_that_ran_out_moves() {
    let mut world = World::start(Database::Sqlite).await;
    let (data, never) = (world.path("small"), "disk_floor = '1000 TB'");
    world.add_worker("cuda", never).await;
    assert_has(
        &world.worker_is("cuda", "cuda-1", "quarantined").await["sickness"].to_string(),
        &["less than its `disk_floor`"],
    );
    let barrier = world.barrier("busy");
    world.add_worker("cuda", "").await;
    one_job(&world, &format!("run: {barrier}")).await;
    let waiting = barrier.reached().await;
    let settings = format!("data = {data:?}\nisolation = 'none'\ndisk_floor = '12 MB'");
    let mut small = world.worker_through(on_small_disk(&data, 20_000_000), "cuda", &settings).await;
    let jobs = "
  build:
    runs-on: cuda
    steps: [run: 'mkdir -p install/lib; head -c 9000000 /dev/urandom > install/big', { uses: lockstep/publish-toolchain@v1, with: { path: install } }]
  link: { needs: build, runs-on: cuda, steps: [run: 'head -c 30000000 /dev/zero > a.out'] }";
    let pull = world.try_out(&[pull_workflow(jobs)]).await;

    small.says("evicted the toolchain cache").await;
    assert_has(&world.server.says("an attempt was lost").await, &["after the job, its disk has"]);
    drop(waiting);

    world.gate(&pull, "success").await;
    assert_eq!(world.workers_of(&pull.head(), "build").await, ["cuda-3"]);
    assert_eq!(world.workers_of(&pull.head(), "link").await, ["cuda-3", "cuda-2"]);
    small.kill().await;
    world.finish().await;
}

async fn a_worker_that_fails_every_set_up_is_taken_out_and_no_job_returns_to_it(database: Database) {
    let mut world = World::start(database).await;
    let barrier = world.barrier("busy");
    world.add_worker("cuda", "").await;
    let busy = one_job(&world, &format!("run: '[ $GITHUB_RUN_ID != 1 ] || {barrier}'")).await;
    let waiting = barrier.reached().await;
    world.add_worker("cuda", "").await;
    std::fs::write(world.path("cuda-2/git"), "in the way of its mirrors").unwrap();

    let mut pulls = vec![busy];
    for number in 0..4 {
        pulls.push(world.open(&[note("")[0].clone(), Change::file("number", number.to_string())]).await);
    }
    assert_eq!(world.worker_is("cuda", "cuda-2", "quarantined").await["losses"], 2);
    drop(waiting);

    let mut attempts = Vec::new();
    for pull in &pulls {
        world.gate(pull, "success").await;
        attempts.push(world.workers_of(&pull.head(), "a").await.len());
    }
    assert_eq!(attempts, [1, 2, 2, 1, 1]);
    world
        .person("gatekeeper")
        .await
        .post("/holds", &json!({ "pool": "cuda", "worker": "cuda-2", "action": "release" }))
        .await;
    assert_eq!(world.worker_is("cuda", "cuda-2", "idle").await["losses"], 0);
    world.finish().await;
}

on_both_databases!(
    a_gpu_that_hangs_in_a_job_is_quarantined_with_the_evidence_and_the_job_moves,
    a_worker_that_fails_every_set_up_is_taken_out_and_no_job_returns_to_it,
);

//! A worker's slots, what each may use, and how a worker stops.

use lockstep_protocol::{Claim, PROTOCOL_HEADER};
use rustix::process::Signal;
use serde_json::json;

use crate::health::one_job;
use crate::world::samples::{note, pull_workflow};
use crate::world::{Database, Process, World, assert_has, http, jobs, lockstep, pool_token};

#[tokio::test]
async fn each_slot_has_its_own_devices_and_a_job_gets_one_with_the_feature_that_it_asks_for() {
    let mut world = World::start(Database::Sqlite).await;
    let cards = ["card0", "card1"].map(|name| world.path(name));
    cards.iter().for_each(|card| std::fs::write(card, "").unwrap());
    let lister = "echo \"[opencl:gpu][opencl:0] Intel, Arc 3.0 [1.2]\"; echo Features: SG-$SIZE; echo \"  Aspects : fp64 image\"";
    let slots =
        format!("{{ devices = [{:?}], env.SIZE = '16' }}, {{ devices = [{:?}], env.SIZE = '32' }}", cards[0], cards[1]);
    world.add_worker("cuda", &format!("slot = [{slots}]\nhooks.devices = '{lister}'")).await;
    let features = world.worker_is("cuda", "cuda-1/2", "idle").await["features"].clone();
    assert_eq!(features, json!(["aspect-fp64", "aspect-image", "gpu", "opencl", "sg-32"]));
    let sees =
        |own: usize| format!("steps: [run: test -e {} -a ! -e {}]", cards[own].display(), cards[1 - own].display());
    let workflow = format!(
        "\n  wide: {{ runs-on: [cuda, 'HAS:sg-32', 'has:gpu'], {} }}\n  narrow: {{ runs-on: [cuda, 'has:sg-16'], {} }}",
        sees(1),
        sees(0)
    );

    let pull = world.try_out(&[pull_workflow(&workflow)]).await;

    world.gate(&pull, "success").await;
    assert_eq!(world.workers_of(&pull.head(), "wide").await, ["cuda-1/2"]);
    let pause = json!({ "pool": "cuda", "worker": "cuda-1", "action": "pause", "reason": "r" });
    world.person("gatekeeper").await.post("/holds", &pause).await;
    let next = world.open(&note("again")).await;
    let says = |gate: &lockstep_fake_github::CheckRun| gate.title.contains("no worker matches");
    crate::world::soon(world.repository.wait_for_check(&next.head(), crate::world::GATE, says)).await;
    assert_eq!(jobs(&world.run(&next.head()).await), ["wide: queued", "narrow: queued"]);
    world.finish().await;
}

async fn an_exclusive_job_waits_for_its_machine_and_then_has_it_alone(database: Database) {
    let mut world = World::start(database).await;
    world.add_worker("cuda", "slots = 3").await;
    let (before, alone, shared) = (world.barrier("before"), world.barrier("alone"), world.shared.display());
    let workflow = format!(
        "
  before: {{ runs-on: cuda, steps: [run: '{before}; touch {shared}/before-ended'] }}
  pause: {{ runs-on: cuda, steps: [run: 'true'] }}
  alone: {{ needs: pause, runs-on: [cuda, exclusive], steps: [run: 'test -e {shared}/before-ended; {alone}'] }}
  after: {{ needs: pause, runs-on: cuda, steps: [run: 'true'] }}"
    );
    let pull = world.try_out(&[pull_workflow(&workflow)]).await;
    let first = before.reached().await;
    world.pool_when("cuda", |pool| pool["running"] == 2 && pool["queue"][0]["job"]["name"] == "after").await;
    drop(first);

    let second = alone.reached().await;
    world.check(&pull.head(), "CI / before (pull_request)").await;
    assert_eq!(
        jobs(&world.run(&pull.head()).await),
        ["before: success", "pause: success", "alone: running", "after: queued"]
    );
    drop(second);
    world.gate(&pull, "success").await;
    world.finish().await;
}

#[tokio::test]
async fn the_job_beyond_the_slots_starts_as_soon_as_one_ends() {
    let mut world = World::with(Database::Sqlite, "timing.sweep = '1h'").await;
    world.add_worker("cuda", "slots = 3").await;
    let barriers = ["1", "2", "3", "4"].map(|leg| world.barrier(leg));
    let steps = format!("[run: 'cat {}/${{{{ matrix.n }}}}']", world.shared.display());
    let workflow =
        format!(" {{ a: {{ strategy: {{ matrix: {{ n: [1, 2, 3, 4] }} }}, runs-on: cuda, steps: {steps} }} }}");
    let pull = world.try_out(&[pull_workflow(&workflow)]).await;
    let (first, second, third) =
        (barriers[0].reached().await, barriers[1].reached().await, barriers[2].reached().await);
    assert_eq!(jobs(&world.run(&pull.head()).await)[3], "a (4): queued");

    drop(second);

    drop((barriers[3].reached().await, first, third));
    world.gate(&pull, "success").await;
    world.finish().await;
}

#[tokio::test]
async fn a_worker_with_time_to_stop_ends_its_job_and_takes_no_other() {
    let mut world = World::start(Database::Sqlite).await;
    let (worker, barrier) = (world.worker("cuda", "shutdown_grace = '1h'").await, world.barrier("running"));
    let workflow =
        format!("\n  a: {{ runs-on: cuda, steps: [run: {barrier}] }}\n  b: {{ runs-on: cuda, steps: [run: 'true'] }}");
    let pull = world.try_out(&[pull_workflow(&workflow)]).await;
    let waiting = barrier.reached().await;

    worker.signal(Signal::TERM);
    worker.says("stopping once this job has ended").await;
    drop(waiting);

    assert_eq!(worker.end().await.code, Some(0));
    assert_eq!(jobs(&world.run(&pull.head()).await), ["a: success", "b: queued"]);
    world.finish().await;
}

#[tokio::test]
async fn a_worker_for_one_job_exits_after_it() {
    let world = World::start(Database::Sqlite).await;
    let workflow = "\n  a: { runs-on: cuda, steps: [run: 'false'] }\n  b: { runs-on: cuda, steps: [run: 'true'] }";
    let pull = world.try_out(&[pull_workflow(workflow)]).await;
    let mut once = lockstep(&["worker", "--once", "--idle", "3s"]);
    once.envs([
        ("LOCKSTEP_SERVER", &*world.url),
        ("LOCKSTEP_TOKEN", pool_token("cuda").expose()),
        ("LOCKSTEP_SLOTS", "2"),
    ]);

    let ended = Process::start("once", once.env("LOCKSTEP_DATA", world.path("once"))).end().await;

    assert_eq!(ended.code, Some(0));
    assert_eq!(jobs(&world.run(&pull.head()).await), ["a: failure", "b: queued"]);
    let needless = Process::start("once", once.env("LOCKSTEP_TOKEN", pool_token("pvc").expose())).end().await;
    assert_eq!(needless.code, Some(0));
    world.finish().await;
}

#[tokio::test]
async fn a_worker_of_another_version_is_told_both_and_gets_no_job() {
    let world = World::start(Database::Sqlite).await;
    let request = http().post(format!("{}/api/v1/pool/claims", world.url)).bearer_auth(pool_token("cuda").expose());

    let answer = request.header(PROTOCOL_HEADER, "99 7.0.0").json(&Claim::new("new")).send().await.unwrap();

    assert_eq!(answer.status(), 426);
    assert_has(
        &answer.text().await.unwrap(),
        &["Lockstep 7.0.0", env!("CARGO_PKG_VERSION"), "install the server's version"],
    );
    world.finish().await;
}

#[tokio::test]
#[ignore = "needs the right to make cgroups; run scripts/test --real"]
async fn a_job_cannot_go_past_its_workers_limits_of_memory_and_processes() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("cuda", "memory_limit = '100 MB'\nprocess_limit = 20").await;
    let eat = |bytes: &str| format!("run: head -c {bytes} /dev/zero | tail > /dev/null");
    let fork = |count: u32| format!("run: sh -c 'for n in $(seq {count}); do sleep 1000 & done'");

    let modest = one_job(&world, &format!("{}, {}", eat("20M"), fork(10))).await;
    world.gate(&modest, "success").await;
    for (step, cause) in [(eat("300M"), "went past this worker's `memory_limit`"), (fork(30), "Cannot fork")] {
        let greedy = one_job(&world, &step).await;
        world.gate(&greedy, "failure").await;
        assert_has(&world.log(&greedy.head(), "a").await, &[cause]);
    }
    world.finish().await;
}

on_both_databases!(an_exclusive_job_waits_for_its_machine_and_then_has_it_alone);

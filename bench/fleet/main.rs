//! Times one server with 2,000 connected workers and 100,000 queued jobs. Run it with `bench/run fleet [postgres]`.
//! The jobs come from real pushes. The workers are this program: each has its own connection, claims, keeps its lease
//! and reports, and runs nothing.

#![allow(clippy::unwrap_used, reason = "a benchmark that can't run may simply stop")]

#[expect(dead_code, unused_imports, reason = "the tests use the rest of it")]
#[path = "../../tests/service/world/mod.rs"]
mod world;

use std::time::{Duration, Instant};

use lockstep_fake_github::Change;
use lockstep_protocol::{Claim, Client, Report};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::sleep;

use world::samples::{WORKFLOW, note};
use world::{Database, World, pool_token};

const WORKERS: u32 = 2000;
const JOBS_IN_A_RUN: usize = 100;
/// So the fleet ends 50 jobs a second.
const JOB_TAKES: Duration = Duration::from_secs(40);

fn print(what: &str, mut times: Vec<f64>) {
    times.sort_by(f64::total_cmp);
    let at = |percent: usize| times[(times.len() * percent).div_ceil(100) - 1];
    println!("| {what} | {} | {:.1} ms | {:.1} ms |", times.len(), at(50), at(99));
}

fn milliseconds(since: Instant) -> f64 {
    since.elapsed().as_secs_f64() * 1000.0
}

async fn fill_queue(world: &World, jobs: usize) {
    let queued = async || world.count("SELECT COUNT(*) FROM queue").await as usize;
    eprintln!("Queueing {jobs} jobs");
    let start = queued().await;
    let runs = (jobs - start).div_ceil(JOBS_IN_A_RUN);
    for run in 0..runs {
        world.commit(&note(&format!("{jobs} {run}"))).await;
    }
    // The server then still looks at each job's check, and finds nothing to post yet.
    while queued().await < start + runs * JOBS_IN_A_RUN
        || world.count("SELECT COUNT(*) FROM outbox WHERE due_at > 0").await > 0
    {
        sleep(Duration::from_secs(1)).await;
    }
}

/// One worker, with nothing else going on.
async fn claims(world: &World) -> Vec<f64> {
    let mut times = Vec::new();
    for _ in 0..300 {
        let started = Instant::now();
        let (_, lease) = world.take("cuda", &Claim::new("alone")).await;
        times.push(milliseconds(started));
        lease.report(&Report::default()).await.unwrap();
    }
    times
}

/// For each job it sends when it asked, and when it was answered.
async fn worker(
    url: String,
    pool: &str,
    number: u32,
    takes: impl Fn(u32) -> Duration,
    taken: mpsc::UnboundedSender<(Instant, Instant)>,
) {
    let (client, token) = (Client::new(&url).unwrap(), pool_token(pool));
    for job in 0.. {
        let (claim, asked) = (Claim::new(&format!("{pool}-{number}")), Instant::now());
        while client.claim(&token, &claim).await.unwrap().is_none() {}
        taken.send((asked, Instant::now())).unwrap();
        let lease = client.lease(claim.lease);
        let beats = async { while lease.heartbeat(false).await.is_ok() {} };
        assert!(tokio::time::timeout(takes(job), beats).await.is_err(), "a lease was lost");
        lease.report(&Report::default()).await.unwrap();
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    let kind = if std::env::args().any(|word| word == "postgres") { Database::Postgres } else { Database::Sqlite };
    let mut world = World::start(kind).await;
    let legs = format!("strategy: {{ matrix: {{ n: {:?} }} }}", Vec::from_iter(0..JOBS_IN_A_RUN));
    let workflow = |branch, job| {
        format!("on: {{ push: {{ branches: [{branch}] }} }}\njobs: {{ a: {{ {job}, steps: [run: 'true'] }} }}")
    };
    let single = Change::file(".lockstep/workflows/single.yml", workflow("single", "runs-on: build".to_owned()));
    world.commit(&[Change::file(WORKFLOW, workflow("main", format!("{legs}, runs-on: cuda"))), single]).await;
    world.pool_when("cuda", |pool| pool["queued"] == JOBS_IN_A_RUN).await;

    println!("| Case | Samples | Median | 99th percentile |\n|---|---|---|---|");
    for (jobs, then) in [(1000, "0s"), (104_000, "1s")] {
        fill_queue(&world, jobs).await;
        world.server.kill().await;
        world.change_settings("timing.write_interval = '1s'");
        world.restart_server().await;
        print(&format!("A claim, with {jobs} queued"), claims(&world).await);
        world.server.kill().await;
        world.change_settings(&format!("timing.write_interval = '{then}'"));
        world.restart_server().await;
    }

    let (sender, mut taken) = mpsc::unbounded_channel();
    let mut fleet = JoinSet::new();
    for number in 0..WORKERS {
        fleet.spawn(worker(world.url.clone(), "build", number, |_| Duration::from_millis(100), sender.clone()));
    }
    world.pool_when("build", |pool| pool["worker_count"] == WORKERS).await;
    let mut times = Vec::new();
    for push in 0..200 {
        world.repository.commit("single", "A change", &note(&push.to_string())).await.unwrap();
        let (_, answered) = taken.recv().await.unwrap();
        let answered = jiff::Timestamp::now() - answered.elapsed();
        let queued = world.count("SELECT queued_at FROM attempts ORDER BY id DESC LIMIT 1").await;
        times.push(answered.as_microsecond() as f64 / 1000.0 - queued as f64);
    }
    print(&format!("From a job's queueing to one of {WORKERS} idle workers"), times);
    fleet.shutdown().await;

    let started = Instant::now();
    for number in 0..WORKERS {
        // Their first jobs differ in length, so that they don't stay in step.
        let takes =
            move |job| if job == 0 { Duration::from_secs(10) + JOB_TAKES * number / WORKERS } else { JOB_TAKES };
        fleet.spawn(worker(world.url.clone(), "cuda", number, takes, sender.clone()));
    }
    let mut waits = async |count| {
        let mut times = Vec::new();
        while times.len() < count as usize {
            let (asked, answered) = taken.recv().await.unwrap();
            times.push((answered - asked).as_secs_f64() * 1000.0);
        }
        times
    };
    waits(WORKERS).await;
    let stampede = started.elapsed();
    print(&format!("A claim among {WORKERS} busy workers"), waits(2 * WORKERS).await);
    assert!(fleet.try_join_next().is_none(), "a worker failed");
    println!("\n{WORKERS} workers that ask at the same moment all have a job after {stampede:.1?}.");
    println!("The server peaked at {}.", world.server.peak_memory());
}

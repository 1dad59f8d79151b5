//! Times a test step's results from the end of its command to the run's stored conclusion, beside Python. Run it with
//! `bench/run results`.

#![allow(clippy::unwrap_used, reason = "a benchmark that can't run may simply stop")]

#[expect(dead_code, unused_imports, reason = "the tests use the rest of it")]
#[path = "../../tests/service/world/mod.rs"]
mod world;

use std::process::Command;
use std::time::Instant;

use world::samples::{note, test_job, workflow};
use world::{BRANCH, Barrier, Database, Process, World};

const ROUNDS: usize = 7;

struct Bench {
    world: World,
    worker: Process,
    barrier: Barrier,
    runs: usize,
}

impl Bench {
    async fn start() -> Self {
        let mut world = World::start(Database::Sqlite).await;
        let worker = world.worker("cuda", "").await;
        Self { barrier: world.barrier("ready"), world, worker, runs: 0 }
    }

    fn python(&self, arguments: &str) -> String {
        let mut python = Command::new("python3");
        python.args(["-c", include_str!("inputs.py")]).args(arguments.split(' ')).current_dir(&self.world.shared);
        let output = python.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// A push, whose baseline is the one before it.
    async fn push(&mut self) -> f64 {
        self.runs += 1;
        let (world, shared) = (&self.world, self.world.shared.display());
        let with = format!("run: 'cp {shared}/report {shared}/log .; {}', results: report, log: log", self.barrier);
        let changes = [workflow(&test_job("e2e", "cuda", &with))].into_iter().chain(note(&self.runs.to_string()));
        let commit = world.commit(&changes.collect::<Vec<_>>()).await;
        let waiting = self.barrier.reached().await;
        rustix::fs::sync();
        let started = Instant::now();
        drop(waiting);
        world.server.says(&format!("a job ended run={} ", self.runs)).await;
        while world.client.runs().await.unwrap()[0].conclusion.is_none() {}
        let seconds = started.elapsed().as_secs_f64();
        world.check(&commit, BRANCH).await;
        seconds
    }
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    println!("| Results | Failures | Passes' output | Lockstep | Python | Ratio |\n|---|---|---|---|---|---|");
    let cases = [
        (3_000, 10, "transcripts"),
        (100_000, 10, "transcripts"),
        (100_000, 10, "none"),
        (100_000, 10_000, "transcripts"),
    ];
    for (count, failing, passes) in cases {
        let mut bench = Bench::start().await;
        bench.python("log log 0");
        bench.python(&format!("report report {count} {passes} {failing}"));
        bench.push().await;
        let (mut ours, mut peers) = (Vec::new(), Vec::new());
        for _ in 0..ROUNDS {
            ours.push(bench.push().await);
            peers.push(bench.python("peer report peer.db").trim().parse().unwrap());
        }
        let (ours, peer) = (median(ours), median(peers));
        println!("| {count} | {failing} | {passes} | {ours:.3} s | {peer:.3} s | {:.1}x |", peer / ours);
    }

    println!("\n| Log | Lockstep | The worker's peak memory |\n|---|---|---|");
    for megabytes in [10, 1000] {
        let mut bench = Bench::start().await;
        bench.python(&format!("log log {megabytes}"));
        bench.python("report report 10 none 0");
        println!("| {megabytes} MB | {:.2} s | {} |", bench.push().await, bench.worker.peak_memory());
    }
}

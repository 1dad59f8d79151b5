//! Times hand-offs through a real server and two workers, beside two tar recipes. Run it with `bench/run hand_off`.

#![allow(clippy::unwrap_used, reason = "a benchmark that can't run may simply stop")]

#[expect(dead_code, unused_imports, reason = "the tests use the rest of it")]
#[path = "../../tests/service/world/mod.rs"]
mod world;

use std::process::Command;
use std::time::Instant;

use lockstep_fake_github::Change;
use world::samples::workflow;
use world::{Barrier, Database, Process, World, from_scripts, job};

struct Cost {
    send: f64,
    receive: f64,
    bytes: u64,
}

impl Cost {
    fn seconds(&self) -> f64 {
        self.send + self.receive
    }

    fn row(&self, name: &str, ratios: &str) {
        let Self { send, receive, bytes } = self;
        println!("| {name} | {send:.2} s | {receive:.2} s | {:.1} MB | {ratios} |", *bytes as f64 / 1e6);
    }
}

/// After earlier writes have reached the disk, so that nothing pays for what came before it.
fn time(script: &str, directory: &std::path::Path) -> f64 {
    rustix::fs::sync();
    let started = Instant::now();
    assert!(Command::new("sh").args(["-ec", script]).current_dir(directory).status().unwrap().success());
    started.elapsed().as_secs_f64()
}

fn tar(dpcpp: &str, zstd: &str, zips: bool) -> Cost {
    let scratch = tempfile::tempdir().unwrap();
    let (zip, unzip) = if zips { ("zip -q t.zip t.zst", "unzip -qo t.zip") } else { ("", "") };
    time(&format!("cp -R {dpcpp} in"), scratch.path());
    let send = time(&format!("tar -I 'zstd {zstd}' -cf t.zst -C in .; {zip}"), scratch.path());
    let receive = time(&format!("{unzip}\nmkdir out; tar -I zstd -xf t.zst -C out"), scratch.path());
    Cost { send, receive, bytes: scratch.path().join(if zips { "t.zip" } else { "t.zst" }).metadata().unwrap().len() }
}

struct Bench {
    world: World,
    dpcpp: String,
    barrier: Barrier,
}

impl Bench {
    /// The times are those of the two steps, whole, as the run records them.
    async fn hand_over(&self, case: &str) -> Cost {
        let Self { world, dpcpp, barrier } = self;
        let (send, receive) = if case.contains('-') {
            (
                "actions/upload-artifact@v4, with: { name: it, path: it }",
                "actions/download-artifact@v4, with: { name: it }",
            )
        } else {
            // A stamp in the middle of a compiler's code doesn't keep it from being loaded.
            ("lockstep/publish-toolchain@v1, with: { path: it }", "lockstep/install-toolchain@v1")
        };
        let jobs = format!(
            "
  send:
    runs-on: build
    steps: [uses: actions/checkout@v4, run: python3 prepare.py {case} it {dpcpp}, run: {barrier}, {{ uses: {send} }}]
  receive: {{ needs: send, runs-on: cuda, steps: [run: {barrier}, {{ uses: {receive} }}] }}"
        );
        let before = world.stored_bytes();
        let commit = world.commit(&[workflow(&jobs), Change::file("prepare.py", include_str!("prepare.py"))]).await;
        for (name, other_worker) in [("send", "cuda-2"), ("receive", "build-1")] {
            let waiting = barrier.reached().await;
            // On machines of their own, neither worker would wait for the other's clean-up.
            while world.path(other_worker).join("jobs").read_dir().unwrap().next().is_some() {
                tokio::time::sleep(std::time::Duration::from_millis(100)).await;
            }
            rustix::fs::sync();
            drop(waiting);
            world.check(&commit, &format!("CI / {name} (push)")).await;
        }
        world.trunk_passes(&commit).await;
        let run = world.run(&commit).await;
        let seconds = |name| job(&run, name).attempts[0].steps.last().unwrap().seconds;
        Cost { send: seconds("send"), receive: seconds("receive"), bytes: world.stored_bytes() - before }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let only: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let wants = |part: &str| only.is_empty() || only.iter().any(|word| word == part);
    let dpcpp = from_scripts("BENCH_DPCPP");
    let mut world = World::start(Database::Sqlite).await;
    let settings = format!("mounts = [{{ path = {dpcpp:?} }}, {{ path = {:?}, writable = true }}]", world.shared);
    let workers = [world.worker("build", &settings).await, world.worker("cuda", &settings).await];
    let bench = Bench { barrier: world.barrier("ready"), world, dpcpp };

    println!("| Case | Send | Receive | Bytes | Against the fastest tar; intel/llvm's recipe |\n|---|---|---|---|---|");
    if wants("toolchains") {
        let fastest = tar(&bench.dpcpp, "-1 -T2", false);
        fastest.row("`tar -I 'zstd -1 -T2'`", "");
        let intels = wants("recipe").then(|| tar(&bench.dpcpp, "-9", true));
        intels.iter().for_each(|cost| cost.row("`tar -I 'zstd -9'`, then zip", ""));
        for case in ["cold", "cached", "runtime", "stamp"] {
            let cost = bench.hand_over(case).await;
            let (faster, share) =
                (fastest.seconds() / cost.seconds(), 100.0 * cost.bytes as f64 / fastest.bytes as f64);
            let other = intels
                .as_ref()
                .map(|intels| format!("; {:.0}x", intels.seconds() / cost.seconds()))
                .unwrap_or_default();
            match case {
                "cached" => cost
                    .row(case, &format!("the install takes 1/{:.0} of its unpacking", fastest.receive / cost.receive)),
                _ => cost.row(case, &format!("{faster:.1}x, {share:.1}% of the bytes{other}")),
            }
        }
    }
    let artifacts = ["tests-2000", "files-20000", "files-200000", "megabytes-400", "megabytes-4000"];
    for case in artifacts.into_iter().filter(|_| wants("artifacts")) {
        bench.hand_over(case).await.row(case, "");
    }
    let [server, sender, receiver] = [&bench.world.server, &workers[0], &workers[1]].map(Process::peak_memory);
    println!("\nPeak memory: server {server}, sending worker {sender}, receiving worker {receiver}");
}

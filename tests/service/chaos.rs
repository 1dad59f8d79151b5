//! Real servers and workers under seeded faults. Whatever dies, every job ends once, and every check is right.

use std::collections::HashMap;
use std::time::Duration;

use lockstep_fake_github::{Change, Fault, Pull};
use lockstep_protocol::{AttemptState, RunSearch, Search};
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rustix::process::{Resource, Rlimit, prlimit};
use tokio::process::Command;

use crate::world::samples::pull_workflow;
use crate::world::{Balancer, Database, GATE, Process, World, open_directory, shell, soon};

const JOBS_IN_A_RUN: usize = 10;
const RUNS_AT_ONCE: usize = 5;
const WORKERS: usize = 5;

#[derive(Clone, Copy, Debug)]
enum Mishap {
    ServerKilled,
    WorkerKilled,
    ConnectionsCut,
    DatabaseRestarted,
    ServerDiskFull,
    WorkerDiskFull,
    GithubDown,
}

const MISHAPS: [Mishap; 8] = [
    Mishap::ServerKilled,
    Mishap::WorkerKilled,
    Mishap::WorkerKilled,
    Mishap::ConnectionsCut,
    Mishap::DatabaseRestarted,
    Mishap::ServerDiskFull,
    Mishap::WorkerDiskFull,
    Mishap::GithubDown,
];

/// A PostgreSQL of its own, since it is crashed on purpose.
struct Postgres(tempfile::TempDir);

impl Postgres {
    async fn control(&self, script: &str) {
        shell(script, &[self.0.path().join("postgres").to_str().unwrap()]).await;
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let mut stop = std::process::Command::new("bash");
        stop.current_dir(env!("CARGO_MANIFEST_DIR")).args(["-c", ". scripts/tools.sh; stop_postgres $0/postgres"]);
        stop.arg(self.0.path()).status().unwrap();
    }
}

struct Fleet {
    world: World,
    /// Each with its address.
    servers: Vec<(Process, String)>,
    workers: Vec<Process>,
    balancer: Balancer,
    postgres: Option<Postgres>,
    dice: StdRng,
}

/// A limit on its files' size then fails its writes, as a full disk does, and doesn't kill it.
async fn start_server(world: &World, number: usize, url: &str) -> (Process, String) {
    let mut command = Command::new("sh");
    command.args(["-c", "trap '' XFSZ; exec \"$0\" \"$@\"", env!("CARGO_BIN_EXE_lockstep")]);
    world
        .server_through(
            command,
            ["server", "second"][number],
            &format!("listen = {:?}", url.trim_start_matches("http://")),
        )
        .await
}

/// The first has a small disk.
async fn start_worker(world: &mut World, number: usize, url: &str) -> Process {
    let (name, small) = (format!("machine-{number}"), number == 0);
    let (data, own) = (world.path(&name), if small { "isolation = 'none'\ndisk_floor = '5 MB'" } else { "" });
    let command = if small { crate::world::on_small_disk(&data, 50_000_000) } else { crate::world::lockstep(&[]) };
    let settings = format!("server = {url:?}\nname = {name:?}\ndata = {data:?}\nhooks.recheck = '100ms'\n{own}");
    world.worker_through(command, "cuda", &settings).await
}

impl Fleet {
    async fn start(database: Database, seed: u64) -> Self {
        // A check's links are part of it, so servers that differ in their address would each post their own.
        let mut settings = "public_url = 'https://ci.example.org'
            limits.attempts = 20
            timing = { lease = '4s', landing = '4s', sweep = '200ms', reconcile = '2s', quarantine = '100ms', first_retry = '100ms', last_retry = '2s' }\n"
            .to_owned();
        let postgres = (database == Database::Postgres).then(|| Postgres(open_directory()));
        if let Some(postgres) = &postgres {
            postgres.control("start_postgres $1").await;
            let directory = postgres.0.path().display();
            settings += &format!(
                "database = 'postgres://lockstep@localhost/postgres?host={directory}/postgres'\nstore.directory = '{directory}/store'"
            );
        }
        let mut world = World::with(Database::Sqlite, &settings).await;
        world.server.kill().await;
        let mut servers = vec![start_server(&world, 0, &world.url).await];
        if postgres.is_some() {
            servers.push(start_server(&world, 1, "127.0.0.1:0").await);
        }
        let balancer = Balancer::start(&Vec::from_iter(servers.iter().map(|(_, url)| url.as_str()))).await;
        world.github.set_webhook_url(&format!("{}/webhooks/github", balancer.url));
        let mut workers = Vec::new();
        for number in 0..WORKERS {
            workers.push(start_worker(&mut world, number, &balancer.url).await);
        }
        Self { world, servers, workers, balancer, postgres, dice: StdRng::seed_from_u64(seed) }
    }

    async fn suffer(&mut self, mishap: Mishap) {
        let (server, worker) = (self.dice.random_range(0..self.servers.len()), self.dice.random_range(0..WORKERS));
        // How long the fault lasts. Nothing is being waited for.
        let a_while = tokio::time::sleep(Duration::from_millis(self.dice.random_range(0..600)));
        eprintln!("chaos: {mishap:?}");
        match (mishap, &self.postgres) {
            (Mishap::DatabaseRestarted, Some(postgres)) => {
                postgres
                    .control("run_postgres pg_ctl restart --silent --mode=immediate --pgdata=$1/data --log=$1/log")
                    .await;
            }
            (Mishap::ServerKilled | Mishap::DatabaseRestarted, _) => {
                self.servers[server].0.kill().await;
                a_while.await;
                self.servers[server] = start_server(&self.world, server, &self.servers[server].1).await;
            }
            (Mishap::WorkerKilled, _) => {
                self.workers[worker].kill().await;
                self.workers[worker] = start_worker(&mut self.world, worker, &self.balancer.url).await;
            }
            (Mishap::ConnectionsCut, _) => self.balancer.cut(),
            (Mishap::ServerDiskFull, _) => {
                let limit = |current| {
                    prlimit(Some(self.servers[server].0.pid()), Resource::Fsize, Rlimit { current, maximum: None })
                };
                limit(Some(0)).unwrap();
                a_while.await;
                limit(None).unwrap();
            }
            (Mishap::WorkerDiskFull, _) => {
                let outer = self.workers[0].pid().as_raw_nonzero();
                let inner = std::fs::read_to_string(format!("/proc/{outer}/task/{outer}/children")).unwrap();
                let ballast = format!("/proc/{}/root{}/ballast", inner.trim(), self.world.path("machine-0").display());
                shell("! cat /dev/zero > $1", &[&ballast]).await;
                // A full disk stays full until its worker has noticed.
                self.world.worker_is("cuda", "machine-0", "quarantined").await;
                std::fs::remove_file(ballast).unwrap();
            }
            (Mishap::GithubDown, _) => {
                self.world.github.fail(Fault::status(502).after_effect().times(3));
                self.world.github.fail(Fault::status(503).times(3));
                self.world.github.fail(Fault::status(500).on(".git/").times(2));
            }
        }
    }
}

/// Every third has a job that fails.
fn conclusion(number: usize) -> &'static str {
    if number.is_multiple_of(3) { "failure" } else { "success" }
}

async fn chaos(database: Database, jobs: usize, seed: u64) {
    let mut fleet = Fleet::start(database, seed).await;
    // Each job leaves a process behind, which this marks.
    let mark = format!("1000.{}", rand::random::<u32>());
    let work = format!("(setsid sleep {mark} &); seq 500; sleep 0.1; seq 501 1000");
    let workflow = format!(
        "
  build:
    runs-on: cuda
    steps:
      - uses: actions/checkout@v4
      - run: {work}; mkdir -p install/lib; cp expected install
      - {{ uses: lockstep/publish-toolchain@v1, with: {{ path: install }} }}
  leg:
    needs: build
    strategy: {{ fail-fast: false, matrix: {{ n: {:?} }} }}
    runs-on: cuda
    steps:
      - uses: lockstep/install-toolchain@v1
      - run: {work}; [ ${{{{ matrix.n }}}} != 1 ] || grep -q success $LOCKSTEP_TOOLCHAIN/expected",
        Vec::from_iter(1..JOBS_IN_A_RUN)
    );
    fleet.world.commit(&[pull_workflow(&workflow)]).await;

    let (mut pulls, mut mishaps) = (Vec::<Pull>::new(), Vec::new());
    for number in 0..jobs / JOBS_IN_A_RUN {
        pulls.push(fleet.world.open(&[Change::file("expected", format!("{} {number}", conclusion(number)))]).await);
        if let Some(earlier) = number.checked_sub(RUNS_AT_ONCE) {
            fleet.world.gate(&pulls[earlier], conclusion(earlier)).await;
        }
        if mishaps.is_empty() {
            mishaps.extend(MISHAPS);
            mishaps.shuffle(&mut fleet.dice);
        }
        fleet.suffer(mishaps.pop().unwrap()).await;
    }

    let (world, lines) = (&fleet.world, (1..=1000).map(|line| format!("{line}\n")).collect::<String>());
    let mut lost = 0;
    for (number, pull) in pulls.iter().enumerate() {
        world.gate(pull, conclusion(number)).await;
        let search = RunSearch(Search { commit: Some(pull.head()), ..Search::default() });
        let [run] = &world.client.ask(&search).await.unwrap().items[..] else { panic!("{number} has not one run") };
        let run = world.client.run(run.id).await.unwrap();
        assert_eq!(
            (run.jobs.len(), run.findings.iter().filter(|it| it.finding.blocking).count()),
            (JOBS_IN_A_RUN, 0),
            "{run:#?}"
        );
        for job in &run.jobs {
            let (last, earlier) = job.attempts.split_last().unwrap();
            assert!(
                last.state == AttemptState::Reported && earlier.iter().all(|it| it.state == AttemptState::Lost),
                "{job:#?}"
            );
            lost += earlier.len();
            let log = world.client.log(last.id, 0).await.unwrap();
            assert!(String::from_utf8_lossy(&log).contains(&lines), "{job:#?}");
            let right = if job.name == "leg (1)" { conclusion(number) } else { "success" };
            let check = world.check(&pull.head(), &format!("CI / {} (pull_request)", job.name)).await;
            assert_eq!(check.conclusion.as_deref(), Some(right), "{job:#?}");
        }
    }
    let checks = world.repository.all_check_runs();
    let mut first = HashMap::new();
    for check in &checks {
        let earlier = first.insert((&check.head_sha, &check.name), check);
        assert!(earlier.is_none(), "one was posted twice: {earlier:#?} {check:#?}");
    }
    assert_eq!(checks.iter().filter(|check| check.name == GATE).count(), pulls.len());

    let acknowledged =
        world.github.webhooks().iter().filter(|it| it.response.as_ref().is_some_and(|it| it.status == 202)).count();
    let done = "SELECT COUNT(*) FROM deliveries WHERE due_at IS NULL AND error IS NULL";
    soon(async { while world.count(done).await < acknowledged as i64 {} }).await;
    let is_ours = |process: std::fs::DirEntry| {
        std::fs::read(process.path().join("cmdline")).is_ok_and(|it| String::from_utf8_lossy(&it).contains(&mark))
    };
    assert!(!std::fs::read_dir("/proc").unwrap().flatten().any(is_ours), "a job's process is left");
    eprintln!("chaos: {jobs} jobs, {} faults, {lost} lost attempts, {acknowledged} webhooks", pulls.len());
    for (server, _) in fleet.servers {
        assert!(!server.stop().await.stderr.contains("panicked"));
    }
}

async fn eighty_jobs_end_right_under_every_kind_of_fault(database: Database) {
    chaos(database, 80, 1).await;
}

#[tokio::test]
#[ignore = "takes minutes; run scripts/test --real"]
async fn two_thousand_jobs_end_right_under_two_hundred_faults_on_sqlite() {
    chaos(Database::Sqlite, 2000, 2).await;
}

#[tokio::test]
#[ignore = "takes minutes; run scripts/test --real"]
async fn two_thousand_jobs_end_right_under_two_hundred_faults_on_postgresql() {
    chaos(Database::Postgres, 2000, 3).await;
}

on_both_databases!(eighty_jobs_end_right_under_every_kind_of_fault);

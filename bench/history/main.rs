//! Times every page and query on a history of a million jobs and 50 million test results, beside a tenth of that, and
//! then a 100 MB log. Run it with `bench/run history [postgres]`.

#![allow(clippy::unwrap_used, reason = "a benchmark that can't run may simply stop")]

mod generate;
mod results;
#[expect(dead_code, unused_imports, reason = "the tests use the rest of it")]
#[path = "../../tests/service/world/mod.rs"]
mod world;

use std::time::Instant;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use sqlx::{AnyConnection, Connection};

use generate::{AUTHORS, History, JOBS_IN_A_RUN, POOLS, WORKERS_IN_A_POOL};
use world::samples::{tested, workflow};
use world::{Database, World, http, job};

const SAMPLES: usize = 60;

/// A page, the API's query behind it if it has one of its own, and their parameters.
#[rustfmt::skip]
const VIEWS: &[(&str, &str, &str)] = &[
    ("/", "/runs", ""), ("/", "/runs", "cursor={any run}"), ("/", "/runs", "author={author}"), ("/", "/runs", "pull={pull}"),
    ("/", "/runs", "commit={commit}"), ("/", "/runs", "branch=main&result=failure"), ("/", "/runs", "result=excused"),
    ("/", "/runs", "finding=abi-break"), ("/", "/runs", "worker={worker}"), ("/", "/runs", "feature={feature}"),
    ("/", "/runs", "since={age}&until={day}"), ("/", "/runs", "name=nothing"), ("/", "/runs", "pool=cuda&worker=pvc-1"),
    ("/jobs", "/jobs", ""), ("/jobs", "/jobs", "pool={pool}&result=failure"), ("/jobs", "/jobs", "worker={worker}"),
    ("/jobs", "/jobs", "author={author}&feature={feature}"), ("/jobs", "/jobs", "result=timed_out"), ("/jobs", "/jobs", "name=nothing"),
    ("/results", "/tests", ""), ("/results", "/tests", "name={test}"), ("/results", "/tests", "result=failure"),
    ("/results", "/tests", "result=flakypass&pool={pool}"), ("/results", "/tests", "run={run}&result=unsupported"),
    ("/results", "/tests", "name=nothing"),
    ("/runs/{run}", "/runs/{run}", ""), ("", "/runs/{run}/features", ""), ("", "/jobs/{job}", ""),
    ("/test-steps/{step}", "/test-steps/{step}/environment", ""), ("/test-steps/{step}/result", "/test-steps/{step}/results", "name={test}"),
    ("/inbox", "/inbox", ""), ("/pools", "/pools", ""), ("/trends", "/trends", ""), ("/trends", "/trends", "since=3d"),
    ("/trends", "/trends", "since=2h"), ("/audit", "/audit", ""), ("/audit", "/audit", "actor={author}"),
    ("/audit", "/audit", "action=override"), ("/audit", "/audit", "text=nothing"), ("", "/exceptions", ""),
    ("/commits", "/commits", ""), ("/commits", "/commits", "cursor={commit}"), ("/commits", "/green", "pools=cuda,pvc"),
    ("/commits", "/green", "pools=idle"), ("/tests", "/test-grid", ""), ("/tests", "/test-grid", "name=Group1"),
    ("/test", "/test-history", "name={test}"), ("/flaky", "/flaky-tests", ""), ("/slow", "/slow-tests", ""),
    ("/never-ran", "/never-ran", ""), ("/features", "/feature-changes", ""), ("/features", "/feature-changes", "name={feature}"),
    ("", "/features", ""), ("/compare", "/comparison", "from={50 ago}&to={tip}"), ("", "/abi-report", "from={50 ago}&to={tip}"),
    ("/start", "/workflows", ""),
];

struct Site {
    world: World,
    history: History,
    random: StdRng,
}

impl Site {
    async fn generate(kind: Database, jobs: i64, results: usize) -> Self {
        let pools = ["hip", "cpu", "arc", "idle"]
            .map(|name| format!("pools.{name} = {{ labels = ['{name}'], token = 'the-token-of-the-pool-{name}' }}\n"));
        let retention = "retention = { logs = '10y', pull_history = '10y', history = '10y' }";
        let mut world = World::with(kind, &format!("{}{retention}", pools.concat())).await;
        let worker = world.worker("cuda", "").await;
        let root = world.commit(&tested(&[("a", "RUN: false")])).await;
        world.trunk_ends(&root, "failure").await;
        worker.stop().await;
        world.server.kill().await;
        // Or the server would ask GitHub about each of the generated pull requests.
        world.repository.set_suspended(true).await;

        eprintln!("Generating {jobs} jobs and {results} results");
        let (url, size) = match kind {
            Database::Sqlite => (
                format!("sqlite://{}", world.path("server/lockstep.db").display()),
                "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
            ),
            Database::Postgres => (world.database_url().to_owned(), "SELECT pg_database_size(current_database())"),
        };
        let mut database = AnyConnection::connect(&url).await.unwrap();
        let history = generate::generate(&mut database, &world.path("server/git/1.git"), &root, jobs).await;
        let before: i64 = sqlx::query_scalar(size).fetch_one(&mut database).await.unwrap();
        let results = results::add(&mut database, &history, results).await;
        let after: i64 = sqlx::query_scalar(size).fetch_one(&mut database).await.unwrap();
        let (jobs, each) = (history.runs * JOBS_IN_A_RUN, (after - before) as f64 / results as f64);
        println!("{jobs} jobs and {results} results: {} MB, and {each:.2} bytes for each result", after / 1_000_000);
        if kind == Database::Postgres {
            // As its autovacuum would have, over the months.
            generate::execute(&mut database, "VACUUM ANALYZE".to_owned()).await;
        }
        database.close().await.unwrap();
        rustix::fs::sync();
        world.restart_server().await;
        Self { world, history, random: StdRng::seed_from_u64(2) }
    }

    /// Each call asks for something else.
    fn fill(&mut self, address: &str) -> String {
        let (History { runs, commits }, mut below) = (&self.history, |end: i64| self.random.random_range(0..end));
        let (run, pool, days) = (runs - below(150), POOLS[1 + below(4) as usize], 2 + below(50));
        let values = [
            ("{run}", run.to_string()),
            ("{any run}", (2 + below(runs - 2)).to_string()),
            ("{job}", (2 + below((runs - 2) * JOBS_IN_A_RUN)).to_string()),
            ("{step}", (2 + 6 * below(150) + below(5)).to_string()),
            ("{author}", format!("author-{}", below(AUTHORS))),
            ("{pull}", (1 + below(runs / 3)).to_string()),
            ("{commit}", commits[below(commits.len() as i64) as usize].clone()),
            ("{50 ago}", commits[commits.len() - 50 + below(5) as usize].clone()),
            ("{tip}", commits[commits.len() - 1].clone()),
            ("{pool}", pool.to_owned()),
            ("{worker}", format!("{pool}-{}", below(WORKERS_IN_A_POOL))),
            ("{feature}", format!("aspect-{}", below(results::FEATURES as i64))),
            ("{test}", results::name("e2e", below(results::TESTS as i64) as usize)),
            ("{age}", format!("{}d", days + 2)),
            ("{day}", format!("{days}d")),
        ];
        values.iter().fold(address.to_owned(), |address, (name, value)| address.replace(name, value))
    }
}

async fn time(client: &reqwest::Client, url: String) -> f64 {
    let started = Instant::now();
    let response = client.get(&url).send().await.unwrap();
    let (status, body) = (response.status(), response.bytes().await.unwrap());
    assert!(status.is_success(), "{url}: {status} {}", String::from_utf8_lossy(&body));
    let took = started.elapsed().as_secs_f64() * 1000.0;
    // An empty answer is quick, and would flatter.
    let may_be_empty =
        ["nothing", "timed_out", "cuda&worker", "feature", "actor"].iter().any(|word| url.contains(word));
    assert!(may_be_empty || !(body.starts_with(b"[]") || body.starts_with(b"{\"items\":[]")), "{url} found nothing");
    took
}

fn p95(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[(times.len() * 95).div_ceil(100) - 1]
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    sqlx::any::install_default_drivers();
    let kind = if std::env::args().any(|word| word == "postgres") { Database::Postgres } else { Database::Sqlite };
    let mut sites = [Site::generate(kind, 100_000, 5_000_000).await, Site::generate(kind, 1_000_000, 50_000_000).await];
    let client = http();

    println!("\n| Address | A tenth, p95 | Whole, p95 | Growth |\n|---|---|---|---|");
    for (page, api, query) in VIEWS {
        for address in [(*page).to_owned(), format!("/api/v1{api}")].iter().filter(|path| !path.is_empty()) {
            let (address, mut times) = (format!("{address}?{query}"), [Vec::new(), Vec::new()]);
            for _ in 0..SAMPLES {
                for (site, times) in sites.iter_mut().zip(&mut times) {
                    let address = site.fill(&address);
                    times.push(time(&client, format!("{}{address}", site.world.url)).await);
                }
            }
            let [tenth, whole] = times.map(p95);
            println!("| `{}` | {tenth:.1} ms | {whole:.1} ms | {:.1}x |", address.trim_end_matches('?'), whole / tenth);
        }
    }

    drop(sites);
    let mut world = World::start(kind).await;
    world.add_worker("cuda", "").await;
    let script = "seq -f '[%.0f/1400000] Building CXX object lib/Analysis/CMakeFiles/Some.cpp.o' 1400000";
    let commit = world.commit(&[workflow(&format!(" {{ a: {{ runs-on: cuda, steps: [run: \"{script}\"] }} }}"))]).await;
    world.trunk_passes(&commit).await;
    let attempt = job(&world.run(&commit).await, "a").attempts[0].clone();
    println!("\n| A log of {} MB | p95 |\n|---|---|", attempt.log_bytes / 1_000_000);
    for (what, query) in [("Its end", ""), ("Any line", "line={n}"), ("A search of all of it", "text=[{n}/")] {
        let mut times = Vec::new();
        for sample in 1..=SAMPLES {
            let query = query.replace("{n}", &(sample * 23_000).to_string());
            times.push(time(&client, format!("{}/attempts/{}?{query}", world.url, attempt.id)).await);
        }
        println!("| {what} | {:.1} ms |", p95(times));
    }
}

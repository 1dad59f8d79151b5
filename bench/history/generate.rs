//! A history in the shape of intel/llvm's, written straight into a stopped server's database. Its rows are copies of
//! those of one real run, with other ids, names, times and results.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use sqlx::{AnyConnection, AssertSqlSafe};

pub const JOBS_IN_A_RUN: i64 = 12;
/// By a job's place in its run.
pub const POOLS: [&str; 6] = ["build", "cuda", "pvc", "hip", "cpu", "arc"];
pub const AUTHORS: i64 = 200;
pub const WORKERS_IN_A_POOL: i64 = 8;
const MILLIS_BETWEEN_RUNS: i64 = 600_000;
const OPEN_PULLS: i64 = 300;

/// Runs come in threes: a pull request's that was superseded or is still open, one that was merged, and its push.
/// Run 1 is the real one.
pub struct History {
    pub runs: i64,
    /// Oldest first. Each three of runs has one.
    pub commits: Vec<String>,
}

pub async fn execute(database: &mut AnyConnection, sql: String) {
    sqlx::raw_sql(AssertSqlSafe(sql)).execute(database).await.unwrap();
}

pub async fn generate(database: &mut AnyConnection, mirror: &Path, root: &str, jobs: i64) -> History {
    let (triples, now) = (jobs / JOBS_IN_A_RUN / 3 + 1, jiff::Timestamp::now().as_millisecond());
    let start = now - 3 * triples * MILLIS_BETWEEN_RUNS;
    let commits = commit(mirror, root, triples, start / 1000);
    execute(database, format!("UPDATE runs SET created_at = {start}; UPDATE repositories SET first_seen_at = {start}"))
        .await;
    for batch in Vec::from_iter(commits.iter().zip(0..)).chunks(300) {
        let rows = batch
            .iter()
            .flat_map(|(commit, triple)| (0..3).map(move |kind| run(commit, *triple, kind, triples, start)));
        let columns = "repository_id, request_key, event, pull, git_ref, branch, title, author, head_sha, commit_sha, problems,
            warnings, last_release, trusted, unapproved, pairing, retired_at, conclusion, excused, waits_for, waiting_since,
            created_at, ended_at";
        execute(database, format!("INSERT INTO runs ({columns}) VALUES {}", Vec::from_iter(rows).join(","))).await;
    }
    execute(database, rest()).await;
    History { runs: 3 * triples + 1, commits }
}

fn commit(mirror: &Path, root: &str, count: i64, start: i64) -> Vec<String> {
    let mut import = Command::new("git")
        .arg("--git-dir")
        .arg(mirror)
        .args(["fast-import", "--quiet"])
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    let mut input = std::io::BufWriter::new(import.stdin.take().unwrap());
    for number in 0..count {
        let (title, time) =
            (format!("[SYCL] Change number {number} of the runtime"), start + number * 3 * MILLIS_BETWEEN_RUNS / 1000);
        let parent = if number == 0 { format!("from {root}\n") } else { String::new() };
        let (author, length) = (format!("author-{} <a@example.org> {time} +0000", number % AUTHORS), title.len());
        writeln!(input, "commit refs/heads/history\ncommitter {author}\ndata {length}\n{title}\n{parent}M 644 inline NOTES\ndata {length}\n{title}").unwrap();
    }
    drop(input);
    assert!(import.wait().unwrap().success());
    let list = Command::new("git")
        .arg("--git-dir")
        .arg(mirror)
        .args(["rev-list", "--reverse", &format!("{root}..history")])
        .output();
    String::from_utf8(list.unwrap().stdout).unwrap().lines().map(str::to_owned).collect()
}

fn run(commit: &str, triple: i64, kind: i64, triples: i64, start: i64) -> String {
    let (id, is_open) = (2 + 3 * triple + kind, kind == 0 && triple >= triples - OPEN_PULLS);
    let (created, author) = (start + (id - 1) * MILLIS_BETWEEN_RUNS, triple % AUTHORS);
    let (ended, pull) = (created + 300_000, triple + 1 + if is_open { triples } else { 0 });
    let (event, pull, git_ref, head) = match kind {
        2 => ("push", "NULL".to_owned(), "refs/heads/main".to_owned(), commit.to_owned()),
        _ => (
            "pull_request",
            pull.to_string(),
            format!("refs/pull/{pull}/merge"),
            format!("{}{kind}", String::from_iter(commit[1..].chars().rev())),
        ),
    };
    let conclusion = if kind != 1 && id % 7 < 2 { "failure" } else { "success" };
    let retired = if kind == 2 || is_open { "NULL".to_owned() } else { ended.to_string() };
    let waiting =
        if is_open && conclusion == "failure" { format!("'unrelated', {ended}") } else { "NULL, NULL".to_owned() };
    let excused = i64::from(kind == 1 && triple % 20 == 0);
    format!(
        "(1, 'key {id}', '{event}', {pull}, '{git_ref}', 'main', '[SYCL] Change number {triple} of the runtime', 'author-{author}',
          '{head}', '{head}', '[]', '[]', 'null', 1, '[]', (SELECT pairing FROM runs WHERE id = 1), {retired}, '{conclusion}', {excused},
          {waiting}, {created}, {ended})"
    )
}

/// All that follows from the runs. The real run's one job has failed, with one finding.
fn rest() -> String {
    let legs =
        (0..JOBS_IN_A_RUN).map(|leg| format!("SELECT {leg} AS leg, '{}' AS pool", POOLS[leg as usize % POOLS.len()]));
    let legs = Vec::from_iter(legs).join(" UNION ALL ");
    let totals = |span: i64| {
        format!(
            "INSERT INTO pool_totals SELECT 1, {span}, ended_at / {span} * {span}, pool, COUNT(*), COUNT(*) * 9 / 10,
               SUM(started_at - queued_at), MAX(started_at - queued_at), SUM(ended_at - started_at)
             FROM attempts WHERE id > 1 GROUP BY 3, 4 ON CONFLICT DO NOTHING;"
        )
    };
    format!(
        "INSERT INTO merges SELECT 1, head_sha, id - 1 FROM runs WHERE id > 1 AND event = 'push';
         INSERT INTO jobs (run_id, workflow, job_key, name, check_name, terms, pools, spec, state, conclusion, explained)
           SELECT runs.id, real.workflow, 'job' || leg, 'job ' || leg || ' (' || pool || ')',
             'CI / job ' || leg || ' (' || pool || ') (' || event || ')', real.terms, '[\"' || pool || '\"]', real.spec, 'ended',
             CASE WHEN runs.conclusion = 'failure' AND leg = 1 + runs.id % 4 THEN 'failure' ELSE 'success' END, 1
           FROM runs CROSS JOIN ({legs}) AS legs CROSS JOIN jobs AS real WHERE runs.id > 1 AND real.id = 1 ORDER BY runs.id, leg;
         INSERT INTO attempts (job_id, run_id, number, pool, worker, lease, state, log_kept, queued_at, started_at, ended_at, steps)
           SELECT jobs.id, jobs.run_id, 1, substr(pools, 3, length(pools) - 4),
             substr(pools, 3, length(pools) - 4) || '-' || ((jobs.run_id * 7 + jobs.id / 6) % {WORKERS_IN_A_POOL}), 'lease ' || jobs.id, 'reported', 1,
             created_at, created_at + jobs.id * 7919 % 100000, created_at + 200000 + jobs.id * 104729 % 100000, real.steps
           FROM jobs CROSS JOIN runs CROSS JOIN attempts AS real WHERE runs.id = jobs.run_id AND jobs.id > 1 AND real.id = 1 ORDER BY jobs.id;
         INSERT INTO findings (run_id, kind, blocking, unrelated, fingerprint, finding, created_at)
           SELECT runs.id, CASE WHEN excused = 1 THEN 'abi-break' ELSE real.kind END, 1, 1, real.fingerprint, real.finding, ended_at
           FROM runs CROSS JOIN findings AS real WHERE runs.id > 1 AND (conclusion = 'failure' OR excused = 1) AND real.id = 1;
         INSERT INTO audit (repository_id, actor, action, via, pull, head_sha, run_id, created_at, summary, reason, subjects)
           SELECT 1, author, CASE WHEN excused = 1 THEN 'override' ELSE 'retry' END, 'comment', pull, head_sha, id, ended_at,
             'had 1 job run again', 'Reason number ' || id, '[]'
           FROM runs WHERE pull IS NOT NULL AND (conclusion = 'failure' OR excused = 1) ORDER BY id;
         INSERT INTO workers (pool, name, seen_at) SELECT pool, worker, MAX(ended_at) FROM attempts WHERE id > 1 GROUP BY 1, 2
           ON CONFLICT DO NOTHING;
         {}{}",
        totals(3_600_000),
        totals(86_400_000)
    )
}

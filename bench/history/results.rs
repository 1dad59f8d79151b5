//! The test results of a generated history's newest runs: six steps of 5,000 in each, nearly all as in the last run.

use std::collections::{BTreeMap, BTreeSet};

use lockstep_results::{Catalogue, Code, Features, Sheet, TestResult};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use sqlx::AnyConnection;

use crate::generate::{History, JOBS_IN_A_RUN, POOLS, execute};

pub const TESTS: usize = 5000;
pub const FEATURES: usize = 150;

/// Each step's suite and stage, by its job's place in the run.
const STEPS: [(&str, &str); 6] = [
    ("e2e", "build-only"),
    ("e2e", "run-only"),
    ("e2e", "run-only"),
    ("e2e", "run-only"),
    ("e2e", "run-only"),
    ("unit", "full"),
];

pub fn name(suite: &str, number: usize) -> String {
    let scrambled = number.wrapping_mul(2_654_435_761) % 1_000_003;
    format!("SYCL-{suite} :: Group{:02}/feature_{scrambled:x}_with_a_longer_name.cpp", scrambled % 60)
}

/// Every fifth run adds a test to each suite. Returns how many results there are.
pub async fn add(database: &mut AnyConnection, history: &History, wanted: usize) -> usize {
    let (runs, mut random, mut total) = ((wanted / TESTS / STEPS.len() + 1) as i64, StdRng::seed_from_u64(1), 0);
    let mut catalogues = BTreeMap::<&str, Catalogue>::new();
    execute(database, "BEGIN; DELETE FROM series; UPDATE test_steps SET series_id = NULL, suite = 'real'; UPDATE catalogues SET suite = 'real'".to_owned()).await;
    let mut series = Vec::new();
    for (leg, ((suite, stage), pool)) in STEPS.iter().zip(POOLS).enumerate() {
        let insert = sqlx::query_scalar::<_, i64>(
            "INSERT INTO series (repository_id, branch, job, suite, stage, pool, used_at) VALUES (1, 'main', $1, $2, $3, $4, $5) RETURNING id",
        );
        let insert = insert.bind(format!("CI / job {leg} ({pool}) (push)")).bind(*suite).bind(*stage).bind(pool);
        series.push(insert.bind(jiff::Timestamp::now().as_millisecond()).fetch_one(&mut *database).await.unwrap());
    }
    for (age, run) in (history.runs - runs + 1..=history.runs).enumerate() {
        for (leg, (suite, stage)) in STEPS.iter().enumerate() {
            let tests = results(suite, leg, run, TESTS + age / 5, &mut random);
            let (names, catalogue) =
                (Vec::from_iter(tests.iter().map(|test| &*test.name)), catalogues.entry(suite).or_default());
            for (page, names) in catalogue.add(&names, usize::MAX).unwrap() {
                let upsert = sqlx::query(
                    "INSERT INTO catalogues VALUES (1, $1, $2, $3) ON CONFLICT (repository_id, suite, page) DO UPDATE SET names = $3",
                );
                upsert.bind(*suite).bind(page as i64).bind(names).execute(&mut *database).await.unwrap();
            }
            let sheet = Sheet::pack(&tests, &catalogue.numbers(names.into_iter())).unwrap();
            let mut counts = BTreeMap::<Code, u64>::new();
            tests.iter().for_each(|test| *counts.entry(test.code).or_default() += 1);
            let (set, features) = features(database, leg, age, (run % 3 == 1).then_some((run, series[leg]))).await;
            let insert = sqlx::query_scalar::<_, i64>(
                "INSERT INTO test_steps (run_id, job_id, series_id, step_index, suite, stage, pool, place, selectors, machine, worker,
                   feature_set, shard, counts, verdicts, durations, features, record, retried, outputs)
                 SELECT $1, $2, $3, 1, $4, $5, it.pool, $4 || $5 || it.pool, selectors, machine, it.worker, $6, shard, $7, $8, $9, $10,
                   record, retried, $11
                 FROM test_steps CROSS JOIN attempts AS it WHERE test_steps.id = 1 AND it.job_id = $2 RETURNING id",
            );
            let insert = insert
                .bind(run)
                .bind(2 + (run - 2) * JOBS_IN_A_RUN + leg as i64)
                .bind((run % 3 == 1).then_some(series[leg]));
            let insert = insert.bind(*suite).bind(*stage).bind(set).bind(serde_json::to_string(&counts).unwrap());
            let step = insert.bind(sheet.verdicts).bind(sheet.durations).bind(features).bind(sheet.outputs);
            let step = step.fetch_one(&mut *database).await.unwrap();
            for test in tests.iter().filter(|test| test.code.is_failure() || test.code == Code::FlakyPass) {
                let insert = sqlx::query(
                    "INSERT INTO failures (repository_id, configuration, test, signature, flaky, step_id, run_id, created_at)
                     SELECT 1, $1, $2, '', $3, $4, id, created_at FROM runs WHERE id = $5",
                );
                let insert = insert.bind(POOLS[leg]).bind(&test.name).bind(i64::from(test.code == Code::FlakyPass));
                insert.bind(step).bind(run).execute(&mut *database).await.unwrap();
            }
            total += tests.len();
        }
    }
    execute(database, "COMMIT".to_owned()).await;
    total
}

/// A quarter is unsupported on each pool, fifty flake now and then, and durations vary by a tenth.
fn results(suite: &str, leg: usize, run: i64, count: usize, random: &mut StdRng) -> Vec<TestResult> {
    let has_failed = run % 3 != 0 && run % 7 < 2 && leg as i64 == 1 + run % 4;
    let result = |number: usize| {
        let usual = 0.05 * 1.002_f64.powi((number * 7919 % 3000) as i32);
        let (code, output) = if number % 500 == 499 || (leg > 0 && (number / 3 + leg).is_multiple_of(4)) {
            (Code::Unsupported, format!("Test requires the following unavailable features: aspect-{}", number / 3 % 40))
        } else if has_failed && number % 2000 == run as usize % 50 {
            (
                Code::Fail,
                (0..40).map(|line| format!("line {line} of the output, at {:x}\n", random.random::<u32>())).collect(),
            )
        } else {
            (if number % 100 == 7 && random.random_ratio(1, 100) { Code::FlakyPass } else { Code::Pass }, String::new())
        };
        let seconds = Some(if code.was_executed() { usual * random.random_range(0.9..1.1) } else { 0.0004 });
        TestResult { name: name(suite, number), code, seconds, output }
    };
    let mut tests = Vec::from_iter((0..count).map(result));
    tests.sort_unstable_by(|a, b| a.name.cmp(&b.name));
    tests
}

/// One feature comes or goes in every thirty runs. `push` is the run and its series.
async fn features(database: &mut AnyConnection, leg: usize, age: usize, push: Option<(i64, i64)>) -> (String, Vec<u8>) {
    let (era, numbers) = (age / 30, (0..FEATURES).filter(|number| number % 7 != leg));
    let global = BTreeSet::from_iter(numbers.filter(|number| *number != era).map(|number| format!("aspect-{number}")));
    let set = format!("{leg} {era}");
    if age.is_multiple_of(30) {
        let rows = Vec::from_iter(global.iter().map(|feature| format!("('{set}', '{feature}')"))).join(",");
        execute(database, format!("INSERT INTO feature_sets VALUES {rows}")).await;
    }
    if let Some((run, series)) = push.filter(|_| age % 30 < 3) {
        let row = |era, appeared| format!("({run}, {series}, 'aspect-{era}', {appeared}, '{}')", "0".repeat(40));
        let columns = "run_id, series_id, feature, appeared, before_sha";
        execute(
            database,
            format!(
                "INSERT INTO feature_changes ({columns}) VALUES {}, {}",
                row(era, 0),
                row(era.saturating_sub(1), 1)
            ),
        )
        .await;
    }
    (set, zstd::bulk::compress(&serde_json::to_vec(&Features { global, ..Features::default() }).unwrap(), 1).unwrap())
}

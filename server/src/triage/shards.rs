//! Splits a suite among jobs by recorded durations, and checks at a run's end that the parts made a whole.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use axum::Json;
use axum::extract::State;
use lockstep_protocol::{FindingKind, JobConclusion, ShardPlan, ShardQuery, TestStep, TestStepId};

use super::{results_of, test_steps_of};
use crate::database::{Write, plain};
use crate::findings::{self, finding};
use crate::http::{HttpError, HttpResult, Shared};
use crate::queue::{self, Job, Leased};
use crate::runs::{self, LockedRun};

/// What even a test that does nothing costs, so that those are spread too.
const LEAST_SECONDS: f64 = 0.001;

/// The legs of one matrix that run a suite on the same labels are its shards.
fn group(job: &Job, suite: &str, stage: lockstep_protocol::Stage) -> String {
    serde_json::json!([job.workflow, job.key, job.terms.labels, suite, stage]).to_string()
}

pub async fn plan(
    State(service): Shared,
    Leased(caller): Leased,
    Json(query): Json<ShardQuery>,
) -> HttpResult<Json<ShardPlan>> {
    if !query.shard.is_valid() {
        return Err(HttpError::bad_request("there is no such shard"));
    }
    let mut write = service.database.write().await?;
    let run = runs::lock(&mut write, caller.run_id).await?;
    let group = group(&queue::get_job(&mut write, caller.attempt.job_id).await?, &query.suite, query.stage);
    // All shards have to divide by the same figures, though newer ones may arrive between their starts.
    let pin = sqlx::query(
        "INSERT INTO shard_sources (run_id, shards, source_run_id, pool) VALUES ($1, $2, (
             SELECT run_id FROM test_steps JOIN runs ON runs.id = run_id
             WHERE repository_id = $3 AND suite = $4 AND stage = $5 AND pool = $6 AND place IS NOT NULL AND trusted = 1
             AND conclusion IS NOT NULL AND cancelled IS NULL ORDER BY pull IS NULL DESC, run_id DESC LIMIT 1), $6)
         ON CONFLICT DO NOTHING",
    );
    let pin = pin.bind(run.id).bind(&group).bind(run.repository_id).bind(plain(&query.suite)).bind(query.stage);
    pin.bind(&caller.attempt.pool).execute(&mut *write).await?;
    let select = sqlx::query_scalar(
        "SELECT id FROM test_steps JOIN shard_sources ON test_steps.run_id = source_run_id AND test_steps.pool = shard_sources.pool
         WHERE shard_sources.run_id = $1 AND shards = $2 AND suite = $3 AND stage = $4 AND place IS NOT NULL",
    );
    let steps: Vec<TestStepId> =
        select.bind(run.id).bind(&group).bind(plain(&query.suite)).bind(query.stage).fetch_all(&mut *write).await?;
    write.commit().await?;

    // lit's filters ignore letter case, so names that differ only in that have to stay together.
    let mut durations = BTreeMap::<String, f64>::new();
    for step in steps {
        let results = results_of(&mut *service.database.read().await?, step).await?;
        for test in results.into_iter().filter(|test| test.lit_path().is_some()) {
            *durations.entry(test.name.to_ascii_lowercase()).or_default() +=
                test.seconds.unwrap_or(0.0).max(LEAST_SECONDS);
        }
    }
    if durations.is_empty() {
        return Ok(Json(ShardPlan::Even));
    }
    let mut shards = divide(durations, query.shard.count as usize);
    Ok(Json(match query.shard.number < query.shard.count {
        true => ShardPlan::Only(shards.swap_remove(query.shard.number as usize - 1)),
        false => ShardPlan::AllBut(shards[..shards.len() - 1].concat()),
    }))
}

/// The longest test first, each to the shard that has least so far.
fn divide(durations: BTreeMap<String, f64>, count: usize) -> Vec<Vec<String>> {
    let mut longest_first = Vec::from_iter(durations);
    longest_first.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    let mut shards = vec![(0.0, Vec::new()); count];
    for (name, seconds) in longest_first {
        if let Some((total, names)) = shards.iter_mut().min_by(|(a, _), (b, _)| f64::total_cmp(a, b)) {
            *total += seconds;
            names.push(name);
        }
    }
    shards.into_iter().map(|(_, names)| names).collect()
}

/// For when all of `jobs` have ended. One shard may well have nothing to run; all of them together may not.
pub async fn check_shards(write: &mut Write, run: &LockedRun, jobs: &[Job]) -> Result<()> {
    let mut groups = BTreeMap::<String, (&Job, Vec<TestStep>)>::new();
    for step in test_steps_of(write, run.id).await?.into_iter().filter(|step| step.shard.is_some()) {
        if let Some(job) = jobs.iter().find(|job| job.id == step.job) {
            groups.entry(group(job, &step.suite, step.stage)).or_insert((job, Vec::new())).1.push(step);
        }
    }
    for (group, (job, steps)) in groups {
        let has_reported = |leg: &Job| {
            leg.explained || matches!(leg.conclusion, Some(JobConclusion::Success | JobConclusion::Skipped))
        };
        // A leg that stopped short is in the gate's way by itself.
        if !jobs.iter().filter(|leg| leg.is_leg_of_same_matrix(job)).all(has_reported) {
            continue;
        }
        let shards: BTreeSet<_> = steps.iter().filter_map(|step| step.shard).collect();
        let cause = if shards.iter().any(|shard| shard.count as usize != shards.len()) {
            format!("Only the shards {} ran", shards.iter().map(ToString::to_string).collect::<Vec<_>>().join(", "))
        } else if !steps.iter().flat_map(|step| step.counts.keys()).any(|code| code.was_executed()) {
            "No shard executed any test".to_owned()
        } else {
            continue;
        };
        let message = format!("{cause}, in the job {}.", job.key);
        let incomplete =
            finding(FindingKind::IncompleteTests, &steps[0].suite, &[run.about.head_sha.as_str(), &group], message);
        findings::insert(
            write,
            run,
            &[lockstep_protocol::Finding { blocking: !job.terms.continue_on_error, ..incomplete }],
        )
        .await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn each_test_is_in_one_shard_and_no_shard_is_a_whole_test_longer_than_another(
            durations in prop::collection::btree_map("[a-z]{1,3}", 0.001..100.0_f64, 0..60),
            count in 1..8_usize,
        ) {
            let shards = divide(durations.clone(), count);

            let mut all = shards.concat();
            all.sort();
            prop_assert!(all.iter().eq(durations.keys()));
            let totals: Vec<f64> = shards.iter().map(|names| names.iter().map(|name| durations[name]).sum()).collect();
            let longest = durations.values().copied().fold(0.0, f64::max);
            prop_assert!(totals.iter().all(|a| totals.iter().all(|b| a - b <= longest + 1e-6)));
        }
    }
}

//! Test steps in the database: features and environment in a row, and all results in one blob.

use std::collections::BTreeMap;

use anyhow::Result;
use lockstep_protocol::{
    EnvironmentRecord, JobId, RunId, Stage, StepEnvironment, StepReport, TestReport, TestStep, TestStepId,
};
use lockstep_results::{Code, Features, TestResult};

use super::features::Probed;
use crate::database::{Connection, Json, Packed, Write, pack, plain};
use crate::queue::Attempt;
use crate::runs::LockedRun;

pub struct NewTestStep {
    pub probed: Probed,
    job: JobId,
    index: usize,
    pool: String,
    counts: BTreeMap<Code, u64>,
    results: Vec<u8>,
}

impl NewTestStep {
    pub fn new(attempt: &Attempt, test: &TestReport, step: &StepReport) -> Result<Self> {
        let probed = Probed {
            suite: plain(&test.suite),
            stage: test.stage,
            features: test.results.features.clone(),
            record: EnvironmentRecord {
                worker: attempt.worker.clone(),
                image: test.linking.image.clone(),
                variables: step.environment.clone().unwrap_or_default(),
                libraries: test.linking.libraries.clone(),
            },
        };
        let (counts, results) = (test.results.counts(), pack(&test.results.tests)?);
        Ok(Self { probed, job: attempt.job_id, index: test.step, pool: attempt.pool.clone(), counts, results })
    }

    pub async fn insert(self, write: &mut Write, run: &LockedRun) -> Result<()> {
        sqlx::query(
            "INSERT INTO test_steps (run_id, job_id, suite, stage, pool, features, environment, counts, results, record, step_index)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)",
        )
        .bind(run.id)
        .bind(self.job)
        .bind(self.probed.suite)
        .bind(self.probed.stage)
        .bind(self.pool)
        .bind(Json(self.probed.features))
        .bind(Json(&self.probed.record.variables))
        .bind(Json(self.counts))
        .bind(self.results)
        .bind(pack(&self.probed.record)?)
        .bind(i64::try_from(self.index)?)
        .execute(&mut **write)
        .await?;
        Ok(())
    }
}

#[derive(sqlx::FromRow)]
struct Row {
    id: TestStepId,
    job_id: JobId,
    #[sqlx(try_from = "i64")]
    step_index: usize,
    suite: String,
    stage: Stage,
    pool: String,
    features: Json<Option<Features>>,
    environment: Json<StepEnvironment>,
    counts: Json<BTreeMap<Code, u64>>,
}

pub async fn test_steps_of(connection: &mut Connection, run: RunId) -> Result<Vec<TestStep>> {
    let select = sqlx::query_as(
        "SELECT id, job_id, step_index, suite, stage, pool, features, environment, counts FROM test_steps
         WHERE run_id = $1 ORDER BY id",
    );
    let step = |row: Row| TestStep {
        id: row.id,
        job: row.job_id,
        index: row.step_index,
        suite: row.suite,
        stage: row.stage,
        pool: row.pool,
        features: row.features.0,
        environment: row.environment.0,
        counts: row.counts.0,
    };
    Ok(select.bind(run).fetch_all(connection).await?.into_iter().map(step).collect())
}

pub async fn record_of(connection: &mut Connection, step: TestStepId) -> Result<Option<(RunId, EnvironmentRecord)>> {
    let select = sqlx::query_as("SELECT run_id, record FROM test_steps WHERE id = $1").bind(step);
    Ok(select.fetch_optional(connection).await?.map(|(run, Packed(record))| (run, record)))
}

pub async fn results_of(connection: &mut Connection, step: TestStepId) -> Result<Option<(RunId, Vec<TestResult>)>> {
    let select = sqlx::query_as("SELECT run_id, results FROM test_steps WHERE id = $1").bind(step);
    Ok(select.fetch_optional(connection).await?.map(|(run, Packed(results))| (run, results)))
}

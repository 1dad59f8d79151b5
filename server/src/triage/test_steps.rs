//! Test steps in the database: features and environment in a row, and all results in one blob.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use lockstep_protocol::{
    EnvironmentRecord, JobId, RunId, Shard, Stage, StepEnvironment, StepReport, TestReport, TestStep, TestStepId,
};
use lockstep_results::{Code, Device, Features, TestResult, table};
use lockstep_store::Digest;
use serde_json::json;

use super::Lessons;
use crate::database::{Connection, Json, Packed, Write, pack, plain};
use crate::queue::Attempt;
use crate::runs::LockedRun;

/// A test step as it is compared with others.
#[derive(Clone)]
pub struct Step<'a> {
    pub run: RunId,
    pub suite: String,
    pub stage: Stage,
    pub pool: String,
    pub features: Option<Features>,
    pub record: EnvironmentRecord,
    pub exit: Option<String>,
    /// Sorted by name.
    pub tests: Cow<'a, [TestResult]>,
}

impl<'a> Step<'a> {
    pub fn new(run: RunId, attempt: &Attempt, test: &'a TestReport, step: &StepReport) -> Self {
        let record = EnvironmentRecord {
            worker: attempt.worker.clone(),
            image: test.linking.image.clone(),
            devices: test.results.devices.clone(),
            command: test.command.clone(),
            variables: step.environment.clone().unwrap_or_default(),
            libraries: test.linking.libraries.clone(),
        };
        let (suite, pool, features) = (plain(&test.suite), attempt.pool.clone(), test.results.features.clone());
        Self {
            run,
            suite,
            stage: test.stage,
            pool,
            features,
            record,
            exit: test.exit.as_deref().map(plain),
            tests: Cow::Borrowed(&test.results.tests),
        }
    }

    /// The suite, the stage and the pool: a configuration without its devices.
    pub fn place(&self) -> String {
        json!([self.suite, self.stage, self.pool]).to_string()
    }

    /// The devices that it tested on: those that the suite names, and otherwise all that were listed.
    pub fn selectors(&self) -> String {
        let selectors: BTreeSet<_> = match &self.features {
            Some(features) => features.devices.keys().collect(),
            None => self.record.devices.iter().map(|device| &device.selector).collect(),
        };
        // A digest, since the suite's own output may make the list as long as it likes.
        Digest::of(json!(selectors).to_string().as_bytes()).to_string()
    }

    /// What may change under a configuration: the image and the drivers.
    pub fn machine(&self) -> String {
        let drivers: Vec<_> =
            self.record.devices.iter().map(|device| [&device.selector, &device.name, &device.driver]).collect();
        Digest::of(json!([self.record.image, drivers]).to_string().as_bytes()).to_string()
    }

    pub fn all_features(&self) -> BTreeSet<&str> {
        let sets =
            self.features.iter().flat_map(|features| [&features.global].into_iter().chain(features.devices.values()));
        sets.flatten().map(String::as_str).collect()
    }

    /// A test that several lit calls ran has a result for each.
    pub fn results(&self, name: &str) -> &[TestResult] {
        let rest = &self.tests[self.tests.partition_point(|test| test.name.as_str() < name)..];
        &rest[..rest.iter().take_while(|test| test.name == name).count()]
    }
}

/// A step's row, with its large parts compressed before the write begins.
pub struct NewTestStep {
    step: Step<'static>,
    job: JobId,
    index: usize,
    shard: Option<Shard>,
    counts: BTreeMap<Code, u64>,
    results: Vec<u8>,
    retried: Vec<u8>,
    pub lessons: Lessons,
    /// A repeated test's step is not one to compare others with.
    pub is_aside: bool,
}

impl NewTestStep {
    pub fn new(job: JobId, step: &Step, test: &TestReport) -> Result<Self> {
        let Step { run, suite, stage, pool, features, record, exit, tests: _ } = step;
        let (suite, pool, features, record) = (suite.clone(), pool.clone(), features.clone(), record.clone());
        Ok(Self {
            step: Step {
                run: *run,
                suite,
                stage: *stage,
                pool,
                features,
                record,
                exit: exit.clone(),
                tests: Cow::Borrowed(&[]),
            },
            job,
            index: test.step,
            shard: test.shard,
            counts: test.results.counts(),
            results: test.results.tests.packed()?.into_owned(),
            retried: table::pack(&test.retried)?,
            lessons: Lessons::default(),
            is_aside: false,
        })
    }

    pub async fn insert(self, write: &mut Write, run: &LockedRun) -> Result<()> {
        let step = &self.step;
        let insert = sqlx::query_scalar(
            "INSERT INTO test_steps (run_id, job_id, step_index, suite, stage, pool, place, selectors, machine, worker,
                                     shard, features, devices, environment, counts, record, results, retried, failure)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19) RETURNING id",
        )
        .bind(run.id)
        .bind(self.job)
        .bind(i64::try_from(self.index)?)
        .bind(&step.suite)
        .bind(step.stage)
        .bind(&step.pool)
        .bind((!self.is_aside).then(|| step.place()))
        .bind(step.selectors())
        .bind(step.machine())
        .bind(&step.record.worker)
        .bind(Json(self.shard))
        .bind(Json(&step.features))
        .bind(Json(&step.record.devices))
        .bind(Json(&step.record.variables))
        .bind(Json(self.counts))
        .bind(pack(&step.record)?)
        .bind(self.results)
        .bind(self.retried).bind(&step.exit);
        let id = insert.fetch_one(&mut **write).await?;
        self.lessons.store(write, run, id, step).await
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
    shard: Json<Option<Shard>>,
    features: Json<Option<Features>>,
    devices: Json<Vec<Device>>,
    environment: Json<StepEnvironment>,
    counts: Json<BTreeMap<Code, u64>>,
}

pub async fn test_steps_of(connection: &mut Connection, run: RunId) -> Result<Vec<TestStep>> {
    let select = sqlx::query_as(
        "SELECT id, job_id, step_index, suite, stage, pool, shard, features, devices, environment, counts
         FROM test_steps WHERE run_id = $1 ORDER BY id",
    );
    let step = |row: Row| TestStep {
        id: row.id,
        job: row.job_id,
        index: row.step_index,
        suite: row.suite,
        stage: row.stage,
        pool: row.pool,
        shard: row.shard.0,
        features: row.features.0,
        devices: row.devices.0,
        environment: row.environment.0,
        counts: row.counts.0,
    };
    Ok(select.bind(run).fetch_all(connection).await?.into_iter().map(step).collect())
}

pub async fn load_step(connection: &mut Connection, id: TestStepId) -> Result<Step<'static>> {
    let select = sqlx::query_as(
        "SELECT run_id, suite, stage, pool, features, record, failure, results FROM test_steps WHERE id = $1",
    );
    let (run, suite, stage, pool, Json(features), Packed(record), exit, tests): (_, _, _, _, _, _, _, Vec<u8>) =
        select.bind(id).fetch_one(connection).await?;
    Ok(Step { run, suite, stage, pool, features, record, exit, tests: Cow::Owned(table::unpack(&tests)?) })
}

pub async fn record_of(connection: &mut Connection, step: TestStepId) -> Result<Option<(RunId, EnvironmentRecord)>> {
    let select = sqlx::query_as("SELECT run_id, record FROM test_steps WHERE id = $1").bind(step);
    Ok(select.fetch_optional(connection).await?.map(|(run, Packed(record))| (run, record)))
}

/// Each test's last result or, with `retried`, the failures that came before those.
pub async fn results_of(
    connection: &mut Connection,
    step: TestStepId,
    retried: bool,
) -> Result<Option<(RunId, Vec<TestResult>)>> {
    let select = sqlx::query_as(match retried {
        true => "SELECT run_id, retried FROM test_steps WHERE id = $1",
        false => "SELECT run_id, results FROM test_steps WHERE id = $1",
    });
    let row: Option<(RunId, Vec<u8>)> = select.bind(step).fetch_optional(connection).await?;
    row.map(|(run, results)| Ok((run, table::unpack(&results)?))).transpose()
}

//! Test steps in the database: each is one row, with its features, its environment and all its results.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use lockstep_protocol::{EnvironmentRecord, JobId, RunId, Shard, Stage, StepReport, TestReport, TestStep, TestStepId};
use lockstep_results::{Code, Features, Sheet, TestResult, table};
use lockstep_store::Digest;
use serde_json::json;

use super::history::key;
use super::{Lessons, catalogues, series};
use crate::Service;
use crate::database::{Connection, Json, Packed, Write, pack, plain};
use crate::queue::{Attempt, Job};
use crate::runs::{LockedRun, Run};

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
        let (suite, pool, features) = (key(&test.suite), attempt.pool.clone(), test.results.features.clone());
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
        self.features.as_ref().map(Features::all).unwrap_or_default()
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
    job: Job,
    index: usize,
    shard: Option<Shard>,
    counts: BTreeMap<Code, u64>,
    feature_set: Option<String>,
    sheet: Sheet,
    retried: Vec<u8>,
    pub lessons: Lessons,
}

impl NewTestStep {
    pub async fn new(service: &Service, run: &Run, job: &Job, step: &Step<'_>, test: &TestReport) -> Result<Self> {
        let numbers = catalogues::enrol(service, run, &step.suite, &step.tests).await?;
        let feature_set = series::enrol_features(service, step).await?;
        let Step { run, suite, stage, pool, features, record, exit, tests } = step;
        let (suite, pool, features, record) = (suite.clone(), pool.clone(), features.clone(), record.clone());
        let (run, stage, exit) = (*run, *stage, exit.clone());
        Ok(Self {
            step: Step { run, suite, stage, pool, features, record, exit, tests: Cow::Borrowed(&[]) },
            job: job.clone(),
            index: test.step,
            shard: test.shard,
            counts: test.results.counts(),
            feature_set,
            sheet: Sheet::pack(tests, &numbers)?,
            retried: table::pack(&test.retried)?,
            lessons: Lessons::default(),
        })
    }

    pub async fn insert(self, write: &mut Write, run: &LockedRun) -> Result<()> {
        let step = &self.step;
        let series = series::extend(write, run, &self.job, step).await?;
        let insert = sqlx::query_scalar(
            "INSERT INTO test_steps (run_id, job_id, series_id, step_index, suite, stage, pool, place, selectors,
               machine, worker, feature_set, failure, shard, counts, verdicts, durations, features, record, retried,
               outputs)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21)
             RETURNING id",
        )
        .bind(run.id)
        .bind(self.job.id)
        .bind(series)
        .bind(i64::try_from(self.index)?)
        .bind(&step.suite)
        .bind(step.stage)
        .bind(&step.pool)
        // A repeated test's step is not one to compare others with.
        .bind((!self.job.is_aside()).then(|| step.place()))
        .bind(step.selectors())
        .bind(step.machine())
        .bind(&step.record.worker)
        .bind(&self.feature_set)
        .bind(&step.exit)
        .bind(Json(self.shard))
        .bind(Json(self.counts))
        .bind(self.sheet.verdicts)
        .bind(self.sheet.durations)
        .bind(pack(&step.features)?)
        .bind(pack(&step.record)?)
        .bind(self.retried)
        .bind(self.sheet.outputs);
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
    features: Packed<Option<Features>>,
    record: Packed<EnvironmentRecord>,
    counts: Json<BTreeMap<Code, u64>>,
}

pub async fn test_steps_of(connection: &mut Connection, run: RunId) -> Result<Vec<TestStep>> {
    let select = sqlx::query_as(
        "SELECT id, job_id, step_index, suite, stage, pool, shard, features, record, counts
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
        devices: row.record.0.devices,
        environment: row.record.0.variables,
        counts: row.counts.0,
    };
    Ok(select.bind(run).fetch_all(connection).await?.into_iter().map(step).collect())
}

pub async fn load_step(connection: &mut Connection, id: TestStepId) -> Result<Step<'static>> {
    let select =
        sqlx::query_as("SELECT run_id, suite, stage, pool, features, record, failure FROM test_steps WHERE id = $1");
    let (run, suite, stage, pool, Packed(features), Packed(record), exit) =
        select.bind(id).fetch_one(&mut *connection).await?;
    Ok(Step { run, suite, stage, pool, features, record, exit, tests: results_of(connection, id).await?.into() })
}

pub async fn record_of(connection: &mut Connection, step: TestStepId) -> Result<Option<(RunId, EnvironmentRecord)>> {
    let select = sqlx::query_as("SELECT run_id, record FROM test_steps WHERE id = $1").bind(step);
    Ok(select.fetch_optional(connection).await?.map(|(run, Packed(record))| (run, record)))
}

/// Each test's last result, sorted by name.
pub async fn results_of(connection: &mut Connection, step: TestStepId) -> Result<Vec<TestResult>> {
    let select = sqlx::query_as(
        "SELECT repository_id, suite, verdicts, durations, outputs FROM test_steps JOIN runs ON runs.id = run_id
         WHERE test_steps.id = $1",
    );
    let (repository, suite, verdicts, durations, outputs): (_, String, _, _, _) =
        select.bind(step).fetch_one(&mut *connection).await?;
    Ok(Sheet { verdicts, durations, outputs }.unpack(&mut catalogues::load(connection, repository, &suite).await?)?)
}

/// The failures that came before those.
pub async fn retried_in(connection: &mut Connection, step: TestStepId) -> Result<Vec<TestResult>> {
    let select = sqlx::query_scalar::<_, Vec<u8>>("SELECT retried FROM test_steps WHERE id = $1");
    Ok(table::unpack(&select.bind(step).fetch_one(connection).await?)?)
}

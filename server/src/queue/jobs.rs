//! Jobs in the database, and the single steps that they take from state to state.

use anyhow::Result;
use indexmap::IndexMap;
use lockstep_protocol::{JobConclusion, JobId, JobState, RepositoryId, RunId, Sha};
use lockstep_workflow::{CallingLeg, Ended, JobResult, JobSpec, is_within};

use super::{Terms, entries};
use crate::Config;
use crate::database::{Connection, Flag, Json, Packed, Topic, Write, pack, plain};
use crate::outbox::{self, Subject};
use crate::runs::LockedRun;

/// Every column but the large one.
macro_rules! columns {
    () => {
        "id, run_id, workflow, job_key, name, check_name, terms, pools, state, conclusion, message, explained, outputs"
    };
}

#[derive(Clone, Debug, sqlx::FromRow)]
pub struct Job {
    pub id: JobId,
    pub run_id: RunId,
    /// The workflow file's path.
    pub workflow: String,
    #[sqlx(rename = "job_key")]
    pub key: String,
    pub name: String,
    pub check_name: String,
    pub terms: Json<Terms>,
    /// The pools that can take it or, once one has, that one.
    pub pools: Json<Vec<String>>,
    pub state: JobState,
    pub conclusion: Option<JobConclusion>,
    /// Why it did not succeed. On a running job, why it is being cancelled.
    pub message: Option<String>,
    /// Its findings account for all of its failure, so overriding them excuses it.
    #[sqlx(try_from = "Flag")]
    pub explained: bool,
    pub outputs: Json<IndexMap<String, String>>,
}

/// How a job ended.
#[derive(Clone, Debug)]
pub struct Outcome {
    pub conclusion: JobConclusion,
    pub message: Option<String>,
    pub explained: bool,
    pub outputs: IndexMap<String, String>,
}

impl Outcome {
    pub fn new(conclusion: JobConclusion, message: impl Into<Option<String>>) -> Self {
        Self { conclusion, message: message.into(), explained: false, outputs: IndexMap::new() }
    }
}

impl Job {
    pub fn has_failed(&self) -> bool {
        matches!(self.conclusion, Some(JobConclusion::Failure | JobConclusion::TimedOut))
    }

    /// It is in the run only to answer a question, and has no say in the gate.
    pub fn is_aside(&self) -> bool {
        self.terms.is_aside()
    }

    /// It only stands for a required job that the run lacks.
    pub fn is_stand_in(&self) -> bool {
        self.workflow.is_empty() && self.terms.task.is_none()
    }

    /// The run has no answer until it ends.
    pub fn is_awaited(&self) -> bool {
        self.conclusion.is_none() && !self.is_aside() && !self.is_onlooker()
    }

    pub fn check(&self, run: &LockedRun) -> Subject {
        Subject::Job(run.about.head_sha.clone(), self.check_name.clone())
    }

    pub fn is_leg_of_same_matrix(&self, other: &Job) -> bool {
        (&self.workflow, &self.key) == (&other.workflow, &other.key)
    }

    /// Whether a matrix with `fail-fast` has the two of them in different legs.
    pub(super) fn fails_fast_with(&self, other: &Job) -> bool {
        let differ = |own: &CallingLeg| other.terms.calling_legs.iter().any(|it| it.matrix == own.matrix && it != own);
        (self.terms.fail_fast && self.is_leg_of_same_matrix(other))
            || (self.workflow == other.workflow && self.terms.calling_legs.iter().any(differ))
    }

    pub fn needs(&self, other: &Job) -> bool {
        self.workflow == other.workflow && self.terms.ancestors.iter().any(|key| is_within(&other.key, key))
    }

    /// How the jobs that need it see it, once it has ended.
    pub(super) fn as_need(&self) -> Option<Ended> {
        let result = match self.conclusion? {
            JobConclusion::Success => JobResult::Success,
            JobConclusion::Failure | JobConclusion::TimedOut if self.terms.continue_on_error => JobResult::Success,
            JobConclusion::Failure | JobConclusion::TimedOut => JobResult::Failure,
            JobConclusion::Cancelled | JobConclusion::Waived => JobResult::Cancelled,
            JobConclusion::Skipped | JobConclusion::Blocked => JobResult::Skipped,
        };
        Some(Ended { result, outputs: self.outputs.0.clone() })
    }

    pub(super) async fn set_state(&mut self, write: &mut Write, run: &LockedRun, state: JobState) -> Result<()> {
        if self.state == JobState::Queued {
            entries::remove(write, self.id).await?;
        }
        self.state = state;
        sqlx::query(
            "UPDATE jobs SET state = $2, conclusion = $3, message = $4, explained = $5, outputs = $6, pools = $7 WHERE id = $1",
        )
        .bind(self.id)
        .bind(self.state)
        .bind(self.conclusion)
        .bind(self.message.as_deref().map(plain))
        .bind(Flag::from(self.explained))
        .bind(&self.outputs).bind(&self.pools)
        .execute(&mut **write)
        .await?;
        write.wake(Topic::Progress);
        // A probe says nothing of the commit whose run it is in, and GitHub's own jobs have checks of their own.
        if self.terms.probe.is_some() || self.is_hosted() {
            return Ok(());
        }
        outbox::touch(write, run.repository_id, &self.check(run)).await
    }

    pub(super) async fn enqueue(
        &mut self,
        write: &mut Write,
        config: &Config,
        run: &LockedRun,
        pools: &[&str],
    ) -> Result<()> {
        let is_retry = self.state == JobState::Running;
        self.pools = Json(pools.iter().map(|&pool| pool.to_owned()).collect());
        self.set_state(write, run, JobState::Queued).await?;
        entries::insert(write, config, run, self, is_retry).await
    }

    pub(super) async fn end(&mut self, write: &mut Write, run: &LockedRun, outcome: Outcome) -> Result<()> {
        self.conclusion = Some(outcome.conclusion);
        self.message = outcome.message;
        self.explained = outcome.explained;
        self.outputs = Json(outcome.outputs);
        if self.is_aside() && self.terms.probe.is_none() {
            outbox::touch(write, run.repository_id, &Subject::Repeat(self.id)).await?;
        }
        self.set_state(write, run, JobState::Ended).await
    }

    /// A running job ends when its worker has stopped it; any other ends now.
    pub(super) async fn cancel(&mut self, write: &mut Write, run: &LockedRun, reason: &str) -> Result<()> {
        match self.state {
            // Only GitHub can stop it.
            _ if self.is_hosted() => Ok(()),
            JobState::Held | JobState::Queued => {
                self.end(write, run, Outcome::new(JobConclusion::Cancelled, reason.to_owned())).await
            }
            JobState::Running if self.message.is_none() => {
                self.message = Some(reason.to_owned());
                write.wake(Topic::Cancellation(self.id));
                self.set_state(write, run, JobState::Running).await
            }
            JobState::Running | JobState::Ended => Ok(()),
        }
    }
}

pub(super) struct NewJob<'a> {
    pub workflow: &'a str,
    pub key: &'a str,
    pub name: &'a str,
    pub check_name: &'a str,
    pub terms: Terms,
    pub spec: Option<&'a JobSpec>,
}

pub(super) async fn insert(write: &mut Write, run: &LockedRun, job: NewJob<'_>) -> Result<Job> {
    let insert = sqlx::query_as(concat!(
        "INSERT INTO jobs (run_id, workflow, job_key, name, check_name, terms, spec, state, aside, pools)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, '[]') RETURNING ",
        columns!()
    ))
    .bind(run.id)
    .bind(job.workflow)
    .bind(job.key)
    .bind(plain(job.name))
    .bind(plain(job.check_name))
    .bind(Json(&job.terms))
    .bind(job.spec.map(pack).transpose()?)
    .bind(JobState::Held)
    .bind(Flag::from(job.terms.is_aside()));
    Ok(insert.fetch_one(&mut **write).await?)
}

pub async fn get_job(connection: &mut Connection, id: JobId) -> Result<Job> {
    Ok(sqlx::query_as(concat!("SELECT ", columns!(), " FROM jobs WHERE id = $1"))
        .bind(id)
        .fetch_one(connection)
        .await?)
}

pub async fn jobs_of(connection: &mut Connection, run: RunId) -> Result<Vec<Job>> {
    let select =
        sqlx::query_as(concat!("SELECT ", columns!(), " FROM jobs WHERE run_id = $1 AND replaced = 0 ORDER BY id"));
    Ok(select.bind(run).fetch_all(connection).await?)
}

pub async fn replaced_jobs_of(connection: &mut Connection, run: RunId) -> Result<Vec<Job>> {
    let select =
        sqlx::query_as(concat!("SELECT ", columns!(), " FROM jobs WHERE run_id = $1 AND replaced = 1 ORDER BY id"));
    Ok(select.bind(run).fetch_all(connection).await?)
}

/// The job that a commit's check of that name shows.
pub async fn newest_with_check(
    connection: &mut Connection,
    repository: RepositoryId,
    head: &Sha,
    name: &str,
) -> Result<Job> {
    let select = sqlx::query_as(concat!(
        "SELECT ",
        columns!(),
        " FROM jobs WHERE run_id IN (SELECT id FROM runs WHERE repository_id = $1 AND head_sha = $2) AND check_name = $3
         ORDER BY id DESC LIMIT 1"
    ));
    Ok(select.bind(repository).bind(head).bind(name).fetch_one(connection).await?)
}

pub async fn spec_of(connection: &mut Connection, job: JobId) -> Result<JobSpec> {
    let Packed(spec) =
        sqlx::query_scalar("SELECT spec FROM jobs WHERE id = $1").bind(job).fetch_one(connection).await?;
    Ok(spec)
}

//! Jobs that come from Lockstep itself, and from no workflow.

use std::time::Duration;

use anyhow::Result;
use lockstep_protocol::{HeaderTask, JobId, Published, RunId, Stage, Task, names_test};
use lockstep_workflow::{Action, JobSpec, Step};
use serde::{Deserialize, Serialize};

use super::Terms;
use super::jobs::{self, Job, NewJob};
use super::schedule::requeue;
use crate::bisect::Probe;
use crate::database::{Connection, Write};
use crate::runs::LockedRun;
use crate::{Config, Policy, trees, triage};

const HEADER_TIMEOUT: Duration = Duration::from_mins(10);
pub const MAX_REPEATS: u32 = 500;

/// Each takes a worker that others are waiting for.
const MAX_REPEATS_AT_ONCE: usize = 3;

pub async fn check_headers(
    write: &mut Write,
    config: &Config,
    policy: &Policy,
    run: &LockedRun,
    task: HeaderTask,
) -> Result<()> {
    let name = &format!("ABI of {}", task.surface);
    let steps = vec![Step::new("Compile the headers", Action::Own)];
    let spec = JobSpec::new(steps, HEADER_TIMEOUT);
    // Any pool can compile headers, so an outsider's go to one that is open to them.
    let pool = policy
        .abi_pool
        .clone()
        .filter(|pool| run.about.trusted || config.pools.get(pool).is_some_and(|it| it.outsiders));
    let terms = Terms { task: Some(Task::Headers(task)), pool, ..Terms::default() };
    // A workflow's check ends in its event, so it can't have this name.
    let check_name = &format!("lockstep / {name} on {}", run.about.event);
    let new = NewJob { workflow: "", key: name, name, check_name, terms, spec: Some(&spec) };
    let mut job = jobs::insert(write, run, new).await?;
    requeue(write, config, run, &mut job).await
}

/// Queues a job that runs one of the run's tests `times` over on a pool, or says why it can't be done.
pub async fn repeat(
    write: &mut Write,
    config: &Config,
    run: &LockedRun,
    test: &str,
    times: u32,
    pool: &str,
) -> Result<Result<JobId, String>> {
    let Some(pool) = config.pools.keys().find(|name| name.eq_ignore_ascii_case(pool)) else {
        let pools: Vec<_> = config.pools.keys().map(|name| format!("`{name}`")).collect();
        return Ok(Err(format!("Name one pool of these: {}.", pools.join(", "))));
    };
    if !run.about.trusted && !config.pools[pool].outsiders {
        return Ok(Err(format!("This is an outsider's commit, and the pool `{pool}` is not open to `outsiders`.")));
    }
    let all = jobs::jobs_of(write, run.id).await?;
    if all.iter().filter(|job| job.is_aside() && job.conclusion.is_none()).count() >= MAX_REPEATS_AT_ONCE {
        return Ok(Err(format!("This run has {MAX_REPEATS_AT_ONCE} repeats under way. Wait for one of them to end.")));
    }
    let mut models = find_models(write, run.id, &all, test).await?;
    models.sort_by_key(|model| model.pool != *pool);
    let Some(model) = models.first() else {
        let cause =
            "No job of this run has run that test on a stored toolchain. Give the test's name as the gate shows it.";
        return Ok(Err(cause.to_owned()));
    };
    let (publications, job) = (trees::publications_of(write, run.id).await?, jobs::get_job(write, model.job).await?);
    let is_needed = |publisher: &JobId| all.iter().any(|other| other.id == *publisher && job.needs(other));
    if publications.iter().any(|(publisher, published)| is_needed(publisher) && published.expired_at.is_some()) {
        return Ok(Err(
            "This run's toolchain has expired, so no worker was taken. Push again to build another.".to_owned()
        ));
    }
    let name = format!("{times} times {} on {pool}", model.test);
    start_trial(write, config, run, Trial { model, name, times, pool, probe: None }).await.map(Ok)
}

/// A test step that ran some test without having built its toolchain.
#[derive(Clone, Serialize, Deserialize)]
pub struct Model {
    pub job: JobId,
    pub step: usize,
    /// Its whole name.
    pub test: String,
    pub pool: String,
    pub has_failed: bool,
    /// The names of the run's own toolchains that it had.
    pub toolchains: Vec<String>,
}

/// `all` are the run's jobs.
pub async fn find_models(connection: &mut Connection, run: RunId, all: &[Job], test: &str) -> Result<Vec<Model>> {
    let (publications, mut models) = (trees::publications_of(connection, run).await?, Vec::new());
    for step in triage::test_steps_of(connection, run).await? {
        let had = |(_, it): &&(JobId, Published)| {
            step.environment.toolchains.get(&it.publication.name) == Some(&it.publication.tree)
        };
        let counts = step.stage != Stage::BuildOnly
            && all.iter().any(|job| job.id == step.job && !job.is_aside() && !job.is_hosted());
        if !counts || publications.iter().filter(had).any(|(publisher, _)| *publisher == step.job) {
            continue;
        }
        let results = triage::results_of(connection, step.id).await?;
        models.extend(results.into_iter().find(|result| names_test(test, &result.name)).map(|result| Model {
            job: step.job,
            step: step.index,
            test: result.name,
            pool: step.pool.clone(),
            has_failed: result.code.is_failure(),
            toolchains: publications.iter().filter(had).map(|(_, it)| it.publication.name.clone()).collect(),
        }));
    }
    Ok(models)
}

/// A model's steps up to its test step, which runs only the one test.
pub struct Trial<'a> {
    pub model: &'a Model,
    pub name: String,
    pub times: u32,
    pub pool: &'a str,
    pub probe: Option<Probe>,
}

pub async fn start_trial(write: &mut Write, config: &Config, run: &LockedRun, trial: Trial<'_>) -> Result<JobId> {
    let Trial { model, name, times, pool, probe } = trial;
    let (original, mut spec) = (jobs::get_job(write, model.job).await?, jobs::spec_of(write, model.job).await?);
    spec.outputs = Default::default();
    let number = jobs::jobs_of(write, run.id).await?.iter().filter(|job| job.is_aside()).count() + 1;
    let task = Some(Task::Repeat { step: model.step, test: model.test.clone(), times });
    let ((labels, _), ancestors, pool) =
        (original.terms.split_labels(), original.terms.0.ancestors, Some(pool.to_owned()));
    let terms = Terms { labels, ancestors, task, pool, probe, ..Terms::default() };
    let (key, check_name) = (&format!("repeat {number}"), &format!("lockstep / repeat {number} of run {}", run.id));
    let new = NewJob { workflow: &original.workflow, key, name: &name, check_name, terms, spec: Some(&spec) };
    let mut job = jobs::insert(write, run, new).await?;
    requeue(write, config, run, &mut job).await?;
    Ok(job.id)
}

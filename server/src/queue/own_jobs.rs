//! Jobs that come from Lockstep itself, and from no workflow.

use std::time::Duration;

use anyhow::Result;
use lockstep_protocol::{HeaderTask, JobId, Task, TestStep, names_test};
use lockstep_workflow::{Action, JobSpec, Step};

use super::jobs::{self, Job, NewJob, Terms};
use super::schedule::requeue;
use crate::database::Write;
use crate::runs::LockedRun;
use crate::{Config, Policy, trees, triage};

const HEADER_TIMEOUT: Duration = Duration::from_mins(10);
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
    let Some((model, step, test, mut spec)) = find_model(write, run, &all, test, pool).await? else {
        let cause =
            "No job of this run has run that test on a stored toolchain. Give the test's name as the gate shows it.";
        return Ok(Err(cause.to_owned()));
    };
    let publications = trees::publications_of(write, run.id).await?;
    let is_needed = |publisher: &JobId| all.iter().any(|other| other.id == *publisher && model.needs(other));
    if publications.iter().any(|(publisher, published)| is_needed(publisher) && published.expired_at.is_some()) {
        return Ok(Err(
            "This run's toolchain has expired, so no worker was taken. Push again to build another.".to_owned()
        ));
    }

    spec.outputs = Default::default();
    let (number, task) =
        (all.iter().filter(|job| job.is_aside()).count() + 1, Some(Task::Repeat { step, test: test.clone(), times }));
    let terms = Terms { ancestors: model.terms.ancestors.clone(), task, pool: Some(pool.clone()), ..Terms::default() };
    let (key, name) = (&format!("repeat {number}"), &format!("{times} times {test} on {pool}"));
    let check_name = &format!("lockstep / repeat {number} of run {}", run.id);
    let new = NewJob { workflow: &model.workflow, key, name, check_name, terms, spec: Some(&spec) };
    let mut job = jobs::insert(write, run, new).await?;
    requeue(write, config, run, &mut job).await?;
    Ok(Ok(job.id))
}

/// A job that ran the test without building its toolchain, best on that pool: with the step, the test's whole name,
/// and its spec.
async fn find_model<'a>(
    write: &mut Write,
    run: &LockedRun,
    all: &'a [Job],
    test: &str,
    pool: &str,
) -> Result<Option<(&'a Job, usize, String, JobSpec)>> {
    let mut steps: Vec<TestStep> = triage::test_steps_of(write, run.id).await?;
    steps.retain(|step| step.stage != lockstep_protocol::Stage::BuildOnly);
    steps.sort_by_key(|step| step.pool != pool);
    let publications = trees::publications_of(write, run.id).await?;
    for step in steps {
        let Some(job) = all.iter().find(|job| job.id == step.job && !job.is_aside()) else { continue };
        let mut own = publications.iter().filter(|(publisher, _)| *publisher == job.id).map(|(_, it)| &it.publication);
        if own.any(|publication| step.environment.toolchains.get(&publication.name) == Some(&publication.tree)) {
            continue;
        }
        let results = triage::results_of(write, step.id, false).await?.map(|(_, results)| results).unwrap_or_default();
        if let Some(result) = results.into_iter().find(|result| names_test(test, &result.name)) {
            return Ok(Some((job, step.index, result.name, jobs::spec_of(write, job.id).await?)));
        }
    }
    Ok(None)
}

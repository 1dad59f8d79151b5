//! What becomes of a job whose attempt was lost.

use std::collections::BTreeSet;

use anyhow::Result;
use lockstep_protocol::{JobConclusion, machine_of};

use super::attempts::{self, Attempt};
use super::jobs::{self, Job, Outcome};
use super::schedule::{advance, requeue};
use crate::database::{Topic, Write};
use crate::runs::{self, LockedRun};
use crate::{Config, Service, findings, pools};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Loss {
    GivenBack,
    /// The job may be what has done these two to its worker.
    Silence,
    Sickness,
}

/// Queues the job again if it is still wanted and has tries left.
pub(super) async fn recover(
    write: &mut Write,
    config: &Config,
    run: &LockedRun,
    attempt: &Attempt,
    loss: Loss,
    cause: &str,
) -> Result<()> {
    tracing::warn!(run = %run.id, job = %attempt.job_id, attempt = attempt.number, "an attempt was lost: {cause}");
    let (mut job, is_fatal) = (jobs::get_job(write, attempt.job_id).await?, loss != Loss::GivenBack);
    if is_fatal {
        sqlx::query("UPDATE attempts SET was_fatal = 1 WHERE id = $1").bind(attempt.id).execute(&mut **write).await?;
    }
    let tries = attempt.number;
    if let Some(reason) = job.message.clone() {
        job.end(write, run, Outcome::new(JobConclusion::Cancelled, reason)).await?;
    } else if tries >= config.limits.attempts {
        fail(write, run, &mut job, format!("It was given up after {tries} attempts. In the last, {cause}.")).await?;
    } else if is_fatal && endangers_pool(write, &job, attempt).await? {
        let why = "since two machines have failed under it, and its pool has none to spare";
        fail(write, run, &mut job, format!("It was given up after {tries} attempts, {why}. In the last, {cause}."))
            .await?;
    } else {
        requeue(write, config, run, &mut job).await?;
    }
    advance(write, config, run).await?;
    pools::note_loss(write, config, attempt, loss == Loss::Silence).await
}

/// It has taken down two machines, and one more would be the last.
async fn endangers_pool(write: &mut Write, job: &Job, last: &Attempt) -> Result<bool> {
    let all = attempts::attempts_of(write, job.id).await?;
    let fallen = BTreeSet::from_iter(all.iter().filter(|it| it.was_fatal).map(|it| machine_of(&it.worker)));
    if fallen.len() < 2 {
        return Ok(false);
    }
    let up = pools::takers(write, &[&last.pool], &job.terms.needs(), &[], 1000).await?;
    let mut machines = BTreeSet::from_iter(up.iter().map(|worker| machine_of(worker)));
    machines.remove(machine_of(&last.worker));
    Ok(machines.len() < 2)
}

/// Sends a running job back to the queue, through no fault of its own or its worker's.
pub async fn take_back(service: &Service, attempt: &Attempt, cause: &str) -> Result<()> {
    let mut write = service.database.write().await?;
    let run = runs::lock(&mut write, attempt.run_id).await?;
    let mut job = jobs::get_job(&mut write, attempt.job_id).await?;
    // One that is being cancelled is about to end by itself.
    if job.message.is_none() && attempts::end(&mut write, attempt.id, Some(cause), &[]).await? {
        requeue(&mut write, &service.config, &run, &mut job).await?;
        advance(&mut write, &service.config, &run).await?;
        write.wake(Topic::Cancellation(job.id));
    }
    write.commit().await
}

pub(super) async fn fail(write: &mut Write, run: &LockedRun, job: &mut Job, message: String) -> Result<()> {
    if !job.is_aside() {
        findings::insert(write, run, &[findings::infrastructure(run, job, &message)]).await?;
    }
    // Lockstep's own job stands in for findings, so accepting its loss must not accept those unseen.
    job.end(
        write,
        run,
        Outcome { explained: job.terms.task.is_none(), ..Outcome::new(JobConclusion::Failure, message) },
    )
    .await
}

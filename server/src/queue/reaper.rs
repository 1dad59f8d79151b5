//! Ends what nobody else will: attempts whose worker went silent, jobs that no worker takes, and dated decisions.

use std::sync::Arc;

use anyhow::Result;
use humantime_serde::re::humantime::format_duration;
use lockstep_protocol::{AttemptId, JobConclusion, JobId, JobState, RunId};

use super::attempts::{self, Attempt};
use super::jobs::{self, Job, Outcome};
use super::schedule::{advance, requeue};
use crate::database::{Millis, Topic, Write};
use crate::runs::{self, LockedRun};
use crate::{Config, Service, findings, gate, pools};

pub async fn reap(service: Arc<Service>) {
    let started = std::time::Instant::now();
    loop {
        if let Err(error) = gate::review(&service).await {
            tracing::error!("cannot look for decisions that have run out: {error:#}");
        }
        // While the server was down no worker could renew, so each first gets a whole lease to be heard from.
        if started.elapsed() >= service.config.timing.lease
            && let Err(error) = sweep(&service).await
        {
            tracing::error!("cannot look for lost jobs: {error:#}");
        }
        tokio::time::sleep(service.config.timing.sweep).await;
    }
}

async fn sweep(service: &Service) -> Result<()> {
    let mut connection = service.database.read().await?;
    let expired: Vec<(AttemptId, RunId)> = sqlx::query_as("SELECT id, run_id FROM attempts WHERE expires_at < $1")
        .bind(Millis::now())
        .fetch_all(&mut *connection)
        .await?;
    let overdue: Vec<(JobId, RunId)> = sqlx::query_as("SELECT DISTINCT job_id, run_id FROM queue WHERE queued_at < $1")
        .bind(Millis::now().minus(service.config.timing.queue_timeout))
        .fetch_all(&mut *connection)
        .await?;
    drop(connection);

    // One run that can't be moved on must not hold up the others.
    let complain = |run, error| tracing::error!(%run, "cannot end a lost job: {error:#}");
    for (attempt, run) in expired {
        expire(service, attempt, run).await.unwrap_or_else(|error| complain(run, error));
    }
    for (job, run) in overdue {
        stop_waiting(service, job, run).await.unwrap_or_else(|error| complain(run, error));
    }
    Ok(())
}

async fn expire(service: &Service, attempt: AttemptId, run: RunId) -> Result<()> {
    let mut write = service.database.write().await?;
    let run = runs::lock(&mut write, run).await?;
    // A heartbeat or a report may have come since the sweep looked.
    let select = sqlx::query_as(write.locking("SELECT * FROM attempts WHERE id = $1 AND expires_at < $2"));
    let attempt: Option<Attempt> = select.bind(attempt).bind(Millis::now()).fetch_optional(&mut *write).await?;
    let Some(attempt) = attempt else { return Ok(()) };
    let cause = format!("worker {} was silent for {}", attempt.worker, format_duration(service.config.timing.lease));
    attempts::end(&mut write, attempt.id, Some(&cause), &[]).await?;
    recover(&mut write, &service.config, &run, &attempt, &cause).await?;
    write.commit().await
}

/// After a lost attempt, queues its job again if it is still wanted and has tries left.
pub(super) async fn recover(
    write: &mut Write,
    config: &Config,
    run: &LockedRun,
    attempt: &Attempt,
    cause: &str,
) -> Result<()> {
    tracing::warn!(run = %run.id, job = %attempt.job_id, attempt = attempt.number, "an attempt was lost: {cause}");
    let mut job = jobs::get_job(write, attempt.job_id).await?;
    if let Some(reason) = job.message.clone() {
        job.end(write, run, Outcome::new(JobConclusion::Cancelled, reason)).await?;
    } else if attempt.number < config.limits.attempts {
        requeue(write, config, run, &mut job).await?;
    } else {
        let message = format!("It was given up after {} attempts. In the last, {cause}.", attempt.number);
        fail(write, run, &mut job, message).await?;
    }
    advance(write, config, run).await?;
    pools::note_loss(write, attempt).await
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
        write.wake(Topic::Cancellation);
    }
    write.commit().await
}

async fn stop_waiting(service: &Service, job: JobId, run: RunId) -> Result<()> {
    let mut write = service.database.write().await?;
    let run = runs::lock(&mut write, run).await?;
    let mut job = jobs::get_job(&mut write, job).await?;
    if job.state == JobState::Queued {
        let (labels, waited) = (job.terms.labels.join(", "), format_duration(service.config.timing.queue_timeout));
        let message =
            format!("No worker with the labels [{labels}] took it within {waited}; are that pool's workers up?");
        fail(&mut write, &run, &mut job, message).await?;
        advance(&mut write, &service.config, &run).await?;
    }
    write.commit().await
}

async fn fail(write: &mut Write, run: &LockedRun, job: &mut Job, message: String) -> Result<()> {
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

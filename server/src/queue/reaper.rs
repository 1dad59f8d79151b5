//! Ends what nobody else will: attempts whose worker went silent, jobs that no worker takes, and dated decisions.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use humantime_serde::re::humantime::format_duration;
use lockstep_protocol::{AttemptId, JobId, JobState, RunId};

use super::attempts::{self, Attempt};
use super::entries;
use super::jobs::{self, Job};
use super::losses::{Loss, fail, recover};
use super::schedule::advance;
use crate::database::{Connection, Millis};
use crate::{Config, Service, gate, pools, runs};

pub async fn reap(service: Arc<Service>) {
    let (lease, mut listening_since) = (service.config.timing.lease, Instant::now());
    loop {
        let asked = Instant::now();
        let reviewed = gate::review(&service).await;
        // While this server or its database was away no worker could renew, so each gets a whole lease to be heard from.
        if reviewed.is_err() || asked.elapsed() > lease / 3 {
            listening_since = Instant::now();
        }
        reviewed.unwrap_or_else(|error| tracing::error!("cannot look for decisions that have run out: {error:#}"));
        if listening_since.elapsed() >= lease
            && let Err(error) = sweep(&service).await
        {
            tracing::error!("cannot look for lost jobs: {error:#}");
        }
        tokio::time::sleep(service.config.timing.sweep).await;
    }
}

/// For each queued job that no worker could take as things stand, a sentence that says so.
pub async fn unmatched(connection: &mut Connection, config: &Config, jobs: &[Job]) -> Result<BTreeMap<JobId, String>> {
    let (mut known, mut sentences) = (BTreeMap::new(), BTreeMap::new());
    for job in jobs.iter().filter(|job| job.state == JobState::Queued && !job.is_hosted()) {
        let wants = (Vec::from_iter(job.pools.iter().map(String::as_str)), job.terms.needs());
        if !known.contains_key(&wants) {
            known.insert(wants.clone(), pools::takers(connection, &wants.0, &wants.1, &[], 1).await?.is_empty());
        }
        if known[&wants] {
            let having = if wants.1.is_empty() {
                String::new()
            } else {
                format!(" and has {}", Vec::from_iter(wants.1).join(", "))
            };
            let (pools, limit) = (wants.0.join(" or "), format_duration(config.timing.queue_timeout));
            sentences.insert(
                job.id,
                format!("No worker of the pool {pools} is in service{having}. It fails after waiting for {limit}."),
            );
        }
    }
    Ok(sentences)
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
    recover(&mut write, &service.config, &run, &attempt, Loss::Silence, &cause).await?;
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
    } else {
        entries::remove(&mut write, job.id).await?;
    }
    write.commit().await
}

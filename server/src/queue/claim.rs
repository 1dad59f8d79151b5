//! A worker asks for a job, and waits until there is one.

use anyhow::{Context, Result};
use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use lockstep_protocol::{Assignment, AttemptState, Claim, Input, JobId, JobState, LONGEST_WAIT, Persistent, RunId};

use super::attempts::{self, Attempt};
use super::jobs;
use crate::database::{Millis, Topic, plain};
use crate::http::{HttpError, HttpResult, Shared, bearer_token};
use crate::planner::Pipeline;
use crate::{Service, bisect, pools, repositories, runs, toolchains, trees};

const MAX_WORKER_NAME_BYTES: usize = 100;
const MIN_LEASE_TOKEN_BYTES: usize = 32;

pub async fn pool_name(State(service): Shared, headers: HeaderMap) -> HttpResult<Json<String>> {
    Ok(Json(authenticate(&service, &headers)?.to_owned()))
}

pub async fn claim(
    State(service): Shared,
    headers: HeaderMap,
    Json(claim): Json<Claim>,
) -> HttpResult<Json<Option<Assignment>>> {
    let pool = authenticate(&service, &headers)?;
    if claim.worker.len() > MAX_WORKER_NAME_BYTES || claim.lease.expose().len() < MIN_LEASE_TOKEN_BYTES {
        return Err(HttpError::bad_request(format!(
            "a worker's name has {MAX_WORKER_NAME_BYTES} bytes at most, a lease's token {MIN_LEASE_TOKEN_BYTES} at least"
        )));
    }
    pools::note_worker(&service.database, pool, &claim.worker).await?;
    let earlier = attempts::with_token(&mut *service.database.read().await?, claim.lease.expose()).await?;
    let attempt = match earlier {
        Some(attempt) => Some(attempt).filter(|attempt| attempt.state == AttemptState::Running),
        None => wait_for_job(&service, pool, &claim).await?,
    };
    Ok(Json(match attempt {
        Some(attempt) => Some(assignment(&service, &attempt).await?),
        None => None,
    }))
}

fn authenticate<'a>(service: &'a Service, headers: &HeaderMap) -> HttpResult<&'a str> {
    service.config.pool_of(bearer_token(headers)?).ok_or_else(|| {
        let message = "no pool has this token; give the worker the `token` of one of the server's [pools]";
        HttpError::new(StatusCode::UNAUTHORIZED, message)
    })
}

async fn wait_for_job(service: &Service, pool: &str, claim: &Claim) -> Result<Option<Attempt>> {
    let mut queued = service.database.subscribe(Topic::Queue);
    let deadline = tokio::time::Instant::now() + LONGEST_WAIT;
    loop {
        if let Some(attempt) = take_job(service, pool, claim).await? {
            return Ok(Some(attempt));
        }
        tokio::select! {
            _ = queued.changed() => {}
            () = tokio::time::sleep_until(deadline) => return Ok(None),
            () = service.stopping.cancelled() => return Ok(None),
        }
    }
}

async fn take_job(service: &Service, pool: &str, claim: &Claim) -> Result<Option<Attempt>> {
    let oldest = || {
        sqlx::query_as::<_, (JobId, RunId)>(
            "SELECT job_id, run_id FROM queue WHERE pool = $1
               AND NOT EXISTS (SELECT 1 FROM holds WHERE holds.pool = $1 AND worker IN ('', $2))
             ORDER BY job_id LIMIT 1",
        )
        .bind(pool)
        .bind(plain(&claim.worker))
    };
    // Most wake-ups are for another pool, and a read keeps those away from the writer.
    while oldest().fetch_optional(&mut *service.database.read().await?).await?.is_some() {
        let mut write = service.database.write().await?;
        let Some((job, run)) = oldest().fetch_optional(&mut *write).await? else { break };
        let run = runs::lock(&mut write, run).await?;
        let mut job = jobs::get_job(&mut write, job).await?;
        // Another claim may have held the lock first.
        if job.state == JobState::Queued {
            let expires_at = Millis::now().plus(service.config.timing.lease);
            let attempt = attempts::start(&mut write, job.id, pool, claim, expires_at).await?;
            job.pools.0 = vec![pool.to_owned()];
            job.set_state(&mut write, &run, JobState::Running).await?;
            write.commit().await?;
            tracing::info!(run = %run.id, job = job.name, worker = claim.worker, "a worker took a job");
            return Ok(Some(attempt));
        }
    }
    Ok(None)
}

async fn assignment(service: &Service, attempt: &Attempt) -> Result<Assignment> {
    let connection = &mut *service.database.read().await?;
    let job = jobs::get_job(connection, attempt.job_id).await?;
    let run = runs::get(connection, job.run_id).await?;
    let repository = repositories::get(connection, run.repository_id).await?;

    let pipeline = Pipeline::load(connection, run.id).await?;
    let spec = jobs::spec_of(connection, job.id).await?;

    let mut inputs = toolchains::loans_of(connection, run.id).await?;
    if !job.terms.ancestors.is_empty() {
        let others = jobs::jobs_of(connection, run.id).await?;
        for (publisher, published) in trees::publications_of(connection, run.id).await? {
            if let Some(needed) = others.iter().find(|other| other.id == publisher && job.needs(other)) {
                inputs.push(Input { job: needed.name.clone(), from: None, publication: published.publication });
            }
        }
    }
    if let Some(probe) = &job.terms.probe {
        bisect::substitute(connection, probe, &mut inputs).await?;
    }
    let policy = service.policy_of(&repository, &run);
    Ok(Assignment {
        job: job.id,
        name: job.name,
        attempt: attempt.number,
        repository: repository.id,
        repository_name: repository.short_name().to_owned(),
        commit: run.about.commit_sha.clone().context("a run with no commit has a job")?,
        spec,
        contexts: pipeline.contexts,
        inputs,
        task: job.terms.0.task,
        abi_libraries: policy
            .surfaces
            .iter()
            .flat_map(|surface| &surface.libraries)
            .map(|pattern| pattern.as_str().to_owned())
            .collect(),
        drop_directories: policy.drop_directories.clone(),
        persistent: service.config.pools.get(&attempt.pool).filter(|pool| pool.persistent).map(|_| Persistent {
            pool: attempt.pool.clone(),
            keeps_writes: policy.trusts(&run.about.git_ref, &repository.default_branch),
        }),
        max_log_bytes: service.config.limits.log_size.as_u64(),
    })
}

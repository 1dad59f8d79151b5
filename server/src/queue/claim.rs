//! A worker asks for a job, and waits until there is one.

use anyhow::{Context, Result};
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use lockstep_protocol::{Assignment, AttemptState, Claim, Input, LONGEST_WAIT, Persistent};
use tokio::sync::oneshot;

use super::attempts::{self, Attempt, too_late};
use super::dispatch::Waiter;
use super::jobs;
use crate::http::{HttpError, HttpResult, Shared};
use crate::planner::Pipeline;
use crate::pools::Member;
use crate::{Service, bisect, pools, repositories, runs, toolchains, trees};

const MIN_LEASE_TOKEN_BYTES: usize = 32;

pub async fn claim(
    State(service): Shared,
    Member(pool): Member,
    Json(claim): Json<Claim>,
) -> HttpResult<Json<Option<Assignment>>> {
    if claim.lease.expose().len() < MIN_LEASE_TOKEN_BYTES {
        return Err(HttpError::bad_request(format!("a lease's token has {MIN_LEASE_TOKEN_BYTES} bytes at least")));
    }
    pools::note_claim(&service.database, &pool, &claim).await?;
    let earlier = attempts::with_token(&mut *service.database.read().await?, claim.lease.expose()).await?;
    let attempt = match earlier {
        Some(attempt) if attempt.state != AttemptState::Running => return Err(too_late()),
        Some(attempt) => Some(attempt),
        None => wait_for_job(&service, &pool, claim).await?,
    };
    Ok(Json(match attempt {
        Some(attempt) => Some(assignment(&service, &attempt).await?),
        None => None,
    }))
}

/// A job that starts just as the wait ends is found by the worker's next claim, which has the same token.
async fn wait_for_job(service: &Service, pool: &str, claim: Claim) -> HttpResult<Option<Attempt>> {
    let (answer, answered) = oneshot::channel();
    let stopping = |_| HttpError::new(StatusCode::SERVICE_UNAVAILABLE, "this server is stopping");
    service.desks[pool].send(Waiter { claim, answer }).map_err(stopping)?;
    Ok(tokio::time::timeout(LONGEST_WAIT, answered).await.ok().and_then(Result::ok))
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
        run: run.id,
        is_exclusive: job.terms.is_exclusive(),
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
        abi_libraries: policy.abi_libraries(),
        drop_directories: policy.drop_directories.clone(),
        persistent: service.config.pools.get(&attempt.pool).filter(|pool| pool.persistent).map(|_| Persistent {
            pool: attempt.pool.clone(),
            keeps_writes: policy.trusts(&run.about.git_ref, &repository.default_branch),
        }),
        max_log_bytes: service.config.limits.log_size.as_u64(),
    })
}

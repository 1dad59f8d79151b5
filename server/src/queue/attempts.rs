//! A worker's try at a job. It lasts while heartbeats renew its lease, and it reports once.

use std::sync::Arc;

use anyhow::Result;
use axum::extract::{FromRequestParts, Query, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use lockstep_protocol::{
    AttemptId, AttemptState, Claim, Heartbeat, JobId, LONGEST_WAIT, RepositoryId, RunId, StepReport, machine_of,
};
use lockstep_store::Digest;
use serde::Deserialize;

use super::order::Entry;
use crate::database::{Connection, Flag, Json, Millis, Topic, Write, plain};
use crate::http::{HttpError, HttpResult, Shared, bearer_token};
use crate::{Service, credentials};

#[derive(Clone, Debug, sqlx::FromRow)]
pub struct Attempt {
    pub id: AttemptId,
    pub job_id: JobId,
    pub run_id: RunId,
    pub number: i64,
    pub pool: String,
    pub worker: String,
    pub expires_at: Option<Millis>,
    pub state: AttemptState,
    pub message: Option<String>,
    pub log_bytes: i64,
    pub log_lines: i64,
    pub log_error: Option<i64>,
    #[sqlx(try_from = "Flag")]
    pub log_kept: bool,
    #[sqlx(try_from = "Flag")]
    pub was_fatal: bool,
    pub steps: Json<Vec<StepReport>>,
    pub queued_at: Millis,
    pub started_at: Millis,
    pub ended_at: Option<Millis>,
}

/// The attempt whose token a request carries, in any state.
#[derive(sqlx::FromRow)]
pub struct Caller {
    #[sqlx(flatten)]
    pub attempt: Attempt,
    pub run_id: RunId,
    pub repository_id: RepositoryId,
}

/// As [`Caller`], and still running.
pub struct Leased(pub Caller);

impl FromRequestParts<Arc<Service>> for Caller {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, service: &Arc<Service>) -> HttpResult<Self> {
        let select = sqlx::query_as(
            "SELECT attempts.*, runs.repository_id FROM attempts JOIN runs ON runs.id = run_id WHERE lease = $1",
        );
        let select = select.bind(hash(bearer_token(&parts.headers)?));
        let caller = select.fetch_optional(&mut *service.database.read().await?).await?;
        caller.ok_or_else(|| HttpError::new(StatusCode::GONE, "no attempt has this lease"))
    }
}

impl FromRequestParts<Arc<Service>> for Leased {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, service: &Arc<Service>) -> HttpResult<Self> {
        let caller = Caller::from_request_parts(parts, service).await?;
        if caller.attempt.state == AttemptState::Running { Ok(Self(caller)) } else { Err(too_late()) }
    }
}

pub(super) fn too_late() -> HttpError {
    HttpError::new(StatusCode::GONE, "this attempt has ended or its lease ran out, so nothing more of it counts")
}

/// Only hashes are stored, so a copy of the database opens no lease.
fn hash(token: &str) -> String {
    Digest::of(token.as_bytes()).to_string()
}

#[derive(Deserialize)]
pub(super) struct Beat {
    knows_of_cancel: bool,
}

pub(super) async fn heartbeat(
    State(service): Shared,
    Leased(Caller { attempt, .. }): Leased,
    Query(beat): Query<Beat>,
) -> HttpResult<axum::Json<Heartbeat>> {
    let lease = service.config.timing.lease;
    let next_beat = tokio::time::Instant::now() + LONGEST_WAIT.min(lease / 3);
    let mut cancellations = service.database.subscribe(Topic::Cancellation(attempt.job_id));
    // The beat that follows a claim at once has nothing to renew.
    if attempt.expires_at.is_none_or(|time| time.time_left() < lease.mul_f32(0.9)) {
        let mut write = service.database.write().await?;
        let renew = sqlx::query("UPDATE attempts SET expires_at = $2 WHERE id = $1 AND expires_at IS NOT NULL");
        if renew.bind(attempt.id).bind(Millis::now().plus(lease)).execute(&mut *write).await?.rows_affected() == 0 {
            return Err(too_late());
        }
        write.commit().await?;
    }
    loop {
        let select = sqlx::query_scalar(
            "SELECT jobs.message FROM attempts JOIN jobs ON jobs.id = job_id
             WHERE attempts.id = $1 AND attempts.state <> 'lost'",
        );
        let cancel = select.bind(attempt.id).fetch_optional(&mut *service.database.read().await?).await?;
        let cancel: Option<String> = cancel.ok_or_else(too_late)?;
        if cancel.is_none() || beat.knows_of_cancel {
            tokio::select! {
                _ = cancellations.changed() => continue,
                () = tokio::time::sleep_until(next_beat) => {}
                () = service.stopping.cancelled() => {}
            }
        }
        return Ok(axum::Json(Heartbeat { cancel }));
    }
}

/// There is none if the worker has just been paused, or another copy of its claim has got a job.
pub(super) async fn start(
    write: &mut Write,
    entry: &Entry,
    pool: &str,
    claim: &Claim,
    until: Millis,
) -> Result<Option<Attempt>> {
    let insert = sqlx::query_as(
        "INSERT INTO attempts (job_id, number, pool, worker, lease, expires_at, state, started_at, run_id, queued_at, is_alone)
         SELECT $1, (SELECT COUNT(*) + 1 FROM attempts WHERE job_id = $1), $2, $3, $4, $5, $6, $7, $8, $9, $10
         WHERE NOT EXISTS (SELECT 1 FROM holds WHERE pool = $2 AND worker IN ('', $3, $11))
         ON CONFLICT (lease) DO NOTHING RETURNING *",
    );
    let insert = insert.bind(entry.job_id).bind(pool).bind(&claim.worker).bind(hash(claim.lease.expose()));
    let insert = insert.bind(until).bind(AttemptState::Running).bind(Millis::now());
    let insert = insert.bind(entry.run_id).bind(entry.queued_at).bind(Flag::from(entry.wishes.is_exclusive));
    Ok(insert.bind(machine_of(&claim.worker)).fetch_optional(&mut **write).await?)
}

/// Ends a running attempt, and says whether it was one. With a `loss`, its job has to be tried again.
pub(super) async fn end(write: &mut Write, id: AttemptId, loss: Option<&str>, steps: &[StepReport]) -> Result<bool> {
    credentials::release_token(write, id).await?;
    let update = sqlx::query_scalar(
        "UPDATE attempts SET state = $2, message = $3, steps = $4, ended_at = $5, expires_at = NULL
         WHERE id = $1 AND expires_at IS NOT NULL RETURNING is_alone",
    )
    .bind(id)
    .bind(if loss.is_some() { AttemptState::Lost } else { AttemptState::Reported })
    .bind(loss.map(plain))
    .bind(Json(steps))
    .bind(Millis::now());
    let was_alone: Option<Flag> = update.fetch_optional(&mut **write).await?;
    if was_alone.is_some_and(bool::from) {
        write.wake(Topic::Queue);
    }
    Ok(was_alone.is_some())
}

pub(super) async fn with_token(connection: &mut Connection, token: &str) -> Result<Option<Attempt>> {
    Ok(sqlx::query_as("SELECT * FROM attempts WHERE lease = $1").bind(hash(token)).fetch_optional(connection).await?)
}

pub async fn find_attempt(connection: &mut Connection, id: AttemptId) -> Result<Option<Attempt>> {
    Ok(sqlx::query_as("SELECT * FROM attempts WHERE id = $1").bind(id).fetch_optional(connection).await?)
}

pub async fn attempts_of(connection: &mut Connection, job: JobId) -> Result<Vec<Attempt>> {
    let select = sqlx::query_as("SELECT * FROM attempts WHERE job_id = $1 ORDER BY number");
    Ok(select.bind(job).fetch_all(connection).await?)
}

pub async fn attempts_in(connection: &mut Connection, run: RunId) -> Result<Vec<Attempt>> {
    let select =
        sqlx::query_as("SELECT * FROM attempts WHERE job_id IN (SELECT id FROM jobs WHERE run_id = $1) ORDER BY id");
    Ok(select.bind(run).fetch_all(connection).await?)
}

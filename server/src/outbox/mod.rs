//! What GitHub has to be told. A row is written with the change that it is about, and names only its subject:
//! delivery sends that subject's current state, so updates merge and the last one is always the truth.

mod delivery;
mod gate_check;
mod job_check;
mod markdown;
mod news;
mod reply;

use std::sync::Arc;

use anyhow::Result;
use lockstep_protocol::{DecisionId, EventKind, JobId, RepositoryId, RunId, Sha};
use serde::{Deserialize, Serialize};

pub use news::describe_blame;

use crate::database::{Connection, Json, Millis, Topic, Write};
use crate::{Service, lanes};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    /// `lockstep / gate` for a commit's PRs, or `lockstep / branch` for its pushes.
    Commit(EventKind, Sha),
    /// By its name. Only the newest job of that name is shown, so no older one can be posted over it.
    Job(Sha, String),
    Reply(DecisionId),
    Reaction(DecisionId),
    /// The failure rate that a job has measured.
    Repeat(JobId),
    /// That a push's run is red, told to a PR that may be the cause.
    Blame(RunId, i64),
}

pub async fn touch(write: &mut Write, repository: RepositoryId, subject: &Subject) -> Result<()> {
    // A gate that can stop or free a merge goes first. A row that is backing off keeps its time.
    let priority: i64 = match subject {
        Subject::Commit(..) => 0,
        Subject::Reply(_) | Subject::Repeat(_) | Subject::Blame(..) => 1,
        Subject::Reaction(_) => 2,
        Subject::Job(..) => 3,
    };
    sqlx::query(
        "INSERT INTO outbox (repository_id, subject, priority, due_at, touched_at, posted)
         SELECT id, $2, $3, $4, $4, '{}' FROM repositories WHERE id = $1 AND installation IS NOT NULL
         ON CONFLICT (repository_id, subject) DO UPDATE
         SET version = outbox.version + 1, touched_at = $4, due_at = COALESCE(outbox.due_at, $4)",
    )
    .bind(repository)
    .bind(Json(subject))
    .bind(priority)
    .bind(Millis::now())
    .execute(&mut **write)
    .await?;
    write.wake(Topic::Outbox);
    Ok(())
}

/// After the App may have been let back somewhere. With `given_up`, what GitHub had refused is tried again too.
pub async fn resume(write: &mut Write, given_up: bool) -> Result<()> {
    if given_up {
        let update =
            sqlx::query("UPDATE outbox SET due_at = $1, tries = 0 WHERE error IS NOT NULL").bind(Millis::now());
        update.execute(&mut **write).await?;
    }
    write.wake(Topic::Outbox);
    Ok(())
}

/// What a check is about, by the id that it was posted with.
pub async fn subject_of(
    connection: &mut Connection,
    repository: RepositoryId,
    external_id: Option<&str>,
) -> Result<Option<Subject>> {
    let row: Option<i64> = external_id.and_then(|id| id.split('-').next()?.parse().ok());
    let select = sqlx::query_scalar("SELECT subject FROM outbox WHERE repository_id = $1 AND id = $2");
    Ok(select.bind(repository).bind(row.unwrap_or(0)).fetch_optional(connection).await?.map(|Json(subject)| subject))
}

/// GitHub's limits are for each installation, so each has a lane.
pub async fn deliver(service: Arc<Service>) {
    let pending = "SELECT installation, MIN(due_at) FROM outbox JOIN repositories ON repositories.id = repository_id
                   WHERE due_at IS NOT NULL AND detached = 0 GROUP BY installation";
    lanes::run(service, Topic::Outbox, pending, delivery::deliver_next).await;
}

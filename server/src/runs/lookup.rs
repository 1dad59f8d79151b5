//! Finding runs by their commit, ref or pull request.

use anyhow::Result;
use lockstep_protocol::{EventKind, RepositoryId, RunId, Sha};

use super::Run;
use crate::database::{Connection, Json, plain};
use crate::planner::Pairing;

pub async fn find(connection: &mut Connection, id: RunId) -> Result<Option<Run>> {
    Ok(sqlx::query_as("SELECT * FROM runs WHERE id = $1").bind(id).fetch_optional(connection).await?)
}

pub async fn get(connection: &mut Connection, id: RunId) -> Result<Run> {
    find(connection, id).await?.ok_or_else(|| anyhow::anyhow!("run {id} is not in the database"))
}

pub async fn for_request(connection: &mut Connection, key: &str) -> Result<Option<RunId>> {
    Ok(sqlx::query_scalar("SELECT id FROM runs WHERE request_key = $1").bind(key).fetch_optional(connection).await?)
}

pub async fn latest_of_pull(connection: &mut Connection, repository: RepositoryId, pull: i64) -> Result<Option<Run>> {
    latest_of_ref(connection, repository, &format!("refs/pull/{pull}/merge")).await
}

/// An imported run speaks for nothing, and is left out.
pub async fn latest_of_ref(
    connection: &mut Connection,
    repository: RepositoryId,
    git_ref: &str,
) -> Result<Option<Run>> {
    let select = sqlx::query_as(
        "SELECT * FROM runs WHERE repository_id = $1 AND git_ref = $2 AND id > 0 ORDER BY id DESC LIMIT 1",
    );
    Ok(select.bind(repository).bind(plain(git_ref)).fetch_optional(connection).await?)
}

/// Newest first.
pub async fn of_pull(connection: &mut Connection, repository: RepositoryId, pull: i64) -> Result<Vec<Run>> {
    let select = sqlx::query_as(
        "SELECT * FROM runs WHERE repository_id = $1 AND pull = $2 AND event = 'pull_request' ORDER BY id DESC",
    );
    Ok(select.bind(repository).bind(pull).fetch_all(connection).await?)
}

/// Those that speak for a pull request.
pub async fn of_open_pulls(connection: &mut Connection, repository: RepositoryId) -> Result<Vec<Run>> {
    let select =
        sqlx::query_as("SELECT * FROM runs WHERE repository_id = $1 AND retired_at IS NULL AND event = 'pull_request'");
    Ok(select.bind(repository).fetch_all(connection).await?)
}

/// Of those, in any repository, the ones that depend on another pull request.
pub async fn paired(connection: &mut Connection) -> Result<Vec<Run>> {
    let select =
        sqlx::query_as("SELECT * FROM runs WHERE retired_at IS NULL AND event = 'pull_request' AND pairing <> $1");
    Ok(select.bind(Json(Pairing::default())).fetch_all(connection).await?)
}

/// Of a commit's runs, the newest for each event and ref.
pub async fn newest_of_each_ref(connection: &mut Connection, repository: RepositoryId, head: &Sha) -> Result<Vec<Run>> {
    let select = sqlx::query_as(
        "SELECT * FROM runs WHERE id IN (
             SELECT MAX(id) FROM runs WHERE repository_id = $1 AND head_sha = $2 GROUP BY event, git_ref) ORDER BY id",
    );
    Ok(select.bind(repository).bind(head).fetch_all(connection).await?)
}

/// The runs of one kind of event on a commit, newest first.
pub async fn of_head(
    connection: &mut Connection,
    repository: RepositoryId,
    head: &Sha,
    event: EventKind,
) -> Result<Vec<Run>> {
    let select =
        sqlx::query_as("SELECT * FROM runs WHERE repository_id = $1 AND head_sha = $2 AND event = $3 ORDER BY id DESC");
    Ok(select.bind(repository).bind(head).bind(event).fetch_all(connection).await?)
}

pub async fn has_finished_push(connection: &mut Connection, repository: RepositoryId, commit: &Sha) -> Result<bool> {
    let pushes = of_head(connection, repository, commit, EventKind::Push).await?;
    Ok(pushes.iter().any(|run| run.conclusion.is_some() && run.cancelled.is_none()))
}

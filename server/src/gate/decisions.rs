//! The record of decisions on pull requests. It only grows.

use anyhow::Result;
use lockstep_protocol::{Decision, DecisionId, EventKind, RepositoryId, Ruling, RunId, Sha};

use super::Plea;
use crate::database::{Connection, Json, Millis, Write, plain};
use crate::github::events::Pull;
use crate::runs::{self, Run};

/// GitHub builds no more groups than this at once.
const MAX_QUEUE_LENGTH: usize = 100;

#[derive(sqlx::FromRow)]
struct Row {
    id: DecisionId,
    pull: i64,
    branch: String,
    run_id: Option<RunId>,
    actor: String,
    reason: String,
    head_sha: Sha,
    ruling: Json<Ruling>,
    created_at: Millis,
}

impl From<Row> for Decision {
    fn from(row: Row) -> Self {
        let Row { id, pull, run_id: run, actor, reason, head_sha: head, ruling: Json(ruling), created_at, .. } = row;
        Self { id, pull, run, actor, reason, head, ruling, created_at: created_at.into() }
    }
}

pub(super) struct NewDecision<'a> {
    pub repository: RepositoryId,
    pub plea: &'a Plea,
    pub pull: &'a Pull,
    pub run: Option<RunId>,
    pub ruling: &'a Ruling,
    /// Until when it bears on all PRs of the branch, if it does.
    pub shared_until: Option<Millis>,
}

impl NewDecision<'_> {
    pub async fn insert(&self, write: &mut Write) -> Result<DecisionId> {
        let insert = sqlx::query_scalar(
            "INSERT INTO decisions (repository_id, pull, branch, run_id, comment_id, actor, reason, head_sha, ruling,
                                    shared_until, created_at)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) RETURNING id",
        )
        .bind(self.repository)
        .bind(self.plea.pull)
        .bind(plain(&self.pull.base.branch))
        .bind(self.run)
        .bind(self.plea.source.key())
        .bind(plain(&self.plea.actor))
        .bind(plain(&self.plea.command.reason))
        .bind(&self.pull.head.sha)
        .bind(Json(self.ruling))
        .bind(self.shared_until)
        .bind(Millis::now());
        Ok(insert.fetch_one(&mut **write).await?)
    }
}

/// The decisions that bear on a run at a time, oldest first. One that was made for another base branch, under that
/// branch's policy, does not.
pub(super) async fn decisions_for(connection: &mut Connection, run: &Run, now: Millis) -> Result<Vec<Decision>> {
    let mut decisions = std::collections::BTreeMap::new();
    for pull in pulls_in(connection, run).await? {
        let select = sqlx::query_as(
            "SELECT * FROM decisions
             WHERE repository_id = $1 AND branch = $2 AND created_at <= $4 AND (pull = $3 OR shared_until > $4)",
        );
        let select = select.bind(run.repository_id).bind(&run.about.branch).bind(pull).bind(now);
        let rows: Vec<Row> = select.fetch_all(&mut *connection).await?;
        decisions.extend(rows.into_iter().map(|row| (row.id, Decision::from(row))));
    }
    Ok(decisions.into_values().collect())
}

/// A merge group holds its own PR, and those ahead of it in the queue.
async fn pulls_in(connection: &mut Connection, run: &Run) -> Result<Vec<i64>> {
    let mut pulls = Vec::from_iter(run.about.pull);
    let mut below = run.about.base_sha.clone().filter(|_| run.about.event == EventKind::MergeGroup);
    while let Some(base) = below.take().filter(|_| pulls.len() < MAX_QUEUE_LENGTH) {
        let groups = runs::of_head(connection, run.repository_id, &base, EventKind::MergeGroup).await?;
        if let Some(ahead) =
            groups.into_iter().next().filter(|ahead| ahead.retired_at.is_none_or(|left| left >= run.created_at))
        {
            pulls.extend(ahead.about.pull);
            below = ahead.about.base_sha;
        }
    }
    Ok(pulls)
}

/// The waivers for all pull requests of a branch that stand now, each with that branch.
pub async fn open_waivers(connection: &mut Connection, repository: RepositoryId) -> Result<Vec<(String, Decision)>> {
    let select = sqlx::query_as("SELECT * FROM decisions WHERE repository_id = $1 AND shared_until > $2");
    let mut rows: Vec<Row> = select.bind(repository).bind(Millis::now()).fetch_all(connection).await?;
    rows.sort_by_key(|row| row.id);
    let mut open = Vec::<(String, Decision)>::new();
    for row in rows {
        match &row.ruling.0 {
            Ruling::Revocation { of } => open.retain(|(_, waiver)| !of.contains(&waiver.id)),
            _ => open.push((row.branch.clone(), row.into())),
        }
    }
    Ok(open)
}

pub(super) async fn ruling_on(
    connection: &mut Connection,
    repository: RepositoryId,
    comment: Option<i64>,
) -> Result<Option<Ruling>> {
    let select = sqlx::query_scalar("SELECT ruling FROM decisions WHERE repository_id = $1 AND comment_id = $2");
    Ok(select.bind(repository).bind(comment).fetch_optional(connection).await?.map(|Json(ruling)| ruling))
}

pub async fn comment_of(connection: &mut Connection, id: DecisionId) -> Result<(i64, Ruling)> {
    let select = sqlx::query_as("SELECT comment_id, ruling FROM decisions WHERE id = $1").bind(id);
    let (comment, Json(ruling)) = select.fetch_one(connection).await?;
    Ok((comment, ruling))
}

pub async fn get_decision(connection: &mut Connection, id: DecisionId) -> Result<Decision> {
    let row: Row = sqlx::query_as("SELECT * FROM decisions WHERE id = $1").bind(id).fetch_one(connection).await?;
    Ok(row.into())
}

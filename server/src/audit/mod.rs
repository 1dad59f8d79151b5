//! The record of all that people decide. It only grows, and each entry is whole without the run that it was about.

mod search;

use anyhow::Result;
use lockstep_protocol::{Act, AuditEntry, AuditQuery, DecisionId, ExceptionsQuery, RepositoryId, RunId, Sha, Via};

use crate::access::Actor;
use crate::database::{Binds, Connection, Json, Millis, Write, plain};
use crate::gate::MAX_REASON_CHARS;
use crate::http::{HttpError, HttpResult, Routes};
use crate::runs::Run;

pub fn routes() -> Routes {
    Routes::new().answer::<AuditQuery>().answer::<ExceptionsQuery>()
}

pub struct Deed {
    repository: Option<RepositoryId>,
    pub actor: String,
    via: Via,
    reason: String,
    pub pull: Option<i64>,
    pub head: Option<Sha>,
    pub run: Option<RunId>,
    pub decision: Option<DecisionId>,
    pub subjects: Vec<String>,
}

impl Deed {
    pub fn new(repository: Option<RepositoryId>, actor: &str, via: Via, reason: &str) -> Self {
        let (pull, head, run, decision, subjects) = Default::default();
        Self { repository, actor: plain(actor), via, reason: plain(reason), pull, head, run, decision, subjects }
    }

    pub fn by(actor: &Actor, repository: Option<RepositoryId>, reason: &str) -> Self {
        Self::new(repository, &actor.person.login, actor.via, reason)
    }

    pub fn on(self, run: &Run) -> Self {
        Self { pull: run.about.pull, head: Some(run.about.head_sha.clone()), run: Some(run.id), ..self }
    }

    /// Returns the entry's id.
    pub async fn record(&self, write: &mut Write, action: Act, summary: &str) -> Result<i64> {
        let insert = sqlx::query_scalar(
            "INSERT INTO audit (repository_id, actor, action, via, pull, head_sha, run_id, decision_id, created_at,
               summary, reason, subjects)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12) RETURNING id",
        );
        let insert = insert.bind(self.repository).bind(&self.actor).bind(action).bind(self.via).bind(self.pull);
        let insert = insert.bind(&self.head).bind(self.run).bind(self.decision).bind(Millis::now());
        Ok(insert.bind(plain(summary)).bind(&self.reason).bind(Json(&self.subjects)).fetch_one(&mut **write).await?)
    }
}

/// A reason from a form or the API, as one line.
pub fn reason(text: &str) -> HttpResult<String> {
    if text.chars().count() > MAX_REASON_CHARS {
        return Err(HttpError::bad_parameter("reason", format!("it has more than {MAX_REASON_CHARS} characters")));
    }
    Ok(Vec::from_iter(text.split_whitespace()).join(" "))
}

#[derive(sqlx::FromRow)]
struct Row {
    id: i64,
    repository: Option<String>,
    actor: String,
    action: Act,
    via: Via,
    pull: Option<i64>,
    head_sha: Option<Sha>,
    run_id: Option<RunId>,
    decision_id: Option<DecisionId>,
    created_at: Millis,
    summary: String,
    reason: String,
    subjects: Json<Vec<String>>,
}

/// `rest` is the statement from its condition on.
pub async fn entries(connection: &mut Connection, binds: &Binds, rest: &str) -> Result<Vec<AuditEntry>> {
    let select = format!(
        "SELECT *, (SELECT name FROM repositories WHERE repositories.id = repository_id) AS repository FROM audit WHERE {rest}"
    );
    let entry = |row: Row| {
        let Row { id, repository, actor, action, via, pull, summary, reason, .. } = row;
        let (at, commit, run, decision) = (row.created_at.into(), row.head_sha, row.run_id, row.decision_id);
        AuditEntry {
            id,
            at,
            repository,
            actor,
            action,
            summary,
            subjects: row.subjects.0,
            reason,
            via,
            pull,
            commit,
            run,
            decision,
        }
    };
    Ok(binds.rows(connection, select).await?.into_iter().map(entry).collect())
}

pub async fn entry(connection: &mut Connection, id: i64) -> Result<AuditEntry> {
    let found = entries(connection, &Binds::default(), &format!("id = {id}")).await?.pop();
    found.ok_or_else(|| anyhow::anyhow!("the audit has no entry {id}"))
}

//! Brings one subject on GitHub up to date, never posting it twice.

use std::sync::Arc;

use anyhow::{Result, ensure};
use axum::http::StatusCode;
use jiff::Timestamp;
use lockstep_protocol::{RepositoryId, Ruling};
use lockstep_store::Digest;
use serde::{Deserialize, Serialize};

use super::reply::{self, Reply};
use super::{Subject, gate_check, job_check, news};
use crate::database::{Json, Millis, plain};
use crate::github::{Check, GithubError, PostedCheck, Site};
use crate::{Service, gate, repositories};

/// How often a call that GitHub refuses is tried. An outage is waited out however long it lasts.
const TRIES_WHEN_REFUSED: i64 = 20;
/// A job takes two writes. With these and its last, a gate keeps a run of 12 jobs to 30.
const WRITES_WHILE_UNFINISHED: usize = 5;

#[derive(sqlx::FromRow)]
struct Row {
    id: i64,
    repository_id: RepositoryId,
    subject: Json<Subject>,
    version: i64,
    tries: i64,
    posted: Json<Posted>,
    /// `posted` as the database has it. A server that has lost its turn unawares must not write over its successor.
    stored: String,
}

/// What GitHub has, as far as we know.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Posted {
    /// A call went out and no answer was recorded, so it may have taken effect.
    unclear: bool,
    /// Until then that call may still be on its way, and GitHub would not show it yet.
    lands_by: Option<Timestamp>,
    /// Names the current check run. A completed one can't be changed, so what comes after it is a new one.
    external_id: Option<String>,
    check_run: Option<i64>,
    completed: bool,
    content: Option<Digest>,
    /// What the unfinished check last said, and how often it has been written.
    news: Option<Digest>,
    writes: usize,
}

struct Delivery<'a> {
    service: &'a Service,
    site: Site,
    row: Row,
    has_written: bool,
}

pub async fn deliver_next(service: Arc<Service>, installation: i64) -> Result<bool> {
    let mut connection = service.database.read().await?;
    let select = sqlx::query_as(
        "SELECT outbox.*, posted AS stored FROM outbox JOIN repositories ON repositories.id = repository_id
         WHERE installation = $1 AND detached = 0 AND due_at <= $2 ORDER BY priority, outbox.id LIMIT 1",
    );
    let row: Option<Row> = select.bind(installation).bind(Millis::now()).fetch_optional(&mut *connection).await?;
    let Some(row) = row else { return Ok(false) };
    let site = service.github()?.at(&repositories::get(&mut connection, row.repository_id).await?)?;
    drop(connection);

    let renewal = site.is_short_until().filter(|_| matches!(row.subject.0, Subject::Job(..) | Subject::Reaction(_)));
    if let Some(later) = renewal.max(row.posted.lands_by).filter(|time| *time > Timestamp::now()) {
        let mut write = service.database.write().await?;
        sqlx::query("UPDATE outbox SET due_at = $2 WHERE id = $1")
            .bind(row.id)
            .bind(Millis::from(later))
            .execute(&mut *write)
            .await?;
        return write.commit().await.map(|()| true);
    }
    let mut delivery = Delivery { service: &service, site, row, has_written: false };
    let outcome = delivery.send().await;
    delivery.finish(outcome.as_ref().err()).await?;
    match outcome.as_ref().err().and_then(GithubError::of) {
        Some(GithubError::Throttled(pause)) => tokio::time::sleep(*pause).await,
        _ if delivery.has_written => tokio::time::sleep(service.config.timing.write_interval).await,
        _ => {}
    }
    Ok(true)
}

impl Delivery<'_> {
    async fn send(&mut self) -> Result<()> {
        let check = match &self.row.subject.0 {
            Subject::Commit(event, head) => {
                gate_check::load(self.service, self.row.repository_id, *event, head).await?
            }
            Subject::Job(head, name) => job_check::load(self.service, self.row.repository_id, head, name).await?,
            Subject::Reaction(decision) => {
                let (comment, ruling) = gate::comment_of(&mut *self.service.database.read().await?, *decision).await?;
                self.has_written = true;
                return Ok(self
                    .site
                    .react(comment, if matches!(ruling, Ruling::Refusal { .. }) { "confused" } else { "+1" })
                    .await?);
            }
            Subject::Reply(decision) => return self.send_reply(reply::load(self.service, *decision).await?).await,
            Subject::Repeat(job) => return self.send_reply(news::of_repeat(self.service, *job).await?).await,
            Subject::Blame(run, pull) => {
                return self.send_reply(news::of_blame(self.service, *run, *pull).await?).await;
            }
        };
        self.send_check(&check).await
    }

    async fn send_check(&mut self, check: &Check) -> Result<()> {
        let posted = &mut self.row.posted.0;
        if posted.unclear
            && let Some(external_id) = &posted.external_id
        {
            let found = self.site.find_check(check, external_id).await?;
            posted.learn(found.as_ref());
        }
        let content = Some(Digest::of(&serde_json::to_vec(check)?));
        let news = check.news.as_ref().map(|news| Digest::of(news.as_bytes()));
        let is_worth_a_write = match (check.conclusion, posted.check_run) {
            (Some(_), _) => true,
            (None, None) => news.is_some() || posted.external_id.is_some(),
            (None, Some(_)) => posted.completed || (posted.news != news && posted.writes < WRITES_WHILE_UNFINISHED),
        };
        if posted.content == content || !is_worth_a_write {
            return Ok(());
        }
        if posted.completed || posted.external_id.is_none() {
            // The time keeps it apart from those of a database that was since replaced.
            let external_id = format!("{}-{}", self.row.id, Timestamp::now().as_microsecond());
            *posted = Posted { external_id: Some(external_id), ..Posted::default() };
        }
        posted.content = content;
        self.announce_write().await?;
        let posted = &mut self.row.posted.0;
        let answer = match posted.check_run {
            Some(id) => self.site.update_check(id, check).await?,
            None => self.site.create_check(check, posted.external_id.as_deref().unwrap_or_default()).await?,
        };
        posted.confirm(&answer);
        (posted.news, posted.writes) = (news, posted.writes + 1);
        Ok(())
    }

    async fn send_reply(&mut self, reply: Reply) -> Result<()> {
        let Posted { unclear, completed, .. } = *self.row.posted;
        if !(completed || (unclear && self.site.has_commented(reply.pull, reply.since, &reply.marker).await?)) {
            self.announce_write().await?;
            self.site.comment(reply.pull, &reply.body).await?;
        }
        self.row.posted.0 = Posted { completed: true, ..Posted::default() };
        Ok(())
    }

    /// Durable before the call goes out, since the server may be killed before its answer is.
    async fn announce_write(&mut self) -> Result<()> {
        self.row.posted.0.unclear = true;
        self.row.posted.0.lands_by = Some(Millis::now().plus(self.service.config.timing.landing).into());
        self.has_written = true;
        let (posted, mut write) = (serde_json::to_string(&self.row.posted.0)?, self.service.database.write().await?);
        let update = sqlx::query("UPDATE outbox SET posted = $2 WHERE id = $1 AND posted = $3");
        let updated = update.bind(self.row.id).bind(&posted).bind(&self.row.stored).execute(&mut *write).await?;
        ensure!(updated.rows_affected() == 1, "another server is posting it");
        write.commit().await?;
        self.row.stored = posted;
        Ok(())
    }

    async fn finish(&self, error: Option<&anyhow::Error>) -> Result<()> {
        let row = &self.row;
        let backoff = Millis::now().plus(self.service.config.timing.retry_pause(row.tries));
        let retry_at = error.and_then(|error| match GithubError::of(error) {
            Some(GithubError::Throttled(pause)) => Some(Millis::now().plus(*pause)),
            Some(GithubError::Refused { status, .. }) if *status != StatusCode::UNAUTHORIZED => {
                (row.tries < TRIES_WHEN_REFUSED).then_some(backoff)
            }
            _ => Some(backoff),
        });
        match (error, retry_at) {
            (None, _) => {}
            (Some(error), Some(_)) => tracing::warn!(subject = ?row.subject.0, "will post again: {error:#}"),
            (Some(error), None) => tracing::error!(subject = ?row.subject.0, "gave up posting: {error:#}"),
        }
        let mut write = self.service.database.write().await?;
        // If the subject changed meanwhile, it stays due.
        sqlx::query(
            "UPDATE outbox SET posted = $2, tries = $3, error = $4,
                               due_at = COALESCE($5, CASE WHEN version = $6 THEN NULL ELSE due_at END)
             WHERE id = $1 AND posted = $7",
        )
        .bind(row.id)
        .bind(&row.posted)
        .bind(if retry_at.is_some() { row.tries + 1 } else { 0 })
        .bind(error.map(|error| plain(&format!("{error:#}"))))
        .bind(retry_at)
        .bind(row.version)
        .bind(&row.stored)
        .execute(&mut *write)
        .await?;
        write.commit().await
    }
}

impl Posted {
    /// Takes in what GitHub has after an unclear call.
    fn learn(&mut self, found: Option<&PostedCheck>) {
        *self = Self { external_id: self.external_id.take(), content: self.content, ..Self::default() };
        if let Some(found) = found {
            self.confirm(found);
        }
        // Only our last call can have completed it. Otherwise there is no telling whether that call arrived.
        if !self.completed {
            self.content = None;
        }
    }

    fn confirm(&mut self, check: &PostedCheck) {
        (self.unclear, self.lands_by) = (false, None);
        self.check_run = Some(check.id);
        self.completed = check.status == "completed";
    }
}

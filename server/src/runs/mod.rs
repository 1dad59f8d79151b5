//! Runs in the database, and the lock that every transition takes first.

mod lookup;

use std::ops::Deref;

use anyhow::Result;
use jiff::Timestamp;
use lockstep_protocol::{Conclusion, EventKind, RepositoryId, RunId, Sha, Wait};

pub use lookup::*;

use crate::abi::Release;
use crate::database::{Flag, Json, Millis, Write, plain};
use crate::planner::Pairing;

#[derive(Clone, Debug, sqlx::FromRow)]
pub struct Run {
    pub id: RunId,
    pub repository_id: RepositoryId,
    #[sqlx(flatten)]
    pub about: About,
    /// When a newer run, or the closing of its PR, ended its say.
    pub retired_at: Option<Millis>,
    pub cancelled: Option<String>,
    pub conclusion: Option<Conclusion>,
    #[sqlx(try_from = "Flag")]
    pub excused: bool,
    pub waits_for: Option<Wait>,
    pub waiting_since: Option<Millis>,
    pub urgent_until: Option<Millis>,
    pub created_at: Millis,
    pub ended_at: Option<Millis>,
}

/// What is fixed when a run is planned.
#[derive(Clone, Debug, sqlx::FromRow)]
pub struct About {
    pub event: EventKind,
    pub pull: Option<i64>,
    pub git_ref: String,
    pub branch: String,
    pub title: String,
    pub author: String,
    pub head_sha: Sha,
    pub base_sha: Option<Sha>,
    pub commit_sha: Option<Sha>,
    #[sqlx(rename = "last_release")]
    pub release: Json<Option<Release>>,
    /// Whether its results may teach the history: whoever wrote its code has write access.
    #[sqlx(try_from = "Flag")]
    pub trusted: bool,
    /// The commits that a gatekeeper has to approve before it has any job.
    pub unapproved: Json<Vec<Sha>>,
    pub pairing: Json<Pairing>,
    pub problems: Json<Vec<String>>,
    pub warnings: Json<Vec<String>>,
}

impl Run {
    /// Whether this is the run that speaks for a PR with that head and base.
    pub fn tests(&self, head: &Sha, base_branch: &str) -> bool {
        self.retired_at.is_none() && self.about.head_sha == *head && self.about.branch == base_branch
    }

    pub fn depends_on(&self, repository: &str, pull: i64) -> bool {
        self.about.pairing.dependencies.iter().any(|it| it.repository == repository && it.pull == pull)
    }
}

/// A run that no other write can change until this one ends.
pub struct LockedRun(Run);

impl Deref for LockedRun {
    type Target = Run;

    fn deref(&self) -> &Run {
        &self.0
    }
}

pub async fn lock(write: &mut Write, id: RunId) -> Result<LockedRun> {
    let select = write.locking("SELECT * FROM runs WHERE id = $1");
    Ok(LockedRun(sqlx::query_as(select).bind(id).fetch_one(&mut **write).await?))
}

/// With `past`, it is an imported run of that time, and has no say from the start.
pub async fn insert(
    write: &mut Write,
    repository: RepositoryId,
    key: &str,
    about: &About,
    past: Option<Millis>,
) -> Result<LockedRun> {
    let (columns, values, own_ids) = match past {
        Some(_) => {
            sqlx::query(write.locking("SELECT id FROM installation")).execute(&mut **write).await?;
            (
                ", id, retired_at",
                ", (SELECT COALESCE(MIN(id), 0) - 1 FROM runs WHERE id < 0), $13",
                write.with_own_ids(),
            )
        }
        None => Default::default(),
    };
    let insert = sqlx::query_as(sqlx::AssertSqlSafe(format!(
        "INSERT INTO runs (repository_id, request_key, event, pull, branch, title, author, head_sha, base_sha, commit_sha,
                           problems, warnings, created_at, git_ref, last_release, trusted, unapproved, pairing,
                           urgent_until{columns}) {own_ids}
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18,
                 (SELECT MAX(urgent_until) FROM runs WHERE repository_id = $1 AND pull = $4){values}) RETURNING *"
    )))
    .bind(repository)
    .bind(key)
    .bind(about.event)
    .bind(about.pull)
    .bind(plain(&about.branch))
    .bind(plain(&about.title))
    .bind(plain(&about.author))
    .bind(&about.head_sha)
    .bind(&about.base_sha)
    .bind(&about.commit_sha)
    .bind(&about.problems)
    .bind(&about.warnings)
    .bind(past.unwrap_or_else(Millis::now))
    .bind(plain(&about.git_ref))
    .bind(&about.release)
    .bind(Flag::from(about.trusted))
    .bind(&about.unapproved)
    .bind(&about.pairing);
    Ok(LockedRun(insert.fetch_one(&mut **write).await?))
}

impl LockedRun {
    pub async fn mark_cancelled(&mut self, write: &mut Write, reason: &str) -> Result<()> {
        let update = sqlx::query("UPDATE runs SET cancelled = $2 WHERE id = $1").bind(self.id).bind(plain(reason));
        update.execute(&mut **write).await?;
        self.0.cancelled = Some(reason.to_owned());
        Ok(())
    }

    pub async fn set_title(&mut self, write: &mut Write, title: String) -> Result<()> {
        let update = sqlx::query("UPDATE runs SET title = $2 WHERE id = $1").bind(self.id).bind(plain(&title));
        update.execute(&mut **write).await?;
        self.0.about.title = title;
        Ok(())
    }

    pub async fn set_pairing(&mut self, write: &mut Write, pairing: Pairing) -> Result<()> {
        self.0.about.pairing = Json(pairing);
        let update = sqlx::query("UPDATE runs SET pairing = $2 WHERE id = $1").bind(self.id).bind(&self.about.pairing);
        update.execute(&mut **write).await?;
        Ok(())
    }

    /// Makes it a run that is under way again.
    pub async fn reopen(&mut self, write: &mut Write) -> Result<()> {
        let update = sqlx::query("UPDATE runs SET cancelled = NULL, conclusion = NULL, ended_at = NULL WHERE id = $1");
        update.bind(self.id).execute(&mut **write).await?;
        (self.0.cancelled, self.0.conclusion, self.0.ended_at) = (None, None, None);
        Ok(())
    }

    pub async fn set_retired(&mut self, write: &mut Write) -> Result<()> {
        self.0.retired_at.get_or_insert_with(Millis::now);
        let update = sqlx::query("UPDATE runs SET retired_at = $2 WHERE id = $1").bind(self.id).bind(self.retired_at);
        update.execute(&mut **write).await?;
        Ok(())
    }

    /// `good_until` is when the answer has to be worked out again.
    pub async fn record_answer(
        &self,
        write: &mut Write,
        conclusion: Option<Conclusion>,
        excused: bool,
        good_until: Option<Timestamp>,
        waits_for: Option<Wait>,
    ) -> Result<()> {
        let mut ended_at = conclusion.map(|_| self.ended_at.unwrap_or_else(Millis::now));
        if self.id.is_imported() && conclusion.is_some() {
            let select = sqlx::query_scalar(
                "SELECT MAX(ended_at) FROM attempts WHERE job_id IN (SELECT id FROM jobs WHERE run_id = $1)",
            );
            ended_at = select
                .bind(self.id)
                .fetch_one(&mut **write)
                .await
                .map(|last: Option<Millis>| last.or(Some(self.created_at)))?;
        }
        let review_at = good_until.filter(|_| self.retired_at.is_none()).map(Millis::from);
        let waiting_since = waits_for.map(|_| self.waiting_since.unwrap_or_else(Millis::now));
        let update = sqlx::query(
            "UPDATE runs SET conclusion = $2, ended_at = $3, excused = $4, review_at = $5, waits_for = $6,
               waiting_since = $7 WHERE id = $1",
        );
        update
            .bind(self.id)
            .bind(conclusion)
            .bind(ended_at)
            .bind(Flag::from(excused))
            .bind(review_at)
            .bind(waits_for)
            .bind(waiting_since)
            .execute(&mut **write)
            .await?;
        Ok(())
    }
}

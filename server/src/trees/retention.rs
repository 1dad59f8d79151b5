//! How long things are kept, and the expiry of toolchains, artifacts and caches.

use std::time::Duration;

use anyhow::Result;
use lockstep_protocol::{EventKind, JobState, RunId};
use serde::Deserialize;

use crate::Service;
use crate::database::Millis;
use crate::policy::{Pattern, any_matches, patterns};
use crate::runs::{self, About, Run};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    #[serde(with = "humantime_serde")]
    pub pull: Duration,
    #[serde(with = "humantime_serde")]
    pub branch: Duration,
    #[serde(with = "humantime_serde")]
    pub nightly: Duration,
    /// Counted from an entry's last use.
    #[serde(with = "humantime_serde")]
    pub cache: Duration,
    /// Counted from an attempt's end.
    #[serde(with = "humantime_serde")]
    pub logs: Duration,
    /// The record of a pull request's runs, but for the one with which it was merged.
    #[serde(with = "humantime_serde")]
    pub pull_history: Duration,
    /// The record of all other runs.
    #[serde(with = "humantime_serde")]
    pub history: Duration,
    /// The branches and tags that are nightly builds.
    pub nightlies: Vec<Pattern>,
    /// Branches, tags and commits that are kept for good, as every tag is that is not a nightly.
    pub pinned: Vec<Pattern>,
}

impl Default for Retention {
    fn default() -> Self {
        let days = |days: u64| Duration::from_hours(24 * days);
        let (nightlies, pinned) = (patterns(&["nightly*"]), Vec::new());
        let (logs, pull_history, history) = (days(90), days(180), days(730));
        Self {
            pull: days(3),
            branch: days(14),
            nightly: days(90),
            cache: days(7),
            logs,
            pull_history,
            history,
            nightlies,
            pinned,
        }
    }
}

impl Retention {
    /// Counted from the run's end. There is none for what is pinned.
    fn period(&self, run: &About) -> Option<Duration> {
        let is_named_by = |patterns| run.pull.is_none() && any_matches(patterns, &run.branch);
        if is_named_by(&self.pinned) || any_matches(&self.pinned, run.head_sha.as_str()) {
            None
        } else if run.pull.is_some() {
            Some(self.pull)
        } else if is_named_by(&self.nightlies) || run.event == EventKind::Schedule {
            Some(self.nightly)
        } else {
            (!run.git_ref.starts_with("refs/tags/")).then_some(self.branch)
        }
    }
}

/// Marks what has outlived its period as expired. Its files go later, if nothing else has them.
pub(super) async fn expire(service: &Service) -> Result<()> {
    let retention = &service.config.retention;
    let select = sqlx::query_as(
        "SELECT * FROM runs WHERE ended_at < $1 AND id IN (SELECT run_id FROM publications WHERE expired_at IS NULL)",
    );
    let shortest = retention.pull.min(retention.branch).min(retention.nightly);
    let runs: Vec<Run> =
        select.bind(Millis::now().minus(shortest)).fetch_all(&mut *service.database.read().await?).await?;
    let is_due = |run: &&Run| {
        retention.period(&run.about).zip(run.ended_at).is_some_and(|(period, ended)| ended.plus(period) < Millis::now())
    };
    for run in runs.iter().filter(is_due) {
        expire_run(service, run.id).await?;
    }

    let mut write = service.database.write().await?;
    sqlx::query("DELETE FROM caches WHERE used_at < $1")
        .bind(Millis::now().minus(retention.cache))
        .execute(&mut *write)
        .await?;
    write.commit().await
}

async fn expire_run(service: &Service, run: RunId) -> Result<()> {
    let mut write = service.database.write().await?;
    runs::lock(&mut write, run).await?;
    // Borrowing locks these rows too, so the next statement sees every loan.
    sqlx::query(write.locking("SELECT id FROM publications WHERE run_id = $1")).bind(run).execute(&mut *write).await?;
    let update = sqlx::query(
        "UPDATE publications SET expired_at = $2 WHERE run_id = $1 AND expired_at IS NULL AND NOT EXISTS (
             SELECT 1 FROM jobs WHERE state <> $3
             AND (run_id = $1 OR run_id IN (SELECT run_id FROM loans WHERE publication_id = publications.id)))",
    );
    update.bind(run).bind(Millis::now()).bind(JobState::Ended).execute(&mut *write).await?;
    write.commit().await
}

//! A series is one job's tests of one suite on a branch, from run to run. Where its features change, that is noted.

use std::collections::BTreeSet;

use anyhow::Result;
use lockstep_protocol::{EventKind, Place, RepositoryId, RunId, Sha, Stage};
use lockstep_results::Features;
use lockstep_store::Digest;
use sqlx::AssertSqlSafe;

use super::{Step, key};
use crate::Service;
use crate::database::{Connection, Flag, Millis, Packed, ROWS_AT_ONCE, Write, plain, rows};
use crate::queue::Job;
use crate::runs::LockedRun;

/// A job that has not run for this long, while others of its branch have, is taken to be gone.
const ACTIVE_MILLIS: i64 = 30 * 24 * 3_600_000;
const MAX_ACTIVE: i64 = 200;

#[derive(sqlx::FromRow)]
pub struct Series {
    pub id: i64,
    pub job: String,
    pub suite: String,
    pub stage: Stage,
    pub pool: String,
}

impl Series {
    pub fn place(&self) -> Place {
        Place { job: self.job.clone(), suite: self.suite.clone(), stage: self.stage, pool: self.pool.clone() }
    }
}

pub async fn active(connection: &mut Connection, repository: RepositoryId, branch: &str) -> Result<Vec<Series>> {
    let select = sqlx::query_as(
        "SELECT * FROM series WHERE repository_id = $1 AND branch = $2
           AND used_at > (SELECT MAX(used_at) FROM series WHERE repository_id = $1 AND branch = $2) - $3
         ORDER BY job, suite, stage, pool LIMIT $4",
    );
    Ok(select.bind(repository).bind(key(branch)).bind(ACTIVE_MILLIS).bind(MAX_ACTIVE).fetch_all(connection).await?)
}

/// Returns the name under which the step's features can be searched for.
pub(super) async fn enrol_features(service: &Service, step: &Step<'_>) -> Result<Option<String>> {
    let Some(features) = &step.features else { return Ok(None) };
    let features = Vec::from_iter(BTreeSet::from_iter(features.all().into_iter().map(key)));
    let digest = Digest::of(features.join("\n").as_bytes()).to_string()[..32].to_owned();
    let select = sqlx::query("SELECT feature FROM feature_sets WHERE feature_set = $1 LIMIT 1").bind(&digest);
    if !features.is_empty() && select.fetch_optional(&mut *service.database.read().await?).await?.is_none() {
        let mut write = service.database.write().await?;
        for batch in features.chunks(ROWS_AT_ONCE) {
            let sql = format!("INSERT INTO feature_sets VALUES {} ON CONFLICT DO NOTHING", rows(batch.len(), 1, 1));
            let insert = sqlx::query(AssertSqlSafe(sql)).bind(&digest);
            batch.iter().fold(insert, |insert, feature| insert.bind(feature)).execute(&mut *write).await?;
        }
        write.commit().await?;
    }
    Ok(Some(digest))
}

/// Returns the series that a new step belongs to, if it belongs to one.
pub(super) async fn extend(write: &mut Write, run: &LockedRun, job: &Job, step: &Step<'_>) -> Result<Option<i64>> {
    let is_regular = matches!(run.about.event, EventKind::Push | EventKind::Schedule) && !job.is_aside();
    let Some(branch) = run.about.git_ref.strip_prefix("refs/heads/").filter(|_| is_regular) else { return Ok(None) };
    // This also keeps two runs from noting the series' changes at once.
    let upsert = sqlx::query_scalar(
        "INSERT INTO series (repository_id, branch, job, suite, stage, pool, used_at) VALUES ($1, $2, $3, $4, $5, $6, $7)
         ON CONFLICT (repository_id, branch, job, suite, stage, pool) DO UPDATE SET used_at = $7 RETURNING id",
    );
    let upsert = upsert.bind(run.repository_id).bind(key(branch)).bind(plain(&job.check_name)).bind(&step.suite);
    let series = upsert.bind(step.stage).bind(&step.pool).bind(Millis::now()).fetch_one(&mut **write).await?;
    let Some(features) = step.features.clone() else { return Ok(Some(series)) };

    // Runs end out of order, so this one may come between two that have been compared with each other.
    let own = Probed { run_id: run.id, head_sha: run.about.head_sha.clone(), features: Packed(features) };
    let before = neighbour(write, series, run.id, "run_id <= $2 ORDER BY run_id DESC").await?;
    if before.as_ref().is_none_or(|before| before.run_id != run.id) {
        let after = neighbour(write, series, run.id, "run_id > $2 ORDER BY run_id").await?;
        for (old, new) in [before.as_ref().zip(Some(&own)), Some(&own).zip(after.as_ref())].into_iter().flatten() {
            note_changes(write, series, old, new).await?;
        }
    }
    Ok(Some(series))
}

#[derive(sqlx::FromRow)]
pub struct Probed {
    run_id: RunId,
    head_sha: Sha,
    pub features: Packed<Features>,
}

pub async fn newest_features(connection: &mut Connection, series: i64) -> Result<Option<Probed>> {
    neighbour(connection, series, RunId(i64::MAX), "run_id <= $2 ORDER BY run_id DESC").await
}

async fn neighbour(connection: &mut Connection, series: i64, run: RunId, side: &str) -> Result<Option<Probed>> {
    let select = format!(
        "SELECT run_id, head_sha, features FROM test_steps JOIN runs ON runs.id = run_id
         WHERE series_id = $1 AND feature_set IS NOT NULL AND {side} LIMIT 1"
    );
    Ok(sqlx::query_as(AssertSqlSafe(select)).bind(series).bind(run).fetch_optional(connection).await?)
}

async fn note_changes(write: &mut Write, series: i64, old: &Probed, new: &Probed) -> Result<()> {
    let delete = sqlx::query("DELETE FROM feature_changes WHERE run_id = $1 AND series_id = $2");
    delete.bind(new.run_id).bind(series).execute(&mut **write).await?;
    let (had, has) = (old.features.0.all(), new.features.0.all());
    for batch in Vec::from_iter(had.symmetric_difference(&has)).chunks(ROWS_AT_ONCE) {
        let values = rows(batch.len(), 3, 2);
        let sql =
            format!("INSERT INTO feature_changes (run_id, series_id, before_sha, feature, appeared) VALUES {values}");
        let mut insert = sqlx::query(AssertSqlSafe(sql)).bind(new.run_id).bind(series).bind(&old.head_sha);
        for feature in batch {
            insert = insert.bind(key(feature)).bind(Flag::from(has.contains(**feature)));
        }
        insert.execute(&mut **write).await?;
    }
    Ok(())
}

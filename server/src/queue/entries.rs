//! The rows of the jobs that wait for a worker.
//!
//! Whoever hands a job out holds its row and then asks for its run. So a write that has the run never waits for such a
//! row: it leaves it to its holder, who finds out what has become of the job.

use std::time::Duration;

use anyhow::Result;
use lockstep_protocol::{Content, JobId};
use sqlx::AssertSqlSafe;

use super::attempts;
use super::jobs::{self, Job};
use super::order::{self, Entry, Line, SPACED_JOBS, Wishes};
use crate::database::{Connection, Json, Millis, Topic, Write};
use crate::runs::LockedRun;
use crate::{Config, trees};

/// A pull request that is pushed to again, or enters the merge queue, within this time is still urgent.
const URGENT_FOR: Duration = Duration::from_hours(24);

/// Adds the job for each of its pools.
pub(super) async fn insert(
    write: &mut Write,
    config: &Config,
    run: &LockedRun,
    job: &Job,
    is_retry: bool,
) -> Result<()> {
    let earlier = if is_retry { attempts::attempts_of(write, job.id).await? } else { Vec::new() };
    let (now, head_start) = (Millis::now(), config.timing.head_start);
    // A job that was lost has had its wait.
    let rank = order::rank(run.about.event, earlier.first().map_or(now, |first| first.queued_at), head_start);
    let spacing = if is_retry { Duration::ZERO } else { head_start / (2 * SPACED_JOBS) };
    let repository = run.urgent_until.is_none_or(|end| end < now).then_some(run.repository_id);
    let line = Line { repository, needs: job.terms.needs() };
    let (toolchain, publisher) = toolchain_of(write, job).await?.unzip();
    let avoid = earlier.into_iter().map(|attempt| attempt.worker).collect();
    let mut wishes = Wishes { is_exclusive: job.terms.is_exclusive(), toolchain, awaits_publisher: false, avoid };
    for pool in job.pools.iter() {
        wishes.awaits_publisher = publisher.as_ref().is_some_and(|publisher| publisher.pools.contains(pool));
        // What its pull request's earlier runs have had of late counts too, or each push would put it first again.
        let insert = sqlx::query(
            "INSERT INTO queue (pool, job_id, run_id, queued_at, line, wishes, rank) VALUES ($1, $2, $3, $4, $5, $6,
                 $7 + $8 * (SELECT COUNT(*) FROM (
                     SELECT 1 FROM queue WHERE run_id = $3 AND pool = $1
                     UNION ALL SELECT 1 FROM attempts WHERE pool = $1 AND started_at > $10 AND run_id IN (
                         SELECT id FROM runs WHERE repository_id = $11 AND pull = $12 AND retired_at > $10)
                     LIMIT $9) AS ahead))
             ON CONFLICT DO NOTHING",
        );
        let insert = insert.bind(pool).bind(job.id).bind(run.id).bind(now).bind(Json(&line)).bind(Json(&wishes));
        let insert = insert.bind(rank).bind(Millis(0).plus(spacing)).bind(i64::from(SPACED_JOBS));
        insert
            .bind(now.minus(head_start / 2))
            .bind(run.repository_id)
            .bind(run.about.pull)
            .execute(&mut **write)
            .await?;
    }
    write.wake(Topic::Queue);
    Ok(())
}

/// The newest that a job which it needs has published, and that job.
async fn toolchain_of(connection: &mut Connection, job: &Job) -> Result<Option<(lockstep_store::Digest, Job)>> {
    if job.terms.ancestors.is_empty() {
        return Ok(None);
    }
    for (publisher, published) in trees::publications_of(connection, job.run_id).await?.into_iter().rev() {
        if matches!(published.publication.content, Content::Toolchain(_)) {
            let publisher = jobs::get_job(connection, publisher).await?;
            if job.needs(&publisher) {
                return Ok(Some((published.publication.tree, publisher)));
            }
        }
    }
    Ok(None)
}

pub(super) async fn remove(write: &mut Write, job: JobId) -> Result<()> {
    let free = format!("SELECT pool FROM queue WHERE job_id = $1 {}", write.skip_locked());
    let delete = sqlx::query(AssertSqlSafe(format!("DELETE FROM queue WHERE job_id = $1 AND pool IN ({free})")));
    delete.bind(job).execute(&mut **write).await?;
    Ok(())
}

/// Says whether the job still waits, and no other server is handing it out.
pub(super) async fn hold(write: &mut Write, job: JobId, pool: &str) -> Result<bool> {
    let select = format!("SELECT job_id FROM queue WHERE job_id = $1 AND pool = $2 {}", write.skip_locked());
    Ok(sqlx::query(AssertSqlSafe(select)).bind(job).bind(pool).fetch_optional(&mut **write).await?.is_some())
}

/// Puts the run's jobs ahead of all others, those that wait and those to come.
pub async fn hurry(write: &mut Write, run: &LockedRun) -> Result<()> {
    let update = sqlx::query("UPDATE runs SET urgent_until = $2 WHERE id = $1").bind(run.id);
    update.bind(Millis::now().plus(URGENT_FOR)).execute(&mut **write).await?;
    let select = format!("SELECT job_id, pool, line FROM queue WHERE run_id = $1 {}", write.skip_locked());
    let waiting: Vec<(JobId, String, Json<Line>)> =
        sqlx::query_as(AssertSqlSafe(select)).bind(run.id).fetch_all(&mut **write).await?;
    for (job, pool, Json(line)) in waiting {
        let update = sqlx::query("UPDATE queue SET line = $3 WHERE job_id = $1 AND pool = $2").bind(job).bind(pool);
        update.bind(Json(Line { repository: None, ..line })).execute(&mut **write).await?;
    }
    Ok(())
}

/// One step in the index for each, however long they are.
pub(super) async fn lines(connection: &mut Connection, pool: &str) -> Result<Vec<Line>> {
    let select = sqlx::query_scalar(
        "WITH RECURSIVE lines (found) AS (
             SELECT MIN(line) FROM queue WHERE pool = $1
             UNION ALL SELECT (SELECT MIN(line) FROM queue WHERE pool = $1 AND line > found) FROM lines WHERE found IS NOT NULL)
         SELECT found FROM lines WHERE found IS NOT NULL",
    );
    Ok(select.bind(pool).fetch_all(connection).await?.into_iter().map(|Json(line)| line).collect())
}

pub(super) async fn head(connection: &mut Connection, pool: &str, line: &Line, count: usize) -> Result<Vec<Entry>> {
    let select = sqlx::query_as("SELECT * FROM queue WHERE pool = $1 AND line = $2 ORDER BY rank, job_id LIMIT $3");
    Ok(select.bind(pool).bind(Json(line)).bind(i64::try_from(count)?).fetch_all(connection).await?)
}

/// The first few, in the order in which workers that can take anything would get them.
pub async fn front(connection: &mut Connection, pool: &str, count: usize) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for line in lines(connection, pool).await? {
        entries.extend(head(connection, pool, &line, count).await?);
    }
    Ok(order::in_order(entries, None).into_iter().take(count).collect())
}

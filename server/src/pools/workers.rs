//! What is known of each worker, and which of them may have a job.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use lockstep_protocol::{Claim, JobConclusion, LONGEST_WAIT, Report, SickNote, machine_of};
use lockstep_results::Device;
use serde::{Deserialize, Serialize};

use super::trends;
use crate::Config;
use crate::database::{Binds, Connection, Database, Json, Millis, Write};
use crate::http::{HttpError, HttpResult};
use crate::queue::{Attempt, Job};
use crate::runs::Run;

const MAX_NAME_BYTES: usize = 110;
/// One loss may be the job's doing, or bad luck.
const LOSSES_FOR_QUARANTINE: i64 = 2;
const MAX_DOUBLINGS: i64 = 6;

/// The condition that a row of `workers` is the slot that `name` is, or one of the machine that it is.
pub(super) fn is_named(name: &str) -> String {
    format!("(name = {name} OR SUBSTR(name, 1, LENGTH({name}) + 1) = {name} || '/')")
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Machine {
    pub image: Option<String>,
    pub devices: Vec<Device>,
}

fn check_name(worker: &str) -> HttpResult<()> {
    if (1..=MAX_NAME_BYTES).contains(&worker.len()) && !worker.contains(char::is_control) {
        return Ok(());
    }
    Err(HttpError::bad_request(format!("a worker's `name` has 1 to {MAX_NAME_BYTES} bytes, and no control characters")))
}

/// Most claims find all of it on record, and need not wait for a write.
pub async fn note_claim(database: &Database, pool: &str, claim: &Claim) -> HttpResult<()> {
    check_name(&claim.worker)?;
    let about = |sql: &'static str, time: Millis| {
        sqlx::query(sql)
            .bind(pool)
            .bind(&claim.worker)
            .bind(time)
            .bind(Json(&claim.features))
            .bind(Json(&claim.profile))
    };
    let select = "SELECT seen_at FROM workers WHERE pool = $1 AND name = $2 AND seen_at > $3
        AND features = $4 AND profile = $5 AND sickness IS NULL AND is_gone = 0";
    if about(select, Millis::now().minus(LONGEST_WAIT)).fetch_optional(&mut *database.read().await?).await?.is_some() {
        return Ok(());
    }
    let mut write = database.write().await?;
    let upsert = "INSERT INTO workers (pool, name, seen_at, features, profile) VALUES ($1, $2, $3, $4, $5)
        ON CONFLICT (pool, name) DO UPDATE SET seen_at = $3, features = $4, profile = $5, sickness = NULL, is_gone = 0";
    about(upsert, Millis::now()).execute(&mut *write).await?;
    Ok(write.commit().await?)
}

pub(super) async fn note_sickness(database: &Database, pool: &str, note: &SickNote) -> HttpResult<()> {
    check_name(&note.worker)?;
    let is_news = !is_sick(database, pool, &note.worker).await?;
    let mut write = database.write().await?;
    let upsert = sqlx::query(
        "INSERT INTO workers (pool, name, seen_at, sickness) VALUES ($1, $2, $3, $4)
         ON CONFLICT (pool, name) DO UPDATE SET seen_at = $3, sickness = $4, is_gone = 0",
    );
    upsert.bind(pool).bind(&note.worker).bind(Millis::now()).bind(Json(&note.sickness)).execute(&mut *write).await?;
    // A job may have been waiting for this worker rather than return to another.
    write.wake(crate::database::Topic::Queue);
    write.commit().await?;
    if is_news {
        tracing::warn!(pool, worker = note.worker, "a worker is quarantined: {}", note.sickness.cause);
    }
    Ok(())
}

pub(super) async fn is_sick(database: &Database, pool: &str, worker: &str) -> Result<bool> {
    let select = sqlx::query("SELECT name FROM workers WHERE pool = $1 AND name = $2 AND sickness IS NOT NULL");
    Ok(select.bind(pool).bind(worker).fetch_optional(&mut *database.read().await?).await?.is_some())
}

/// One wait may have gone unrecorded, and another be under way.
pub fn lately() -> Millis {
    Millis::now().minus(LONGEST_WAIT * 3)
}

/// The slots and machines that get no job now. The empty name stands for all.
pub async fn barred(connection: &mut Connection, pool: &str) -> Result<HashSet<String>> {
    let select = sqlx::query_as(
        "SELECT worker, CAST(0 AS BIGINT) FROM holds WHERE pool = $1
         UNION ALL SELECT name, 0 FROM workers WHERE pool = $1 AND quarantined_until > $2
         UNION ALL SELECT worker, 1 FROM attempts WHERE is_alone = 1 AND expires_at IS NOT NULL AND pool || '' = $1",
    );
    let rows: Vec<(String, i64)> = select.bind(pool).bind(Millis::now()).fetch_all(connection).await?;
    Ok(rows
        .into_iter()
        .map(|(name, is_whole)| if is_whole == 1 { machine_of(&name).to_owned() } else { name })
        .collect())
}

/// Up to `limit` workers that are in service and have those features, whether or not they are busy.
pub async fn takers(
    connection: &mut Connection,
    pools: &[&str],
    needs: &BTreeSet<String>,
    except: &[String],
    limit: usize,
) -> Result<Vec<String>> {
    let mut binds = Binds::default();
    let pools = Vec::from_iter(pools.iter().map(|pool| binds.text(pool))).join(", ");
    let mut others: String = except.iter().map(|name| format!(" AND name <> {}", binds.text(name))).collect();
    others.extend(
        needs.iter().map(|need| format!(" AND {}", binds.holds("features", &serde_json::json!(need).to_string()))),
    );
    let select = format!(
        "SELECT name FROM workers WHERE pool IN ({pools}) {others}
             AND is_gone = 0 AND sickness IS NULL AND COALESCE(quarantined_until, 0) <= {}
             AND (seen_at > {} OR name IN (SELECT worker FROM attempts WHERE expires_at > 0))
             AND NOT EXISTS (SELECT 1 FROM holds WHERE holds.pool = workers.pool AND (worker = '' OR {}))
         LIMIT {limit}",
        Millis::now().0,
        lately().0,
        is_named("worker")
    );
    Ok(binds.rows(connection, select).await?.into_iter().map(|(name,)| name).collect())
}

/// These rows are shared among runs, so call it last before the commit.
pub async fn note_report(write: &mut Write, run: &Run, job: &Job, attempt: &Attempt, report: &Report) -> Result<()> {
    let tested = report.tests.iter().max_by_key(|test| test.results.devices.len()).filter(|_| run.about.trusted);
    let machine =
        tested.map(|test| Machine { image: Some(test.linking.image.clone()), devices: test.results.devices.clone() });
    let update = sqlx::query(
        "UPDATE workers SET seen_at = $3, losses = 0, last_loss = NULL, quarantined_until = NULL, machine = COALESCE($4, machine),
           repository_id = COALESCE($5, repository_id)
         WHERE pool = $1 AND name = $2",
    );
    let update = update.bind(&attempt.pool).bind(&attempt.worker).bind(Millis::now());
    update.bind(machine.map(Json)).bind(tested.map(|_| run.repository_id)).execute(&mut **write).await?;
    if job.conclusion != Some(JobConclusion::Cancelled) && !job.is_aside() {
        trends::add(write, run, attempt, job.conclusion == Some(JobConclusion::Success)).await?;
    }
    Ok(())
}

/// A worker that loses one job after another is kept from the next, for twice as long each time.
pub async fn note_loss(write: &mut Write, config: &Config, attempt: &Attempt, was_silent: bool) -> Result<()> {
    let update = sqlx::query_scalar(
        "UPDATE workers SET last_loss = $3, is_gone = CASE WHEN seen_at <= $5 THEN 1 ELSE is_gone END,
             losses = losses + 1 - (SELECT COUNT(*) FROM attempts WHERE id = last_loss AND job_id = $4)
         WHERE pool = $1 AND name = $2 RETURNING losses",
    );
    let update = update.bind(&attempt.pool).bind(&attempt.worker).bind(attempt.id).bind(attempt.job_id);
    let losses: Option<i64> =
        update.bind(was_silent.then_some(attempt.started_at)).fetch_optional(&mut **write).await?;
    if let Some(beyond @ 0..) = losses.map(|losses| losses - LOSSES_FOR_QUARANTINE) {
        let until = Millis::now().plus(config.timing.quarantine.saturating_mul(1 << beyond.min(MAX_DOUBLINGS)));
        let update = sqlx::query("UPDATE workers SET quarantined_until = $3 WHERE pool = $1 AND name = $2");
        update.bind(&attempt.pool).bind(&attempt.worker).bind(until).execute(&mut **write).await?;
        tracing::warn!(
            pool = attempt.pool,
            worker = attempt.worker,
            "a worker is quarantined: it has lost several jobs in a row"
        );
    }
    Ok(())
}

//! Whether a pool has a worker. One is either asking for a job or running one.

use anyhow::{Result, bail};
use jiff::Timestamp;
use lockstep_protocol::LONGEST_WAIT;

use crate::database::{Database, Millis, plain};

async fn last_visit(database: &Database, pool: &str) -> Result<Option<(String, Millis)>> {
    let select = sqlx::query_as("SELECT worker, asked_at FROM pool_visits WHERE pool = $1").bind(pool);
    Ok(select.fetch_optional(&mut *database.read().await?).await?)
}

/// Most claims find a recent one on record, and need not wait for a write.
pub async fn note_worker(database: &Database, pool: &str, worker: &str) -> Result<()> {
    if last_visit(database, pool).await?.is_some_and(|(_, at)| at > Millis::now().minus(LONGEST_WAIT)) {
        return Ok(());
    }
    let mut write = database.write().await?;
    let upsert = sqlx::query(
        "INSERT INTO pool_visits (pool, worker, asked_at) VALUES ($1, $2, $3)
         ON CONFLICT (pool) DO UPDATE SET worker = $2, asked_at = $3",
    );
    upsert.bind(pool).bind(plain(worker)).bind(Millis::now()).execute(&mut *write).await?;
    write.commit().await
}

pub(super) async fn examine(database: &Database, pool: &str) -> Result<String> {
    let select = sqlx::query_scalar("SELECT worker FROM attempts WHERE pool = $1 AND expires_at > $2 LIMIT 1");
    let select = select.bind(pool).bind(Millis::now());
    let busy: Option<String> = select.fetch_optional(&mut *database.read().await?).await?;
    let remedy = "start `lockstep worker` with this pool's token";
    match (busy, last_visit(database, pool).await?) {
        (Some(worker), _) => Ok(format!("{worker:?} is running a job")),
        // One wait may have gone unrecorded, and another be under way.
        (None, Some((worker, at))) if at > Millis::now().minus(LONGEST_WAIT * 3) => {
            Ok(format!("{worker:?} has just asked for a job"))
        }
        (None, Some((worker, at))) => {
            bail!("no worker has asked for a job since {worker:?} did at {:.0}; {remedy}", Timestamp::from(at))
        }
        (None, None) => bail!("no worker has ever asked for a job; {remedy}"),
    }
}

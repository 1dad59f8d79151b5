//! Whether a pool has a worker. One is either asking for a job or running one.

use anyhow::{Result, bail};
use jiff::Timestamp;

use crate::database::{Database, Millis};
use crate::pools::lately;

async fn last_visit(database: &Database, pool: &str) -> Result<Option<(String, Millis)>> {
    let select = sqlx::query_as("SELECT name, seen_at FROM workers WHERE pool = $1 ORDER BY seen_at DESC LIMIT 1");
    Ok(select.bind(pool).fetch_optional(&mut *database.read().await?).await?)
}

pub(super) async fn examine(database: &Database, pool: &str) -> Result<String> {
    let select = sqlx::query_scalar("SELECT worker FROM attempts WHERE pool = $1 AND expires_at > $2 LIMIT 1");
    let select = select.bind(pool).bind(Millis::now());
    let busy: Option<String> = select.fetch_optional(&mut *database.read().await?).await?;
    let remedy = "start `lockstep worker` with this pool's token";
    match (busy, last_visit(database, pool).await?) {
        (Some(worker), _) => Ok(format!("{worker:?} is running a job")),
        (None, Some((worker, at))) if at > lately() => Ok(format!("{worker:?} has just asked for a job")),
        (None, Some((worker, at))) => {
            bail!("no worker has asked for a job since {worker:?} did at {:.0}; {remedy}", Timestamp::from(at))
        }
        (None, None) => bail!("no worker has ever asked for a job; {remedy}"),
    }
}

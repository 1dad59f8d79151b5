//! Pools as people see and steer them, and what is noted of workers and jobs for that.

mod holds;
mod status;
mod trends;

use anyhow::Result;
use lockstep_protocol::{JobConclusion, LONGEST_WAIT, Operate, PoolsQuery, Report, TrendsQuery};
use lockstep_results::Device;
use serde::{Deserialize, Serialize};

pub use trends::HOURS_KEPT;

use crate::database::{Database, Json, Millis, Write, plain};
use crate::http::Routes;
use crate::queue::{Attempt, Job};
use crate::runs::Run;

pub fn routes() -> Routes {
    Routes::new().answer::<PoolsQuery>().answer::<Operate>().answer::<TrendsQuery>()
}

#[derive(Default, Serialize, Deserialize)]
struct Machine {
    image: Option<String>,
    devices: Vec<Device>,
}

/// Most claims find a recent one on record, and need not wait for a write.
pub async fn note_worker(database: &Database, pool: &str, worker: &str) -> Result<()> {
    let select = sqlx::query("SELECT seen_at FROM workers WHERE pool = $1 AND name = $2 AND seen_at > $3");
    let select = select.bind(pool).bind(plain(worker)).bind(Millis::now().minus(LONGEST_WAIT));
    if select.fetch_optional(&mut *database.read().await?).await?.is_some() {
        return Ok(());
    }
    let mut write = database.write().await?;
    let upsert = sqlx::query(
        "INSERT INTO workers (pool, name, seen_at) VALUES ($1, $2, $3) ON CONFLICT (pool, name) DO UPDATE SET seen_at = $3",
    );
    upsert.bind(pool).bind(plain(worker)).bind(Millis::now()).execute(&mut *write).await?;
    write.commit().await
}

/// One wait may have gone unrecorded, and another be under way.
pub fn has_been_seen_lately(seen_at: Millis) -> bool {
    seen_at > Millis::now().minus(LONGEST_WAIT * 3)
}

/// These rows are shared among runs, so call it last before the commit.
pub async fn note_report(write: &mut Write, run: &Run, job: &Job, attempt: &Attempt, report: &Report) -> Result<()> {
    let tested = report.tests.iter().max_by_key(|test| test.results.devices.len()).filter(|_| run.about.trusted);
    let machine =
        tested.map(|test| Machine { image: Some(test.linking.image.clone()), devices: test.results.devices.clone() });
    let update = sqlx::query(
        "UPDATE workers SET seen_at = $3, losses = 0, last_loss = NULL, machine = COALESCE($4, machine),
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

pub async fn note_loss(write: &mut Write, attempt: &Attempt) -> Result<()> {
    let update = sqlx::query("UPDATE workers SET losses = losses + 1, last_loss = $3 WHERE pool = $1 AND name = $2");
    update.bind(&attempt.pool).bind(&attempt.worker).bind(attempt.id).execute(&mut **write).await?;
    Ok(())
}

//! Webhooks: verified, stored and answered at once, then processed in each repository's order.

mod clicks;
mod depends_on;
mod dispatch;
mod pairing;
mod pulls;
mod receive;
mod recovery;

use std::sync::Arc;

use anyhow::Result;
use lockstep_protocol::{RepositoryId, Secret};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use receive::routes;
pub use recovery::recover;

use crate::database::{Millis, Packed, Topic, Write, pack, plain};
use crate::github::GithubError;
use crate::{Service, lanes, repositories};

/// How often a delivery is tried, unless the cause is that GitHub is down or throttles: that is waited out.
const TRIES: i64 = 10;

/// The event of a delivery that is the server's own. GitHub has none of that name, so no webhook is stored under it.
const REMINDER: &str = "reminder";

#[derive(Serialize, Deserialize)]
struct Reminder {
    repository: RepositoryId,
    pull: i64,
    /// It gets a new run even if it has one.
    anew: bool,
}

#[derive(sqlx::FromRow)]
struct Delivery {
    id: i64,
    guid: String,
    event: String,
    payload: Packed<Value>,
    received_at: Millis,
    tries: i64,
}

pub async fn process(service: Arc<Service>) {
    let pending = "SELECT lane, MIN(due_at) FROM deliveries WHERE due_at IS NOT NULL GROUP BY lane";
    lanes::run(service, Topic::Inbox, pending, process_next).await;
}

/// Has a pull request looked at, in its turn among its repository's webhooks.
async fn remind(service: &Service, repository: RepositoryId, pull: i64) -> Result<()> {
    let mut write = service.database.write().await?;
    add_reminder(&mut write, repository, pull, false).await?;
    write.commit().await
}

pub async fn add_reminder(write: &mut Write, repository: RepositoryId, pull: i64, anew: bool) -> Result<()> {
    let lane = repositories::get(write, repository).await?.github_id();
    // Of two that wait, at least one has not been begun.
    let insert = sqlx::query(
        "INSERT INTO deliveries (guid, event, lane, payload, received_at, due_at) SELECT $1, $2, $3, $4, $5, $5
         WHERE (SELECT COUNT(*) FROM deliveries WHERE lane = $3 AND due_at IS NOT NULL AND event = $2 AND payload = $4) < 2",
    );
    let insert = insert.bind(Secret::random().expose().to_owned()).bind(REMINDER).bind(lane);
    insert.bind(pack(&Reminder { repository, pull, anew })?).bind(Millis::now()).execute(&mut **write).await?;
    write.wake(Topic::Inbox);
    Ok(())
}

async fn process_next(service: Arc<Service>, lane: i64) -> Result<bool> {
    let next = sqlx::query_as("SELECT * FROM deliveries WHERE lane = $1 AND due_at <= $2 ORDER BY id LIMIT 1");
    let next = next.bind(lane).bind(Millis::now()).fetch_optional(&mut *service.database.read().await?).await?;
    let Some(delivery): Option<Delivery> = next else { return Ok(false) };

    let error = dispatch::act_on(&service, &delivery).await.err();
    let backoff = service.config.timing.retry_pause(delivery.tries);
    let pause = error.as_ref().and_then(|error| match GithubError::of(error) {
        Some(GithubError::Throttled(pause)) => Some(*pause),
        Some(GithubError::Unavailable { .. }) => Some(backoff),
        _ => (delivery.tries + 1 < TRIES).then_some(backoff),
    });
    let (guid, event) = (&delivery.guid, &delivery.event);
    match (&error, pause) {
        (None, _) => {}
        (Some(error), Some(pause)) => tracing::warn!(guid, event, "a webhook waits for {pause:?}: {error:#}"),
        (Some(error), None) => tracing::error!(guid, event, "gave up on a webhook; redeliver it to retry: {error:#}"),
    }

    let mut write = service.database.write().await?;
    sqlx::query("UPDATE deliveries SET due_at = $2, error = $3, tries = tries + 1 WHERE id = $1")
        .bind(delivery.id)
        .bind(pause.map(|pause| Millis::now().plus(pause)))
        .bind(error.map(|error| plain(&format!("{error:#}"))))
        .execute(&mut *write)
        .await?;
    if event == REMINDER && pause.is_none() {
        sqlx::query("DELETE FROM deliveries WHERE id = $1").bind(delivery.id).execute(&mut *write).await?;
    }
    write.commit().await?;
    Ok(true)
}

//! Webhooks: verified, stored and answered at once, then processed in each repository's order.

mod dispatch;
mod receive;

use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;

pub use receive::routes;

use crate::database::{Millis, Packed, Topic, plain};
use crate::github::GithubError;
use crate::{Service, lanes};

/// How often a delivery is tried, unless the cause is that GitHub is down or throttles: that is waited out.
const TRIES: i64 = 10;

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
    write.commit().await?;
    Ok(true)
}

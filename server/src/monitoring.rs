//! What load balancers, autoscalers and Prometheus ask. The figures are the installation's, whichever server gives them.

use std::collections::HashMap;
use std::fmt::Write;
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;

use crate::database::{Binds, Millis};
use crate::http::{HttpError, HttpResult, Routes, Shared};
use crate::{Service, pools, trees};

const PATIENCE: Duration = Duration::from_secs(2);

pub fn routes() -> Routes {
    Routes::new().route("/healthz", get(health)).route("/readyz", get(readiness)).route("/metrics", get(metrics))
}

async fn require<T>(part: &str, check: impl Future<Output = anyhow::Result<T>>) -> HttpResult<()> {
    match tokio::time::timeout(PATIENCE, check).await.map_err(Into::into).flatten() {
        Ok(_) => Ok(()),
        Err(error) => {
            tracing::warn!("the {part} does not answer: {error:#}");
            Err(HttpError::new(StatusCode::SERVICE_UNAVAILABLE, format!("the {part} does not answer")))
        }
    }
}

async fn require_database(service: &Service) -> HttpResult<()> {
    require("database", async { Ok(sqlx::query("SELECT 1").execute(&mut *service.database.read().await?).await?) })
        .await
}

async fn health(State(service): Shared) -> HttpResult<&'static str> {
    require_database(&service).await.map(|()| "ok\n")
}

async fn readiness(State(service): Shared) -> HttpResult<&'static str> {
    tokio::try_join!(require_database(&service), require("store", trees::try_store(&service.depot))).map(|_| "ok\n")
}

async fn metrics(State(service): Shared) -> HttpResult<String> {
    let (connection, mut text) = (&mut *service.database.read().await?, String::new());
    let (now, lately) = (Millis::now().0, pools::lately().0);
    let is_sick = format!("(sickness IS NOT NULL OR COALESCE(quarantined_until, 0) > {now})");
    let is_up =
        format!("(is_gone = 0 AND seen_at > {lately} OR name IN (SELECT worker FROM attempts WHERE expires_at > 0))");
    let age = |column: &str| format!("COALESCE(({now} - MIN({column})) / 1000, 0)");
    for (name, help, figure, source) in [
        ("jobs_queued", "Jobs that wait for the pool", "COUNT(*)", "queue"),
        ("queue_oldest_seconds", "How long the oldest of those has waited", &age("queued_at"), "queue"),
        (
            "jobs_running",
            "Jobs that run on the pool",
            "COUNT(*)",
            "(SELECT pool FROM attempts WHERE expires_at > 0 LIMIT 1000000) AS running",
        ),
        (
            "workers",
            "Slots that are busy or have asked for a job lately",
            "COUNT(*)",
            &format!("workers WHERE {is_up}"),
        ),
        (
            "workers_quarantined",
            "Those of them that get no job",
            "COUNT(*)",
            &format!("workers WHERE {is_up} AND {is_sick}"),
        ),
        ("holds", "Pauses and drains, of the pool or of its workers", "COUNT(*)", "holds"),
    ] {
        let select = format!("SELECT pool, {figure} FROM {source} GROUP BY pool");
        let figures: HashMap<String, i64> = Binds::default().rows(connection, select).await?.into_iter().collect();
        writeln!(text, "# HELP lockstep_{name} {help}\n# TYPE lockstep_{name} gauge")?;
        for pool in service.config.pools.keys() {
            writeln!(text, "lockstep_{name}{{pool={pool:?}}} {}", figures.get(pool).unwrap_or(&0))?;
        }
    }
    for (name, help, figure, source) in [
        ("webhooks_pending", "Webhooks that are stored and not yet acted on", "COUNT(*)", "deliveries"),
        ("webhooks_oldest_seconds", "How long the oldest of those has waited", &age("received_at"), "deliveries"),
        ("github_updates_pending", "Checks and comments that GitHub has yet to be sent", "COUNT(*)", "outbox"),
    ] {
        let select = format!("SELECT {figure} AS n FROM {source} WHERE due_at IS NOT NULL");
        let figure: i64 = Binds::default().numbers(connection, &select).await?.iter().sum();
        writeln!(text, "# HELP lockstep_{name} {help}\n# TYPE lockstep_{name} gauge\nlockstep_{name} {figure}")?;
    }
    Ok(text)
}

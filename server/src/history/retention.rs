//! Keeps the database bounded. `decisions` and `audit` are never touched.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use crate::Service;
use crate::database::{Binds, Millis, list};
use crate::pools::HOURS_KEPT;

/// GitHub delivers a webhook again for three days at most.
const DELIVERIES_KEPT: Duration = Duration::from_hours(14 * 24);
const SILENT_WORKERS_KEPT: Duration = Duration::from_hours(3 * 24);

/// Few enough rows that a write of them keeps no job waiting.
const BATCH: usize = 20;

pub async fn prune(service: Arc<Service>) {
    loop {
        match prune_once(&service).await {
            Ok((0, 0)) => {}
            Ok((logs, runs)) => tracing::info!(logs, runs, "dropped what had outlived its retention"),
            Err(error) => tracing::error!("cannot drop what has outlived its retention: {error:#}"),
        }
        tokio::time::sleep(service.config.timing.collect).await;
    }
}

async fn prune_once(service: &Service) -> Result<(usize, usize)> {
    let (retention, now) = (&service.config.retention, Millis::now());
    let ago = |period| now.minus(period).0;
    let (history, pull_history) = (ago(retention.history), ago(retention.pull_history));

    let logs = format!("attempts WHERE log_kept = 1 AND ended_at < {}", ago(retention.logs));
    let drop_logs =
        ["DELETE FROM log_chunks WHERE attempt_id IN (?)", "UPDATE attempts SET log_kept = 0 WHERE id IN (?)"];
    let logs = in_batches(service, &logs, BATCH, &drop_logs).await?;

    // What stays for good: a tag's runs, a branch's last, an open pull request's, one that a decision let through or
    // that an open waiver was made on, and one whose toolchain is still stored.
    let runs = format!(
        "runs WHERE created_at < {} AND CASE WHEN ended_at < CASE
             WHEN pull IS NULL OR EXISTS (SELECT 1 FROM merges WHERE run_id = runs.id) THEN {history} ELSE {pull_history} END
           AND git_ref NOT LIKE 'refs/tags/%'
           AND (pull IS NOT NULL OR EXISTS (SELECT 1 FROM runs AS later
                WHERE later.repository_id = runs.repository_id AND later.git_ref = runs.git_ref AND later.id > runs.id))
           AND (event <> 'pull_request' OR retired_at IS NOT NULL)
           AND NOT (excused = 1 AND EXISTS (SELECT 1 FROM merges WHERE run_id = runs.id))
           AND NOT EXISTS (SELECT 1 FROM decisions
                WHERE decisions.repository_id = runs.repository_id AND shared_until > {} AND run_id = runs.id)
           AND NOT EXISTS (SELECT 1 FROM publications WHERE run_id = runs.id AND expired_at IS NULL)
           AND NOT EXISTS (SELECT 1 FROM jobs WHERE run_id = runs.id AND state <> 'ended')
         THEN 1 END = 1",
        history.max(pull_history),
        now.0
    );
    let runs = in_batches(service, &runs, BATCH, &["DELETE FROM runs WHERE id IN (?)"]).await?;

    let deliveries = format!("deliveries WHERE received_at < {} AND due_at IS NULL", ago(DELIVERIES_KEPT));
    in_batches(service, &deliveries, 50 * BATCH, &["DELETE FROM deliveries WHERE id IN (?)"]).await?;
    let posted = format!("outbox WHERE touched_at < {} AND due_at IS NULL", history.min(pull_history));
    in_batches(service, &posted, 50 * BATCH, &["DELETE FROM outbox WHERE id IN (?) AND due_at IS NULL"]).await?;

    let mut write = service.database.write().await?;
    let leftovers = format!(
        "DELETE FROM pushes WHERE created_at < {pull_history} AND NOT EXISTS (
           SELECT 1 FROM runs WHERE runs.repository_id = pushes.repository_id AND runs.pull = pushes.pull);
         DELETE FROM series WHERE NOT EXISTS (SELECT 1 FROM test_steps WHERE series_id = series.id) AND used_at < {history};
         DELETE FROM pool_totals WHERE start + span < {history} OR (span = 3600000 AND start < {});
         DELETE FROM passes WHERE expires_at < {};
         DELETE FROM records WHERE created_at < {};
         DELETE FROM workers WHERE seen_at < {} AND NOT EXISTS (
           SELECT 1 FROM holds WHERE holds.pool = workers.pool AND holds.worker = workers.name)",
        ago(HOURS_KEPT),
        now.0,
        ago(retention.branch.max(retention.pull)),
        ago(SILENT_WORKERS_KEPT)
    );
    sqlx::raw_sql(sqlx::AssertSqlSafe(leftovers)).execute(&mut *write).await?;
    if runs > 0 {
        let unused = "DELETE FROM feature_sets WHERE NOT EXISTS (
           SELECT 1 FROM test_steps WHERE test_steps.feature_set = feature_sets.feature_set)";
        sqlx::query(unused).execute(&mut *write).await?;
    }
    write.commit().await.map(|()| (logs, runs))
}

/// Runs `statements` on the rows of `source`, a table and a condition, with their ids for `?`. Returns how many there were.
async fn in_batches(service: &Service, source: &str, size: usize, statements: &[&str]) -> Result<usize> {
    let binds = Binds::default();
    let due = binds.numbers(&mut *service.database.read().await?, &format!("SELECT id AS n FROM {source}")).await?;
    for batch in due.chunks(size) {
        // One of them may have been run again since.
        let mut write = service.database.write().await?;
        let (table, condition) = source.split_once(" WHERE ").unwrap_or_default();
        let still = format!(
            "SELECT id AS n FROM {table} WHERE id IN ({}) AND CASE WHEN {condition} THEN 1 END = 1",
            list(batch.to_vec())
        );
        let ids = list(binds.numbers(&mut write, &still).await?);
        for statement in statements {
            sqlx::raw_sql(sqlx::AssertSqlSafe(statement.replace('?', &ids))).execute(&mut *write).await?;
        }
        write.commit().await?;
    }
    Ok(due.len())
}

//! `schedule`. The times are those in the default branch's workflows, and each starts a run of that branch's tip.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use jiff::Timestamp;
use lockstep_protocol::RepositoryId;
use lockstep_workflow::Cron;

use super::{Cause, plan, start};
use crate::database::{Json, Millis, Topic};
use crate::repositories::{self, Repository};
use crate::{Service, lanes};

pub(super) async fn set_schedule(service: &Service, repository: &Repository, mut wanted: BTreeSet<Cron>) -> Result<()> {
    let select = sqlx::query_scalar("SELECT cron FROM schedules WHERE repository_id = $1").bind(repository.id);
    let known: Vec<Json<Cron>> = select.fetch_all(&mut *service.database.read().await?).await?;
    let dropped: Vec<_> = known.iter().filter(|cron| !wanted.remove(cron)).collect();
    // A local run's history has no clock.
    if (dropped.is_empty() && wanted.is_empty()) || repository.installation.is_none() {
        return Ok(());
    }
    let mut write = service.database.write().await?;
    for cron in dropped {
        let delete = sqlx::query("DELETE FROM schedules WHERE repository_id = $1 AND cron = $2");
        delete.bind(repository.id).bind(cron).execute(&mut *write).await?;
    }
    for cron in wanted {
        let Some(time) = next(&cron)? else { continue };
        let insert = sqlx::query(
            "INSERT INTO schedules (repository_id, cron, time, due_at) VALUES ($1, $2, $3, $3) ON CONFLICT DO NOTHING",
        );
        insert.bind(repository.id).bind(Json(cron)).bind(time).execute(&mut *write).await?;
    }
    write.wake(Topic::Clock);
    write.commit().await
}

pub async fn keep_time(service: Arc<Service>) {
    let pending =
        "SELECT repository_id, MIN(due_at) FROM schedules JOIN repositories ON id = repository_id WHERE detached = 0
                   GROUP BY repository_id";
    lanes::run(service, Topic::Clock, pending, strike).await;
}

/// Times that passed while the server was down start one run between them.
async fn strike(service: Arc<Service>, repository: i64) -> Result<bool> {
    let mut connection = service.database.read().await?;
    let repository = repositories::get(&mut connection, RepositoryId(repository)).await?;
    let select = sqlx::query_as("SELECT cron, time FROM schedules WHERE repository_id = $1 AND due_at <= $2 LIMIT 1");
    let due: Option<(Json<Cron>, Millis)> =
        select.bind(repository.id).bind(Millis::now()).fetch_optional(&mut *connection).await?;
    drop(connection);
    let Some((Json(cron), time)) = due else { return Ok(false) };

    let started = async {
        let key = serde_json::json!(["schedule", repository.id, cron, Timestamp::from(time)]).to_string();
        let (branch, cause) =
            (format!("refs/heads/{}", repository.default_branch), Cause::Schedule(Some(cron.clone())));
        plan(&service, &start::request(&service, &repository, key, "lockstep", &branch, cause).await?).await
    };
    let (time, due_at) = match started.await {
        Ok(_) => next(&cron)?.map_or_else(|| (time, Timestamp::MAX.into()), |next| (next, next)),
        Err(error) => {
            tracing::warn!(repository.name, cron.expression, "cannot start a scheduled run yet: {error:#}");
            (time, Millis::now().plus(service.config.timing.last_retry))
        }
    };
    let mut write = service.database.write().await?;
    let update = sqlx::query("UPDATE schedules SET time = $3, due_at = $4 WHERE repository_id = $1 AND cron = $2");
    update.bind(repository.id).bind(Json(cron)).bind(time).bind(due_at).execute(&mut *write).await?;
    write.commit().await.map(|()| true)
}

fn next(cron: &Cron) -> Result<Option<Millis>> {
    Ok(cron.next(Timestamp::now()).map_err(|cause| anyhow!(cause))?.map(Millis::from))
}

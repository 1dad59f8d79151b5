//! Pausing, draining and releasing a pool or one of its workers.

use anyhow::Result;
use axum::http::StatusCode;
use lockstep_protocol::{Act, AuditEntry, Operate, machine_of};
use sqlx::AssertSqlSafe;

use super::workers::is_named;

use crate::Service;
use crate::access::tokens::Scope;
use crate::access::{Person, Role, Viewer};
use crate::audit::{self, Deed};
use crate::database::{Millis, Topic, Write, plain};
use crate::http::{Answer, HttpError, HttpResult};
use crate::queue::{self, Attempt};
use crate::repositories;

/// A pool serves every repository, so one repository's gatekeeper alone has no say over it.
pub(super) async fn may_operate(service: &Service, person: &Person, pool: &str) -> Result<bool> {
    let mut all = repositories::attached(&mut *service.database.read().await?).await?;
    all.retain(|repository| service.config.policy.iter().any(|policy| policy.covers(&repository.name)));
    let Some((place, (_, pool))) = service.config.pools.iter().enumerate().find(|(_, (name, _))| *name == pool) else {
        return Ok(false);
    };
    if let Some(team) = &pool.operators {
        return match all.iter().find(|repository| repository.owner().eq_ignore_ascii_case(&team.organisation)) {
            Some(repository) => service.is_operator(person, repository, place, team).await,
            None => Ok(false),
        };
    }
    for repository in &all {
        if service.role(person, repository).await? != Role::Gatekeeper {
            return Ok(false);
        }
    }
    Ok(!all.is_empty())
}

impl Answer for Operate {
    async fn answer(self, viewer: &Viewer) -> HttpResult<AuditEntry> {
        let (service, (actor, covered)) = (&*viewer.service, viewer.actor(Scope::Decide).await?);
        let mut pools = service.config.pools.iter().filter(|_| !covered.is_empty());
        let (pool, settings) = (pools.find(|(name, _)| name.eq_ignore_ascii_case(&self.pool)))
            .ok_or_else(|| HttpError::bad_parameter("pool", format!("there is no pool {:?}", self.pool)))?;
        if !may_operate(service, &actor.person, pool).await? {
            return Err(HttpError::forbidden(match &settings.operators {
                Some(team) => format!("that takes a member of {team}"),
                None => "that takes a gatekeeper of every repository, or a team in the pool's `operators`".to_owned(),
            }));
        }
        let (reason, worker) =
            (plain(&audit::reason(&self.reason)?), plain(self.worker.as_deref().unwrap_or_default()));
        let what =
            if worker.is_empty() { format!("the pool {pool}") } else { format!("the worker {worker} of {pool}") };
        let did = match self.action {
            Act::Pause | Act::Drain if reason.is_empty() => {
                return Err(HttpError::missing("reason", "give one, since those who wait for the pool are told it"));
            }
            Act::Pause => "paused",
            Act::Drain => "drained",
            Act::Release => "released",
            other => return Err(HttpError::bad_parameter("action", format!("{other} is not pause, drain or release"))),
        };

        let mut write = service.database.write().await?;
        let is_named = is_named("$2");
        let change = async |write: &mut Write, sql: String| {
            let query = sqlx::query(AssertSqlSafe(sql)).bind(pool).bind(&worker);
            let query = match self.action {
                Act::Release => query,
                action => query.bind(action).bind(&actor.person.login).bind(&reason).bind(Millis::now()),
            };
            anyhow::Ok(query.execute(&mut **write).await?.rows_affected() > 0)
        };
        let has_changed = if self.action == Act::Release {
            let cure = format!(
                "UPDATE workers SET sickness = NULL, quarantined_until = NULL, losses = 0, last_loss = NULL
                 WHERE pool = $1 AND {is_named} AND (sickness IS NOT NULL OR quarantined_until > {})",
                Millis::now().0
            );
            write.wake(Topic::Release);
            change(&mut write, "DELETE FROM holds WHERE pool = $1 AND worker = $2".to_owned()).await?
                | change(&mut write, cure).await?
        } else {
            let upsert = format!(
                "INSERT INTO holds (pool, worker, action, actor, reason, created_at) SELECT $1, $2, $3, $4, $5, $6
                 WHERE $2 = '' OR EXISTS (SELECT 1 FROM workers WHERE pool = $1 AND {is_named})
                 ON CONFLICT (pool, worker) DO UPDATE SET action = $3, actor = $4, reason = $5, created_at = $6"
            );
            change(&mut write, upsert).await?
        };
        if !has_changed {
            return Err(match self.action {
                Act::Release => HttpError::new(
                    StatusCode::CONFLICT,
                    format!("{what} is neither paused nor drained nor quarantined"),
                ),
                _ => HttpError::bad_parameter("worker", format!("{pool} has no such worker")),
            });
        }
        let entry = Deed::by(&actor, None, &reason).record(&mut write, self.action, &format!("{did} {what}")).await?;
        write.wake(Topic::Queue);
        write.commit().await?;

        if self.action == Act::Drain {
            let select = sqlx::query_as("SELECT * FROM attempts WHERE expires_at IS NOT NULL");
            let running: Vec<Attempt> = select.fetch_all(&mut *service.database.read().await?).await?;
            for attempt in running
                .iter()
                .filter(|it| it.pool == *pool && ["", &it.worker, machine_of(&it.worker)].contains(&&*worker))
            {
                queue::take_back(service, attempt, &format!("{} drained {what}: {reason}", actor.person.login)).await?;
            }
        }
        Ok(audit::entry(&mut *service.database.read().await?, entry).await?)
    }
}

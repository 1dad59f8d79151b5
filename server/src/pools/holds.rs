//! Pausing, draining and releasing a pool or one of its workers.

use anyhow::Result;
use axum::http::StatusCode;
use lockstep_protocol::{Act, AuditEntry, Operate};

use crate::Service;
use crate::access::tokens::Scope;
use crate::access::{Person, Role, Viewer};
use crate::audit::{self, Deed};
use crate::database::{Millis, Topic, plain};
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
            .ok_or_else(|| HttpError::bad_parameter("pool", "there is no such pool"))?;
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
                return Err(HttpError::bad_parameter("reason", "those who wait for the pool need to be told one"));
            }
            Act::Pause => "paused",
            Act::Drain => "drained",
            Act::Release => "released",
            other => return Err(HttpError::bad_parameter("action", format!("{other} is not pause, drain or release"))),
        };

        let mut write = service.database.write().await?;
        let change = match self.action {
            Act::Release => sqlx::query("DELETE FROM holds WHERE pool = $1 AND worker = $2").bind(pool).bind(&worker),
            action => {
                let upsert = sqlx::query(
                    "INSERT INTO holds (pool, worker, action, actor, reason, created_at) SELECT $1, $2, $3, $4, $5, $6
                     WHERE $2 = '' OR EXISTS (SELECT 1 FROM workers WHERE pool = $1 AND name = $2)
                     ON CONFLICT (pool, worker) DO UPDATE SET action = $3, actor = $4, reason = $5, created_at = $6",
                );
                upsert.bind(pool).bind(&worker).bind(action).bind(&actor.person.login).bind(&reason).bind(Millis::now())
            }
        };
        if change.execute(&mut *write).await?.rows_affected() == 0 {
            return Err(match self.action {
                Act::Release => HttpError::new(StatusCode::CONFLICT, format!("{what} is neither paused nor drained")),
                _ => HttpError::bad_parameter("worker", format!("{pool} has no such worker")),
            });
        }
        let entry = Deed::by(&actor, None, &reason).record(&mut write, self.action, &format!("{did} {what}")).await?;
        write.wake(Topic::Queue);
        write.commit().await?;

        if self.action == Act::Drain {
            let select = sqlx::query_as("SELECT * FROM attempts WHERE expires_at IS NOT NULL");
            let running: Vec<Attempt> = select.fetch_all(&mut *service.database.read().await?).await?;
            for attempt in running.iter().filter(|it| it.pool == *pool && (worker.is_empty() || it.worker == worker)) {
                queue::take_back(service, attempt, &format!("{} drained {what}: {reason}", actor.person.login)).await?;
            }
        }
        Ok(audit::entry(&mut *service.database.read().await?, entry).await?)
    }
}

//! `GITHUB_TOKEN`: minted for one attempt, and revoked when that ends, however it ends.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use lockstep_protocol::{AttemptId, RepositoryId, Secret};
use lockstep_workflow::{Access, JobSpec, Permissions};

use crate::database::{Millis, Topic, Write};
use crate::queue::Caller;
use crate::repositories::Repository;
use crate::{Policy, Service, lanes, runs};

/// GitHub ends it by itself after this.
const LIFETIME: Duration = Duration::from_hours(1);

/// What the job gets of what it asks for, and a line for its log if that is less.
pub(super) fn grant(spec: &JobSpec, policy: &Policy, is_insider: bool) -> (Permissions, Option<String>) {
    let asked = spec.permissions.clone().unwrap_or_else(|| Permissions::of(&["contents"], Access::Read));
    let trust = Permissions::of(Permissions::SCOPES, if is_insider { Access::Write } else { Access::Read });
    let granted = asked.within(&policy.token_permissions).within(&trust);
    let withheld = asked.0.iter().filter(|(scope, access)| granted.get(scope) < **access);
    let withheld = Vec::from_iter(withheld.map(|(scope, access)| format!("{scope}: {access}"))).join(", ");
    let why = "The policy's `token_permissions` is the limit, and a fork's job can only read";
    (granted, (!withheld.is_empty()).then(|| format!("GITHUB_TOKEN goes without {withheld}. {why}.")))
}

pub(super) async fn token_for(
    service: &Service,
    repository: &Repository,
    caller: &Caller,
    permissions: &Permissions,
) -> Result<Secret> {
    let token = service.github()?.mint_token(repository, permissions).await?;
    let mut write = service.database.write().await?;
    runs::lock(&mut write, caller.run_id).await?;
    // The attempt may have ended while GitHub answered.
    let insert = sqlx::query(
        "INSERT INTO job_tokens (attempt_id, repository_id, token, expires_at, due_at)
         SELECT id, $2, $3, $4, ended_at FROM attempts WHERE id = $1",
    );
    let insert = insert.bind(caller.attempt.id).bind(repository.id).bind(token.expose());
    insert.bind(Millis::now().plus(LIFETIME)).execute(&mut *write).await?;
    write.commit().await?;
    Ok(token)
}

/// Call it in the write that ends the attempt.
pub async fn release_token(write: &mut Write, attempt: AttemptId) -> Result<()> {
    let update =
        sqlx::query("UPDATE job_tokens SET due_at = $2 WHERE attempt_id = $1").bind(attempt).bind(Millis::now());
    if update.execute(&mut **write).await?.rows_affected() > 0 {
        write.wake(Topic::Tokens);
    }
    Ok(())
}

pub async fn revoke_tokens(service: Arc<Service>) {
    let pending = "SELECT repository_id, MIN(due_at) FROM job_tokens WHERE due_at IS NOT NULL GROUP BY repository_id";
    lanes::run(service, Topic::Tokens, pending, revoke_next).await;
}

async fn revoke_next(service: Arc<Service>, repository: i64) -> Result<bool> {
    let select = sqlx::query_as(
        "SELECT id, token, expires_at, tries FROM job_tokens WHERE repository_id = $1 AND due_at <= $2 ORDER BY id LIMIT 1",
    );
    let select = select.bind(RepositoryId(repository)).bind(Millis::now());
    let due: Option<(i64, String, Millis, i64)> = select.fetch_optional(&mut *service.database.read().await?).await?;
    let Some((id, token, expires_at, tries)) = due else { return Ok(false) };
    let revoked = if expires_at < Millis::now() { Ok(()) } else { service.github()?.revoke_token(&token.into()).await };

    let mut write = service.database.write().await?;
    let statement = match revoked {
        Ok(()) => {
            tracing::info!("a job's token has ended");
            sqlx::query("DELETE FROM job_tokens WHERE id = $1").bind(id)
        }
        Err(error) => {
            tracing::warn!("cannot revoke a job's token yet: {error}");
            let again = Millis::now().plus(service.config.timing.retry_pause(tries));
            sqlx::query("UPDATE job_tokens SET due_at = $2, tries = tries + 1 WHERE id = $1").bind(id).bind(again)
        }
    };
    statement.execute(&mut *write).await?;
    write.commit().await.map(|()| true)
}

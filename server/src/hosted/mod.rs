//! Jobs that GitHub Actions runs, in the same gate and history as our own. A webhook only says which commit to look
//! at; what GitHub's API then says of it decides.

mod evidence;
mod finish;
mod identity;
mod import;
mod log;
mod passes;
mod runs;
mod standing;
mod workflow;

use std::sync::Arc;

use anyhow::Result;
use axum::routing::{get, post};
use lockstep_protocol::{Import, ImportQuery, MAX_REPORT_BYTES, RepositoryId, Sha};

pub use identity::Keys;
pub use passes::{holder_of, is_pass};
pub use workflow::expect;

use crate::database::{Millis, Topic, Write, plain};
use crate::github::{GithubError, Site};
use crate::http::Routes;
use crate::repositories::{self, Repository};
use crate::{Service, lanes};

/// How often a commit is tried, unless the cause is that GitHub is down or throttles.
const TRIES: i64 = 12;

pub fn routes() -> Routes {
    Routes::new()
        .route("/actions/passes", post(passes::grant))
        .route_with_limit("/actions/records", post(passes::record), MAX_REPORT_BYTES)
        .route("/actions/toolchain", get(passes::toolchain))
        .answer::<Import>()
        .answer::<ImportQuery>()
}

struct Reader<'a> {
    service: &'a Service,
    repository: &'a Repository,
    site: Site,
}

#[derive(sqlx::FromRow)]
struct Watched {
    head_sha: Sha,
    version: i64,
    tries: i64,
    past_at: Option<Millis>,
}

/// Has a commit's workflow runs looked at, by `due` at the latest.
pub async fn watch(write: &mut Write, repository: RepositoryId, head: &Sha, due: Millis) -> Result<()> {
    let upsert = sqlx::query(
        "INSERT INTO watched_commits AS w (repository_id, head_sha, due_at) VALUES ($1, $2, $3)
         ON CONFLICT (repository_id, head_sha) DO UPDATE SET version = w.version + 1, past_at = NULL,
             due_at = CASE WHEN w.due_at < $3 THEN w.due_at ELSE $3 END",
    );
    upsert.bind(repository).bind(head).bind(due).execute(&mut **write).await?;
    write.wake(Topic::Actions);
    Ok(())
}

pub async fn follow(service: Arc<Service>) {
    let pending = "SELECT repository_id, MIN(due_at) FROM watched_commits JOIN repositories ON id = repository_id
                   WHERE due_at IS NOT NULL AND detached = 0 GROUP BY repository_id";
    lanes::run(service, Topic::Actions, pending, look_at_next).await;
}

async fn look_at_next(service: Arc<Service>, lane: i64) -> Result<bool> {
    let (mut connection, timing) = (service.database.read().await?, &service.config.timing);
    // Today's commits go ahead of an import's, and those oldest first, so that each finds its baseline.
    let select = sqlx::query_as(
        "SELECT * FROM watched_commits WHERE repository_id = $1 AND due_at <= $2 ORDER BY COALESCE(past_at, 0), due_at LIMIT 1",
    );
    let next: Option<Watched> = select.bind(lane).bind(Millis::now()).fetch_optional(&mut *connection).await?;
    let Some(watched) = next else { return Ok(false) };
    let repository = &repositories::get(&mut connection, RepositoryId(lane)).await?;
    drop(connection);
    let reader = Reader { service: &service, repository, site: service.github()?.at(repository)? };

    let outcome = match reader.site.is_short_until().filter(|_| watched.past_at.is_some()) {
        Some(renewal) => Err(GithubError::Throttled(Millis::from(renewal).time_left()).into()),
        None => reader.commit(&watched.head_sha, watched.past_at.is_none()).await,
    };
    let cause = outcome.as_ref().err();
    let pause = match (&outcome, cause.and_then(GithubError::of)) {
        // Webhooks get lost.
        (Ok(is_unfinished), _) => (*is_unfinished && watched.past_at.is_none()).then_some(timing.reconcile),
        (_, Some(GithubError::Throttled(pause))) => Some(*pause),
        (_, Some(GithubError::Unavailable { .. })) => Some(timing.retry_pause(watched.tries)),
        _ if watched.tries < TRIES => Some(timing.retry_pause(watched.tries)),
        // A gate may be waiting, and whatever is amiss may be mended.
        _ => watched.past_at.is_none().then_some(timing.reconcile),
    };
    if let Some(error) = cause {
        tracing::warn!(repository.name, commit = %watched.head_sha, "cannot read GitHub Actions' jobs yet: {error:#}");
    }
    let is_throttled = matches!(cause.and_then(GithubError::of), Some(GithubError::Throttled(_)));
    let mut write = service.database.write().await?;
    // If there is news of it meanwhile, it stays due.
    let update = sqlx::query(
        "UPDATE watched_commits SET tries = $3, error = $4, due_at = CASE WHEN version = $5 THEN $6 ELSE $7 END
         WHERE repository_id = $1 AND head_sha = $2",
    );
    let tries = if cause.is_some() { watched.tries + i64::from(!is_throttled) } else { 0 };
    let update =
        update.bind(lane).bind(&watched.head_sha).bind(tries).bind(cause.map(|error| plain(&format!("{error:#}"))));
    let soon = Millis::now().plus(if cause.is_some() { pause.unwrap_or_default() } else { timing.gather });
    update
        .bind(watched.version)
        .bind(pause.map(|pause| Millis::now().plus(pause)))
        .bind(soon)
        .execute(&mut *write)
        .await?;
    let delete =
        "DELETE FROM watched_commits WHERE repository_id = $1 AND head_sha = $2 AND due_at IS NULL AND error IS NULL";
    sqlx::query(delete).bind(lane).bind(&watched.head_sha).execute(&mut *write).await?;
    if let Some(pause) = pause.filter(|_| is_throttled) {
        // Or each of an import's other commits would find that out for itself.
        let hold = sqlx::query(
            "UPDATE watched_commits SET due_at = $2 WHERE repository_id = $1 AND due_at < $2 AND past_at IS NOT NULL",
        );
        hold.bind(lane).bind(Millis::now().plus(pause)).execute(&mut *write).await?;
    }
    write.commit().await.map(|()| true)
}

//! How a worker joins its pool, says that it is sick, and leaves.

use std::sync::Arc;

use axum::Json;
use axum::extract::{FromRequestParts, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use lockstep_protocol::{LONGEST_WAIT, PROTOCOL, PROTOCOL_HEADER, SickNote};

use super::workers;
use crate::Service;
use crate::database::{Topic, plain};
use crate::http::{HttpError, HttpResult, Shared, bearer_token};

/// The pool whose token a worker of our own protocol has sent.
pub struct Member(pub String);

impl FromRequestParts<Arc<Service>> for Member {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, service: &Arc<Service>) -> HttpResult<Self> {
        let pool = service.config.pool_of(bearer_token(&parts.headers)?).ok_or_else(|| {
            let message = "no pool has this token; give the worker the `token` of one of the server's [pools]";
            HttpError::new(StatusCode::UNAUTHORIZED, message)
        })?;
        let said = parts.headers.get(PROTOCOL_HEADER).and_then(|value| value.to_str().ok()?.split_once(' '));
        let (protocol, version) = said.unwrap_or(("0", "of an earlier version"));
        if protocol.parse() != Ok(PROTOCOL) {
            let own = env!("CARGO_PKG_VERSION");
            let message = format!(
                "this worker is Lockstep {version} (protocol {protocol}), and the server is {own} (protocol {PROTOCOL}); install the server's version on the worker"
            );
            return Err(HttpError::new(StatusCode::UPGRADE_REQUIRED, message));
        }
        Ok(Self(pool.to_owned()))
    }
}

pub async fn pool_name(Member(pool): Member) -> Json<String> {
    Json(pool)
}

pub async fn leave(State(service): Shared, Member(pool): Member, Json(worker): Json<String>) -> HttpResult<()> {
    let mut write = service.database.write().await?;
    let update = sqlx::query("UPDATE workers SET is_gone = 1 WHERE pool = $1 AND name = $2");
    update.bind(pool).bind(plain(&worker)).execute(&mut *write).await?;
    // A job may have been waiting for this worker rather than return to another.
    write.wake(Topic::Queue);
    Ok(write.commit().await?)
}

/// Answers after a while, or as soon as someone releases the worker, and says which.
pub async fn call_in_sick(
    State(service): Shared,
    Member(pool): Member,
    Json(note): Json<SickNote>,
) -> HttpResult<Json<bool>> {
    let mut releases = service.database.subscribe(Topic::Release);
    workers::note_sickness(&service.database, &pool, &note).await?;
    let released = async {
        while releases.changed().await.is_ok() && workers::is_sick(&service.database, &pool, &note.worker).await? {}
        anyhow::Ok(())
    };
    let waited = service.stopping.run_until_cancelled(tokio::time::timeout(LONGEST_WAIT, released)).await;
    Ok(Json(waited.and_then(Result::ok).transpose()?.is_some()))
}

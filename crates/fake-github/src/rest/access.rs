//! Who is calling, what they may touch, and how often.

use std::time::Duration;

use axum::Extension;
use axum::extract::{MatchedPath, Request};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::Refusal;
use crate::app::{Access, Grant};
use crate::limits::Throttle;
use crate::{FakeGithub, Repository};

const WAIT_WHEN_CROWDED: Duration = Duration::from_secs(1);

/// An installation whose token was good.
#[derive(Clone)]
pub(super) struct Caller {
    pub github: FakeGithub,
    pub grant: Grant,
}

impl Caller {
    /// What the token doesn't cover looks as if it didn't exist.
    pub fn repository(&self, owner: &str, name: &str, permission: &str, access: Access) -> Result<Repository, Refusal> {
        let repository = self.github.repository(owner, name).filter(|repository| self.grant.covers(repository));
        let repository = repository.ok_or_else(Refusal::not_found)?;
        if !self.grant.allows(permission, access) {
            return Err(Refusal::new(StatusCode::FORBIDDEN, "Resource not accessible by integration"));
        }
        Ok(repository)
    }
}

pub(super) fn credential(headers: &HeaderMap) -> Result<&str, Refusal> {
    let parts = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let parts = parts.filter(|(scheme, _)| ["bearer", "token"].contains(&scheme.to_lowercase().as_str()));
    Ok(parts.ok_or_else(|| Refusal::new(StatusCode::UNAUTHORIZED, "Requires authentication"))?.1)
}

pub(super) fn as_app(github: &FakeGithub, headers: &HeaderMap) -> Result<(), Refusal> {
    github.shared.key.verify(credential(headers)?).map_err(|error| Refusal::new(StatusCode::UNAUTHORIZED, error))
}

pub(super) async fn as_installation(
    Extension(github): Extension<FakeGithub>,
    route: MatchedPath,
    mut request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let grant = github.grant(credential(request.headers())?);
    let grant = grant.ok_or_else(|| Refusal::new(StatusCode::UNAUTHORIZED, "Bad credentials"))?;
    let _slot =
        github.shared.concurrent_calls.try_acquire().map_err(|_| Refusal::secondary_limit(WAIT_WHEN_CROWDED))?;

    let limits = &github.shared.limits;
    let (window, throttle) = github.state().meters.charge(limits, grant.installation, request.method(), route.as_str());
    let response = match throttle {
        Some(Throttle::Primary) => {
            let message = format!("API rate limit exceeded for installation ID {}", grant.installation);
            Refusal::new(StatusCode::FORBIDDEN, message).into_response()
        }
        Some(Throttle::Secondary { retry_after }) => Refusal::secondary_limit(retry_after).into_response(),
        None => {
            request.extensions_mut().insert(Caller { github: github.clone(), grant });
            next.run(request).await
        }
    };
    let headers = [
        ("x-ratelimit-limit", limits.calls.amount.to_string()),
        ("x-ratelimit-used", window.used.to_string()),
        ("x-ratelimit-remaining", (limits.calls.amount - window.used).to_string()),
        // Rounded up, so that a client which waits until then is let in.
        ("x-ratelimit-reset", (window.ends.as_second() + 1).to_string()),
        ("x-ratelimit-resource", "core".into()),
    ];
    Ok((headers, response).into_response())
}

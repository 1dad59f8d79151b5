//! The REST API, and what every call to it passes through.

mod access;
mod actions;
mod app;
mod branches;
mod checks;
mod paging;
mod pulls;
mod refusal;
mod registration;
mod teams;
mod tokens;
mod user;

pub(crate) use actions::blob;
use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::{delete, get, patch, post};
use axum::{Extension, Router};
pub(crate) use refusal::Refusal;
use serde::de::DeserializeOwned;

use crate::FakeGithub;
use crate::faults::{self, Service};

/// An answered REST call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Call {
    pub method: String,
    /// As GitHub documents it: without `/api/v3` and without the query.
    pub path: String,
    pub status: u16,
}

pub(crate) fn routes() -> Router {
    let unknown = async || Refusal::new(StatusCode::NOT_FOUND, "Not Found: the stand-in does not serve this route");
    let routes = Router::new()
        .route("/installation/repositories", get(app::repositories))
        .route("/repos/{owner}/{repo}/pulls", get(pulls::list))
        .route("/repos/{owner}/{repo}/issues/comments/{id}/reactions", post(pulls::react))
        .route("/repos/{owner}/{repo}/pulls/{number}", get(pulls::get))
        .route("/repos/{owner}/{repo}/issues/{number}/comments", get(pulls::comments).post(pulls::comment))
        .route("/repos/{owner}/{repo}/check-runs", post(checks::create))
        .route("/repos/{owner}/{repo}/check-runs/{id}", patch(checks::update))
        .route("/repos/{owner}/{repo}/commits/{ref}/check-runs", get(checks::list))
        .route("/repos/{owner}/{repo}/collaborators/{user}/permission", get(teams::permission))
        .route("/orgs/{org}/teams/{slug}", get(teams::get))
        .route("/orgs/{org}/teams/{slug}/memberships/{user}", get(teams::membership))
        .route("/repos/{owner}/{repo}/branches", get(branches::list))
        .route("/repos/{owner}/{repo}/branches/{branch}", get(branches::get))
        .route("/repos/{owner}/{repo}/rules/branches/{branch}", get(branches::rules))
        .route("/repos/{owner}/{repo}/actions/runs", get(actions::runs))
        .route("/repos/{owner}/{repo}/actions/runs/{id}", get(actions::run))
        .route("/repos/{owner}/{repo}/actions/runs/{id}/jobs", get(actions::jobs))
        .route("/repos/{owner}/{repo}/actions/runs/{id}/artifacts", get(actions::artifacts))
        .route("/repos/{owner}/{repo}/actions/jobs/{id}/logs", get(actions::download))
        .route("/repos/{owner}/{repo}/actions/artifacts/{id}/zip", get(actions::download))
        .route("/repos/{owner}/{repo}/git/commits/{sha}", get(actions::commit))
        .route("/installation/token", delete(tokens::revoke))
        .route_layer(middleware::from_fn(access::as_installation))
        .route("/app/installations/{id}/access_tokens", post(tokens::create))
        .route("/app/installations", get(app::installations))
        .route("/app/hook/deliveries", get(app::deliveries))
        .route("/app/hook/deliveries/{id}/attempts", post(app::redeliver))
        .route("/app-manifests/{code}/conversions", post(registration::convert))
        .route("/app", get(registration::app))
        .route("/app/hook/config", get(registration::hook))
        .route("/user", get(user::get))
        .fallback(unknown)
        .method_not_allowed_fallback(unknown)
        .layer(middleware::from_fn(require_user_agent))
        .layer(middleware::from_fn_with_state(Service::Rest, faults::inject))
        .layer(middleware::from_fn(record));
    #[cfg(feature = "schemas")]
    let routes = routes.layer(middleware::from_fn(crate::schemas::watch_calls));
    routes
}

async fn record(Extension(github): Extension<FakeGithub>, request: Request, next: Next) -> Response {
    let (method, path) = (request.method().to_string(), request.uri().path().to_owned());
    let response = next.run(request).await;
    github.state().calls.push(Call { method, path, status: response.status().as_u16() });
    response
}

async fn require_user_agent(request: Request, next: Next) -> Result<Response, Refusal> {
    if request.headers().get(header::USER_AGENT).is_none_or(|agent| agent.is_empty()) {
        return Err(Refusal::new(StatusCode::FORBIDDEN, "Request forbidden: send a User-Agent header"));
    }
    Ok(next.run(request).await)
}

/// GitHub reads a body as JSON whatever its content type.
fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Refusal> {
    serde_json::from_slice(body).map_err(|error| match error.is_data() {
        true => Refusal::invalid(error),
        false => Refusal::new(StatusCode::BAD_REQUEST, "Problems parsing JSON"),
    })
}

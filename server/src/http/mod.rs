//! The routes of all parts under one roof.

mod error;
mod listener;
mod openapi;
mod questions;
mod rate;
mod routes;

use std::sync::Arc;

use axum::extract::{FromRequestParts, State};
use axum::http::header::{
    AUTHORIZATION, CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, StatusCode};

use axum::{Router, middleware};
use serde::de::DeserializeOwned;
use tower_http::set_header::SetResponseHeaderLayer;

pub use error::{HttpError, HttpResult};
pub use listener::Listener;
pub use questions::{Answer, Asked, page_size, time_range};
pub use routes::Routes;

use crate::{
    Service, abi, access, audit, bisect, credentials, gate, history, hosted, inbox, logs, monitoring, pages, pins,
    planner, pools, queue, source, toolchains, trees, triage,
};

pub type Shared = State<Arc<Service>>;

/// Logs and names come from PRs. Neither may ever run as script.
const ONLY_OUR_OWN: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                            form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

fn routes() -> Routes {
    let api = queue::routes().merge(logs::routes()).merge(trees::routes()).merge(source::routes());
    let api = api.merge(credentials::routes()).merge(pins::routes()).merge(planner::routes()).merge(gate::routes());
    let api = api.merge(history::routes()).merge(toolchains::routes()).merge(abi::routes()).merge(triage::routes());
    let api = api.merge(audit::routes()).merge(bisect::routes()).merge(pools::routes()).merge(hosted::routes());
    Routes::new()
        .nest("/api/v1", openapi::with_document(api))
        .merge(inbox::routes())
        .merge(pages::routes())
        .merge(access::routes())
        .merge(monitoring::routes())
}

/// Every path that a server answers at, with its `{parameters}`.
pub fn paths() -> Vec<String> {
    routes().paths
}

pub fn router(service: Arc<Service>) -> Router {
    let always = |name, value| SetResponseHeaderLayer::overriding(name, HeaderValue::from_static(value));
    let routes = routes().router.fallback(async || HttpError::nothing_here());
    routes
        .layer(middleware::map_response(error::adopt_rejection))
        .layer(middleware::from_fn_with_state(service.clone(), pages::frame))
        .layer(middleware::from_fn_with_state(rate::Rate::new(service.config.limits.requests_per_second), rate::limit))
        .layer(always(CONTENT_SECURITY_POLICY, ONLY_OUR_OWN))
        .layer(always(X_CONTENT_TYPE_OPTIONS, "nosniff"))
        .layer(always(REFERRER_POLICY, "same-origin"))
        // An answer depends on who asks, so no proxy may keep it for the next.
        .layer(SetResponseHeaderLayer::if_not_present(CACHE_CONTROL, HeaderValue::from_static("no-store")))
        .with_state(service)
}

pub fn bearer_token(headers: &HeaderMap) -> HttpResult<&str> {
    let token = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    token.ok_or_else(|| HttpError::new(StatusCode::UNAUTHORIZED, "send a token in `Authorization: Bearer`"))
}

/// A path's parameters. A path whose parameters make no sense names nothing.
pub struct Path<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> HttpResult<Self> {
        let parsed = axum::extract::Path::from_request_parts(parts, state).await;
        parsed.map(|path| Self(path.0)).map_err(|_| HttpError::nothing_here())
    }
}

//! The routes of all parts under one roof, and the one error type that callers see.

use std::sync::Arc;

use axum::extract::State;
use axum::http::header::{AUTHORIZATION, CONTENT_SECURITY_POLICY, X_CONTENT_TYPE_OPTIONS};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use lockstep_protocol::ApiError;
use tower_http::set_header::SetResponseHeaderLayer;

use crate::{
    Service, abi, credentials, history, inbox, logs, pages, pins, planner, queue, source, toolchains, trees, triage,
};

pub type Routes = Router<Arc<Service>>;
pub type Shared = State<Arc<Service>>;
pub type HttpResult<T> = Result<T, HttpError>;

pub fn router(service: Arc<Service>) -> Router {
    let api = queue::routes().merge(logs::routes()).merge(trees::routes()).merge(source::routes());
    let api =
        api.merge(credentials::routes()).merge(pins::routes()).merge(planner::routes()).merge(crate::trust::routes());
    let always = |name, value| SetResponseHeaderLayer::overriding(name, HeaderValue::from_static(value));
    Router::new()
        .nest(
            "/api/v1",
            api.merge(history::routes()).merge(toolchains::routes()).merge(abi::routes()).merge(triage::routes()),
        )
        .merge(inbox::routes())
        .merge(pages::routes())
        .route("/healthz", get(health))
        .route("/metrics", get(queue::metrics))
        .fallback(async || HttpError::not_found("there is nothing at this address"))
        // Logs and names come from PRs. Neither may ever run as script.
        .layer(always(CONTENT_SECURITY_POLICY, "default-src 'none'; style-src 'self'; frame-ancestors 'none'"))
        .layer(always(X_CONTENT_TYPE_OPTIONS, "nosniff"))
        .with_state(service)
}

async fn health(State(service): Shared) -> HttpResult<&'static str> {
    sqlx::query("SELECT 1").execute(&mut *service.database.read().await?).await?;
    Ok("ok\n")
}

pub fn bearer_token(headers: &HeaderMap) -> HttpResult<&str> {
    let token = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
    token.ok_or_else(|| HttpError::new(StatusCode::UNAUTHORIZED, "send a token in `Authorization: Bearer`"))
}

#[derive(Debug)]
pub struct HttpError {
    pub status: StatusCode,
    pub message: String,
}

impl HttpError {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string() }
    }

    pub fn bad_request(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn not_found(message: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }
}

/// Any other error is the server's own. Its cause goes to the log, since it may name paths or queries.
impl<E: Into<anyhow::Error>> From<E> for HttpError {
    fn from(error: E) -> Self {
        tracing::error!("a request failed: {:#}", error.into());
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "the server failed; its log has the cause")
    }
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        (self.status, Json(ApiError { error: self.message })).into_response()
    }
}

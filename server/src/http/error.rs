//! The one error type that callers see.

use axum::body::to_bytes;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use lockstep_protocol::ApiError;

const MAX_REJECTION_BYTES: usize = 1000;

pub type HttpResult<T> = Result<T, HttpError>;

#[derive(Clone, Debug)]
pub struct HttpError {
    pub status: StatusCode,
    pub message: String,
    pub parameter: Option<String>,
}

impl HttpError {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string(), parameter: None }
    }

    pub fn bad_request(message: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn bad_parameter(name: &str, cause: impl std::fmt::Display) -> Self {
        Self { parameter: Some(name.to_owned()), ..Self::bad_request(format!("`{name}` is wrong: {cause}")) }
    }

    pub fn missing(name: &str, why: impl std::fmt::Display) -> Self {
        Self { parameter: Some(name.to_owned()), ..Self::bad_request(format!("`{name}` is missing: {why}")) }
    }

    pub fn forbidden(message: impl ToString) -> Self {
        Self::new(StatusCode::FORBIDDEN, message)
    }

    pub fn not_found(message: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub(super) fn nothing_here() -> Self {
        Self::not_found("there is nothing at this address")
    }
}

/// Any other error is the server's own. Its cause goes to the log, since it may name paths or queries.
impl<E: Into<anyhow::Error>> From<E> for HttpError {
    fn from(error: E) -> Self {
        tracing::error!("a request failed: {:#}", error.into());
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "the server failed; its log has the cause")
    }
}

/// The error rides along, so that it can be shown as a page where a person asked.
impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        let code = self.status.canonical_reason().unwrap_or_default().to_lowercase().replace(' ', "_");
        let body = ApiError { error: self.message.clone(), code, parameter: self.parameter.clone() };
        (self.status, Extension(self), Json(body)).into_response()
    }
}

/// axum itself refuses a bad query, body or method, in plain text or with none. Our own refusals carry an extension.
pub(super) async fn adopt_rejection(response: Response) -> Response {
    let status = response.status();
    if !status.is_client_error() || !response.extensions().is_empty() {
        return response;
    }
    let text = to_bytes(response.into_body(), MAX_REJECTION_BYTES).await.unwrap_or_default();
    let message = match String::from_utf8_lossy(&text) {
        _ if status == StatusCode::METHOD_NOT_ALLOWED => "this address does not take that method".to_owned(),
        _ if status == StatusCode::PAYLOAD_TOO_LARGE => {
            "the body is larger than this address takes; docs/operations.md has the limits".to_owned()
        }
        text => format!("the request is malformed: {}", text.split_once(": ").map_or(&*text, |(_, cause)| cause)),
    };
    HttpError::new(status, message.trim_end_matches([':', ' '])).into_response()
}

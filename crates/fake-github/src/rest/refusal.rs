//! Errors, in the shape that GitHub gives them.

use std::fmt::Display;
use std::time::Duration;

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;

#[derive(Clone, Debug)]
pub(crate) struct Refusal {
    status: StatusCode,
    message: String,
    retry_after: Option<Duration>,
}

impl Refusal {
    pub fn new(status: StatusCode, message: impl Display) -> Self {
        Self { status, message: message.to_string(), retry_after: None }
    }

    pub fn not_found() -> Self {
        StatusCode::NOT_FOUND.into()
    }

    pub fn invalid(reason: impl Display) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, format!("Validation Failed: {reason}"))
    }

    pub fn secondary_limit(retry_after: Duration) -> Self {
        let refusal = Self::new(StatusCode::FORBIDDEN, "You have exceeded a secondary rate limit");
        Self { retry_after: Some(retry_after), ..refusal }
    }
}

impl From<StatusCode> for Refusal {
    fn from(status: StatusCode) -> Self {
        Self::new(status, status.canonical_reason().unwrap_or("Error"))
    }
}

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}"))
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let retry_after = self.retry_after.map(|wait| [(header::RETRY_AFTER, wait.as_secs_f64().ceil().to_string())]);
        let body = json!({
            "message": self.message,
            "documentation_url": "https://docs.github.com/rest",
            "status": self.status.as_str(),
        });
        (self.status, retry_after, Json(body)).into_response()
    }
}

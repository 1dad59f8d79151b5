//! A router that can list its paths, so that a test can hold every one of them to the rules of access.

use std::sync::Arc;

use axum::Router;
use axum::body::HttpBody;
use axum::extract::{DefaultBodyLimit, Request};
use axum::http::StatusCode;
use axum::middleware::{self, Next};
use axum::response::IntoResponse;
use axum::routing::MethodRouter;
use bytesize::ByteSize;

use super::HttpError;
use super::openapi::Describe;
use crate::Service;

#[derive(Clone, Default)]
pub struct Routes {
    pub(super) router: Router<Arc<Service>>,
    pub(super) paths: Vec<String>,
    pub(super) operations: Vec<Describe>,
}

impl Routes {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn route(mut self, path: &str, methods: MethodRouter<Arc<Service>>) -> Self {
        self.paths.push(path.to_owned());
        Self { router: self.router.route(path, methods), ..self }
    }

    /// For a route that takes larger bodies than most, or only smaller ones.
    pub fn route_with_limit(self, path: &str, methods: MethodRouter<Arc<Service>>, max_bytes: usize) -> Self {
        let refuse_early = move |request: Request, next: Next| async move {
            if request.body().size_hint().lower() > max_bytes as u64 {
                let message = format!("the body is past this address's limit of {}", ByteSize(max_bytes as u64));
                return HttpError::new(StatusCode::PAYLOAD_TOO_LARGE, message).into_response();
            }
            next.run(request).await
        };
        let methods: MethodRouter<_> = methods.layer(DefaultBodyLimit::max(max_bytes));
        self.route(path, methods.layer(middleware::from_fn(refuse_early)))
    }

    pub fn merge(mut self, other: Self) -> Self {
        self.paths.extend(other.paths);
        self.operations.extend(other.operations);
        Self { router: self.router.merge(other.router), ..self }
    }

    pub fn nest(mut self, prefix: &str, inner: Self) -> Self {
        self.paths.extend(inner.paths.iter().map(|path| format!("{prefix}{path}")));
        Self { router: self.router.nest(prefix, inner.router), ..self }
    }
}

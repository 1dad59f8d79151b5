//! A router that can list its paths, so that a test can hold every one of them to the rules of access.

use std::sync::Arc;

use axum::Router;
use axum::routing::MethodRouter;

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

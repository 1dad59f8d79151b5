//! The history as JSON.

use axum::extract::{Path, Query, State};
use axum::routing::get;
use axum::{Json, Router};
use lockstep_protocol::{EnvironmentRecord, RunDetail, RunId, RunSummary, TestStepId};
use lockstep_results::TestResult;

use super::Paging;
use crate::http::{HttpResult, Routes, Shared};
use crate::triage;

pub fn routes() -> Routes {
    Router::new()
        .route("/runs", get(list))
        .route("/runs/{id}", get(run))
        .route("/test-steps/{id}/results", get(results))
        .route("/test-steps/{id}/environment", get(environment))
}

async fn list(State(service): Shared, Query(paging): Query<Paging>) -> HttpResult<Json<Vec<RunSummary>>> {
    Ok(Json(super::list(&service, paging.before).await?))
}

async fn run(State(service): Shared, Path(id): Path<RunId>) -> HttpResult<Json<RunDetail>> {
    super::detail(&service, id).await.map(Json)
}

async fn environment(State(service): Shared, Path(id): Path<TestStepId>) -> HttpResult<Json<EnvironmentRecord>> {
    Ok(Json(super::environment(&service, id).await?.1))
}

#[derive(serde::Deserialize)]
struct Which {
    #[serde(default)]
    retried: bool,
}

async fn results(
    State(service): Shared,
    Path(id): Path<TestStepId>,
    Query(which): Query<Which>,
) -> HttpResult<Json<Vec<TestResult>>> {
    let connection = &mut *service.database.read().await?;
    let (run, results) = triage::results_of(connection, id, which.retried).await?.unzip();
    super::visible_run(connection, run).await?;
    Ok(Json(results.unwrap_or_default()))
}

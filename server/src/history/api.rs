//! The history as JSON.

use axum::Json;
use axum::extract::{Query, State};
use axum::routing::get;
use lockstep_protocol::{EnvironmentRecord, RunDetail, RunId, RunSummary, TestStepId};
use lockstep_results::TestResult;

use super::Paging;
use crate::access::Viewer;
use crate::http::{HttpResult, Path, Routes, Shared};
use crate::triage;

pub fn routes() -> Routes {
    Routes::new()
        .route("/runs", get(list))
        .route("/runs/{id}", get(run))
        .route("/test-steps/{id}/results", get(results))
        .route("/test-steps/{id}/environment", get(environment))
}

async fn list(
    State(service): Shared,
    viewer: Viewer,
    Query(paging): Query<Paging>,
) -> HttpResult<Json<Vec<RunSummary>>> {
    Ok(Json(super::list(&service, &viewer, paging.before).await?))
}

async fn run(State(service): Shared, viewer: Viewer, Path(id): Path<RunId>) -> HttpResult<Json<RunDetail>> {
    super::detail(&service, &viewer, id).await.map(Json)
}

async fn environment(
    State(service): Shared,
    viewer: Viewer,
    Path(id): Path<TestStepId>,
) -> HttpResult<Json<EnvironmentRecord>> {
    Ok(Json(super::environment(&service, &viewer, id).await?.1))
}

#[derive(serde::Deserialize)]
struct Which {
    #[serde(default)]
    retried: bool,
}

async fn results(
    State(service): Shared,
    viewer: Viewer,
    Path(id): Path<TestStepId>,
    Query(which): Query<Which>,
) -> HttpResult<Json<Vec<TestResult>>> {
    let (run, results) = triage::results_of(&mut *service.database.read().await?, id, which.retried).await?.unzip();
    viewer.run(run).await?;
    Ok(Json(results.unwrap_or_default()))
}

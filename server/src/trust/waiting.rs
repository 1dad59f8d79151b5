//! The pull requests that wait for approval, so that none waits because nobody knew.

use anyhow::Result;
use axum::extract::State;
use axum::routing::get;
use axum::{Json, Router};
use lockstep_protocol::RunSummary;

use crate::http::{HttpResult, Routes, Shared};
use crate::runs::Run;
use crate::{Service, history, repositories};

pub fn routes() -> Routes {
    Router::new().route("/approvals", get(list))
}

async fn list(State(service): Shared) -> HttpResult<Json<Vec<RunSummary>>> {
    Ok(Json(waiting(&service).await?))
}

/// Oldest first.
pub async fn waiting(service: &Service) -> Result<Vec<RunSummary>> {
    let connection = &mut *service.database.read().await?;
    let select = sqlx::query_as("SELECT * FROM runs WHERE retired_at IS NULL AND unapproved <> '[]' ORDER BY id");
    let runs: Vec<Run> = select.fetch_all(&mut *connection).await?;
    let visible = repositories::public(connection).await?;
    let summary = |run: &Run| Some(history::summary(run, visible.iter().find(|it| it.id == run.repository_id)?));
    Ok(runs.iter().filter_map(summary).collect())
}

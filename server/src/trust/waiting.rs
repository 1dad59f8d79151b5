//! The pull requests that wait for approval, so that none waits because nobody knew.

use anyhow::Result;
use axum::Json;
use axum::extract::State;
use axum::routing::get;
use lockstep_protocol::RunSummary;

use crate::access::Viewer;
use crate::http::{HttpResult, Routes, Shared};
use crate::runs::Run;
use crate::{Service, history};

pub fn routes() -> Routes {
    Routes::new().route("/approvals", get(list))
}

async fn list(State(service): Shared, viewer: Viewer) -> HttpResult<Json<Vec<RunSummary>>> {
    Ok(Json(waiting(&service, &viewer).await?))
}

/// Oldest first.
pub async fn waiting(service: &Service, viewer: &Viewer) -> Result<Vec<RunSummary>> {
    let select = sqlx::query_as("SELECT * FROM runs WHERE retired_at IS NULL AND unapproved <> '[]' ORDER BY id");
    let runs: Vec<Run> = select.fetch_all(&mut *service.database.read().await?).await?;
    let visible = viewer.repositories().await?;
    let summary = |run: &Run| Some(history::summary(run, visible.iter().find(|it| it.id == run.repository_id)?));
    Ok(runs.iter().filter_map(summary).collect())
}

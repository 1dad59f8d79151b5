//! The check run routes.

use axum::body::Bytes;
use axum::extract::{Path, Query};
use axum::http::{StatusCode, Uri};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use serde::Deserialize;
use serde_json::{Value, json};

use super::access::Caller;
use super::paging::Paging;
use super::{Refusal, parse};
use crate::app::{APP_ID, Access};
use crate::checks::CheckWrite;

pub(super) async fn create(
    Extension(caller): Extension<Caller>,
    Path((owner, name)): Path<(String, String)>,
    body: Bytes,
) -> Result<(StatusCode, Json<Value>), Refusal> {
    let repository = caller.repository(&owner, &name, "checks", Access::Write)?;
    let write: CheckWrite = parse(&body)?;
    let sha = write.head_sha.clone().ok_or_else(|| Refusal::invalid("head_sha is missing"))?;
    // The name of a branch or the id of a tag resolves too, but to something else.
    if repository.git().resolve(&sha).await.ok().as_ref() != Some(&sha) {
        return Err(Refusal::invalid(format!("No commit found for SHA: {sha}")));
    }
    let run = repository.create_check_run(sha, write).map_err(Refusal::invalid)?;
    Ok((StatusCode::CREATED, Json(repository.check_run_json(&run))))
}

pub(super) async fn update(
    Extension(caller): Extension<Caller>,
    Path((owner, name, id)): Path<(String, String, u64)>,
    body: Bytes,
) -> Result<Json<Value>, Refusal> {
    let repository = caller.repository(&owner, &name, "checks", Access::Write)?;
    let run =
        repository.update_check_run(id, parse(&body)?).ok_or_else(Refusal::not_found)?.map_err(Refusal::invalid)?;
    Ok(Json(repository.check_run_json(&run)))
}

#[derive(Deserialize)]
pub(super) struct Selection {
    check_name: Option<String>,
    status: Option<String>,
    app_id: Option<u64>,
    filter: Option<Filter>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Filter {
    Latest,
    All,
}

pub(super) async fn list(
    Extension(caller): Extension<Caller>,
    Path((owner, name, revision)): Path<(String, String, String)>,
    Query(wanted): Query<Selection>,
    Query(paging): Query<Paging>,
    uri: Uri,
) -> Result<impl IntoResponse, Refusal> {
    let repository = caller.repository(&owner, &name, "checks", Access::Read)?;
    let sha = repository.git().resolve(&revision).await.map_err(Refusal::invalid)?;
    let mut runs = match wanted.filter {
        Some(Filter::All) => repository.check_runs(&sha),
        Some(Filter::Latest) | None => repository.latest_check_runs(&sha),
    };
    runs.retain(|run| {
        wanted.check_name.as_ref().is_none_or(|name| *name == run.name)
            && wanted.status.as_ref().is_none_or(|status| *status == run.status)
            && wanted.app_id.is_none_or(|id| id == APP_ID)
    });
    runs.reverse();
    let (page, links) = paging.cut(&caller.github, &uri, &runs);
    let page: Value = page.iter().map(|run| repository.check_run_json(run)).collect();
    Ok((links, Json(json!({ "total_count": runs.len(), "check_runs": page }))))
}

//! What the App asks about itself: where it is installed, and what was sent to it.

use std::collections::BTreeMap;

use axum::extract::{Path, Query};
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Refusal;
use super::access::{Caller, as_app};
use super::paging::Paging;
use crate::FakeGithub;

pub(super) async fn installations(
    Extension(github): Extension<FakeGithub>,
    headers: HeaderMap,
    Query(paging): Query<Paging>,
    uri: Uri,
) -> Result<impl IntoResponse, Refusal> {
    as_app(&github, &headers)?;
    let owners: BTreeMap<_, _> =
        github.state().repositories.values().map(|it| (it.owner.id, it.owner.clone())).collect();
    let all = Vec::from_iter(owners.into_values().filter(|owner| !github.state().uninstalled.contains(&owner.id)));
    let (page, links) = paging.cut(&github, &uri, &all);
    Ok((links, Json(page.iter().map(|owner| github.installation_json(owner)).collect::<Value>())))
}

pub(super) async fn repositories(
    Extension(caller): Extension<Caller>,
    Query(paging): Query<Paging>,
    uri: Uri,
) -> impl IntoResponse {
    let hosted = Vec::from_iter(caller.github.state().repositories.values().cloned());
    let mut all =
        Vec::from_iter(hosted.into_iter().map(|hosted| crate::Repository { github: caller.github.clone(), hosted }));
    all.retain(|repository| caller.grant.covers(repository));
    all.sort_by_key(crate::Repository::id);
    all.dedup_by_key(|repository| repository.id());
    let (page, links) = paging.cut(&caller.github, &uri, &all);
    let page: Value = page.iter().map(|repository| repository.json(&repository.hosted.owner)).collect();
    (links, Json(json!({ "total_count": all.len(), "repositories": page })))
}

#[derive(Deserialize)]
pub(super) struct Cursor {
    per_page: Option<usize>,
    cursor: Option<String>,
}

/// Newest first.
pub(super) async fn deliveries(
    Extension(github): Extension<FakeGithub>,
    headers: HeaderMap,
    Query(wanted): Query<Cursor>,
) -> Result<impl IntoResponse, Refusal> {
    as_app(&github, &headers)?;
    let size = wanted.per_page.unwrap_or(30).clamp(1, 100);
    let below = wanted.cursor.map(|cursor| cursor.strip_prefix("v1_")?.parse().ok()).unwrap_or(Some(u64::MAX));
    let below = below.ok_or_else(|| Refusal::invalid("the cursor is not one that was given out"))?;
    let mut page = github.attempts_below(below, size + 1);
    let next = (page.len() > size).then(|| page[size - 1]["id"].clone());
    page.truncate(size);
    let link = |id| format!("<{}/app/hook/deliveries?per_page={size}&cursor=v1_{id}>; rel=\"next\"", github.api_url());
    Ok((next.map(|id| [(header::LINK, link(id))]), Json(page)))
}

pub(super) async fn redeliver(
    Extension(github): Extension<FakeGithub>,
    headers: HeaderMap,
    Path(id): Path<u64>,
) -> Result<(StatusCode, Json<Value>), Refusal> {
    as_app(&github, &headers)?;
    let webhook = github.webhook_of_attempt(id).ok_or_else(Refusal::not_found)?;
    tokio::spawn(async move { github.deliver(&webhook).await });
    Ok((StatusCode::ACCEPTED, Json(json!({}))))
}

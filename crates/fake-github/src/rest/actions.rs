//! The routes for workflow runs. A log or an artifact is behind a redirect, as on GitHub.

use axum::extract::{Path, Query};
use axum::http::{StatusCode, Uri, header};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Refusal;
use super::access::Caller;
use super::paging::Paging;
use crate::app::Access;
use crate::{FakeGithub, WorkflowRun};

/// A search gives no more, however it is paged.
const MOST_FOUND: usize = 1000;

type IdPath = Path<(String, String, u64)>;

fn find(caller: &Caller, Path((owner, name, id)): IdPath) -> Result<WorkflowRun, Refusal> {
    let all = caller.repository(&owner, &name, "actions", Access::Read)?.workflow_runs();
    all.into_iter().find(|run| run.id() == id).ok_or_else(Refusal::not_found)
}

#[derive(Deserialize)]
pub(super) struct Selection {
    head_sha: Option<String>,
    created: Option<String>,
    filter: Option<String>,
}

pub(super) async fn runs(
    Extension(caller): Extension<Caller>,
    Path((owner, name)): Path<(String, String)>,
    Query(wanted): Query<Selection>,
    Query(paging): Query<Paging>,
    uri: Uri,
) -> Result<impl IntoResponse, Refusal> {
    let range = |text: &str| {
        text.split_once("..").and_then(|(from, to)| Some(from.parse::<Timestamp>().ok()?..=to.parse().ok()?))
    };
    let times = wanted
        .created
        .map(|text| range(&text).ok_or_else(|| Refusal::invalid("`created` is no range of times")))
        .transpose()?;
    let mut all = caller.repository(&owner, &name, "actions", Access::Read)?.workflow_runs();
    all.retain(|run| {
        run.read(|run| {
            wanted.head_sha.iter().all(|sha| *sha == run.head.id) && times.iter().all(|it| it.contains(&run.created_at))
        })
    });
    let (page, links) = paging.cut(&caller.github, &uri, &all[..all.len().min(MOST_FOUND)]);
    Ok((
        links,
        Json(
            json!({ "total_count": all.len(), "workflow_runs": page.iter().map(WorkflowRun::json).collect::<Value>() }),
        ),
    ))
}

pub(super) async fn run(Extension(caller): Extension<Caller>, path: IdPath) -> Result<Json<Value>, Refusal> {
    Ok(Json(find(&caller, path)?.json()))
}

pub(super) async fn jobs(
    Extension(caller): Extension<Caller>,
    path: IdPath,
    Query(wanted): Query<Selection>,
    Query(paging): Query<Paging>,
    uri: Uri,
) -> Result<impl IntoResponse, Refusal> {
    let (run, takes_all) = (find(&caller, path)?, wanted.filter.as_deref() == Some("all"));
    let all =
        run.read(|run| Vec::from_iter(run.jobs.iter().filter(|job| takes_all || job.attempt == run.attempt).cloned()));
    let (page, links) = paging.cut(&caller.github, &uri, &all);
    Ok((
        links,
        Json(json!({ "total_count": all.len(), "jobs": page.iter().map(|job| run.job_json(job)).collect::<Value>() })),
    ))
}

pub(super) async fn artifacts(
    Extension(caller): Extension<Caller>,
    path: IdPath,
    Query(paging): Query<Paging>,
    uri: Uri,
) -> Result<impl IntoResponse, Refusal> {
    let all = find(&caller, path)?.artifacts_json();
    let (page, links) = paging.cut(&caller.github, &uri, &all);
    Ok((links, Json(json!({ "total_count": all.len(), "artifacts": page }))))
}

/// Of a job's log or an artifact.
pub(super) async fn download(
    Extension(caller): Extension<Caller>,
    Path((owner, name, id)): IdPath,
) -> Result<impl IntoResponse, Refusal> {
    let all = caller.repository(&owner, &name, "actions", Access::Read)?.workflow_runs();
    let of_run = |run: &WorkflowRun| {
        run.read(|run| {
            let log = run.jobs.iter().find(|job| job.id == id).and_then(|job| Some(job.log.clone()?.into_bytes()));
            log.or_else(|| run.artifacts.iter().find(|artifact| artifact.0 == id).map(|artifact| artifact.2.clone()))
        })
    };
    let (bytes, ticket) =
        (all.iter().find_map(of_run).ok_or_else(Refusal::not_found)?, hex::encode(rand::random::<[u8; 20]>()));
    let address = format!("{}/_blobs/{ticket}", caller.github.shared.url);
    caller.github.state().blobs.insert(ticket, bytes);
    Ok((StatusCode::FOUND, [(header::LOCATION, address)]))
}

/// Its address is all that it takes, and works once.
pub(crate) async fn blob(
    Extension(github): Extension<FakeGithub>,
    Path(ticket): Path<String>,
) -> Result<Vec<u8>, StatusCode> {
    github.state().blobs.remove(&ticket).ok_or(StatusCode::NOT_FOUND)
}

pub(super) async fn commit(
    Extension(caller): Extension<Caller>,
    Path((owner, name, sha)): Path<(String, String, String)>,
) -> Result<Json<Value>, Refusal> {
    let repository = caller.repository(&owner, &name, "contents", Access::Read)?;
    let sha = repository.git().resolve(&sha).await.map_err(|_| Refusal::not_found())?;
    let commit = repository.git().commit_at(&sha).await?.ok_or_else(Refusal::not_found)?;
    Ok(Json(repository.git_commit_json(&commit, &repository.git().parents(&sha).await?)))
}

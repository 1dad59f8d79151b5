//! The routes for pull requests and their comments.

use axum::body::Bytes;
use axum::extract::{Path, Query};
use axum::http::{StatusCode, Uri};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;

use super::access::Caller;
use super::paging::Paging;
use super::{Refusal, parse};
use crate::Pull;
use crate::app::{Access, bot};

type PullPath = Path<(String, String, u64)>;

fn find(caller: &Caller, Path((owner, name, number)): PullPath, access: Access) -> Result<Pull, Refusal> {
    caller.repository(&owner, &name, "pull_requests", access)?.pull(number).ok_or_else(Refusal::not_found)
}

pub(super) async fn get(Extension(caller): Extension<Caller>, path: PullPath) -> Result<Json<Value>, Refusal> {
    Ok(Json(find(&caller, path, Access::Read)?.json()))
}

#[derive(Deserialize)]
pub(super) struct Selection {
    since: Option<Timestamp>,
}

pub(super) async fn comments(
    Extension(caller): Extension<Caller>,
    path: PullPath,
    Query(wanted): Query<Selection>,
    Query(paging): Query<Paging>,
    uri: Uri,
) -> Result<impl IntoResponse, Refusal> {
    let pull = find(&caller, path, Access::Read)?;
    let mut comments = pull.comments();
    comments.retain(|comment| Some(comment.updated_at) >= wanted.since);
    let (page, links) = paging.cut(&caller.github, &uri, &comments);
    Ok((links, Json(page.iter().map(|comment| pull.comment_json(comment)).collect::<Value>())))
}

pub(super) async fn comment(
    Extension(caller): Extension<Caller>,
    path: PullPath,
    body: Bytes,
) -> Result<(StatusCode, Json<Value>), Refusal> {
    #[derive(Deserialize)]
    struct NewComment {
        body: String,
    }
    let pull = find(&caller, path, Access::Write)?;
    let (comment, event) = pull.add_comment(bot(), &parse::<NewComment>(&body)?.body).map_err(Refusal::invalid)?;
    // GitHub's answer doesn't wait for the App to take its own webhook.
    tokio::spawn(caller.github.announce(vec![event]));
    Ok((StatusCode::CREATED, Json(pull.comment_json(&comment))))
}

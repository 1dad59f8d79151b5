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
    state: Option<String>,
    head: Option<String>,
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

/// Newest first.
pub(super) async fn list(
    Extension(caller): Extension<Caller>,
    Path((owner, name)): Path<(String, String)>,
    Query(wanted): Query<Selection>,
    Query(paging): Query<Paging>,
    uri: Uri,
) -> Result<impl IntoResponse, Refusal> {
    let all = caller.repository(&owner, &name, "pull_requests", Access::Read)?.pulls();
    let is_wanted = |pull: &Pull| {
        (pull.is_open() || wanted.state.as_deref() == Some("all"))
            && wanted.head.iter().all(|head| pull.json()["head"]["label"] == **head)
    };
    let found = Vec::from_iter(all.into_iter().rev().filter(is_wanted));
    let (page, links) = paging.cut(&caller.github, &uri, &found);
    Ok((links, Json(page.iter().map(Pull::json).collect::<Value>())))
}

pub(super) async fn react(
    Extension(caller): Extension<Caller>,
    Path((owner, name, id)): Path<(String, String, u64)>,
    body: Bytes,
) -> Result<(StatusCode, Json<Value>), Refusal> {
    #[derive(Deserialize)]
    struct NewReaction {
        content: String,
    }
    let NewReaction { content } = parse(&body)?;
    let all = caller.repository(&owner, &name, "issues", Access::Write)?.pulls();
    let has_it = |pull: &Pull| pull.read(|pull| pull.comments.iter().any(|comment| comment.id == id));
    let pull = all.into_iter().find(has_it).ok_or_else(Refusal::not_found)?;
    let is_new = pull.change(|pull| {
        let comment =
            pull.comments.iter_mut().find(|comment| comment.id == id && !comment.reactions.contains(&content));
        comment.map(|comment| comment.reactions.push(content.clone())).is_some()
    });
    Ok((if is_new { StatusCode::CREATED } else { StatusCode::OK }, Json(pull.reaction_json(&content))))
}

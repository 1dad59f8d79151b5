//! Whose user token it is.

use axum::http::{HeaderMap, StatusCode};
use axum::{Extension, Json};
use serde_json::Value;

use super::Refusal;
use super::access::credential;
use crate::FakeGithub;

pub(super) async fn get(Extension(github): Extension<FakeGithub>, headers: HeaderMap) -> Result<Json<Value>, Refusal> {
    let account = github.state().logins.user_tokens.get(credential(&headers)?).cloned();
    Ok(Json(github.profile_json(&account.ok_or_else(|| Refusal::new(StatusCode::UNAUTHORIZED, "Bad credentials"))?)))
}

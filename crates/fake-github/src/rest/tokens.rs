//! Trading the App's JWT for an installation token, and giving one up.

use axum::body::Bytes;
use axum::extract::Path;
use axum::http::{HeaderMap, StatusCode};
use axum::{Extension, Json};
use serde::Deserialize;
use serde_json::{Value, json};

use super::access::{as_app, credential};
use super::{Refusal, parse};
use crate::app::{Grant, Permissions, app_permissions};
use crate::github::now;
use crate::{FakeGithub, limits};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Narrowing {
    repositories: Vec<String>,
    repository_ids: Vec<u64>,
    permissions: Option<Permissions>,
}

pub(super) async fn create(
    Extension(github): Extension<FakeGithub>,
    Path(installation): Path<u64>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<(StatusCode, Json<Value>), Refusal> {
    as_app(&github, &headers)?;
    if github.state().suspended.contains(&installation) {
        return Err(Refusal::new(StatusCode::FORBIDDEN, "This installation has been suspended"));
    }
    let installed: Vec<_> =
        github.state().repositories.values().filter(|it| it.owner.id == installation).cloned().collect();
    if installed.is_empty() || github.state().uninstalled.contains(&installation) {
        return Err(Refusal::not_found());
    }

    let wanted = if body.is_empty() { Narrowing::default() } else { parse(&body)? };
    let by_name = wanted
        .repositories
        .iter()
        .map(|name| installed.iter().find(|it| it.settings().name.eq_ignore_ascii_case(name)));
    let by_id = wanted.repository_ids.iter().map(|id| installed.iter().find(|it| it.id == *id));
    let selected: Option<Vec<u64>> = by_name.chain(by_id).map(|found| Some(found?.id)).collect();
    let selected = selected.ok_or_else(|| Refusal::invalid("a repository is not part of this installation"))?;
    let granted = app_permissions();
    let permissions = wanted.permissions.unwrap_or_else(app_permissions);
    if let Some((name, _)) = permissions.iter().find(|(name, access)| granted.get(*name) < Some(access)) {
        return Err(Refusal::invalid(format!("that level of `{name}` is not granted to this installation")));
    }

    let expires_at = limits::after(now(), github.shared.limits.token_lifetime);
    let repositories = Some(selected).filter(|selected| !selected.is_empty());
    let mut answer = json!({
        "expires_at": expires_at,
        "permissions": permissions,
        "repository_selection": if repositories.is_some() { "selected" } else { "all" },
    });
    answer["token"] = github.issue_token(Grant { installation, repositories, permissions, expires_at }).into();
    Ok((StatusCode::CREATED, Json(answer)))
}

pub(super) async fn revoke(
    Extension(github): Extension<FakeGithub>,
    headers: HeaderMap,
) -> Result<StatusCode, Refusal> {
    github.state().tokens.remove(credential(&headers)?);
    Ok(StatusCode::NO_CONTENT)
}

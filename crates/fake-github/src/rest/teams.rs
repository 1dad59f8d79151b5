//! The routes that say who is in a team, and who may write.

use axum::extract::Path;
use axum::{Extension, Json};
use serde_json::{Value, json};

use super::Refusal;
use super::access::Caller;
use crate::accounts::Team;
use crate::app::Access;

/// A team that the token may not see looks as if it didn't exist.
fn find(caller: &Caller, org: &str, slug: &str) -> Result<Team, Refusal> {
    let team = caller.github.state().teams.get(&(org.to_lowercase(), slug.to_lowercase())).cloned();
    team.filter(|team| {
        team.organization.id == caller.grant.installation && caller.grant.allows("members", Access::Read)
    })
    .ok_or_else(Refusal::not_found)
}

pub(super) async fn get(
    Extension(caller): Extension<Caller>,
    Path((org, slug)): Path<(String, String)>,
) -> Result<Json<Value>, Refusal> {
    Ok(Json(caller.github.team_json(&find(&caller, &org, &slug)?)))
}

pub(super) async fn membership(
    Extension(caller): Extension<Caller>,
    Path((org, slug, user)): Path<(String, String, String)>,
) -> Result<Json<Value>, Refusal> {
    let team = find(&caller, &org, &slug)?;
    let state = team.members.get(&user.to_lowercase()).ok_or_else(Refusal::not_found)?;
    let url = format!("{}/teams/{}/memberships/{user}", caller.github.api_url(), team.id);
    Ok(Json(json!({ "url": url, "role": "member", "state": state })))
}

pub(super) async fn permission(
    Extension(caller): Extension<Caller>,
    Path((owner, name, user)): Path<(String, String, String)>,
) -> Result<Json<Value>, Refusal> {
    let repository = caller.repository(&owner, &name, "metadata", Access::Read)?;
    let account = caller.github.state().accounts.get(&user.to_lowercase()).cloned().ok_or_else(Refusal::not_found)?;
    Ok(Json(caller.github.permission_json(&account, repository.permission_of(&account))))
}

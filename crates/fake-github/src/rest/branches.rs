//! Branches, and what protects them.

use axum::extract::{Path, Query};
use axum::http::Uri;
use axum::response::IntoResponse;
use axum::{Extension, Json};
use serde_json::{Value, json};

use super::Refusal;
use super::access::Caller;
use super::paging::Paging;
use crate::app::Access;
use crate::{Protection, Repository};

type BranchPath = Path<(String, String, String)>;

fn summary(repository: &Repository, branch: &str, tip: &str) -> Value {
    let commit = json!({ "sha": tip, "url": format!("{}/commits/{tip}", repository.api_url()) });
    json!({ "name": branch, "commit": commit, "protected": !repository.requirements(branch, Protection::Classic).is_empty() })
}

pub(super) async fn list(
    Extension(caller): Extension<Caller>,
    Path((owner, name)): Path<(String, String)>,
    Query(paging): Query<Paging>,
    uri: Uri,
) -> Result<impl IntoResponse, Refusal> {
    let repository = caller.repository(&owner, &name, "contents", Access::Read)?;
    let refs = repository.git().branches_and_tags().await?;
    let describe = |(name, tip): (&String, &String)| Some(summary(&repository, name.strip_prefix("refs/heads/")?, tip));
    let all: Vec<_> = refs.iter().filter_map(describe).collect();
    let (page, links) = paging.cut(&caller.github, &uri, &all);
    Ok((links, Json(page.to_vec())))
}

pub(super) async fn get(
    Extension(caller): Extension<Caller>,
    Path((owner, name, branch)): BranchPath,
) -> Result<Json<Value>, Refusal> {
    let repository = caller.repository(&owner, &name, "contents", Access::Read)?;
    let tip = repository.tip(&branch).await.map_err(|_| Refusal::not_found())?;
    let commit = repository.git().commit_at(&tip).await?.ok_or_else(Refusal::not_found)?;
    let (required, url) = (repository.requirements(&branch, Protection::Classic), repository.api_url());
    let checks = json!({
        "enforcement_level": if required.is_empty() { "off" } else { "everyone" },
        "contexts": Value::from_iter(required.iter().map(|it| it.check.as_str())),
        "checks": Value::from_iter(required.iter().map(|it| json!({ "context": it.check, "app_id": it.app }))),
    });
    Ok(Json(json!({
        "name": branch,
        "commit": {
            "sha": tip, "node_id": format!("C_{tip}"), "url": url, "html_url": url, "comments_url": url,
            "author": null, "committer": null, "parents": [],
            "commit": {
                "url": url, "author": null, "committer": null, "comment_count": 0, "message": commit.message,
                "tree": { "sha": commit.tree, "url": url },
            },
        },
        "_links": { "html": url, "self": url },
        "protected": !required.is_empty(),
        "protection": { "enabled": !required.is_empty(), "required_status_checks": checks },
        "protection_url": url,
    })))
}

pub(super) async fn rules(
    Extension(caller): Extension<Caller>,
    Path((owner, name, branch)): BranchPath,
    Query(paging): Query<Paging>,
    uri: Uri,
) -> Result<impl IntoResponse, Refusal> {
    let required =
        caller.repository(&owner, &name, "metadata", Access::Read)?.requirements(&branch, Protection::Ruleset);
    let (page, links) = paging.cut(&caller.github, &uri, &required);
    let rules = page.iter().map(|required| {
        let mut check = json!({ "context": required.check });
        if let Some(app) = required.app {
            check["integration_id"] = app.into();
        }
        let parameters = json!({ "required_status_checks": [check], "strict_required_status_checks_policy": false });
        json!({ "type": "required_status_checks", "parameters": parameters })
    });
    Ok((links, Json(Value::from_iter(rules))))
}

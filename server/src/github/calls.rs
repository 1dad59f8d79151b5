//! The REST calls that Lockstep makes, each reading only the fields that it uses.

use axum::http::{Method, StatusCode};
use jiff::Timestamp;
use lockstep_protocol::Sha;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::events::{Comment, GHOST, Pull};
use super::{GithubError, Site, escape, list};
use crate::Team;

/// A check as it should stand on GitHub.
#[derive(Clone, Debug, Serialize)]
pub struct Check {
    pub name: String,
    pub head: Sha,
    pub status: &'static str,
    pub conclusion: Option<&'static str>,
    pub details_url: String,
    pub title: String,
    pub summary: String,
    /// GitHub adds those of each update to the earlier ones, so only a completed check has any.
    pub annotations: Vec<Annotation>,
    /// GitHub shows three at most, and only on a completed check.
    pub buttons: Vec<Button>,
    /// What makes it worth a write while it is unfinished. With none, it is not worth creating yet.
    pub news: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Button {
    pub label: &'static str,
    pub description: &'static str,
    /// The command that it stands for.
    pub identifier: &'static str,
}

#[derive(Clone, Debug, Serialize)]
pub struct Annotation {
    pub path: String,
    pub start_line: u32,
    pub end_line: u32,
    pub annotation_level: &'static str,
    pub title: String,
    pub message: String,
}

#[derive(Debug, Deserialize)]
pub struct PostedCheck {
    pub id: i64,
    pub status: String,
    pub external_id: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Membership {
    Active,
    /// Invited, and has not accepted.
    Pending,
    None,
    /// The team doesn't exist, or the App may not see it.
    TeamHidden,
}

impl Check {
    fn body(&self) -> Value {
        let output = json!({ "title": self.title, "summary": self.summary, "annotations": self.annotations });
        let mut body =
            json!({ "name": self.name, "status": self.status, "details_url": self.details_url, "output": output });
        if let Some(conclusion) = self.conclusion {
            (body["conclusion"], body["actions"]) = (conclusion.into(), json!(self.buttons));
        }
        body
    }
}

impl Site {
    pub async fn pull(&self, number: i64) -> Result<Value, GithubError> {
        self.call(Method::GET, &format!("/repos/{}/pulls/{number}", self.repository), None).await
    }

    pub async fn open_pulls(&self) -> Result<Vec<Pull>, GithubError> {
        list(&self.client, &format!("/repos/{}/pulls?state=open", self.repository), |page| page).await
    }

    /// Safe to repeat. A comment that has been deleted needs none.
    pub async fn react(&self, comment: i64, content: &str) -> Result<(), GithubError> {
        let path = format!("/repos/{}/issues/comments/{comment}/reactions", self.repository);
        match self.call::<IgnoredAny>(Method::POST, &path, Some(json!({ "content": content }))).await {
            Ok(_) | Err(GithubError::Refused { status: StatusCode::NOT_FOUND, .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }

    pub async fn create_check(&self, check: &Check, external_id: &str) -> Result<PostedCheck, GithubError> {
        let mut body = check.body();
        body["head_sha"] = check.head.as_str().into();
        body["external_id"] = external_id.into();
        self.call(Method::POST, &format!("/repos/{}/check-runs", self.repository), Some(body)).await
    }

    pub async fn update_check(&self, id: i64, check: &Check) -> Result<PostedCheck, GithubError> {
        self.call(Method::PATCH, &format!("/repos/{}/check-runs/{id}", self.repository), Some(check.body())).await
    }

    pub async fn find_check(&self, check: &Check, external_id: &str) -> Result<Option<PostedCheck>, GithubError> {
        #[derive(Deserialize)]
        struct Page {
            check_runs: Vec<PostedCheck>,
        }
        let name = escape(&check.name);
        let path = format!("/repos/{}/commits/{}/check-runs?filter=all&check_name={name}", self.repository, check.head);
        let is_it = |posted: &PostedCheck| posted.external_id.as_deref() == Some(external_id);
        Ok(list(&self.client, &path, |page: Page| page.check_runs).await?.into_iter().find(is_it))
    }

    pub async fn comment(&self, pull: i64, body: &str) -> Result<(), GithubError> {
        let path = format!("/repos/{}/issues/{pull}/comments", self.repository);
        self.call::<IgnoredAny>(Method::POST, &path, Some(json!({ "body": body }))).await.map(drop)
    }

    /// Whether an App has written a comment that ends with `marker` since that time.
    pub async fn has_commented(&self, pull: i64, since: Timestamp, marker: &str) -> Result<bool, GithubError> {
        let path = format!("/repos/{}/issues/{pull}/comments?since={since:.0}", self.repository);
        let is_it = |comment: &Comment| comment.is_by_bot() && comment.body.ends_with(marker);
        Ok(list(&self.client, &path, |page| page).await?.iter().any(is_it))
    }

    pub async fn membership(&self, team: &Team, login: &str) -> Result<Membership, GithubError> {
        if login == GHOST {
            return Ok(Membership::None);
        }
        let team = format!("/orgs/{}/teams/{}", team.organisation, team.slug);
        let login = escape(login);
        Ok(match self.look_up(&format!("{team}/memberships/{login}")).await? {
            Some(membership) if membership["state"] == "active" => Membership::Active,
            Some(_) => Membership::Pending,
            // GitHub hides a team behind the same answer that it gives for an outsider.
            None if self.look_up(&team).await?.is_some() => Membership::None,
            None => Membership::TeamHidden,
        })
    }

    pub async fn may_write(&self, login: &str) -> Result<bool, GithubError> {
        if login == GHOST {
            return Ok(false);
        }
        let login = escape(login);
        let answer = self.look_up(&format!("/repos/{}/collaborators/{login}/permission", self.repository)).await?;
        Ok(answer.is_some_and(|answer| answer["permission"] == "write" || answer["permission"] == "admin"))
    }

    async fn look_up(&self, path: &str) -> Result<Option<Value>, GithubError> {
        match self.call(Method::GET, path, None).await {
            Err(GithubError::Refused { status: StatusCode::NOT_FOUND | StatusCode::FORBIDDEN, .. }) => Ok(None),
            answer => answer.map(Some),
        }
    }
}

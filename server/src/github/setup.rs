//! The calls that register the App and check its settings.

use std::collections::BTreeMap;

use anyhow::Result;
use axum::http::{Method, StatusCode};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{Github, GithubError, builder, call, escape, list};
use crate::Team;
use crate::setup::Credentials;

pub async fn convert_manifest(api_url: &str, code: &str) -> Result<Credentials> {
    let path = format!("/app-manifests/{}/conversions", escape(code));
    let client = builder(api_url)?.build()?;
    Ok(call(&client, Method::POST, &path, None).await?)
}

/// What the App asks for, or what an installation has agreed to.
#[derive(Deserialize)]
pub struct Grants {
    pub permissions: BTreeMap<String, String>,
    pub events: Vec<String>,
}

#[derive(Deserialize)]
pub struct App {
    pub name: String,
    pub html_url: String,
    pub client_id: Option<String>,
    #[serde(flatten)]
    pub grants: Grants,
}

/// A check that a branch requires, with the App that has to post it.
#[derive(Deserialize)]
pub struct RequiredCheck {
    pub context: String,
    #[serde(alias = "integration_id")]
    pub app_id: Option<i64>,
}

impl Github {
    pub async fn app(&self) -> Result<App, GithubError> {
        call(&self.app, Method::GET, "/app", None).await
    }

    pub async fn webhook_url(&self) -> Result<Option<String>, GithubError> {
        #[derive(Deserialize)]
        struct Hook {
            url: Option<String>,
        }
        match call::<Hook>(&self.app, Method::GET, "/app/hook/config", None).await {
            Err(GithubError::Refused { status: StatusCode::NOT_FOUND, .. }) => Ok(None),
            hook => Ok(hook?.url),
        }
    }

    pub async fn sees_team(&self, installation: i64, team: &Team) -> Result<bool> {
        let path = format!("/orgs/{}/teams/{}", team.organisation, team.slug);
        match call::<IgnoredAny>(&self.client_of(installation)?, Method::GET, &path, None).await {
            Err(GithubError::Refused { status: StatusCode::NOT_FOUND | StatusCode::FORBIDDEN, .. }) => Ok(false),
            answer => Ok(answer.map(|_| true)?),
        }
    }

    pub async fn branches(&self, installation: i64, repository: &str) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        struct Branch {
            name: String,
        }
        let names = |page: Vec<Branch>| page.into_iter().map(|branch| branch.name).collect();
        Ok(list(&self.client_of(installation)?, &format!("/repos/{repository}/branches?"), names).await?)
    }

    /// By rulesets and by classic protection. Neither of these routes needs the permission to administer.
    pub async fn required_checks(
        &self,
        installation: i64,
        repository: &str,
        branch: &str,
    ) -> Result<Vec<RequiredCheck>> {
        let (client, branch) = (self.client_of(installation)?, escape(branch));
        let path = format!("/repos/{repository}/rules/branches/{branch}?");
        let rules: Vec<serde_json::Value> = list(&client, &path, |page| page).await?;
        let path = format!("/repos/{repository}/branches/{branch}");
        let branch: serde_json::Value = call(&client, Method::GET, &path, None).await?;

        let classic =
            Some(&branch["protection"]["required_status_checks"]).filter(|it| it["enforcement_level"] != "off");
        let lists = rules.iter().map(|rule| &rule["parameters"]["required_status_checks"]);
        let checks = lists.chain(classic.map(|it| &it["checks"])).filter_map(|list| list.as_array()).flatten();
        Ok(checks.map(RequiredCheck::deserialize).collect::<Result<_, _>>()?)
    }
}

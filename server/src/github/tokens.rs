//! The narrow tokens that jobs get.

use anyhow::{Context, Result};
use axum::http::{Method, StatusCode};
use lockstep_protocol::Secret;
use lockstep_workflow::Permissions;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Map, json};

use super::{Github, GithubError, call};
use crate::repositories::Repository;

impl Github {
    /// It opens one repository.
    pub async fn mint_token(&self, repository: &Repository, permissions: &Permissions) -> Result<Secret> {
        #[derive(Deserialize)]
        struct Minted {
            token: Secret,
        }
        let id = repository.installation.with_context(|| format!("{} is not on GitHub", repository.name))?;
        let mut asked: Map<_, _> =
            permissions.0.iter().map(|(scope, it)| (scope.replace('-', "_"), json!(it))).collect();
        // Every token has it. Asking for nothing at all would give all that the App has.
        asked.insert("metadata".to_owned(), json!("read"));
        let body = json!({ "repositories": [repository.short_name()], "permissions": asked });
        let path = format!("/app/installations/{id}/access_tokens");
        Ok(call::<Minted>(&self.app, Method::POST, &path, Some(body)).await?.token)
    }

    pub async fn revoke_token(&self, token: &Secret) -> Result<(), GithubError> {
        const PATH: &str = "/installation/token";
        let client = self.app.user_access_token(token.expose().to_owned());
        let client = client.map_err(|error| GithubError::from_octocrab(PATH.to_owned(), error))?;
        match call::<IgnoredAny>(&client, Method::DELETE, PATH, None).await {
            // It is gone already.
            Ok(_) | Err(GithubError::Refused { status: StatusCode::UNAUTHORIZED, .. }) => Ok(()),
            Err(error) => Err(error),
        }
    }
}

//! A job's secrets and its `GITHUB_TOKEN`. The worker asks for them as the job starts, and no plan holds them.

mod scope;
mod tokens;

use axum::Json;
use axum::extract::State;
use axum::routing::post;
use indexmap::IndexMap;
use lockstep_protocol::{Credentials, Secret};

pub use scope::SecretScope;
pub use tokens::{release_token, revoke_tokens};

use crate::github::GithubError;
use crate::http::{HttpResult, Routes, Shared};
use crate::planner::Pipeline;
use crate::queue::{self, Leased};
use crate::{repositories, runs};

pub fn routes() -> Routes {
    Routes::new().route("/lease/credentials", post(credentials))
}

/// The inner error fails the job.
async fn credentials(State(service): Shared, Leased(caller): Leased) -> HttpResult<Json<Result<Credentials, String>>> {
    let mut connection = service.database.read().await?;
    let run = runs::get(&mut connection, caller.run_id).await?;
    let repository = repositories::get(&mut connection, run.repository_id).await?;
    let spec = queue::spec_of(&mut connection, caller.attempt.job_id).await?;
    let pipeline = Pipeline::load(&mut connection, run.id).await?;
    drop(connection);
    let is_insider = run.about.trusted && !pipeline.is_from_fork;
    let mut credentials = Credentials::default();

    if spec.needs_token() && repository.installation.is_some() {
        let (granted, note) = tokens::grant(&spec, service.policy_of(&repository, &run), is_insider);
        credentials.notes.extend(note);
        match tokens::token_for(&service, &repository, &caller, &granted).await {
            Ok(token) => credentials.token = Some(token),
            Err(error) if matches!(GithubError::of(&error), Some(GithubError::Refused { .. })) => {
                let remedy = "Give the App that permission, or take it out of the policy's `token_permissions`";
                return Ok(Json(Err(format!("It can't have its GITHUB_TOKEN: {error}. {remedy}."))));
            }
            Err(error) => return Err(error.into()),
        }
    }

    let scopes =
        service.config.secrets.values().filter(|scope| is_insider && scope.covers(&repository.name, &run.about));
    let stored: IndexMap<_, _> = scopes
        .flat_map(|scope| &scope.values)
        .map(|(name, value)| (name.to_uppercase(), value.expose().to_owned()))
        .collect();
    let secrets = match spec.secrets(&pipeline.contexts, stored.clone(), credentials.token.as_ref().map(Secret::expose))
    {
        Ok(secrets) => secrets,
        // Its message may quote a secret.
        Err(_) => return Ok(Json(Err("An expression in its caller's `secrets` can't be evaluated.".to_owned()))),
    };
    if !is_insider && spec.reads_secrets() {
        credentials.notes.push("This code is from a fork or an outsider, so its `secrets` are empty.".to_owned());
    }
    // A caller may have made a secret part of a longer value.
    let parts = stored.into_values().filter(|part| secrets.values().any(|value| value.contains(part)));
    credentials.parts = parts.map(Secret::from).collect();
    credentials.secrets = secrets.into_iter().map(|(name, value)| (name, value.into())).collect();
    Ok(Json(Ok(credentials)))
}

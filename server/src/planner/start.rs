//! Runs that no commit announces: those of the clock, and those that someone starts by hand.

use anyhow::Result;
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::post;
use lockstep_protocol::{Dispatch, Dispatched, Secret};
use serde_json::json;

use super::{Cause, Refusal, RunRequest, Trigger, plan};
use crate::Service;
use crate::access::Viewer;
use crate::http::{HttpError, HttpResult, Routes, Shared};
use crate::repositories::Repository;

/// As on GitHub.
const MAX_INPUT_BYTES: usize = 65_535;

pub fn routes() -> Routes {
    Routes::new().route("/dispatches", post(dispatch))
}

async fn dispatch(State(service): Shared, viewer: Viewer, Json(asked): Json<Dispatch>) -> HttpResult<Json<Dispatched>> {
    let (actor, repository) = viewer.dispatcher(asked.repository.as_deref()).await?;
    if json!(asked.inputs).to_string().len() > MAX_INPUT_BYTES {
        return Err(HttpError::bad_request(format!("the inputs take more than {MAX_INPUT_BYTES} bytes")));
    }

    let inputs = asked.inputs.into_iter().map(|(name, value)| (name, value.into())).collect();
    let (key, cause) = (Secret::random().expose().to_owned(), Cause::Dispatch(inputs));
    let planned = async {
        let request = request(&service, &repository, key, &actor.login, &asked.git_ref, cause).await?;
        let run = plan(&service, &RunRequest { workflow: Some(asked.workflow), ..request }).await?;
        anyhow::Ok(run.ok_or_else(|| Refusal(format!("no [[policy]] of the server covers {}", asked.git_ref)))?)
    };
    match planned.await {
        Ok(run) => Ok(Json(Dispatched { run, url: service.run_url(run) })),
        Err(error) if error.is::<Refusal>() => Err(HttpError::new(StatusCode::UNPROCESSABLE_ENTITY, error)),
        Err(error) => Err(error.into()),
    }
}

/// For the tip of a branch or tag.
pub(super) async fn request(
    service: &Service,
    repository: &Repository,
    key: String,
    actor: &str,
    name: &str,
    cause: Cause,
) -> Result<RunRequest> {
    let header = service.github()?.at(repository)?.git_header().await?;
    let mirror = service.mirrors.open(&repository.id.to_string()).await?;
    let mut refs = mirror.remote_refs(&repository.url, Some(header.expose()), &["--heads", "--tags"]).await?;
    let meanings = [name.to_owned(), format!("refs/heads/{name}"), format!("refs/tags/{name}")];
    let (git_ref, head) = match &mut Vec::from_iter(meanings.iter().filter_map(|it| refs.remove_entry(it)))[..] {
        [only] => std::mem::take(only),
        [] => return Err(Refusal(format!("{} has no branch or tag {name:?}", repository.name)).into()),
        _ => {
            return Err(
                Refusal(format!("{name:?} is a branch and a tag; start it with refs/heads/ or refs/tags/")).into()
            );
        }
    };
    let trigger = Trigger::Start { git_ref, head: head.try_into()?, cause };
    Ok(RunRequest { git_header: Some(header), ..RunRequest::new(key, repository.origin(), actor, trigger, json!({})) })
}

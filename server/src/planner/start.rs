//! Runs that no commit announces: those of the clock, and those that someone starts by hand.

use anyhow::Result;
use axum::http::StatusCode;
use lockstep_protocol::{Act, Dispatch, Dispatched, InputField, Secret, Startable, Workflows, WorkflowsQuery};
use lockstep_workflow::Workflow;
use serde_json::json;

use super::files::Files;
use super::{Cause, Refusal, RunRequest, Trigger, plan};
use crate::access::Viewer;
use crate::audit::Deed;
use crate::commits::Commits;
use crate::http::{Answer, HttpError, HttpResult, Routes};
use crate::pins::Fetcher;
use crate::repositories::Repository;
use crate::{Service, runs};

/// As on GitHub.
const MAX_INPUT_BYTES: usize = 65_535;

pub fn routes() -> Routes {
    Routes::new().answer::<Dispatch>().answer::<WorkflowsQuery>()
}

impl Answer for Dispatch {
    async fn answer(self, viewer: &Viewer) -> HttpResult<Dispatched> {
        let (service, (actor, repository)) = (&viewer.service, viewer.dispatcher(self.repository.as_deref()).await?);
        if json!(self.inputs).to_string().len() > MAX_INPUT_BYTES {
            return Err(HttpError::bad_parameter("inputs", format!("they take more than {MAX_INPUT_BYTES} bytes")));
        }
        let inputs = self.inputs.iter().map(|(name, value)| (name.clone(), value.as_str().into())).collect();
        let (key, cause) = (Secret::random().expose().to_owned(), Cause::Dispatch(inputs));
        let planned = async {
            let request = request(service, &repository, key, &actor.person.login, &self.git_ref, cause).await?;
            let run = plan(service, &RunRequest { workflow: Some(self.workflow.clone()), ..request }).await?;
            anyhow::Ok(run.ok_or_else(|| Refusal(format!("no [[policy]] of the server covers {}", self.git_ref)))?)
        };
        let run = planned.await.map_err(|error| match error.is::<Refusal>() {
            true => HttpError::new(StatusCode::UNPROCESSABLE_ENTITY, error),
            false => error.into(),
        })?;

        let mut write = service.database.write().await?;
        let mut deed = Deed::by(&actor, Some(repository.id), "").on(&runs::get(&mut write, run).await?);
        deed.subjects = self.inputs.iter().map(|(name, value)| format!("{name}={value}")).collect();
        deed.record(&mut write, Act::Dispatch, &format!("started {} on {}", self.workflow, self.git_ref)).await?;
        write.commit().await?;
        Ok(Dispatched { run, url: service.run_url(run) })
    }
}

impl Answer for WorkflowsQuery {
    async fn answer(self, viewer: &Viewer) -> HttpResult<Workflows> {
        let (service, repository) = (&*viewer.service, &viewer.choose(self.repository.as_deref()).await?);
        let git_ref = self.git_ref.unwrap_or_else(|| repository.default_branch.clone());
        let git = Commits::of(service, repository).await?;
        let commit = match git.tip(&git_ref).await? {
            Some(tip) => tip,
            None => git.resolve(&git_ref).await?,
        };
        let fetcher = Fetcher { service, repository, policy: service.policy_for(repository, &git_ref) };
        let files = Files::read(fetcher, &commit, None).await?;
        let startable = |workflow: &Workflow| {
            let fields = workflow.form()?.iter().map(|input| InputField {
                name: input.name.clone(),
                description: input.description.clone(),
                required: input.must_be_given(),
                default: input.default.as_ref().map(|default| default.source().to_owned()),
                options: input.options(),
            });
            Some(Startable { path: workflow.path.clone(), name: workflow.name.clone(), inputs: fields.collect() })
        };
        let workflows = files.roots.iter().filter_map(|root| startable(files.library.get(root).ok()?)).collect();
        Ok(Workflows { repository: repository.name.clone(), git_ref, workflows })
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

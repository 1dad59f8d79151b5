//! The contexts that all of a run's jobs share.

use lockstep_workflow::{Contexts, unknown};
use serde_json::{Map, Value, json};

use super::{Cause, RunRequest, Trigger};
use crate::repositories::Repository;
use crate::runs::Run;
use crate::{Config, Policy};

pub(super) fn of_run(
    config: &Config,
    policy: &Policy,
    repository: &Repository,
    request: &RunRequest,
    run: &Run,
    inputs: Value,
) -> Contexts {
    let (git_ref, commit) = (&run.about.git_ref, &run.about.commit_sha);
    let (head_ref, base_ref) = match &request.trigger {
        Trigger::Pull(pull) => (&*pull.head_branch, &*pull.base_branch),
        _ => ("", ""),
    };
    let event = event(repository, request, run, &inputs);
    let id = |pointer| event.pointer(pointer).map(Value::to_string);
    let api = config.github.as_ref().map_or(crate::config::PUBLIC_API, |github| github.api_url.trim_end_matches('/'));
    let github = json!({
        "actor": request.actor,
        "actor_id": id("/sender/id"),
        "triggering_actor": request.actor,
        "base_ref": base_ref,
        "head_ref": head_ref,
        "event_name": run.about.event,
        "ref": git_ref,
        "ref_name": git_ref.splitn(3, '/').last(),
        "ref_type": if git_ref.starts_with("refs/tags/") { "tag" } else { "branch" },
        "repository": repository.name,
        "repository_id": id("/repository/id"),
        "repository_owner": repository.owner(),
        "repository_owner_id": id("/repository/owner/id"),
        "repositoryUrl": repository.url,
        "server_url": repository.host(),
        "api_url": api,
        "graphql_url": format!("{}/graphql", api.trim_end_matches("/v3")),
        "run_id": run.id.to_string(),
        "run_number": run.id.to_string(),
        "run_attempt": "1",
        "sha": commit,
        "workflow_sha": commit,
        "event": event,
    });
    let all = [("github", github), ("vars", json!(policy.vars)), ("inputs", inputs)];
    let mut contexts = all.into_iter().map(|(name, context)| (name.to_owned(), context)).collect();
    if request.is_dry_run {
        unknown::begin_dry_run(&mut contexts);
    }
    contexts
}

fn event(repository: &Repository, request: &RunRequest, run: &Run, inputs: &Value) -> Value {
    let mut event = request.payload.clone();
    // Scripts compare against this commit, so it has to be the base that was merged, not the one GitHub last saw.
    if let Some(base) = event.pointer_mut("/pull_request/base").and_then(Value::as_object_mut) {
        base.insert("sha".to_owned(), json!(run.about.base_sha));
    }
    match &request.trigger {
        Trigger::Start { cause: Cause::Schedule(cron), .. } => {
            event["schedule"] = json!(cron.as_ref().map(|cron| &cron.expression));
        }
        Trigger::Start { cause: Cause::Dispatch(_), git_ref, .. } => {
            // Here, unlike in the context, they are all text.
            let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned).into();
            let inputs = inputs.as_object().into_iter().flatten().map(|(name, value)| (name.clone(), text(value)));
            (event["inputs"], event["ref"]) = (inputs.collect::<Map<_, _>>().into(), json!(git_ref));
        }
        _ => {}
    }
    if event["repository"].is_null() {
        event["repository"] = json!({
            "name": repository.short_name(),
            "full_name": repository.name,
            "owner": { "login": repository.owner() },
            "default_branch": repository.default_branch,
            "private": repository.private,
            "html_url": repository.web_url,
        });
    }
    event
}

//! Turns an event into a run: pins its commits, reads its workflows and queues its first jobs. It needs a git URL
//! and no GitHub.

mod pipeline;
mod request;
mod revisions;

use anyhow::Result;
use lockstep_protocol::{RunId, Sha};

pub use pipeline::Pipeline;
pub use request::{PullTrigger, RunRequest, Trigger};
pub use revisions::first_parents;

use crate::database::Write;
use crate::repositories::{self, Repository};
use crate::runs::{self, About, Run};
use crate::{Policy, Service, findings, queue};
use pipeline::{Selection, WorkflowFile};

/// A run that is ready to be stored.
struct Draft {
    about: About,
    workflows: Vec<WorkflowFile>,
    findings: Vec<lockstep_protocol::Finding>,
}

/// Starts the run that an event calls for, if it calls for one.
pub async fn plan(service: &Service, request: &RunRequest) -> Result<Option<RunId>> {
    let repository = repositories::register(&service.database, &request.origin).await?;
    let Some(policy) = service.config.policy_for(&repository.name, request.trigger.branch()) else {
        tracing::info!(repository.name, branch = request.trigger.branch(), "no [[policy]] covers this branch");
        return Ok(None);
    };
    let is_tested = {
        let mut connection = service.database.read().await?;
        if let Some(run) = runs::for_request(&mut connection, &request.key).await? {
            return Ok(Some(run));
        }
        match &request.trigger {
            Trigger::Pull(pull) => {
                let latest = runs::latest_of_pull(&mut connection, repository.id, pull.number).await?;
                !request.rerun && latest.is_some_and(|run| run.tests(&pull.head, &pull.base_branch))
            }
            Trigger::Push { .. } => false,
        }
    };
    if is_tested && request.trigger.only_announces_commit() {
        return Ok(None);
    }
    match draft(service, &repository, policy, request, is_tested).await? {
        Some(draft) => store(service, &repository, request, draft).await.map(Some),
        None => Ok(None),
    }
}

/// Records a failed run for an event that could not be planned.
pub async fn give_up(service: &Service, request: &RunRequest, cause: &anyhow::Error) -> Result<()> {
    let repository = repositories::register(&service.database, &request.origin).await?;
    let mut about = request.about();
    about.problems.0.push(format!("Lockstep could not fetch or read this commit; push again to retry.\n{cause:#}"));
    store(service, &repository, request, Draft { about, workflows: Vec::new(), findings: Vec::new() }).await.map(drop)
}

/// Stops a closed PR's run. If the PR was merged, that run stands for the commit that merged it.
pub async fn close_pull(service: &Service, repository: &Repository, pull: i64, merged_as: Option<&Sha>) -> Result<()> {
    let mut write = service.database.write().await?;
    repositories::lock(&mut write, repository.id).await?;
    let reason = if merged_as.is_some() { "The pull request was merged." } else { "The pull request was closed." };
    if let Some(run) = runs::latest_of_pull(&mut write, repository.id, pull).await? {
        retire(&mut write, &run, reason).await?;
        if let Some(commit) = merged_as {
            findings::record_merge(&mut write, &run, commit).await?;
        }
    }
    write.commit().await
}

async fn draft(
    service: &Service,
    repository: &Repository,
    policy: &Policy,
    request: &RunRequest,
    is_tested: bool,
) -> Result<Option<Draft>> {
    let mirror = service.mirrors.open(&repository.id.to_string()).await?;
    let pinned = revisions::pin(&mirror, request).await?;
    let mut about = About { head_sha: pinned.head, base_sha: pinned.base, ..request.about() };
    let commit = match pinned.commit {
        Ok(commit) => commit,
        Err(_) if is_tested => return Ok(None),
        Err(conflict) => {
            about.problems.0.push(conflict);
            return Ok(Some(Draft { about, workflows: Vec::new(), findings: Vec::new() }));
        }
    };

    let place = request.workflow.clone().unwrap_or_else(|| format!("{}/", policy.workflow_directory()));
    let files = revisions::workflow_files(&mirror, &commit, &place).await?;
    let has_files = !files.is_empty();
    let paths = pinned.changes.as_ref().map(|changes| changes.iter().map(|change| change.path.clone()).collect());
    let selection = Selection::of(files, &request.trigger, paths);
    let mut findings = Vec::new();
    match &request.trigger {
        Trigger::Push { .. } if selection.workflows.is_empty() && selection.problems.is_empty() => return Ok(None),
        Trigger::Push { .. } => about.title = revisions::subject(&mirror, &commit).await?,
        Trigger::Pull(_) if is_tested && !selection.is_asked_for => return Ok(None),
        Trigger::Pull(_) => {
            let protected = pinned.changes.iter().flatten().filter(|change| policy.protects(&change.path));
            findings.extend(protected.map(|change| findings::pipeline_changed(&change.path, &change.new_state)));
            if !has_files {
                about.problems.0.push(format!(
                    "There is no workflow in {place}, so nothing was tested. \
                     Add one, or set `workflows` in the server's policy."
                ));
            }
        }
    }
    about.commit_sha = Some(commit);
    about.problems.0.extend(selection.problems);
    about.warnings.0 = selection.warnings;
    Ok(Some(Draft { about, workflows: selection.workflows, findings }))
}

async fn store(service: &Service, repository: &Repository, request: &RunRequest, draft: Draft) -> Result<RunId> {
    let mut write = service.database.write().await?;
    repositories::lock(&mut write, repository.id).await?;
    if let Some(pull) = draft.about.pull
        && let Some(older) = runs::latest_of_pull(&mut write, repository.id, pull).await?
    {
        let reason = format!("A newer run, of {}, took its place.", draft.about.head_sha.short());
        retire(&mut write, &older, &reason).await?;
    }
    let run = runs::insert(&mut write, repository.id, &request.key, &draft.about).await?;
    Pipeline { workflows: draft.workflows, contexts: request.contexts(&run) }.insert(&mut write, run.id).await?;
    findings::insert(&mut write, &run, &draft.findings).await?;
    queue::advance(&mut write, &service.config, &run).await?;
    write.commit().await?;
    tracing::info!(run = %run.id, repository = repository.name, head = %run.about.head_sha, "planned a run");
    Ok(run.id)
}

async fn retire(write: &mut Write, run: &Run, reason: &str) -> Result<()> {
    let mut run = runs::lock(write, run.id).await?;
    run.set_retired(write).await?;
    queue::cancel_run(write, run, reason).await
}

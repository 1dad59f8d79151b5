//! Turns an event into a run: pins its commits, reads its workflows and queues its first jobs. It needs a git URL
//! and no GitHub.

mod clock;
mod contexts;
mod draft;
mod earlier;
mod files;
mod paired;
mod pipeline;
mod request;
mod required;
mod revisions;
mod start;

use anyhow::Result;
use lockstep_protocol::{RunId, Sha};
use lockstep_workflow::Scope;

pub use clock::keep_time;
pub use earlier::Earlier;
pub use paired::Pairing;
pub use pipeline::Pipeline;
pub use request::{CATCHING_UP, Cause, GroupTrigger, PullTrigger, Refusal, RunRequest, Trigger};
pub use revisions::{changes, first_parents, merge};
pub use start::routes;

use crate::abi::{self, HeaderCheck, Judgement};
use crate::database::Write;
use crate::repositories::{self, Repository};
use crate::runs::{self, Run};
use crate::{Service, findings, gate, hosted, pins, queue};
use draft::{Draft, draft};

/// Starts the run that an event calls for, if it calls for one.
pub async fn plan(service: &Service, request: &RunRequest) -> Result<Option<RunId>> {
    let repository = repositories::register(&service.database, &request.origin).await?;
    let Some(policy) = service.config.policy_for(&repository.name, request.trigger.branch()) else {
        tracing::info!(repository.name, branch = request.trigger.branch(), "no [[policy]] covers this branch");
        return Ok(None);
    };
    if let Some(run) = runs::for_request(&mut *service.database.read().await?, &request.key).await? {
        return Ok(Some(run));
    }
    let is_tested = match &request.trigger {
        Trigger::Pull(pull) => !request.rerun && is_tested(service, &repository, pull).await?,
        Trigger::Group(_) | Trigger::Push { .. } | Trigger::Start { .. } => false,
    };
    if is_tested && request.trigger.only_announces_commit() {
        return Ok(None);
    }
    match draft(service, &repository, policy, request, is_tested).await? {
        Some(draft) => store(service, &repository, request, draft).await.map(Some),
        None => Ok(None),
    }
}

/// Whether the pull request's run is of what it is now. If so, that run learns which of its dependencies have merged.
async fn is_tested(service: &Service, repository: &Repository, pull: &PullTrigger) -> Result<bool> {
    let latest = runs::latest_of_pull(&mut *service.database.read().await?, repository.id, pull.number).await?;
    let Some(run) = latest.filter(|run| {
        run.tests(&pull.head, &pull.base_branch)
            && run.about.pairing.has_tested(&pull.pairing)
            && (run.about.unapproved.is_empty() || run.about.unapproved.0 == pull.unapproved)
    }) else {
        return Ok(false);
    };
    let mut pairing = run.about.pairing.0.clone();
    pairing.dependencies.iter_mut().zip(&pull.pairing.dependencies).for_each(|(then, now)| then.merged = now.merged);
    if pairing != run.about.pairing.0 {
        let mut write = service.database.write().await?;
        let mut run = runs::lock(&mut write, run.id).await?;
        run.set_pairing(&mut write, pairing).await?;
        gate::settle(&mut write, &run).await?;
        write.commit().await?;
    }
    Ok(true)
}

/// Records a failed run for an event that could not be planned.
pub async fn give_up(service: &Service, request: &RunRequest, cause: &anyhow::Error) -> Result<()> {
    let repository = repositories::register(&service.database, &request.origin).await?;
    let mut about = request.about();
    about.problems.0.push(format!(
        "Lockstep could not fetch or read this commit; push again, or comment /lockstep refresh.\n{cause:#}"
    ));
    store(service, &repository, request, Draft::new(about)).await.map(drop)
}

/// Stops a closed PR's run. If the PR was merged, that run stands for the commit that merged it.
pub async fn close_pull(
    service: &Service,
    repository: &Repository,
    pull: i64,
    merged_as: Option<&Sha>,
    reason: &str,
) -> Result<()> {
    let mut write = service.database.write().await?;
    repositories::lock(&mut write, repository.id).await?;
    if let Some(run) = runs::latest_of_pull(&mut write, repository.id, pull).await? {
        retire(&mut write, &run, reason).await?;
        if let Some(commit) = merged_as {
            findings::record_merge(&mut write, &run, commit).await?;
        }
    }
    write.commit().await
}

/// Stops the run of a merge group that has left the queue, merged or not.
pub async fn close_group(service: &Service, repository: &Repository, git_ref: &str) -> Result<()> {
    let mut write = service.database.write().await?;
    repositories::lock(&mut write, repository.id).await?;
    if let Some(run) = runs::latest_of_ref(&mut write, repository.id, git_ref).await? {
        retire(&mut write, &run, "It has left the merge queue.").await?;
    }
    write.commit().await
}

async fn store(service: &Service, repository: &Repository, request: &RunRequest, draft: Draft<'_>) -> Result<RunId> {
    let mut write = service.database.write().await?;
    repositories::lock(&mut write, repository.id).await?;
    if !draft.about.event.is_of_branch()
        && let Some(older) = runs::latest_of_ref(&mut write, repository.id, &draft.about.git_ref).await?
    {
        let reason = format!("A newer run, of {}, took its place.", draft.about.head_sha.short());
        retire(&mut write, &older, &reason).await?;
    }
    let mut run = runs::insert(&mut write, repository.id, &request.key, &draft.about, None).await?;
    let policy = service.policy_of(repository, &run);
    let contexts = contexts::of_run(&service.config, policy, repository, request, &run, draft.inputs);
    // A run covers all the workflows of its event, so one can name it only if it is alone.
    if let [workflow] = &draft.workflows[..]
        && let Some(name) = &workflow.run_name
        && let Ok(title) = name.render(&Scope::new(&workflow.contexts(&contexts)))
        && !title.trim().is_empty()
    {
        run.set_title(&mut write, title.trim().chars().take(256).collect()).await?;
    }
    let (is_from_fork, earlier) = match &request.trigger {
        Trigger::Pull(pull) => (pull.is_from_fork, (*pull.earlier).clone()),
        _ => Default::default(),
    };
    Pipeline { contexts, is_from_fork, earlier, ..draft.pipeline }.insert(&mut write, run.id).await?;
    for pin in &draft.pins {
        pins::insert(&mut write, run.id, pin).await?;
    }
    let mut judgement = Judgement { findings: draft.findings, records: Vec::new() };
    // Ahead of the workflows' jobs, so that the author hears of a break before the build has begun.
    for check in draft.header_checks {
        match check {
            HeaderCheck::Compile(task) => queue::check_headers(&mut write, &service.config, policy, &run, task).await?,
            HeaderCheck::Vanished { surface, since } => judgement.headers_vanished(&run, surface, since),
        }
    }
    if policy.actions.is_on() && run.about.unapproved.is_empty() {
        hosted::expect(&mut write, &run, &policy.actions, &draft.on_github).await?;
    }
    findings::insert(&mut write, &run, &judgement.findings).await?;
    abi::store_records(&mut write, &run, None, &judgement.records).await?;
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

//! Works out what a run is to be, before the write that stores it.

use anyhow::Result;
use lockstep_protocol::{EventKind, Finding, Pin};
use lockstep_workflow::{Event, Workflow};
use serde_json::{Value, json};

use super::files::Files;
use super::pipeline::{Pipeline, Selection};
use super::required::{Requirements, due_on_github};
use super::{Cause, Refusal, RunRequest, Trigger, clock, revisions};
use crate::abi::{self, HeaderCheck};
use crate::database::Json;
use crate::pins::Fetcher;
use crate::repositories::Repository;
use crate::runs::{self, About};
use crate::{Policy, Service, findings};

/// Of changed workflows and protected files.
const DIFFS_SHOWN: usize = 10;

pub struct Draft<'a> {
    pub about: About,
    /// Its contexts are filled in when the run has its id.
    pub pipeline: Pipeline,
    pub workflows: Vec<Workflow>,
    pub inputs: Value,
    pub pins: Vec<Pin>,
    pub findings: Vec<Finding>,
    pub header_checks: Vec<HeaderCheck<'a>>,
    /// The workflows that GitHub Actions is due to run for it.
    pub on_github: Vec<String>,
}

impl Draft<'_> {
    pub fn new(about: About) -> Self {
        let (pipeline, workflows, pins, findings, header_checks, on_github) = Default::default();
        Self { about, pipeline, workflows, inputs: json!({}), pins, findings, header_checks, on_github }
    }
}

/// There is none if the event calls for no run. `is_tested` says that a PR's head has one already.
pub async fn draft<'a>(
    service: &Service,
    repository: &Repository,
    policy: &'a Policy,
    request: &RunRequest,
    is_tested: bool,
) -> Result<Option<Draft<'a>>> {
    let mirror = service.mirrors.open(&repository.id.to_string()).await?;
    let about = request.about();
    let is_of_branch = about.event.is_of_branch();
    let release = async { if is_of_branch { Ok(None) } else { abi::last_release(&mirror, policy, request).await } };
    let (pinned, release) = tokio::join!(revisions::pin(&mirror, request), release);
    let pinned = pinned?;
    let mut draft =
        Draft::new(About { head_sha: pinned.head, base_sha: pinned.base, release: Json(release?), ..about });
    let commit = match pinned.commit {
        Ok(commit) => commit,
        Err(_) if is_tested => return Ok(None),
        Err(conflict) => {
            draft.about.problems.0.push(conflict);
            return Ok(Some(draft));
        }
    };

    service.mirrored.note(&mirror, &commit);
    let mut files = Files::read(Fetcher { service, repository, policy }, &commit, request.workflow.as_deref()).await?;
    let unapproved = if let Trigger::Pull(pull) = &request.trigger { &pull.unapproved[..] } else { &[] };
    match draft.about.pairing.problem.clone() {
        Some(problem) => draft.about.problems.0.push(problem),
        None => match draft.about.pairing.0.pin(service, repository).await? {
            Ok(pins) => files.others.extend(pins.into_iter().map(|(revision, pinned)| (revision, Ok(pinned)))),
            Err(conflict) => draft.about.problems.0.push(conflict),
        },
    }
    draft.about.problems.0.extend(held_back(service, repository, &draft.about).await?);
    let is_held = !draft.about.problems.is_empty();
    if files.roots.is_empty() && !is_of_branch && policy.actions.required.is_empty() {
        let (place, remedy) = (policy.workflow_directory(), "Add one, or set `workflows` in the server's policy");
        draft.about.problems.0.push(format!("There is no workflow in {place}/, so nothing was tested. {remedy}."));
    }
    if request.workflow.is_none() && draft.about.git_ref == format!("refs/heads/{}", repository.default_branch) {
        let workflows = files.roots.iter().filter_map(|root| files.library.get(root).ok());
        clock::set_schedule(service, repository, workflows.flat_map(Workflow::schedule).cloned().collect()).await?;
    }
    let paths: Option<Vec<_>> =
        pinned.changes.as_ref().map(|all| all.iter().map(|change| change.path.clone()).collect());
    let mut selection = Selection::of(&mut files, &request.trigger, paths.as_deref()).await?;
    if let Trigger::Start { cause: Cause::Dispatch(given), .. } = &request.trigger {
        draft.inputs = dispatch_inputs(&files, &selection, request, given).map_err(Refusal)?;
    }
    if is_tested && !selection.is_asked_for {
        return Ok(None);
    }
    if let (Trigger::Pull(_), Some(base), false) =
        (&request.trigger, &draft.about.base_sha, policy.required_jobs.is_empty())
    {
        let requirements =
            Requirements::of(Fetcher { service, repository, policy }, base, &request.trigger, paths.as_deref());
        selection.pipeline.requirements = Some(requirements.await?.into());
    }
    // A pull request's own files might have dropped what is required.
    let (fetcher, judged) = (Fetcher { service, repository, policy }, draft.about.base_sha.as_ref().unwrap_or(&commit));
    draft.on_github = due_on_github(fetcher, judged, &request.trigger, paths.as_deref()).await?;
    if let Some((before, paths)) = pinned.before.zip(paths) {
        draft.header_checks =
            abi::plan_header_checks(&mirror, policy, request, &draft.about, (&before, &commit), &paths).await?;
    }
    let has_work = !(selection.workflows.is_empty() && draft.header_checks.is_empty() && draft.on_github.is_empty());
    if is_of_branch && !has_work && selection.problems.is_empty() {
        return Ok(None);
    }

    for change in pinned.changes.iter().flatten().filter(|_| !is_of_branch) {
        // A called workflow or a local action is as much the pipeline as the file that uses it, wherever it lies.
        let protection = policy.protection(&change.path).or(selection.paths.contains(&change.path).then_some(None));
        let Some(owners) = protection else { continue };
        let mut finding = findings::pipeline_changed(&change.path, &change.new_state, owners);
        if let Some(base) = draft.about.base_sha.as_ref().filter(|_| draft.findings.len() < DIFFS_SHOWN) {
            finding.evidence = revisions::diff(&mirror, base, &commit, &change.path).await?;
        }
        draft.findings.push(finding);
    }
    match request.trigger {
        Trigger::Pull(_) => {}
        Trigger::Start { .. } => {
            draft.about.title = Vec::from_iter(selection.workflows.iter().map(|it| &*it.name)).join(", ")
        }
        _ => draft.about.title = revisions::subject(&mirror, &commit).await?,
    }
    draft.about.commit_sha = Some(commit);
    draft.about.problems.0.extend(selection.problems);
    // A set-up error is told at once.
    draft.on_github.retain(|_| draft.about.problems.is_empty());
    draft.about.warnings.0.extend(selection.warnings);
    // With nothing to run, here or in the merge queue, there is nothing to approve.
    let queued = Event::MergeGroup { base_branch: &draft.about.branch };
    let mut all = files.roots.iter().filter_map(|root| files.library.get(root).ok());
    let has_jobs = !(selection.workflows.is_empty() && draft.header_checks.is_empty())
        || all.any(|it| it.is_triggered_by(&queued));
    if is_held || (has_jobs && !unapproved.is_empty()) {
        draft.about.unapproved.0 = if is_held { Vec::new() } else { unapproved.to_vec() };
        return Ok(Some(Draft { header_checks: Vec::new(), ..draft }));
    }
    Ok(Some(Draft { pipeline: selection.pipeline, workflows: selection.workflows, pins: files.pins(), ..draft }))
}

/// Why a merge group may not run. GitHub queues a pull request with such a gate only if its rules are bypassed.
async fn held_back(service: &Service, repository: &Repository, about: &About) -> Result<Option<String>> {
    let (EventKind::MergeGroup, Some(pull)) = (about.event, about.pull) else { return Ok(None) };
    let own = runs::latest_of_pull(&mut *service.database.read().await?, repository.id, pull).await?;
    let awaited = match own.map(|run| run.about) {
        Some(own) if !own.unapproved.is_empty() => "a gatekeeper's approval",
        Some(own) if !own.pairing.is_settled() => "the pull requests that it depends on",
        _ => return Ok(None),
    };
    Ok(Some(format!("Pull request #{pull} still waits for {awaited}. Queue it again once its own gate has passed.")))
}

fn dispatch_inputs(
    files: &Files,
    selection: &Selection,
    request: &RunRequest,
    given: &serde_json::Map<String, Value>,
) -> Result<Value, String> {
    let (name, branch) = (request.workflow.as_deref().unwrap_or_default(), request.trigger.branch());
    match (&files.roots[..], &selection.workflows[..], selection.problems.first()) {
        ([], ..) => Err(format!("{branch} has no workflow {name:?}; give its file's name")),
        ([_], [workflow], _) => workflow.dispatch_inputs(given).map_err(|cause| format!("{}: {cause}", workflow.path)),
        ([_], _, Some(problem)) => Err(problem.clone()),
        ([file], ..) => Err(format!("{file} on {branch} lacks `workflow_dispatch` in its `on`")),
        _ => Err(format!("{branch} has more than one workflow {name:?}; give its file's whole name")),
    }
}

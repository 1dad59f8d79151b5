//! Works out what a run is to be, before the write that stores it.

use anyhow::Result;
use lockstep_protocol::Finding;

use super::pipeline::{Selection, WorkflowFile};
use super::{RunRequest, Trigger, revisions};
use crate::abi::{self, HeaderCheck};
use crate::database::Json;
use crate::repositories::Repository;
use crate::runs::About;
use crate::{Policy, Service, findings};

pub struct Draft<'a> {
    pub about: About,
    pub workflows: Vec<WorkflowFile>,
    pub findings: Vec<Finding>,
    pub header_checks: Vec<HeaderCheck<'a>>,
}

impl Draft<'_> {
    pub fn new(about: About) -> Self {
        Self { about, workflows: Vec::new(), findings: Vec::new(), header_checks: Vec::new() }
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
    let is_push = matches!(request.trigger, Trigger::Push { .. });
    let release = async { if is_push { Ok(None) } else { abi::last_release(&mirror, policy, request).await } };
    let (pinned, release) = tokio::join!(revisions::pin(&mirror, request), release);
    let pinned = pinned?;
    let mut draft =
        Draft::new(About { head_sha: pinned.head, base_sha: pinned.base, release: Json(release?), ..request.about() });
    let commit = match pinned.commit {
        Ok(commit) => commit,
        Err(_) if is_tested => return Ok(None),
        Err(conflict) => {
            draft.about.problems.0.push(conflict);
            return Ok(Some(draft));
        }
    };

    let place = request.workflow.clone().unwrap_or_else(|| format!("{}/", policy.workflow_directory()));
    let files = revisions::workflow_files(&mirror, &commit, &place).await?;
    if files.is_empty() && !is_push {
        let remedy = "Add one, or set `workflows` in the server's policy";
        draft.about.problems.0.push(format!("There is no workflow in {place}, so nothing was tested. {remedy}."));
    }
    let paths: Option<Vec<_>> =
        pinned.changes.as_ref().map(|all| all.iter().map(|change| change.path.clone()).collect());
    let selection = Selection::of(files, &request.trigger, paths.as_deref());
    if is_tested && !selection.is_asked_for {
        return Ok(None);
    }
    if let Some((before, paths)) = pinned.before.zip(paths) {
        draft.header_checks =
            abi::plan_header_checks(&mirror, policy, request, &draft.about, (&before, &commit), &paths).await?;
    }
    if is_push && selection.workflows.is_empty() && selection.problems.is_empty() && draft.header_checks.is_empty() {
        return Ok(None);
    }

    for change in pinned.changes.iter().flatten().filter(|_| !is_push) {
        let changed = |owners| findings::pipeline_changed(&change.path, &change.new_state, owners);
        draft.findings.extend(policy.protection(&change.path).map(changed));
    }
    if !matches!(request.trigger, Trigger::Pull(_)) {
        draft.about.title = revisions::subject(&mirror, &commit).await?;
    }
    draft.about.commit_sha = Some(commit);
    draft.about.problems.0.extend(selection.problems);
    draft.about.warnings.0 = selection.warnings;
    draft.workflows = selection.workflows;
    Ok(Some(draft))
}

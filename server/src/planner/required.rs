//! The policy's required jobs. A pull request's own workflows may have dropped one, so the base's say whether it is due.

use anyhow::Result;
use lockstep_protocol::Sha;
use lockstep_workflow::{Reference, is_within};
use serde::{Deserialize, Serialize};

use super::Trigger;
use super::files::Files;
use super::pipeline::{Pipeline, Selection, events};
use crate::pins::Fetcher;
use crate::policy::ACTIONS_DIRECTORY;

#[derive(Serialize, Deserialize)]
pub struct Requirements {
    pub jobs: Vec<Required>,
    /// The base's workflows that the same event starts.
    pub base: Pipeline,
}

#[derive(Serialize, Deserialize)]
pub struct Required {
    /// The base's workflow that has the job, if any has.
    pub workflow: Option<String>,
    pub id: String,
}

impl Required {
    pub fn is(&self, workflow: &str, key: &str) -> bool {
        self.workflow.as_ref().is_none_or(|path| path == workflow) && is_within(key, &self.id)
    }
}

impl Requirements {
    pub(super) async fn of(
        fetcher: Fetcher<'_>,
        base: &Sha,
        trigger: &Trigger,
        changed: Option<&[String]>,
    ) -> Result<Self> {
        let policy = fetcher.policy;
        let mut files = Files::read(fetcher, base, None).await?;
        let selection = Selection::of(&mut files, trigger, changed).await?;
        let mut jobs = Vec::new();
        for written in &policy.required_jobs {
            let (file, id) =
                written.split_once(':').map_or((None, written.trim()), |(file, id)| (Some(file.trim()), id.trim()));
            let all = files.roots.iter().filter_map(|root| files.library.get(root).ok());
            let having = Vec::from_iter(
                all.filter(|it| it.has_job(id) && file.is_none_or(|file| it.path.ends_with(&format!("/{file}")))),
            );
            // One whose workflow this event doesn't start on the base is not due.
            let started =
                having.iter().filter(|workflow| selection.workflows.iter().any(|it| it.path == workflow.path));
            let paths = started.map(|workflow| Some(workflow.path.clone())).chain(having.is_empty().then_some(None));
            jobs.extend(paths.map(|workflow| Required { workflow, id: id.to_owned() }));
        }
        Ok(Self { jobs, base: selection.pipeline })
    }
}

/// The names of the followed workflows that GitHub Actions is due to start for the event, as `commit` has them. One
/// that can't be told is due, and so is a required one that no pull request could start.
pub async fn due_on_github(
    fetcher: Fetcher<'_>,
    commit: &Sha,
    trigger: &Trigger,
    changed: Option<&[String]>,
) -> Result<Vec<String>> {
    let actions = &fetcher.policy.actions;
    if !actions.is_on() || matches!(trigger, Trigger::Start { .. }) {
        return Ok(Vec::new());
    }
    let (files, events) = (Files::read_in(fetcher, ACTIONS_DIRECTORY, commit, None).await?, events(trigger, changed));
    let is_pull = matches!(trigger, Trigger::Pull(_));
    let name = |root: &Reference| root.path.rsplit('/').next().unwrap_or_default().to_owned();
    let is_due = |root: &&Reference| match files.library.get(root) {
        Ok(workflow) if is_pull && !workflow.listens_to("synchronize") => true,
        Ok(workflow) => events.iter().any(|event| workflow.is_triggered_by(event)),
        Err(_) => true,
    };
    let mut due = Vec::from_iter(files.roots.iter().filter(is_due).map(name).filter(|file| actions.follows(file)));
    let is_absent = |file: &&str| is_pull && !files.roots.iter().any(|root| name(root).eq_ignore_ascii_case(file));
    due.extend(actions.requirements().map(|(file, _)| file).filter(is_absent).map(str::to_owned));
    due.sort();
    due.dedup();
    Ok(due)
}

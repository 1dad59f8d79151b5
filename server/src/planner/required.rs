//! The policy's required jobs. A pull request's own workflows may have dropped one, so the base's say whether it is due.

use anyhow::Result;
use lockstep_protocol::Sha;
use lockstep_workflow::is_within;
use serde::{Deserialize, Serialize};

use super::Trigger;
use super::files::Files;
use super::pipeline::{Pipeline, Selection};
use crate::pins::Fetcher;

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

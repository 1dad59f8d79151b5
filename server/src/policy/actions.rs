//! Which of GitHub Actions' own workflows count.

use anyhow::{Result, ensure};
use lockstep_protocol::Stage;
use serde::Deserialize;

use super::{Pattern, any_matches, patterns};

pub const ACTIONS_DIRECTORY: &str = ".github/workflows";

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Actions {
    /// The names of the files whose jobs go into the history.
    pub workflows: Vec<Pattern>,
    /// What the gate waits for: a file's name, perhaps with a colon and a job's name.
    pub required: Vec<String>,
    /// The names of the artifacts that hold test reports.
    pub reports: Vec<Pattern>,
    pub tests: Vec<TestJob>,
}

/// What a job tests that has no `lockstep test` to say so.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TestJob {
    pub job: Pattern,
    pub suite: String,
    pub stage: Option<Stage>,
}

impl Default for Actions {
    fn default() -> Self {
        let reports = patterns(&["*junit*", "*test?results*", "*test?report*"]);
        Self { workflows: Vec::new(), required: Vec::new(), reports, tests: Vec::new() }
    }
}

impl Actions {
    pub(super) fn validate(&self) -> Result<()> {
        for (file, _) in self.requirements() {
            let is_file = [".yml", ".yaml"].iter().any(|ending| file.ends_with(ending)) && !file.contains(['/', '*']);
            ensure!(
                is_file,
                "`actions.required` has {file:?}; give the name of a file in {ACTIONS_DIRECTORY}, as in ci.yml"
            );
        }
        Ok(())
    }

    pub fn is_on(&self) -> bool {
        !(self.workflows.is_empty() && self.required.is_empty())
    }

    /// Each file, with the job if one is named.
    pub fn requirements(&self) -> impl Iterator<Item = (&str, Option<&str>)> {
        self.required
            .iter()
            .map(|text| text.split_once(':').map_or((text.trim(), None), |(file, job)| (file.trim(), Some(job.trim()))))
    }

    /// The jobs that are required of a workflow. `None` stands for all.
    pub fn required_of<'a>(&'a self, file: &'a str) -> impl Iterator<Item = Option<&'a str>> {
        self.requirements().filter(move |(own, _)| own.eq_ignore_ascii_case(file)).map(|(_, job)| job)
    }

    pub fn follows(&self, file: &str) -> bool {
        any_matches(&self.workflows, file) || self.required_of(file).next().is_some()
    }
}

/// Whether `job` is that one, a leg of its matrix, or a job of the workflow that it calls.
pub fn names_job(name: &str, job: &str) -> bool {
    let rest = job.get(..name.len()).filter(|start| start.eq_ignore_ascii_case(name)).map(|_| &job[name.len()..]);
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(" (") || rest.starts_with(" / "))
}

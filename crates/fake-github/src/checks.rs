//! Check runs, and GitHub's rules for writing them.

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde::Deserialize;

use crate::Repository;
use crate::github::now;

const COMPLETED: &str = "completed";
const STATUSES: [&str; 3] = ["queued", "in_progress", COMPLETED];
const CONCLUSIONS: [&str; 7] =
    ["success", "failure", "neutral", "cancelled", "skipped", "timed_out", "action_required"];
const LONGEST_OUTPUT_BYTES: usize = 65535;
const LONGEST_ANNOTATION_BYTES: usize = 64 * 1024;
const MOST_RUNS_OF_A_NAME: usize = 1000;

#[derive(Clone, Debug, Default)]
pub struct CheckRun {
    pub id: u64,
    pub name: String,
    pub head_sha: String,
    pub status: String,
    pub conclusion: Option<String>,
    pub title: String,
    pub summary: String,
    pub text: Option<String>,
    pub details_url: Option<String>,
    pub external_id: Option<String>,
    /// Each update adds to those before it.
    pub annotations: Vec<Annotation>,
    pub actions: Vec<Action>,
    pub(crate) repository: u64,
    pub(crate) started_at: Timestamp,
    pub(crate) completed_at: Option<Timestamp>,
}

/// The body of a call that creates or updates a run.
#[derive(Deserialize)]
pub(crate) struct CheckWrite {
    name: Option<String>,
    pub head_sha: Option<String>,
    status: Option<String>,
    conclusion: Option<String>,
    details_url: Option<String>,
    external_id: Option<String>,
    started_at: Option<Timestamp>,
    completed_at: Option<Timestamp>,
    output: Option<Output>,
    #[serde(default)]
    actions: Vec<Action>,
}

#[derive(Deserialize)]
struct Output {
    title: Option<String>,
    summary: String,
    text: Option<String>,
    #[serde(default)]
    annotations: Vec<Annotation>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Annotation {
    pub path: String,
    pub start_line: u64,
    end_line: u64,
    start_column: Option<u64>,
    end_column: Option<u64>,
    pub annotation_level: String,
    pub message: String,
    #[serde(default)]
    title: String,
    #[serde(default)]
    raw_details: String,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Action {
    pub label: String,
    description: String,
    pub(crate) identifier: String,
}

fn at_most(field: &str, size: usize, most: usize, unit: &str) -> Result<()> {
    ensure!(size <= most, "{field} has {size} {unit}, and only {most} are allowed");
    Ok(())
}

fn one_of(field: &str, value: &str, allowed: &[&str]) -> Result<()> {
    ensure!(allowed.contains(&value), "{field} is `{value}`, and must be one of {}", allowed.join(", "));
    Ok(())
}

impl Annotation {
    fn check(&self) -> Result<()> {
        one_of("annotation_level", &self.annotation_level, &["notice", "warning", "failure"])?;
        at_most("An annotation's title", self.title.chars().count(), 255, "characters")?;
        at_most("An annotation's message", self.message.len(), LONGEST_ANNOTATION_BYTES, "bytes")?;
        at_most("An annotation's raw_details", self.raw_details.len(), LONGEST_ANNOTATION_BYTES, "bytes")?;
        let has_columns = self.start_column.or(self.end_column).is_some();
        ensure!(
            !has_columns || self.start_line == self.end_line,
            "An annotation of {} has columns across lines",
            self.path
        );
        Ok(())
    }
}

impl CheckWrite {
    fn check_sizes(&self) -> Result<()> {
        at_most("actions", self.actions.len(), 3, "items")?;
        for action in &self.actions {
            at_most("An action's label", action.label.chars().count(), 20, "characters")?;
            at_most("An action's description", action.description.chars().count(), 40, "characters")?;
            at_most("An action's identifier", action.identifier.chars().count(), 20, "characters")?;
        }
        let Some(output) = &self.output else { return Ok(()) };
        at_most("summary", output.summary.len(), LONGEST_OUTPUT_BYTES, "bytes")?;
        at_most("text", output.text.as_ref().map_or(0, String::len), LONGEST_OUTPUT_BYTES, "bytes")?;
        at_most("annotations", output.annotations.len(), 50, "items")?;
        output.annotations.iter().try_for_each(Annotation::check)
    }

    /// The run as this write leaves it.
    fn applied_to(self, old: &CheckRun) -> Result<CheckRun> {
        self.check_sizes()?;
        let mut run = old.clone();
        if let Some(status) = self.status {
            one_of("status", &status, &STATUSES)?;
            ensure!(status != COMPLETED || self.conclusion.is_some(), "A completed check run needs a conclusion");
            run.status = status;
        }
        if let Some(conclusion) = self.conclusion {
            one_of("conclusion", &conclusion, &CONCLUSIONS)?;
            run.completed_at = Some(self.completed_at.or(old.completed_at).unwrap_or_else(now));
            (run.status, run.conclusion) = (COMPLETED.into(), Some(conclusion));
        } else {
            ensure!(self.completed_at.is_none(), "completed_at needs a conclusion");
        }
        let keeps_result = run.status == old.status && run.conclusion == old.conclusion;
        ensure!(
            old.status != COMPLETED || keeps_result,
            "A completed check run cannot be reopened or change its conclusion"
        );

        run.name = self.name.unwrap_or(run.name);
        ensure!(!run.name.trim().is_empty(), "A check run needs a name");
        run.actions = self.actions;
        run.details_url = self.details_url.or(run.details_url);
        run.external_id = self.external_id.or(run.external_id);
        run.started_at = self.started_at.unwrap_or(run.started_at);
        if let Some(output) = self.output {
            (run.title, run.summary, run.text) =
                (output.title.unwrap_or(run.title), output.summary, output.text.or(run.text));
            ensure!(!run.title.is_empty(), "output needs a title");
            run.annotations.extend(output.annotations);
        }
        Ok(run)
    }
}

impl Repository {
    /// All of a commit's check runs, oldest first.
    pub fn check_runs(&self, sha: &str) -> Vec<CheckRun> {
        let state = self.github.state();
        state.check_runs.iter().filter(|run| run.repository == self.id() && run.head_sha == sha).cloned().collect()
    }

    /// Waits, with no time limit, until the commit's latest run of that name satisfies `until`.
    pub async fn wait_for_check(&self, sha: &str, name: &str, until: impl Fn(&CheckRun) -> bool + Send) -> CheckRun {
        let found = move || self.check_runs(sha).into_iter().rfind(|run| run.name == name).filter(&until);
        self.github.wait_for(found).await
    }

    /// All of the repository's check runs, oldest first.
    pub fn all_check_runs(&self) -> Vec<CheckRun> {
        self.github.state().check_runs.iter().filter(|run| run.repository == self.id()).cloned().collect()
    }

    /// The latest run of each name, oldest first.
    pub(crate) fn latest_check_runs(&self, sha: &str) -> Vec<CheckRun> {
        let mut names = std::collections::HashSet::new();
        let mut runs: Vec<_> =
            self.check_runs(sha).into_iter().rev().filter(|run| names.insert(run.name.clone())).collect();
        runs.reverse();
        runs
    }

    pub(crate) fn create_check_run(&self, head_sha: String, write: CheckWrite) -> Result<CheckRun> {
        let (repository, status) = (self.id(), STATUSES[0].into());
        let mut run =
            write.applied_to(&CheckRun { repository, head_sha, status, started_at: now(), ..CheckRun::default() })?;
        self.github.update(|state| {
            run.id = state.next_id();
            let is_namesake = |other: &CheckRun| {
                other.repository == repository && other.head_sha == run.head_sha && other.name == run.name
            };
            let newest_first = state.check_runs.iter().enumerate().rev().filter(|(_, other)| is_namesake(other));
            if let Some(oldest) = newest_first.map(|(index, _)| index).nth(MOST_RUNS_OF_A_NAME - 1) {
                state.check_runs.remove(oldest);
            }
            state.check_runs.push(run.clone());
        });
        Ok(run)
    }

    /// `None` if the repository has no such run.
    pub(crate) fn update_check_run(&self, id: u64, write: CheckWrite) -> Option<Result<CheckRun>> {
        self.github.update(|state| {
            let run = state.check_runs.iter_mut().rfind(|run| run.id == id && run.repository == self.id())?;
            Some(write.applied_to(run).inspect(|updated| run.clone_from(updated)))
        })
    }
}

//! The workflows that an event selects, kept with the run so that all of its jobs are planned from the same text.

use anyhow::{Result, anyhow};
use lockstep_protocol::RunId;
use lockstep_workflow::{Contexts, Diagnostic, Event, Severity, Workflow};
use serde::{Deserialize, Serialize};

use super::Trigger;
use crate::database::{Connection, Packed, Write, pack};

#[derive(Serialize, Deserialize)]
pub struct Pipeline {
    pub(super) workflows: Vec<WorkflowFile>,
    pub contexts: Contexts,
}

#[derive(Serialize, Deserialize)]
pub(super) struct WorkflowFile {
    path: String,
    text: String,
}

impl Pipeline {
    pub async fn load(connection: &mut Connection, run: RunId) -> Result<Self> {
        let select = sqlx::query_scalar("SELECT pipeline FROM pipelines WHERE run_id = $1").bind(run);
        let Packed(pipeline) = select.fetch_one(connection).await?;
        Ok(pipeline)
    }

    pub(super) async fn insert(&self, write: &mut Write, run: RunId) -> Result<()> {
        let insert = sqlx::query("INSERT INTO pipelines (run_id, pipeline) VALUES ($1, $2)");
        insert.bind(run).bind(pack(self)?).execute(&mut **write).await?;
        Ok(())
    }

    pub fn parse(&self) -> Result<Vec<Workflow>> {
        let parse = |file: &WorkflowFile| {
            lockstep_workflow::parse(&file.path, file.text.as_bytes())
                .map_err(|errors| anyhow!("a stored workflow no longer parses: {}", describe(&errors)))
        };
        self.workflows.iter().map(parse).collect()
    }
}

/// A workflow file's path, and its bytes or the reason that it has none.
pub(super) type Source = (String, Result<Vec<u8>, String>);

#[derive(Default)]
pub(super) struct Selection {
    pub workflows: Vec<WorkflowFile>,
    /// An invalid workflow fails the run whatever the event, since nobody can tell what it was meant to run on.
    pub problems: Vec<String>,
    pub warnings: Vec<String>,
    /// Whether a workflow listens to this very action, such as `labeled`.
    pub is_asked_for: bool,
}

impl Selection {
    pub fn of(sources: Vec<Source>, trigger: &Trigger, changed: Option<&[String]>) -> Self {
        let events = events(trigger, changed);
        let mut selection = Self::default();
        for (path, bytes) in sources {
            let parsed = bytes.and_then(|bytes| match lockstep_workflow::parse(&path, &bytes) {
                Ok(workflow) => Ok((workflow, bytes)),
                Err(diagnostics) => Err(describe(&diagnostics)),
            });
            match parsed {
                Err(problem) => selection.problems.push(problem),
                Ok((workflow, bytes)) => {
                    let Some(matched) = events.iter().position(|event| workflow.is_triggered_by(event)) else {
                        continue;
                    };
                    selection.is_asked_for |= matched == 0;
                    selection.warnings.extend(workflow.warnings.iter().map(Diagnostic::to_string));
                    selection.workflows.push(WorkflowFile { path, text: String::from_utf8_lossy(&bytes).into_owned() });
                }
            }
        }
        selection
    }
}

/// The event itself, then those that it stands in for. A PR's newest run is all that its gate looks at, so it has
/// to cover every workflow that tests the commit; otherwise adding a label could turn a red gate green.
fn events<'a>(trigger: &'a Trigger, changed: Option<&'a [String]>) -> Vec<Event<'a>> {
    match trigger {
        Trigger::Push { git_ref, .. } => vec![Event::Push { git_ref, changed }],
        Trigger::Group(group) => vec![Event::MergeGroup { base_branch: &group.base_branch }],
        Trigger::Pull(pull) => {
            let actions: &[&str] = match pull.action.as_str() {
                action @ ("opened" | "synchronize") => &[action],
                action => &[action, "synchronize", "opened"],
            };
            let (base_branch, changed) = (&pull.base_branch, changed.unwrap_or_default());
            actions.iter().map(|action| Event::PullRequest { action, base_branch, changed }).collect()
        }
    }
}

fn describe(diagnostics: &[Diagnostic]) -> String {
    let errors = diagnostics.iter().filter(|diagnostic| matches!(diagnostic.severity, Severity::Error));
    errors.map(|error| format!("{error}\n{}", error.excerpt())).collect::<Vec<_>>().join("\n")
}

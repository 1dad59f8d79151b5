//! The workflows that an event selects, kept with the run so that all of its jobs are planned from the same text.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, anyhow};
use indexmap::IndexSet;
use lockstep_protocol::RunId;
use lockstep_store::Digest;
use lockstep_workflow::{Contexts, Diagnostic, Event, Library, Reference, Severity, Workflow};
use serde::{Deserialize, Serialize};

use super::files::Files;
use super::required::Requirements;
use super::{CATCHING_UP, Cause, Earlier, Trigger};
use crate::database::{Connection, Packed, Write, pack};

/// A run is moved on at each of its jobs' ends, inside the database's one write, and most runs have the same workflows.
static PARSED: Mutex<VecDeque<(Digest, Arc<[Workflow]>)>> = Mutex::new(VecDeque::new());
const PARSED_KEPT: usize = 8;

#[derive(Default, Serialize, Deserialize)]
pub struct Pipeline {
    pub(super) roots: Vec<Reference>,
    /// The text of those, and of the workflows that they call.
    pub(super) texts: Vec<(Reference, String)>,
    pub contexts: Contexts,
    pub is_from_fork: bool,
    pub earlier: Earlier,
    pub requirements: Option<Box<Requirements>>,
}

impl Pipeline {
    pub async fn load(connection: &mut Connection, run: RunId) -> Result<Self> {
        let select = sqlx::query_scalar("SELECT pipeline FROM pipelines WHERE run_id = $1").bind(run);
        let Packed(pipeline) = select.fetch_one(connection).await?;
        Ok(pipeline)
    }

    pub async fn insert(&self, write: &mut Write, run: RunId) -> Result<()> {
        let insert = sqlx::query("INSERT INTO pipelines (run_id, pipeline) VALUES ($1, $2)");
        insert.bind(run).bind(pack(self)?).execute(&mut **write).await?;
        Ok(())
    }

    /// For jobs that are run again.
    pub async fn count_attempt(write: &mut Write, run: RunId) -> Result<()> {
        let mut pipeline = Self::load(write, run).await?;
        let attempt = &mut pipeline.contexts["github"]["run_attempt"];
        *attempt = (attempt.as_str().unwrap_or_default().parse().unwrap_or(1_u64) + 1).to_string().into();
        let update =
            sqlx::query("UPDATE pipelines SET pipeline = $2 WHERE run_id = $1").bind(run).bind(pack(&pipeline)?);
        update.execute(&mut **write).await?;
        Ok(())
    }

    pub fn workflows(&self) -> Result<Arc<[Workflow]>> {
        let key = Digest::of(&serde_json::to_vec(&(&self.roots, &self.texts))?);
        let mut parsed = PARSED.lock().unwrap_or_else(PoisonError::into_inner);
        let known = parsed.iter().position(|(other, _)| *other == key).and_then(|index| parsed.remove(index));
        let workflows = known.map_or_else(|| self.parse(), |(_, workflows)| Ok(workflows))?;
        parsed.truncate(PARSED_KEPT - 1);
        parsed.push_front((key, workflows.clone()));
        Ok(workflows)
    }

    fn parse(&self) -> Result<Arc<[Workflow]>> {
        let mut library = Library::default();
        self.texts.iter().for_each(|(file, text)| library.add(file, Ok(text.as_bytes())));
        let link = |root| {
            library.link(root).map_err(|errors| anyhow!("a stored workflow no longer parses: {}", describe(&errors)))
        };
        self.roots.iter().map(link).collect()
    }
}

#[derive(Default)]
pub(super) struct Selection {
    pub workflows: Vec<Workflow>,
    pub pipeline: Pipeline,
    /// The files of the run's own commit that those are made of.
    pub paths: IndexSet<String>,
    /// An invalid workflow fails the run whatever the event, since nobody can tell what it was meant to run on.
    pub problems: IndexSet<String>,
    pub warnings: IndexSet<String>,
    /// Whether a workflow listens to this very action, such as `labeled`.
    pub is_asked_for: bool,
}

impl Selection {
    pub async fn of(files: &mut Files<'_>, trigger: &Trigger, changed: Option<&[String]>) -> Result<Self> {
        let events = events(trigger, changed);
        let (mut selection, mut roots) = (Self::default(), Vec::new());
        for root in &files.roots {
            match files.library.get(root).map(|it| (it, events.iter().position(|event| it.is_triggered_by(event)))) {
                Err(errors) => _ = selection.problems.insert(describe(&errors)),
                Ok((workflow, None)) if matches!(trigger, Trigger::Pull(_)) => {
                    selection.warnings.extend(workflow.missed_events().iter().map(Diagnostic::to_string));
                }
                Ok((_, None)) => {}
                Ok((_, Some(matched))) => {
                    selection.is_asked_for |= matched == 0;
                    roots.push(root.clone());
                }
            }
        }
        let used = files.complete(&roots).await?;
        for root in roots {
            match files.library.link(&root) {
                Err(errors) => _ = selection.problems.insert(describe(&errors)),
                Ok(workflow) => {
                    selection.warnings.extend(workflow.warnings.iter().map(Diagnostic::to_string));
                    selection.workflows.push(workflow);
                    selection.pipeline.roots.push(root);
                }
            }
        }
        selection.paths = used.iter().filter(|file| file.revision.is_none()).map(|file| file.path.clone()).collect();
        let workflows = used.into_iter().filter(|file| !file.is_action_file());
        selection.pipeline.texts = workflows.filter_map(|file| files.texts.remove_entry(&file)).collect();
        // Jobs that left a draft out would leave its gate green.
        selection.is_asked_for |= matches!(trigger, Trigger::Pull(pull) if pull.action == "ready_for_review")
            && selection.pipeline.texts.iter().any(|(_, text)| text.contains(".draft"));
        Ok(selection)
    }
}

/// The event itself, then those that it stands in for. A PR's newest run is all that its gate looks at, so it has
/// to cover every workflow that tests the commit; otherwise adding a label could turn a red gate green.
pub(super) fn events<'a>(trigger: &'a Trigger, changed: Option<&'a [String]>) -> Vec<Event<'a>> {
    match trigger {
        Trigger::Push { git_ref, .. } => vec![Event::Push { git_ref, changed }],
        Trigger::Start { cause: Cause::Schedule(cron), .. } => vec![Event::Schedule(cron.as_ref())],
        Trigger::Start { cause: Cause::Dispatch(_), .. } => vec![Event::Dispatch],
        Trigger::Group(group) => vec![Event::MergeGroup { base_branch: &group.base_branch }],
        Trigger::Pull(pull) => {
            let actions: &[&str] = match pull.action.as_str() {
                action @ ("opened" | "synchronize") => &[action],
                CATCHING_UP => &["synchronize", "opened", "reopened"],
                action => &[action, "synchronize", "opened"],
            };
            let (base_branch, changed) = (&pull.base_branch, changed.unwrap_or_default());
            let earlier = pull.earlier.events.iter().map(|event| event.action.as_str());
            actions
                .iter()
                .copied()
                .chain(earlier)
                .map(|action| Event::PullRequest { action, base_branch, changed })
                .collect()
        }
    }
}

fn describe(errors: &[Diagnostic]) -> String {
    let errors = errors.iter().filter(|diagnostic| diagnostic.severity == Severity::Error);
    errors.map(|error| format!("{error}\n{}", error.excerpt())).collect::<Vec<_>>().join("\n")
}

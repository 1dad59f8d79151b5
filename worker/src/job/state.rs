//! A running job, and what its steps leave for one another.

use std::sync::Arc;

use lockstep_git::Mirror;
use lockstep_protocol::{Assignment, Ending, Lease, Report, Source, StepEnvironment};
use lockstep_workflow::{Contexts, Scope, Status, unknown};
use serde_json::json;

use super::agenda::Agenda;
use super::environment::Environment;
use super::uses::Actions;
use super::{Log, Space};
use crate::sandbox::{Closed, Sandbox};
use crate::worker::Machine;

const MAX_OUTPUT_BYTES: usize = 1 << 20;

pub type Variables = indexmap::IndexMap<String, String>;

pub struct Job<'a> {
    pub machine: &'a Machine,
    pub lease: &'a Lease,
    pub assignment: Assignment,
    pub(super) mirrors: [Arc<Mirror>; 2],
    pub space: Space,
    pub sandbox: Sandbox,
    /// Its container's image, with the digest.
    pub image: Option<String>,
    pub log: Arc<Log>,
    pub environment: Environment,
    pub report: Report,
    pub step: CurrentStep,
    pub devices: Devices,
    pub agenda: Agenda,
    /// In a dry run, a built-in action would have put files into the workspace.
    pub has_files: bool,
    pub(super) actions: Actions,
    pub(super) contexts: Contexts,
    /// Inside a composite action, the action's own.
    pub(super) status: Status,
}

/// What `sycl-ls` last listed in the job's log, and how far that has been searched.
#[derive(Default)]
pub struct Devices {
    pub listed: Vec<lockstep_results::Device>,
    pub seen_until: u64,
}

#[derive(Default)]
pub struct CurrentStep {
    /// Its own `env:`, over that of the composite actions around it.
    pub variables: Variables,
    pub outputs: Variables,
    /// What it has written to `GITHUB_STATE`.
    pub state: Variables,
    pub summary: String,
    pub started_with: Option<StepEnvironment>,
    pub questions: usize,
    /// How often its command has been started.
    pub round: usize,
    pub(super) may_fail: bool,
    /// In a dry run, its condition is unknown.
    pub(super) is_in_doubt: bool,
}

impl Job<'_> {
    pub fn scope(&self) -> Scope<'_> {
        Scope { contexts: &self.contexts, status: self.status, workspace: Some(&self.space) }
    }

    pub fn is_dry_run(&self) -> bool {
        unknown::is_dry_run(&self.contexts)
    }

    pub fn mirror(&self, source: Source) -> &Mirror {
        &self.mirrors[source as usize]
    }

    /// A text of the `github` context.
    pub fn github(&self, key: &str) -> &str {
        self.contexts["github"][key].as_str().unwrap_or_default()
    }

    pub async fn finish(mut self) -> Report {
        self.step = CurrentStep::default();
        self.refresh_contexts();
        let outputs = self.assignment.spec.outputs.render(&self.scope()).map_err(|error| error.to_string());
        let fits = |outputs: &Variables| outputs.values().map(String::len).sum::<usize>() <= MAX_OUTPUT_BYTES;
        match outputs.and_then(|all| Some(all).filter(fits).ok_or_else(|| "they are larger than 1 MiB".to_owned())) {
            Ok(outputs) => self.report.outputs = outputs,
            Err(cause) if self.report.ending == Ending::Finished => {
                self.report.ending = Ending::Failed(format!("Its outputs can't be used: {cause}"));
            }
            Err(_) => {}
        }
        if self.sandbox.close(self.machine).await == Closed::PastMemoryLimit {
            let limit = self.machine.config.memory_limit.unwrap_or_default();
            self.log.say_error(&format!(
                "A process was killed, since the job went past this worker's `memory_limit` of {limit}."
            ));
        }
        self.report
    }

    pub(super) fn refresh_contexts(&mut self) {
        let Environment { job, exported, .. } = &self.environment;
        let variables: indexmap::IndexMap<_, _> = job.iter().chain(exported).chain(&self.step.variables).collect();
        let may_have_more = self.is_dry_run()
            && (self.environment.has_unknown_exports || variables.keys().any(|name| unknown::is_in(name)));
        let variables = if may_have_more { unknown::open(json!(variables)) } else { json!(variables) };
        self.contexts.insert("env".to_owned(), variables);
        let word = |status| if status == Status::Skipped { Status::Success } else { status };
        self.contexts["job"]["status"] = json!(word(self.agenda.job_status().unwrap_or(self.status)));
        self.contexts["github"]["action_status"] = json!(word(self.status));
        for name in ["ENV", "OUTPUT", "PATH", "STATE", "STEP_SUMMARY"] {
            self.contexts["github"][name.to_lowercase()] = json!(self.step_file(&format!("GITHUB_{name}")));
        }
    }
}

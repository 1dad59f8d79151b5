//! GitHub Actions syntax, without any I/O.
//!
//! A [`Library`] reads a workflow with all that it uses, [`Workflow::is_triggered_by`] says whether an event starts it,
//! and [`Workflow::next_jobs`] plans each job once its needs have ended. A planned [`JobSpec`] travels to a worker,
//! which evaluates the [`Template`]s and [`Condition`]s in its steps.
//!
//! Valid syntax that Lockstep can't run is never ignored: it is a warning, and fails the job that reaches it.

mod action;
mod call;
mod command_file;
mod concurrency;
mod cron;
mod data;
mod diagnostic;
mod expression;
mod filter;
mod inputs;
mod job;
mod library;
mod matrix;
mod permissions;
mod plan;
mod reference;
mod secrets;
mod shell;
mod spec;
mod step;
mod syntax;
mod template;
mod trigger;
mod yaml;

use std::sync::Arc;

pub use self::action::{ActionInput, Definition, Hook, Runs};
pub use self::command_file::{CommandFileError, parse_command_file};
pub use self::concurrency::{Manner, Turn};
pub use self::cron::Cron;
pub use self::data::Variables;
pub use self::diagnostic::{Diagnostic, Severity};
use self::diagnostic::{Located, Position, Problem};
pub use self::expression::{Contexts, ExpressionError, Scope, Status, Workspace, evaluate, unknown};
pub use self::library::{Library, Uses};
pub use self::permissions::{Access, Permissions};
pub use self::plan::{CallingLeg, Ended, JobResult, Plan, Planned, Progress, Terms, is_within};
pub use self::reference::{Reference, Revision};
pub use self::shell::shell_command;
pub use self::spec::{Container, Foreseen, JobSpec};
pub use self::step::{Action, BuiltIn, Step};
pub use self::syntax::{parse, parse_action};
pub use self::template::{Condition, Template};
pub use self::trigger::Event;

#[derive(Clone, Debug)]
pub struct Workflow {
    pub path: String,
    /// Its `name`, or else the stem of its file.
    pub name: String,
    pub run_name: Option<Template>,
    pub warnings: Vec<Diagnostic>,
    triggers: trigger::Triggers,
    env: Option<Located<Variables>>,
    permissions: Option<Permissions>,
    concurrency: Option<concurrency::Concurrency>,
    jobs: Vec<job::Job>,
    jobs_at: Position,
    /// Indices into `jobs`, each after its needs.
    order: Vec<usize>,
    outline: Outline,
    /// Once it is linked, all the workflows that it calls, directly or not.
    called: Arc<library::Called>,
}

impl Workflow {
    /// Whether it has the job with that key, or the one that calls it.
    pub fn has_job(&self, key: &str) -> bool {
        self.jobs.iter().any(|job| is_within(key, &job.key))
    }

    fn calls(&self) -> impl Iterator<Item = &call::Call> {
        self.jobs.iter().filter_map(|job| job.call.as_ref())
    }
}

/// What is kept of a file so that it can be checked against those that it uses.
#[derive(Clone, Debug, Default)]
struct Outline {
    path: String,
    source: Arc<str>,
    actions: Vec<LocalAction>,
    uses_lockstep: bool,
}

#[derive(Clone, Debug)]
struct LocalAction {
    action: Located<Reference>,
    /// The names that it is given, in lower case.
    inputs: Vec<Located<String>>,
}

impl Outline {
    fn describe<'a>(&self, severity: Severity, problems: impl IntoIterator<Item = &'a Problem>) -> Vec<Diagnostic> {
        diagnostic::describe(severity, &self.path, &self.source, problems)
    }
}

/// The rule for job ids, step ids and the names in expressions.
fn is_identifier(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
}

fn json_size(value: &impl serde::Serialize) -> usize {
    serde_json::to_vec(value).map_or(0, |json| json.len())
}

fn without_bom(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}

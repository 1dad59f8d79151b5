//! GitHub Actions syntax, without any I/O.
//!
//! [`parse`] reads a file, [`Workflow::is_triggered_by`] says whether an event starts it, and [`Workflow::next_jobs`]
//! plans each job once its needs have ended. A planned [`JobSpec`] travels to a worker, which evaluates the
//! [`Template`]s and [`Condition`]s in its steps.
//!
//! Valid syntax that Lockstep can't run is never ignored: it is a warning, and fails the job that reaches it.

mod command_file;
mod data;
mod diagnostic;
mod expression;
mod filter;
mod job;
mod matrix;
mod plan;
mod step;
mod syntax;
mod template;
mod trigger;
mod yaml;

pub use self::command_file::{CommandFileError, parse_command_file};
pub use self::data::Variables;
pub use self::diagnostic::{Diagnostic, Severity};
pub use self::expression::{Contexts, ExpressionError, Scope, Status, Workspace, evaluate};
pub use self::plan::{Ended, JobResult, Plan, Planned, Progress};
pub use self::step::{Action, BuiltIn, Foreseen, JobSpec, Step};
pub use self::syntax::parse;
pub use self::template::{Condition, Template};
pub use self::trigger::Event;

#[derive(Clone, Debug)]
pub struct Workflow {
    pub path: String,
    /// Its `name`, or else the stem of its file.
    pub name: String,
    pub warnings: Vec<Diagnostic>,
    triggers: trigger::Triggers,
    env: Option<diagnostic::Located<Variables>>,
    jobs: Vec<job::Job>,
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

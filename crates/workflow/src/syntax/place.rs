//! Which contexts and functions an expression may use, by where it stands.

use crate::diagnostic::unknown;
use crate::expression::{Function, Term};

const RUN: &[&str] = &["github", "inputs", "vars"];
const NEEDS: &[&str] = &["needs"];
const LEG: &[&str] = &["matrix", "strategy"];
const ENV: &[&str] = &["env"];
const WORKER: &[&str] = &["job", "runner", "steps"];
const SECRETS: &[&str] = &["secrets"];

#[derive(Clone, Copy)]
pub(super) struct Place {
    contexts: &'static [&'static [&'static str]],
    has_status: bool,
    has_files: bool,
}

impl Place {
    pub const NOWHERE: Self = Self::with(&[]);
    pub const WORKFLOW: Self = Self::with(&[RUN]);
    pub const WORKFLOW_ENV: Self = Self::with(&[RUN, SECRETS]);
    pub const WORKFLOW_OUTPUT: Self = Self::with(&[RUN, &["jobs"]]);
    pub const STRATEGY: Self = Self::with(&[RUN, NEEDS]);
    pub const JOB_IF: Self = Self { has_status: true, ..Self::STRATEGY };
    pub const JOB: Self = Self::with(&[RUN, NEEDS, LEG]);
    pub const JOB_ENV: Self = Self::with(&[RUN, NEEDS, LEG, SECRETS]);
    pub const JOB_DEFAULTS: Self = Self::with(&[RUN, NEEDS, LEG, ENV]);
    pub const RUNNING_JOB: Self = Self::with(&[RUN, NEEDS, LEG, ENV, WORKER, SECRETS]);
    pub const STEP: Self = Self { has_files: true, ..Self::RUNNING_JOB };
    pub const STEP_IF: Self = Self { contexts: &[RUN, NEEDS, LEG, ENV, WORKER], has_status: true, has_files: true };

    const fn with(contexts: &'static [&'static [&'static str]]) -> Self {
        Self { contexts, has_status: false, has_files: false }
    }

    /// Whether GitHub allows `term` here.
    pub fn check(self, term: &Term) -> Result<(), String> {
        match term {
            _ if self.contexts.is_empty() => Err("expressions are not allowed here".into()),
            Term::Context(name) if !self.offers(name) => Err(if Self::STEP.offers(name) {
                format!("the `{name}` context is not available here, only: {}", self.contexts.concat().join(", "))
            } else {
                unknown("context", name, &self.contexts.concat())
            }),
            Term::Call(function, _) if function.reads_status() && !self.has_status => {
                Err(format!("`{function}()` is available only in an `if`"))
            }
            Term::Call(Function::HashFiles, _) if !self.has_files => {
                Err("`hashFiles` is available only in a step".into())
            }
            _ => Ok(()),
        }
    }

    fn offers(self, context: &str) -> bool {
        self.contexts.iter().any(|group| group.contains(&context))
    }
}

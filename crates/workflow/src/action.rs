//! An action's own definition, `action.yml`.

use crate::{Condition, Diagnostic, Step, Template, Variables};

#[derive(Clone, Debug)]
pub struct Definition {
    pub inputs: Vec<ActionInput>,
    pub runs: Runs,
    pub warnings: Vec<Diagnostic>,
    pub(crate) outline: crate::Outline,
}

#[derive(Clone, Debug)]
pub struct ActionInput {
    /// In lower case.
    pub name: String,
    pub default: Option<Template>,
    pub required: bool,
}

#[derive(Clone, Debug)]
pub enum Runs {
    Composite { steps: Vec<Step>, outputs: Variables },
    Node { main: String, pre: Option<Hook>, post: Option<Hook> },
    Unsupported { message: String },
}

/// A script that runs before or after the job's steps.
#[derive(Clone, Debug)]
pub struct Hook {
    pub script: String,
    pub condition: Condition,
}

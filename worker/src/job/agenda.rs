//! The order of a job's steps: `pre` scripts, its own steps with composite actions opened up, then `post` scripts.

use std::collections::VecDeque;

use lockstep_workflow::{Status, Step, Variables as Outputs};
use serde_json::Value;
use tokio::time::Instant;

use super::Variables;
use super::uses::{Home, NodeScript};

/// A step's number among its siblings, after those of the composite actions around it.
pub type Slot = Vec<usize>;

pub struct Item {
    pub step: Step,
    pub slot: Slot,
    /// It is run in place of the step's action.
    pub script: Option<NodeScript>,
}

/// A composite action under way.
pub struct Level {
    pub steps: VecDeque<Item>,
    pub name: String,
    pub id: Option<String>,
    pub home: Home,
    pub outputs: Outputs,
    /// The `env:` of the step that uses it.
    pub variables: Variables,
    pub deadline: Option<Instant>,
    pub may_fail: bool,
    pub is_in_doubt: bool,
    /// Where its steps start in the job's report.
    pub first_report: usize,
    /// What is put back when it ends.
    pub outer_steps: Value,
    pub outer_inputs: Value,
    pub outer_status: Status,
}

#[derive(Default)]
pub struct Agenda {
    pub(super) opening: VecDeque<Item>,
    pub(super) own: VecDeque<Item>,
    /// The innermost is last.
    pub(super) levels: Vec<Level>,
    /// The last one added runs first.
    pub(super) closing: Vec<Item>,
}

pub enum Next {
    Run(Box<Item>),
    Leave(Box<Level>),
}

pub fn items(steps: Vec<Step>, outer: &[usize]) -> VecDeque<Item> {
    let item = |(index, step)| Item { step, slot: [outer, &[index]].concat(), script: None };
    steps.into_iter().enumerate().map(item).collect()
}

impl Agenda {
    pub fn add_closing(&mut self, step: Step) {
        self.closing.push(Item { step, slot: Slot::new(), script: None });
    }

    pub(super) fn next(&mut self) -> Option<Next> {
        let item = match self.levels.last_mut().map(|level| level.steps.pop_front()) {
            Some(None) => return self.levels.pop().map(|level| Next::Leave(level.into())),
            Some(item) => item,
            None => self.opening.pop_front().or_else(|| self.own.pop_front()).or_else(|| self.closing.pop()),
        };
        item.map(|item| Next::Run(item.into()))
    }

    /// Inside a composite action, the status of the job around it.
    pub(super) fn job_status(&self) -> Option<Status> {
        self.levels.first().map(|level| level.outer_status)
    }
}

//! What a job asks for, of the scheduler and of its worker.

use std::collections::BTreeSet;

use lockstep_protocol::Task;
use lockstep_workflow::{CallingLeg, Turn};
use serde::{Deserialize, Serialize};

use crate::bisect::Probe;

/// In `runs-on`, it starts the name of a feature that the worker has to have.
const FEATURE: &str = "has:";
/// In `runs-on`, it asks for the worker's whole machine.
const EXCLUSIVE: &str = "exclusive";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Terms {
    pub labels: Vec<String>,
    /// The keys of all the jobs that it needs, however indirectly.
    pub ancestors: Vec<String>,
    pub fail_fast: bool,
    pub max_parallel: Option<u32>,
    pub continue_on_error: bool,
    pub turns: Vec<Turn>,
    pub calling_legs: Vec<CallingLeg>,
    /// What Lockstep itself wants of the job. One from a workflow has none.
    pub task: Option<Task>,
    /// The one pool that may run it, whatever its labels.
    pub pool: Option<String>,
    /// What it tries for a bisection.
    pub probe: Option<Probe>,
    /// GitHub Actions runs it.
    pub hosted: Option<super::Hosted>,
}

fn feature(label: &str) -> Option<String> {
    label.to_lowercase().strip_prefix(FEATURE).map(|name| name.trim().to_owned())
}

impl Terms {
    pub(super) fn is_aside(&self) -> bool {
        matches!(self.task, Some(Task::Repeat { .. }))
    }

    pub(super) fn needs(&self) -> BTreeSet<String> {
        self.labels.iter().filter_map(|label| feature(label)).collect()
    }

    pub(super) fn is_exclusive(&self) -> bool {
        self.labels.iter().any(|label| label.eq_ignore_ascii_case(EXCLUSIVE))
    }

    /// The labels that are about the worker, and then those that choose the pool.
    pub(super) fn split_labels(&self) -> (Vec<String>, Vec<String>) {
        self.labels.iter().cloned().partition(|label| feature(label).is_some() || label.eq_ignore_ascii_case(EXCLUSIVE))
    }
}

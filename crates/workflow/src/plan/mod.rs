//! Which jobs come next, as a pure function of the results so far.

mod frame;
mod legs;

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use self::frame::Frame;
use crate::{Contexts, JobSpec, Turn, Workflow};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JobResult {
    Success,
    Failure,
    Cancelled,
    Skipped,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ended {
    pub result: JobResult,
    pub outputs: IndexMap<String, String>,
}

impl Ended {
    /// A matrix's legs as `needs` sees them: the worst result, and for each output the last value that isn't empty.
    pub fn combine(legs: impl IntoIterator<Item = Ended>) -> Ended {
        let (mut results, mut outputs) = (Vec::new(), IndexMap::new());
        for leg in legs {
            results.push(leg.result);
            for (name, value) in leg.outputs {
                if !value.is_empty() || !outputs.contains_key(&name) {
                    outputs.insert(name, value);
                }
            }
        }
        let worst_first = [JobResult::Failure, JobResult::Cancelled, JobResult::Success];
        let result = worst_first.into_iter().find(|result| results.contains(result));
        Ended { result: result.unwrap_or(JobResult::Skipped), outputs }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    Unfinished,
    Ended(Ended),
}

#[derive(Clone, Debug)]
pub struct Planned {
    /// The job's id in the file, which the legs of a matrix share. In a called workflow it follows its caller's:
    /// `build/compile`, or `e2e[2]/run` for the second leg of a calling matrix.
    pub key: String,
    /// For people, such as `e2e (cuda)`.
    pub name: String,
    /// The keys of all the jobs that this one needs, directly or not. A caller's stands for all that [`is_within`] it.
    pub ancestors: Vec<String>,
    pub plan: Plan,
}

#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "the large variant is the usual one")]
pub enum Plan {
    /// One leg of the job.
    Run { terms: Terms, spec: JobSpec },
    /// Its own `if` said no, or a need was skipped that way.
    Skipped,
    /// Skipped because these ancestors failed or were cancelled. It must not be shown as passing.
    Blocked { by: Vec<String> },
    /// It can't be run as written, which counts as a failure. The message starts with `path:line:column`.
    Invalid { message: String },
}

/// When and where a job may run.
#[derive(Clone, Debug, Default)]
pub struct Terms {
    pub labels: Vec<String>,
    pub fail_fast: bool,
    pub max_parallel: Option<u32>,
    pub continue_on_error: bool,
    /// It runs only while it has all of these. The outermost is first.
    pub turns: Vec<Turn>,
    /// The legs of calling matrices with `fail-fast` that it is part of.
    pub calling_legs: Vec<CallingLeg>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallingLeg {
    /// The calling job's key.
    pub matrix: String,
    pub index: usize,
}

/// Whether `key` is that of the job `outer`, or of a job in a workflow that it calls.
pub fn is_within(key: &str, outer: &str) -> bool {
    key.strip_prefix(outer).is_some_and(|rest| rest.is_empty() || rest.starts_with(['/', '[']))
}

impl Workflow {
    /// The jobs absent from `progress` whose needs have all ended, given the contexts `github`, `vars` and `inputs`.
    ///
    /// Record them, `Skipped` and `Blocked` as [`JobResult::Skipped`], and call again until nothing comes back.
    pub fn next_jobs(&self, contexts: &Contexts, progress: &BTreeMap<String, Progress>) -> Vec<Planned> {
        let mut pass = Pass { root: self, progress, planned: Vec::new(), planned_bytes: 0, calls: 0 };
        Frame::new(self, self.contexts(contexts), Default::default()).advance(&mut pass);
        pass.planned
    }

    /// The run's contexts, with what `github` says of this workflow.
    pub fn contexts(&self, of_run: &Contexts) -> Contexts {
        let mut contexts = of_run.clone();
        if let Some(github) = contexts.entry("github").or_insert(Contexts::new().into()).as_object_mut() {
            let text = |key| github.get(key).and_then(|value| value.as_str()).unwrap_or_default();
            let place = format!("{}/{}@{}", text("repository"), self.path, text("ref"));
            github.insert("workflow_ref".into(), place.into());
            github.insert("workflow".into(), self.name.as_str().into());
        }
        contexts
    }
}

/// One look at a workflow and all that it calls.
struct Pass<'a> {
    root: &'a Workflow,
    progress: &'a BTreeMap<String, Progress>,
    planned: Vec<Planned>,
    planned_bytes: usize,
    calls: usize,
}

impl Pass<'_> {
    fn has_begun(&self, prefix: &str) -> bool {
        self.progress.range(prefix.to_owned()..).next().is_some_and(|(key, _)| key.starts_with(prefix))
    }
}

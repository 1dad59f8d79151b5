//! Which jobs come next, as a pure function of the results so far.

use std::cell::Cell;
use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::job::Job;
use crate::{Contexts, JobSpec, Scope, Status, Workflow};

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
    /// The job's id in the file, which the legs of a matrix share.
    pub key: String,
    /// For people, such as `e2e (cuda)`.
    pub name: String,
    /// The keys of all the jobs that this one needs, directly or not.
    pub ancestors: Vec<String>,
    pub plan: Plan,
}

#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "the large variant is the usual one")]
pub enum Plan {
    /// One leg of the job.
    Run { labels: Vec<String>, spec: JobSpec, fail_fast: bool, max_parallel: Option<u32>, continue_on_error: bool },
    /// Its own `if` said no, or a need was skipped that way.
    Skipped,
    /// Skipped because these ancestors failed or were cancelled. It must not be shown as passing.
    Blocked { by: Vec<String> },
    /// It can't be run as written, which counts as a failure. The message starts with `path:line:column`.
    Invalid { message: String },
}

impl Workflow {
    /// The jobs absent from `progress` whose needs have all ended, given the contexts `github`, `vars` and `inputs`.
    ///
    /// Record them, `Skipped` and `Blocked` as [`JobResult::Skipped`], and call again until nothing comes back.
    pub fn next_jobs(&self, contexts: &Contexts, progress: &BTreeMap<String, Progress>) -> Vec<Planned> {
        let run = Run { workflow: self, contexts, progress, planned_bytes: Cell::new(0) };
        let is_ready = |job: &&Job| {
            !progress.contains_key(&job.key) && job.needs.iter().all(|&need| run.ended(&self.jobs[need]).is_some())
        };
        self.jobs.iter().filter(is_ready).flat_map(|job| run.plan(job)).collect()
    }
}

struct Run<'a> {
    workflow: &'a Workflow,
    contexts: &'a Contexts,
    progress: &'a BTreeMap<String, Progress>,
    planned_bytes: Cell<usize>,
}

impl Run<'_> {
    fn plan(&self, job: &Job) -> Vec<Planned> {
        let contexts = self.contexts_for(job);
        let name = job.plain_name(&contexts);
        let legs = job.is_wanted(&Scope { status: self.status(job), ..Scope::new(&contexts) }).and_then(|wanted| {
            if wanted {
                job.expand(contexts, &self.workflow.env, &self.planned_bytes)
            } else {
                Ok(vec![(name.clone(), self.skip(job))])
            }
        });
        let invalid = |message| vec![(name, Plan::Invalid { message })];
        let legs = legs.unwrap_or_else(|problem| invalid(problem.in_file(&self.workflow.path)));
        let ancestors: Vec<String> = self.ancestors(job).map(|ancestor| ancestor.key.clone()).collect();
        let planned = |(name, plan)| Planned { key: job.key.clone(), name, ancestors: ancestors.clone(), plan };
        legs.into_iter().map(planned).collect()
    }

    /// A job is `Blocked` by broken ancestors unless it is certain that it would not have run anyway.
    fn skip(&self, job: &Job) -> Plan {
        let by: Vec<String> = self.broken_ancestors(job).map(|ancestor| ancestor.key.clone()).collect();
        let opted_out = |ancestor: &Job| {
            self.result(ancestor) == Some(JobResult::Skipped)
                && (self.broken_ancestors(ancestor).next().is_none() || self.declines(ancestor, Status::Success))
        };
        let status_otherwise = || if self.ancestors(job).any(opted_out) { Status::Skipped } else { Status::Success };
        if by.is_empty() || self.declines(job, status_otherwise()) { Plan::Skipped } else { Plan::Blocked { by } }
    }

    /// Whether the job's `if` says no under `status`, whatever its needs might have given.
    fn declines(&self, job: &Job, status: Status) -> bool {
        let Some(condition) = &job.condition else { return status != Status::Success };
        let contexts = self.contexts_for(job);
        !condition.value.0.reads("needs") && job.is_wanted(&Scope { status, ..Scope::new(&contexts) }) == Ok(false)
    }

    fn status(&self, job: &Job) -> Status {
        let any = |result| self.ancestors(job).any(|ancestor| self.result(ancestor) == Some(result));
        if any(JobResult::Failure) {
            Status::Failure
        } else if any(JobResult::Cancelled) {
            Status::Cancelled
        } else if any(JobResult::Skipped) {
            Status::Skipped
        } else {
            Status::Success
        }
    }

    fn contexts_for(&self, job: &Job) -> Contexts {
        let mut contexts = self.contexts.clone();
        if let Json::Object(github) = contexts.entry("github").or_insert(json!({})) {
            github.insert("job".into(), job.key.as_str().into());
            github.insert("workflow".into(), self.workflow.name.as_str().into());
        }
        let needs = job.needs.iter().map(|&need| &self.workflow.jobs[need]);
        contexts.insert("needs".into(), needs.map(|need| (need.key.clone(), json!(self.ended(need)))).collect());
        contexts
    }

    fn ancestors(&self, job: &Job) -> impl Iterator<Item = &Job> {
        job.ancestors.iter().map(|&index| &self.workflow.jobs[index])
    }

    fn broken_ancestors(&self, job: &Job) -> impl Iterator<Item = &Job> {
        self.ancestors(job).filter(|it| matches!(self.result(it), Some(JobResult::Failure | JobResult::Cancelled)))
    }

    fn result(&self, job: &Job) -> Option<JobResult> {
        self.ended(job).map(|ended| ended.result)
    }

    fn ended(&self, job: &Job) -> Option<&Ended> {
        match self.progress.get(&job.key)? {
            Progress::Ended(ended) => Some(ended),
            Progress::Unfinished => None,
        }
    }
}

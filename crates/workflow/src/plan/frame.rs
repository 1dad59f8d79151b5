//! One workflow within a run, the outermost or a called one: which of its jobs have ended, and which are due.

use serde_json::{Value as Json, json};

use super::{CallingLeg, Ended, JobResult, Pass, Plan, Planned, Progress};
use crate::diagnostic::{Problem, quote};
use crate::expression::unknown;
use crate::job::Job;
use crate::secrets::Handover;
use crate::{Contexts, Permissions, Scope, Status, Turn, Workflow};

pub(super) struct Frame<'a> {
    pub workflow: &'a Workflow,
    pub contexts: Contexts,
    pub caller: Caller,
    ended: Vec<Option<Ended>>,
    /// In a dry run, why each job may not run at all.
    doubts: Vec<Option<String>>,
}

/// What a called workflow's jobs have from the jobs that call it.
#[derive(Clone, Default)]
pub(super) struct Caller {
    pub key_prefix: String,
    pub name_prefix: String,
    pub ancestors: Vec<String>,
    pub turns: Vec<Turn>,
    pub legs: Vec<CallingLeg>,
    pub handovers: Vec<Handover>,
    pub permissions: Option<Permissions>,
    pub doubt: Option<String>,
}

impl<'a> Frame<'a> {
    pub fn new(workflow: &'a Workflow, contexts: Contexts, caller: Caller) -> Self {
        let count = workflow.jobs.len();
        Self { workflow, contexts, caller, ended: vec![None; count], doubts: vec![None; count] }
    }

    /// Plans the jobs that are due. Returns their common result once all have ended.
    pub fn advance(&mut self, pass: &mut Pass<'a>) -> Option<JobResult> {
        for &index in &self.workflow.order {
            let job = &self.workflow.jobs[index];
            if job.needs.iter().any(|&need| self.ended[need].is_none()) {
                continue;
            }
            self.doubts[index] = self.doubt(job);
            self.ended[index] = match pass.progress.get(&self.key(job)) {
                Some(Progress::Ended(ended)) => Some(ended.clone()),
                Some(Progress::Unfinished) => None,
                None => self.begin(job, self.doubts[index].clone(), pass),
            };
        }
        let all: Option<Vec<Ended>> = self.ended.iter().cloned().collect();
        Some(Ended::combine(all?).result)
    }

    /// The `needs` or `jobs` context for these jobs.
    pub fn results(&self, jobs: impl IntoIterator<Item = usize>) -> Json {
        let entry = |index: usize| {
            let ended = if self.doubts[index].is_some() { unknown::open(json!({})) } else { json!(self.ended[index]) };
            (self.workflow.jobs[index].key.clone(), ended)
        };
        Json::Object(jobs.into_iter().map(entry).collect())
    }

    pub fn key(&self, job: &Job) -> String {
        format!("{}{}", self.caller.key_prefix, job.key)
    }

    pub fn ancestor_keys(&self, job: &Job) -> Vec<String> {
        let own = job.ancestors.iter().map(|&index| self.key(&self.workflow.jobs[index]));
        self.caller.ancestors.iter().cloned().chain(own).collect()
    }

    pub fn planned(&self, job: &Job, name: &str, plan: Plan) -> Planned {
        let name = format!("{}{name}", self.caller.name_prefix);
        Planned { key: self.key(job), name, ancestors: self.ancestor_keys(job), plan }
    }

    /// Only a call can have ended with no record of its own: its jobs have theirs.
    fn begin(&self, job: &'a Job, doubt: Option<String>, pass: &mut Pass<'a>) -> Option<Ended> {
        let contexts = self.contexts_for(job);
        let (name, planned_before) = (job.plain_name(&contexts), pass.planned.len());
        let invalid = |problem: Problem| Plan::Invalid { message: problem.in_file(&self.workflow.path) };
        let plan = match job.is_wanted(&Scope { status: self.status(job), ..Scope::new(&contexts) }) {
            Ok(Some(false)) => self.skip(job),
            Ok(_) => match self.expand(job, contexts, doubt, pass) {
                Ok(ended) => return ended,
                Err(problem) => invalid(problem),
            },
            Err(problem) => invalid(problem),
        };
        pass.planned.truncate(planned_before);
        pass.planned.push(self.planned(job, &name, plan));
        None
    }

    fn doubt(&self, job: &Job) -> Option<String> {
        if !unknown::is_dry_run(&self.contexts) {
            return None;
        }
        let contexts = self.contexts_for(job);
        match (job.is_wanted(&Scope { status: self.status(job), ..Scope::new(&contexts) }), &job.condition) {
            (Ok(None), Some(condition)) => Some(format!("it depends on {}", quote(condition.value.source().trim()))),
            (Ok(Some(false)), _) => None,
            _ => {
                let need = job.needs.iter().find(|&&need| self.doubts[need].is_some() && !job.runs_regardless());
                let need =
                    need.map(|&need| format!("it needs {}, which may not run", quote(&self.workflow.jobs[need].key)));
                self.caller.doubt.clone().or(need)
            }
        }
    }

    /// A job is `Blocked` by broken ancestors unless it is certain that it would not have run anyway.
    fn skip(&self, job: &Job) -> Plan {
        let by: Vec<String> = self.broken_ancestors(job).map(|ancestor| self.key(ancestor)).collect();
        let opted_out = |(ancestor, result): (&Job, JobResult)| {
            result == JobResult::Skipped
                && (self.broken_ancestors(ancestor).next().is_none() || self.declines(ancestor, Status::Success))
        };
        let status_otherwise = || if self.ancestors(job).any(opted_out) { Status::Skipped } else { Status::Success };
        if by.is_empty() || self.declines(job, status_otherwise()) { Plan::Skipped } else { Plan::Blocked { by } }
    }

    /// Whether the job's `if` says no under `status`, whatever its needs might have given.
    fn declines(&self, job: &Job, status: Status) -> bool {
        let Some(condition) = &job.condition else { return status != Status::Success };
        let contexts = self.contexts_for(job);
        !condition.value.0.reads("needs")
            && job.is_wanted(&Scope { status, ..Scope::new(&contexts) }) == Ok(Some(false))
    }

    fn status(&self, job: &Job) -> Status {
        let any = |wanted| self.ancestors(job).any(|(_, result)| result == wanted);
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
        if let Some(Json::Object(github)) = contexts.get_mut("github") {
            github.insert("job".into(), job.key.as_str().into());
        }
        contexts.insert("needs".into(), self.results(job.needs.iter().copied()));
        contexts
    }

    fn ancestors(&self, job: &Job) -> impl Iterator<Item = (&Job, JobResult)> {
        let ended = |&index: &usize| Some((&self.workflow.jobs[index], self.ended[index].as_ref()?.result));
        job.ancestors.iter().filter_map(ended)
    }

    fn broken_ancestors(&self, job: &Job) -> impl Iterator<Item = &Job> {
        let is_broken = |(_, result): &(&Job, JobResult)| matches!(result, JobResult::Failure | JobResult::Cancelled);
        self.ancestors(job).filter(is_broken).map(|(ancestor, _)| ancestor)
    }
}

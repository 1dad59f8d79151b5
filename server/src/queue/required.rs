//! At a run's end, each required job that it lacks becomes a failed job, which a gatekeeper can waive.

use std::collections::BTreeMap;

use anyhow::Result;
use lockstep_protocol::JobConclusion;
use lockstep_workflow::{Contexts, Ended, JobResult, Plan, Progress, Workflow, is_within, unknown};
use serde_json::json;

use super::jobs::{self, Job, NewJob, Outcome, Terms};
use super::schedule::progress;
use crate::database::Write;
use crate::planner::Pipeline;
use crate::runs::LockedRun;

pub(super) async fn add_missing(write: &mut Write, run: &LockedRun, pipeline: &Pipeline, all: &[Job]) -> Result<()> {
    let Some(requirements) = &pipeline.requirements else { return Ok(()) };
    for required in &requirements.jobs {
        let (id, place) = (&required.id, required.workflow.as_deref().unwrap_or_default());
        let check_name = &format!("lockstep / required {}", format!("{place} {id}").trim_start());
        let was_tried =
            |job: &Job| required.is(&job.workflow, &job.key) && job.conclusion != Some(JobConclusion::Skipped);
        if all.iter().any(|job| was_tried(job) || job.check_name == *check_name) {
            continue;
        }
        let message = match requirements.base.workflows()?.iter().find(|workflow| workflow.path == place) {
            Some(base) if would_skip(base, &pipeline.contexts, all, id) => continue,
            Some(_) => format!("The policy requires it, and {place} on the base would run it, but this run has not."),
            None => "The policy's `required_jobs` has it, but no workflow does, here or on the base.".to_owned(),
        };
        let new = NewJob { workflow: "", key: id, name: id, check_name, terms: Terms::default(), spec: None };
        jobs::insert(write, run, new).await?.end(write, run, Outcome::new(JobConclusion::Failure, message)).await?;
    }
    Ok(())
}

/// Plays the base's workflow with this run's outputs. Those of a job that has not succeeded here are unknown, and
/// then the job might have run.
fn would_skip(base: &Workflow, contexts: &Contexts, all: &[Job], id: &str) -> bool {
    let (real, mut contexts) = (progress(all, &base.path), contexts.clone());
    unknown::begin_dry_run(&mut contexts);
    let (mut played, mut is_skipped) = (BTreeMap::new(), None);
    loop {
        let next = base.next_jobs(&contexts, &played);
        if next.is_empty() {
            return is_skipped == Some(true);
        }
        for planned in next {
            let skips = matches!(planned.plan, Plan::Skipped);
            if is_within(&planned.key, id) || is_within(id, &planned.key) {
                is_skipped = Some(skips && is_skipped != Some(false));
            }
            let ended = match real.get(&planned.key) {
                _ if skips => Ended { result: JobResult::Skipped, outputs: Default::default() },
                Some(Progress::Ended(ended)) if ended.result == JobResult::Success => ended.clone(),
                _ => Ended {
                    result: JobResult::Success,
                    outputs: serde_json::from_value(unknown::open(json!({}))).unwrap_or_default(),
                },
            };
            played.insert(planned.key, Progress::Ended(ended));
        }
    }
}

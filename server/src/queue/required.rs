//! At a run's end, each job that it owes and lacks becomes a failed job, which a gatekeeper can waive.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use lockstep_protocol::JobConclusion;
use lockstep_workflow::{Contexts, Ended, JobResult, Plan, Progress, Workflow, is_within, unknown};
use serde_json::json;

use super::Terms;
use super::jobs::{self, Job, NewJob, Outcome};
use super::schedule::progress;
use crate::database::Write;
use crate::planner::Pipeline;
use crate::runs::LockedRun;

pub(super) async fn add_missing(write: &mut Write, run: &LockedRun, pipeline: &Pipeline, all: &[Job]) -> Result<()> {
    let mut named: HashSet<_> = all.iter().map(|job| job.check_name.clone()).collect();
    for (place, id, message) in [required_by_policy(pipeline, all)?, asked_for_earlier(pipeline, all)?].concat() {
        let file = place.rsplit('/').next().unwrap_or_default();
        let check_name = &format!("lockstep / {}", format!("{file} {id} is missing").trim_start());
        if named.insert(check_name.clone()) {
            let new = NewJob { workflow: "", key: id, name: id, check_name, terms: Terms::default(), spec: None };
            jobs::insert(write, run, new).await?.end(write, run, Outcome::new(JobConclusion::Failure, message)).await?;
        }
    }
    Ok(())
}

/// A job's workflow and id, and why it is owed.
type Missing<'a> = (&'a str, &'a str, String);

fn required_by_policy<'a>(pipeline: &'a Pipeline, all: &[Job]) -> Result<Vec<Missing<'a>>> {
    let (Some(requirements), mut missing) = (&pipeline.requirements, Vec::new()) else { return Ok(Vec::new()) };
    for required in &requirements.jobs {
        let (id, place) = (required.id.as_str(), required.workflow.as_deref().unwrap_or_default());
        let was_tried = |job: &Job| {
            !job.is_hosted() && required.is(&job.workflow, &job.key) && job.conclusion != Some(JobConclusion::Skipped)
        };
        if all.iter().any(was_tried) {
            continue;
        }
        let message = match requirements.base.workflows()?.iter().find(|workflow| workflow.path == place) {
            Some(base) if would_skip(base, &pipeline.contexts, all, id) => continue,
            Some(_) => format!("The policy requires it, and {place} on the base would run it, but this run has not."),
            None => "The policy's `required_jobs` has it, but no workflow does, here or on the base.".to_owned(),
        };
        missing.push((place, id, message));
    }
    Ok(missing)
}

/// Those that were skipped only because this run's event is not the one that had asked for them.
fn asked_for_earlier<'a>(pipeline: &Pipeline, all: &'a [Job]) -> Result<Vec<Missing<'a>>> {
    let (earlier, workflows, mut missing) = (&pipeline.earlier, pipeline.workflows()?, Vec::new());
    for event in &earlier.events {
        let mut then = pipeline.contexts.clone();
        event.apply_to(&mut then["github"]["event"]);
        for workflow in workflows.iter().filter(|workflow| workflow.listens_to(&event.action)) {
            let skipped = all
                .iter()
                .filter(|job| job.workflow == workflow.path && job.conclusion == Some(JobConclusion::Skipped));
            for job in skipped.filter(|job| !earlier.passed.contains(&(job.workflow.clone(), job.key.clone()))) {
                if would_skip(workflow, &pipeline.contexts, all, &job.key)
                    && !would_skip(workflow, &then, all, &job.key)
                {
                    let cause = format!(
                        "An earlier {:?} event asked for it, and it has not passed on this commit",
                        event.action
                    );
                    missing.push((&*job.workflow, &*job.key, format!("{cause}. Repeat that event to run it.")));
                }
            }
        }
    }
    Ok(missing)
}

/// Plays a workflow with this run's outputs. Those of a job that has not succeeded here are unknown, and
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

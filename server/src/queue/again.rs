//! Runs some of a run's jobs again, on the same commits, images and toolchains. The earlier ones stay on record, but
//! are replaced: nothing counts them any more.

use anyhow::Result;
use lockstep_protocol::{JobConclusion, JobId, JobState};

use super::jobs::{self, Job};
use super::schedule::advance;
use crate::database::Write;
use crate::planner::Pipeline;
use crate::runs::LockedRun;
use crate::{Config, findings, trees};

#[derive(Clone, Debug, PartialEq)]
pub enum Again {
    Failed,
    All,
    /// By the name of its check.
    Job(String),
}

/// Returns how many jobs are replaced, or why none can be.
pub async fn run_again(
    write: &mut Write,
    config: &Config,
    mut run: LockedRun,
    again: &Again,
) -> Result<Result<usize, String>> {
    let mut all = jobs::jobs_of(write, run.id).await?;
    let has_hosted = all.iter().any(|job| job.is_hosted() && job.conclusion != Some(JobConclusion::Success));
    all.retain(|job| !job.is_aside() && !job.is_hosted());
    let was_stopped = |job: &Job| job.has_failed() || job.conclusion == Some(JobConclusion::Cancelled);
    let is_chosen = |job: &Job| match again {
        Again::Failed => was_stopped(job),
        Again::All => true,
        Again::Job(name) => job.check_name == *name || (run.cancelled.is_some() && was_stopped(job)),
    };
    let follows = |job: &Job| all.iter().any(|other| is_chosen(other) && job.needs(other));
    // The missing required jobs are worked out anew at the run's end.
    let replaced = Vec::from_iter(all.iter().filter(|job| is_chosen(job) || follows(job) || job.is_stand_in()));
    let is_of_pull = run.about.event == lockstep_protocol::EventKind::PullRequest;
    if run.retired_at.is_some() || !all.iter().any(|job| is_chosen(job) && !job.is_stand_in()) {
        let what = match again {
            _ if has_hosted => {
                "Lockstep has no job of its own to run again, and those of GitHub Actions take \"Re-run\" there"
            }
            Again::Failed => "No job of this run has failed",
            _ => "This run has no job to run again",
        };
        return Ok(Err(format!("{what}.{}", if is_of_pull { " `/lockstep refresh` starts a new one." } else { "" })));
    }
    if replaced.iter().any(|job| job.state != JobState::Ended) {
        return Ok(Err(
            "Some of those jobs are still under way. Wait for them, or `/lockstep cancel` first.".to_owned()
        ));
    }
    let is_replaced = |id: JobId| replaced.iter().any(|job| job.id == id);
    let publications = trees::publications_of(write, run.id).await?;
    if publications.iter().any(|(publisher, published)| published.expired_at.is_some() && !is_replaced(*publisher)) {
        let remedy = if is_of_pull { "`/lockstep refresh`" } else { "Running all of its jobs" };
        return Ok(Err(format!("This run's toolchain or artifacts have expired. {remedy} builds them again.")));
    }

    for job in &replaced {
        // The planner makes a job anew, with all of its legs, if none is left.
        let has_other_legs = all.iter().any(|leg| leg.is_leg_of_same_matrix(job) && !is_replaced(leg.id));
        replace(write, job.id, has_other_legs || job.terms.task.is_some()).await?;
    }
    findings::withdraw(write, &run, &Vec::from_iter(replaced.iter().map(|job| job.id))).await?;
    Pipeline::count_attempt(write, run.id).await?;
    run.reopen(write).await?;
    advance(write, config, &run).await?;
    Ok(Ok(replaced.len()))
}

pub(super) async fn replace(write: &mut Write, job: JobId, with_copy: bool) -> Result<()> {
    if with_copy {
        let copy = sqlx::query(
            "INSERT INTO jobs (run_id, workflow, job_key, name, check_name, terms, spec, state, pools)
             SELECT run_id, workflow, job_key, name, check_name, terms, spec, $2, '[]' FROM jobs WHERE id = $1",
        );
        copy.bind(job).bind(JobState::Held).execute(&mut **write).await?;
    }
    for statement in [
        "UPDATE jobs SET replaced = 1 WHERE id = $1",
        // Its results are no later run's baseline.
        "UPDATE test_steps SET place = NULL, series_id = NULL
         WHERE job_id = $1 AND run_id = (SELECT run_id FROM jobs WHERE id = $1)",
        "DELETE FROM abi_changes WHERE job_id = $1 AND run_id = (SELECT run_id FROM jobs WHERE id = $1)",
    ] {
        sqlx::query(statement).bind(job).execute(&mut **write).await?;
    }
    Ok(())
}

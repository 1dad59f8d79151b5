//! A job's one report: its facts are stored, judged, and followed by the run's next jobs, all in one write.

use axum::extract::State;
use lockstep_protocol::{AttemptState, Ending, JobConclusion, Report, StepReport};

use super::attempts::{self, Caller, too_late};
use super::jobs::{self, Job, Outcome};
use super::losses::{Loss, recover};
use super::schedule::advance;
use crate::findings::{self, Assessment};
use crate::http::{HttpError, HttpResult, Shared};
use crate::{pools, runs, trees};

pub async fn report(State(service): Shared, caller: Caller, axum::Json(report): axum::Json<Report>) -> HttpResult<()> {
    let attempt = &caller.attempt;
    match attempt.state {
        AttemptState::Running => {}
        // Our answer to the first copy was lost.
        AttemptState::Reported => return Ok(()),
        AttemptState::Lost => return Err(too_late()),
    }
    if report.tests.iter().any(|test| test.step >= report.steps.len()) {
        return Err(HttpError::bad_request("the report has test results for a step that it doesn't list"));
    }
    let loss = match &report.ending {
        Ending::Abandoned(cause) => Some(format!("worker {} could not run it: {cause}", attempt.worker)),
        _ => None,
    };
    // Baselines need git, which may not hold up the database's writer.
    let assessment = match loss {
        None => findings::assess(&service, attempt, &report).await?,
        Some(_) => Assessment::default(),
    };

    let mut write = service.database.write().await?;
    let run = runs::lock(&mut write, caller.run_id).await?;
    if !attempts::end(&mut write, attempt.id, loss.as_deref(), &report.steps).await? {
        return Err(too_late());
    }
    if let Some(cause) = loss {
        let loss = if report.has_sickened_worker { Loss::Sickness } else { Loss::GivenBack };
        recover(&mut write, &service.config, &run, attempt, loss, &cause).await?;
    } else {
        let mut job = jobs::get_job(&mut write, attempt.job_id).await?;
        trees::publish(&mut write, &job, &report).await?;
        trees::save_caches(&mut write, &run, &report.caches).await?;
        assessment.store(&mut write, &run).await?;
        let outcome = outcome(&job, &report);
        tracing::info!(run = %run.id, job = %job.id, name = job.name, conclusion = %outcome.conclusion, "a job ended");
        job.end(&mut write, &run, outcome).await?;
        advance(&mut write, &service.config, &run).await?;
        pools::note_report(&mut write, &run, &job, attempt, &report).await?;
    }
    Ok(write.commit().await?)
}

fn outcome(job: &Job, report: &Report) -> Outcome {
    let failed_step = report.steps.iter().find(|step| step.fails_job());
    let outcome = match (&report.ending, failed_step) {
        (Ending::Finished, None) => Outcome::new(JobConclusion::Success, None),
        (Ending::Finished, Some(step)) => {
            Outcome { explained: tests_explain(report), ..Outcome::new(JobConclusion::Failure, describe(step)) }
        }
        (Ending::Failed(cause) | Ending::Abandoned(cause), _) => Outcome::new(JobConclusion::Failure, cause.clone()),
        (Ending::CannotStart { toolchain, cause }, _) => Outcome::new(
            JobConclusion::Failure,
            format!("Set-up error: the toolchain \"{toolchain}\" can't start on its worker. {cause}"),
        ),
        (Ending::TimedOut, _) => {
            Outcome::new(JobConclusion::TimedOut, "It ran past its timeout-minutes, and was stopped.".to_owned())
        }
        (Ending::Cancelled, _) => Outcome::new(JobConclusion::Cancelled, job.message.clone()),
    };
    Outcome { outputs: report.outputs.clone(), ..outcome }
}

fn describe(step: &StepReport) -> String {
    format!("The step \"{}\" failed: {}", step.name, step.error.as_deref().unwrap_or("see its log"))
}

/// Whether test findings account for every failed step, and no step was left out because of them.
fn tests_explain(report: &Report) -> bool {
    let has_findings = |index| report.tests.iter().any(|test| test.step == index && !test.results.is_green());
    let is_explained =
        |(index, step): (usize, &StepReport)| !step.skipped_for_failure && (!step.fails_job() || has_findings(index));
    report.steps.iter().enumerate().all(is_explained)
}

//! A job's own check.

use anyhow::Result;
use lockstep_protocol::{JobConclusion, JobId, JobState, StepOutcome, TestStep};

use super::markdown::{Document, block, code, text};
use crate::github::Check;
use crate::queue::{self, Attempt, Job};
use crate::{Service, findings, logs, runs};

const LOG_TAIL_BYTES: i64 = 4_000;

pub async fn load(service: &Service, job: JobId) -> Result<Check> {
    let connection = &mut *service.database.read().await?;
    let job = queue::get_job(connection, job).await?;
    let run = runs::get(connection, job.run_id).await?;
    let attempts = queue::attempts_of(connection, job.id).await?;

    let mut document = Document::default();
    if let Some(message) = &job.message {
        document.paragraph(&if message.contains('\n') {
            block(message)
        } else {
            format!("**Why:** {}", text(message))
        });
    }
    if job.state == JobState::Ended {
        let findings = findings::findings_of(connection, run.id, None).await?;
        document.findings("Findings", findings.iter().filter(|finding| finding.job == Some(job.id)));
        let tests = findings::test_steps_of(connection, run.id).await?;
        document.section("Tests", tests.iter().filter(|step| step.job == job.id).map(describe_tests));
    }
    if let Some(last) = attempts.last() {
        document.section(
            "Steps",
            last.steps.iter().map(|step| match step.outcome {
                StepOutcome::Skipped => format!("{}: skipped", code(&step.name)),
                outcome => format!("{}: {outcome} after {:.1} s", code(&step.name), step.seconds),
            }),
        );
        if job.has_failed() && last.log_bytes > 0 {
            document.section("End of the log", [block(&logs::tail(connection, last, LOG_TAIL_BYTES).await?)]);
        }
    }
    document.section("Attempts", attempts.iter().map(describe_attempt));

    let (status, conclusion, title) = state(&job);
    let details_url = format!("{}#job-{}", service.run_url(run.id), job.id);
    Ok(Check {
        summary: document.finish("The job and its log", &details_url),
        name: job.check_name,
        head: run.about.head_sha,
        status,
        conclusion,
        title: title.to_owned(),
        details_url,
    })
}

fn state(job: &Job) -> (&'static str, Option<&'static str>, &'static str) {
    let ended = |conclusion, title| ("completed", Some(conclusion), title);
    match (job.conclusion, job.state) {
        (None, JobState::Running) => ("in_progress", None, "Running"),
        (None, _) => ("queued", None, "Waiting for a worker"),
        (Some(JobConclusion::Success), _) => ended("success", "Passed"),
        (Some(JobConclusion::Failure), _) => ended("failure", "Failed"),
        (Some(JobConclusion::TimedOut), _) => ended("timed_out", "Timed out"),
        (Some(JobConclusion::Cancelled), _) => ended("cancelled", "Cancelled"),
        (Some(JobConclusion::Skipped), _) => ended("skipped", "Skipped by its condition"),
        // Not `skipped`, which GitHub counts as a pass.
        (Some(JobConclusion::Blocked), _) => ended("cancelled", "Not run"),
    }
}

fn describe_tests(step: &TestStep) -> String {
    let counts: Vec<_> = step.counts.iter().map(|(code, number)| format!("{number} {code}")).collect();
    let counts = if counts.is_empty() { "no results".to_owned() } else { counts.join(", ") };
    format!("{} ({}): {counts}", code(&step.suite), step.stage)
}

fn describe_attempt(attempt: &Attempt) -> String {
    let loss = attempt.message.as_ref().map(|cause| format!(", lost: {}", text(cause))).unwrap_or_default();
    format!("Attempt {} on {} of pool {}{loss}", attempt.number, code(&attempt.worker), code(&attempt.pool))
}

//! A job's own check.

use anyhow::Result;
use lockstep_protocol::{
    Finding, JobConclusion, JobState, Level, RepositoryId, Sha, StepOutcome, StepReport, Task, TestStep,
};

use super::markdown::{Document, block, code, text};
use crate::gate::{Facts, count};
use crate::github::{Annotation, Check};
use crate::queue::{self, Attempt, Job};
use crate::{Service, abi, logs, repositories, runs, step_summary, triage};

/// All that one call can carry.
const MAX_ANNOTATIONS: usize = 50;
/// What one step may take of the check. The run's page has all of it.
const MAX_SUMMARY_BYTES: usize = 16_000;
const LOG_TAIL_BYTES: i64 = 4_000;

pub async fn load(service: &Service, repository: RepositoryId, head: &Sha, name: &str) -> Result<Check> {
    let connection = &mut *service.database.read().await?;
    let job = queue::newest_with_check(connection, repository, head, name).await?;
    let run = runs::get(connection, job.run_id).await?;
    let attempts = queue::attempts_of(connection, job.id).await?;

    let mut document = Document::new(&service.public_url);
    if let Some(message) = &job.message {
        document.paragraph(&if message.contains('\n') {
            block(message)
        } else {
            format!("**Why:** {}", text(message))
        });
    }
    let (status, mut conclusion, title) = state(&job);
    let (mut title, mut annotations) = (title.to_owned(), Vec::new());
    if job.state == JobState::Ended {
        let facts = Facts::load(connection, run.clone()).await?;
        let own: Vec<_> = facts.findings.iter().filter(|finding| finding.job == Some(job.id)).collect();
        annotations = own.iter().filter_map(|finding| annotation(finding)).take(MAX_ANNOTATIONS).collect();
        if matches!(job.terms.task, Some(Task::Headers(_))) && job.conclusion == Some(JobConclusion::Success) {
            let verdict = facts.verdict();
            let standing = verdict.blocking.iter().filter(|finding| finding.job == Some(job.id)).count();
            (conclusion, title) = match (standing, own.len()) {
                (0, 0) => (conclusion, "Nothing is broken".to_owned()),
                (0, found) => (conclusion, format!("{}, accepted", count(found, "finding"))),
                _ => (Some("action_required"), format!("{} to decide on", count(standing, "finding"))),
            };
            let policy = service.policy_of(&repositories::get(connection, run.repository_id).await?, &run);
            verdict.deciders_of_job(policy, job.id).iter().for_each(|sentence| document.paragraph(sentence));
        }
        document.findings("Findings", own.into_iter().filter(|finding| finding.abi.is_none()));
        for record in abi::records_of_job(connection, &run, job.id).await? {
            let (surface, source, since) = (text(&record.surface), text(&record.source), record.since.short());
            document.changes(&format!("Changes to {surface} in {source} since `{since}`"), &record.changes);
        }
        let tests = triage::test_steps_of(connection, run.id).await?;
        document.section("Tests", tests.iter().filter(|step| step.job == job.id).map(describe_tests));
    }
    if let Some(last) = attempts.last() {
        let own = || last.steps.iter().flat_map(|step| &step.annotations);
        annotations.extend(own().filter_map(own_annotation).take(MAX_ANNOTATIONS - annotations.len()));
        document.section("Messages", own().map(describe_message));
        last.steps.iter().for_each(|step| add_summary(&mut document, step));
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

    let details_url = format!("{}#job-{}", service.run_url(run.id), job.id);
    Ok(Check {
        summary: document.finish("The job and its log", &details_url),
        name: job.check_name,
        head: run.about.head_sha,
        status,
        conclusion,
        title,
        annotations,
        buttons: Vec::new(),
        news: (job.state == JobState::Running).then(|| job.id.to_string()),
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
        (Some(JobConclusion::Waived), _) => ended("cancelled", "Waived, and not run"),
    }
}

fn describe_tests(step: &TestStep) -> String {
    let counts: Vec<_> = step.counts.iter().map(|(code, number)| format!("{number} {code}")).collect();
    let counts = if counts.is_empty() { "no results".to_owned() } else { counts.join(", ") };
    let shard = step.shard.map(|shard| format!(", shard {shard}")).unwrap_or_default();
    let devices = step.devices.iter().map(|device| {
        format!("; on {}", code(format!("{} {} {}", device.selector, device.name, device.driver).trim()))
    });
    format!("{} ({}{shard}): {counts}{}", code(&step.suite), step.stage, devices.take(8).collect::<String>())
}

fn describe_attempt(attempt: &Attempt) -> String {
    let loss = attempt.message.as_ref().map(|cause| format!(", lost: {}", text(cause))).unwrap_or_default();
    format!("Attempt {} on {} of pool {}{loss}", attempt.number, code(&attempt.worker), code(&attempt.pool))
}

fn add_summary(document: &mut Document, step: &StepReport) {
    if !step.summary.is_empty() {
        document.paragraph(&format!("### Summary of {}", code(&step.name)));
        let shown = &step.summary[..step.summary.floor_char_boundary(MAX_SUMMARY_BYTES)];
        document.paragraph(&step_summary::to_html(shown));
        if shown.len() < step.summary.len() {
            document.paragraph("The rest is on the job's page.");
        }
    }
}

fn describe_message(said: &lockstep_protocol::Annotation) -> String {
    let place = said.file.as_ref().map(|file| format!(" in {}", code(file))).unwrap_or_default();
    format!("**{}**{place}: {}", said.level, text(format!("{}: {}", said.title, said.message).trim_start_matches(": ")))
}

fn own_annotation(said: &lockstep_protocol::Annotation) -> Option<Annotation> {
    let (first, last) = said.lines.unwrap_or_default();
    Some(Annotation {
        path: said.file.clone()?,
        start_line: first.max(1),
        end_line: last.max(first).max(1),
        annotation_level: match said.level {
            Level::Error => "failure",
            Level::Warning => "warning",
            Level::Notice => "notice",
        },
        title: said.title.chars().take(200).collect(),
        message: if said.message.is_empty() {
            said.level.to_string()
        } else {
            said.message.chars().take(8_000).collect()
        },
    })
}

fn annotation(finding: &Finding) -> Option<Annotation> {
    let in_header = finding.abi.as_ref().and_then(|abi| abi.change.file.clone().zip(abi.change.line));
    let (path, line) = in_header.or_else(|| Some((finding.triage.as_ref()?.file.clone()?, 1)))?;
    let message = format!("{}\n{}", finding.message, finding.evidence);
    Some(Annotation {
        path,
        start_line: line.max(1),
        end_line: line.max(1),
        annotation_level: if finding.blocking { "failure" } else { "notice" },
        title: format!("{}: {}", finding.kind, finding.subject).chars().take(200).collect(),
        message: message.trim_end().chars().take(8_000).collect(),
    })
}

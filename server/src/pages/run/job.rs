//! A job's attempts and steps, and the run's test steps.

use bytesize::ByteSize;
use lockstep_protocol::{
    Act, Attempt, Content, JobConclusion, JobDetail, Published, RunDetail, StepOutcome, StepReport,
};
use maud::{Markup, PreEscaped, html};

use crate::pages::actions::Forms;
use crate::pages::parts::*;
use crate::step_summary;

pub fn has_failed(job: &JobDetail) -> bool {
    !job.is_aside && matches!(job.conclusion, Some(JobConclusion::Failure | JobConclusion::TimedOut))
}

pub fn render(job: &JobDetail, run: &RunDetail, waiving: Option<Forms>) -> Markup {
    let is_in_the_way = run.blocking_jobs.contains(&job.number) || job.conclusion.is_none() || has_failed(job);
    html! {
        details.card.job id={ "job-" (job.number) } open[has_failed(job) || (job.conclusion.is_none() && job.message.is_some())] {
            summary { @if job.is_aside && job.conclusion == Some(JobConclusion::Success) { (badge("done")) } @else { (badge(job_state(job.state, job.conclusion))) } " " strong { (job.name) } }
            p.quiet {
                (job.workflow)
                @if !job.labels.is_empty() { " · runs on " (job.labels.join(", ")) }
                @if let Some(url) = &job.url { " · " a href=(url) { "On GitHub" } }
                @for group in &job.groups { " · in the concurrency group " code { (group) } }
            }
            @if let Some(message) = &job.message { p.message { (prose(message)) } }
            @for attempt in &job.attempts { (attempt_block(attempt, has_failed(job))) }
            @for Published { publication, expired_at } in &job.publications {
                p {
                    @match publication.content {
                        Content::Toolchain(_) => "Published the toolchain ",
                        Content::Artifact { .. } => "Uploaded the artifact ",
                    }
                    code { (publication.name) } ": " (publication.files) " files, " (ByteSize(publication.bytes))
                    @if let Some(at) = expired_at { " " (badge("expired")) " " (time(*at)) }
                }
            }
            @if let Some(forms) = waiving.filter(|_| is_in_the_way && !job.is_aside) {
                (forms.waiver(Act::WaiveJob, job.number, "Waive this job for this commit"))
                @if let Some(attempt) = job.attempts.last() {
                    (forms.waiver(Act::WaivePool, &attempt.pool, &format!("Waive the pool {} for all pull requests", attempt.pool)))
                }
            }
        }
    }
}

fn attempt_block(attempt: &Attempt, has_failed: bool) -> Markup {
    html! {
        p {
            "Attempt " (attempt.number) " on " code { (attempt.worker) } " of pool " code { (attempt.pool) }
            ", " (duration(attempt.started_at, attempt.ended_at))
            " · " a href={ "/attempts/" (attempt.id) } { "Log" }
            @if has_failed { " · " a href={ "/attempts/" (attempt.id) "?error=true" } { "First error" } }
            @if let Some(cause) = &attempt.message { " · Lost: " (cause) }
        }
        @if !attempt.steps.is_empty() {
            (table("list", "Steps", &["Result", "Step", "Took"], html! { @for step in &attempt.steps { (step_row(step)) } }))
        }
    }
}

fn step_row(step: &StepReport) -> Markup {
    html! {
        tr {
            td { (badge(step.outcome)) }
            td.main {
                @match &step.environment {
                    Some(environment) => details {
                        summary { (step.name) }
                        dl {
                            dt { "PATH" } dd { code { (environment.path) } }
                            dt { "LD_LIBRARY_PATH" } dd { code { (environment.ld_library_path) } }
                            @for (name, tree) in &environment.toolchains { dt { "Toolchain " (name) } dd { code { (tree) } } }
                        }
                    },
                    None => (step.name),
                }
                @if let Some(error) = &step.error { div.message { (error) } }
                @for said in &step.annotations {
                    div.message {
                        strong { (said.level) } " "
                        @if let Some(file) = &said.file { code { (file) @if let Some((line, _)) = said.lines { ":" (line) } } " " }
                        (said.title) " " (said.message)
                    }
                }
                @if !step.summary.is_empty() {
                    details open { summary { "Summary" } (PreEscaped(step_summary::to_html(&step.summary))) }
                }
            }
            td.nowrap { @if step.outcome != StepOutcome::Skipped { (seconds(step.seconds)) } }
        }
    }
}

/// Each test step's environment is offered beside that of its suite's first, which is usually the build stage.
pub fn tests(run: &RunDetail) -> Markup {
    let steps = Vec::from_iter(
        run.jobs.iter().filter(|job| !job.is_aside).flat_map(|job| job.tests.iter().map(move |step| (job, step))),
    );
    let rows = html! {
        @for (job, step) in &steps {
            @let first = steps.iter().map(|(_, it)| it).find(|it| it.suite == step.suite).filter(|it| it.id != step.id);
            tr {
                td.main {
                    (job.name)
                    div.quiet { (step.suite) ", " (step.stage) @if let Some(shard) = step.shard { ", shard " (shard) } " on " (step.pool) }
                }
                td {
                    @for (code, number) in step.counts.iter().rev() {
                        @let filters = [("run", &*run.summary.id.to_string()), ("pool", &step.pool), ("result", code.into())].map(|(name, value)| (name, value.to_owned()));
                        a.count href=(address_of("/results", &filters)) { (counted_badge(Some(*number), code)) } " "
                    }
                }
                td {
                    @for device in &step.devices {
                        div { code { (device.selector) } " " (device.name) @if !device.driver.is_empty() { span.quiet { ", driver " (device.driver) } } }
                    }
                    @if step.features.is_none() { span.quiet { "It printed no feature notes." } }
                }
                td {
                    @match first {
                        None => a href={ "/test-steps/" (step.id) } { "Paths and libraries" },
                        Some(first) => a href={ "/test-steps/" (step.id) "?against=" (first.id) } {
                            @if first.environment == step.environment { "Same paths and toolchain as " } @else { "Differs from " }
                            (first.stage) " on " (first.pool)
                        },
                    }
                }
            }
        }
    };
    html! {
        @if !steps.is_empty() {
            section #tests { h2 { "Tests and environments" } (table("list", "Tests", &["Job", "Results", "Devices", "Environment"], rows)) }
        }
    }
}

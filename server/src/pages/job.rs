use std::collections::BTreeSet;

use bytesize::ByteSize;
use lockstep_protocol::{Attempt, Content, JobDetail, Published, StepOutcome, StepReport, TestStep};
use maud::{Markup, PreEscaped, html};

use super::{badge, duration, seconds, time};
use crate::step_summary;

pub fn render(job: &JobDetail) -> Markup {
    html! {
        section.job id={ "job-" (job.number) } {
            h3 { (job.conclusion.map_or_else(|| badge(job.state), badge)) " " (job.name) }
            p.quiet {
                (job.workflow)
                @if !job.labels.is_empty() { " · runs on " (job.labels.join(", ")) }
                @for group in &job.groups { " · in the concurrency group " code { (group) } }
            }
            @if let Some(message) = &job.message { p.message { (message) } }
            @for attempt in &job.attempts { (attempt_block(attempt)) }
            @for step in &job.tests { (test_block(step)) }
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
        }
    }
}

fn attempt_block(attempt: &Attempt) -> Markup {
    html! {
        p {
            "Attempt " (attempt.number) " on " code { (attempt.worker) } " of pool " code { (attempt.pool) } ", "
            (duration(attempt.started_at, attempt.ended_at)) " · "
            a href={ "/api/v1/attempts/" (attempt.id) "/log" } { "Log" }
            @if let Some(cause) = &attempt.message { " · Lost: " (cause) }
        }
        @if !attempt.steps.is_empty() { table { tbody { @for step in &attempt.steps { (step_row(step)) } } } }
    }
}

fn step_row(step: &StepReport) -> Markup {
    html! {
        tr {
            td.state { (badge(step.outcome)) }
            td {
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
            td.number { @if step.outcome != StepOutcome::Skipped { (seconds(step.seconds)) } }
        }
    }
}

fn test_block(step: &TestStep) -> Markup {
    let words = |features: &BTreeSet<String>| html! { @for feature in features { code { (feature) } " " } };
    html! {
        h4 { "Tests of " code { (step.suite) } ", " (step.stage) @if let Some(shard) = step.shard { ", shard " (shard) } }
        dl {
            dt { "Results" }
            dd {
                @for (code, number) in &step.counts { (number) " " (code) " · " }
                a href={ "/api/v1/test-steps/" (step.id) "/results" } { "Each test, as JSON" }
                " · " a href={ "/api/v1/test-steps/" (step.id) "/results?retried=true" } { "Earlier tries" }
            }
            @for device in step.devices.iter().filter(|device| !device.name.is_empty()) {
                dt { "Device" } dd { code { (device.selector) } " " (device.name) ", driver " (device.driver) }
            }
            dt { "Environment" }
            dd { a href={ "/test-steps/" (step.id) } { "Its libraries, and how it differs from another step's" } }
            dt { "Features" }
            @match &step.features {
                Some(features) => {
                    dd { (words(&features.global)) }
                    @for (device, features) in &features.devices { dt { (device) } dd { (words(features)) } }
                }
                None => dd { "The step printed no feature notes." },
            }
        }
    }
}

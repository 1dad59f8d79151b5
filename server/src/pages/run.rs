use lockstep_protocol::{Decision, FindingDetail, Ruling, RunDetail};
use maud::{Markup, html};

use super::{badge, duration, event, job, run_badge, time};
use crate::gate::describe_decision;
use crate::outbox::describe_blame;

/// A page with more is of no use to a person, and slow. The API has all of them.
const FINDINGS_SHOWN: usize = 500;

pub fn render(run: &RunDetail) -> Markup {
    let summary = &run.summary;
    html! {
        h1 { (summary.title) }
        p.quiet {
            (summary.repository) " · " (event(summary)) " · by " (summary.author) " · " (time(summary.created_at))
            " · " (duration(summary.created_at, summary.ended_at))
            @if let Some(link) = &summary.link { " · " a href=(link) { "On GitHub" } }
        }
        section.verdict {
            h2 { (run_badge(summary)) " " (run.headline) }
            @if let Some(advice) = &run.advice { p { (with_code(advice)) } }
            @for blame in &run.blames { p { (describe_blame(blame)) } }
            @for problem in &run.problems { pre { (problem) } }
        }
        dl {
            dt { "Head" } dd { code { (summary.head) } }
            @if let Some(base) = &summary.base { dt { "Base" } dd { code { (base) } } }
            @if let Some(commit) = summary.commit.as_ref().filter(|commit| **commit != summary.head) {
                dt { "Merge commit" } dd { code { (commit) } }
            }
            @for other in &run.dependencies {
                dt { "Depends on" }
                dd { (other.repository) "#" (other.pull) " at " code { (other.head) } @if other.merged { ", merged" } }
            }
            @for pin in &run.pins { dt { "Pinned " (pin.kind) } dd { code { (pin.name) } " is " code { (pin.value) } } }
            @for baseline in &run.baselines {
                dt { "Baseline" }
                dd {
                    "Toolchain " code { (baseline.toolchain) } " of "
                    a href={ "/runs/" (baseline.run) } { code { (baseline.commit.short()) } }
                    ", at distance " (baseline.distance)
                }
            }
        }
        @if !run.findings.is_empty() {
            h2 { "Findings" }
            table {
                thead { tr { th { "State" } th { "Kind" } th { "Finding" } } }
                tbody { @for finding in run.findings.iter().take(FINDINGS_SHOWN) { (finding_row(finding)) } }
            }
            @if run.findings.len() > FINDINGS_SHOWN {
                p { a href={ "/api/v1/runs/" (summary.id) } { "All " (run.findings.len()) " findings, as JSON" } }
            }
        }
        @if !run.decisions.is_empty() {
            h2 { "Decisions" }
            ul { @for decision in &run.decisions { (decision_item(decision)) } }
        }
        @if !run.warnings.is_empty() {
            h2 { "Notes on the workflows" }
            pre { (run.warnings.join("\n")) }
        }
        @if !run.jobs.is_empty() {
            h2 { "Jobs" }
            @for job in &run.jobs { (job::render(job)) }
        }
        @if !run.replaced_jobs.is_empty() {
            h2 { "Jobs that were run again" }
            @for job in &run.replaced_jobs { (job::render(job)) }
        }
    }
}

fn finding_row(detail: &FindingDetail) -> Markup {
    let finding = &detail.finding;
    let state = match (finding.blocking, detail.excused_by) {
        (_, Some(_)) => "excused",
        (true, None) => "blocking",
        (false, None) => "note",
    };
    html! {
        tr id={ "finding-" (finding.fingerprint) } {
            td { (badge(state)) }
            td.nowrap { (finding.kind) @if let Some(triage) = &finding.triage { div.quiet { (triage.class) } } }
            td {
                code { (finding.subject) }
                div {
                    (finding.message)
                    @for run in finding.triage.iter().flat_map(|triage| &triage.runs) { " " a href={ "/runs/" (run) } { "Run " (run) } }
                    @if let Some(cause) = &finding.caused_by { " " a href={ "#finding-" (cause) } { "Its likely cause" } }
                }
                @if let Some(owners) = &finding.owners { div { "It needs a member of " code { (owners) } "." } }
                @if let Some(change) = finding.abi.as_ref().map(|abi| &abi.change).filter(|change| change.file.is_some()) {
                    pre {
                        @if let Some((file, line)) = change.file.as_ref().zip(change.line) { (file) ":" (line) "\n" }
                        @if let Some(old) = &change.old { "- " (old) "\n" }
                        @if let Some(new) = &change.new { "+ " (new) }
                    }
                }
                @if let Some(triage) = &finding.triage { details { summary { "Reproduce" } pre { (triage.reproduce) } } }
                @if !finding.evidence.is_empty() { details { summary { "Evidence" } pre { (finding.evidence) } } }
            }
        }
    }
}

fn decision_item(decision: &Decision) -> Markup {
    html! {
        li {
            "Decision " (decision.id) ", " (time(decision.created_at)) ": " strong { (decision.actor) } " "
            (describe_decision(decision)) ", on PR #" (decision.pull) " at " code { (decision.head.short()) }
            @if !decision.reason.is_empty() { ", writing " q { (decision.reason) } }
            @if let Ruling::Refusal { cause } = &decision.ruling { div.quiet { (with_code(cause)) } }
        }
    }
}

/// The gate's wording marks code with backticks.
fn with_code(text: &str) -> Markup {
    html! { @for (index, part) in text.split('`').enumerate() { @if index % 2 == 1 { code { (part) } } @else { (part) } } }
}

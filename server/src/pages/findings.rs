//! A finding with its evidence.

use lockstep_abi::Change;
use lockstep_protocol::{Finding, FindingKind, RunSummary};
use maud::{Markup, html};

use super::parts::{address, prose, test_link};

/// `is_open` shows the evidence without a click.
pub fn finding(finding: &Finding, run: &RunSummary, is_open: bool) -> Markup {
    let feature =
        address("/features", &[("repository", &run.repository), ("branch", &run.branch), ("name", &finding.subject)]);
    html! {
        div.subject {
            span.kind { (finding.kind) @if let Some(triage) = &finding.triage { ", " (triage.class) } } " "
            @match finding.kind {
                FindingKind::TestFailure | FindingKind::NewlySkipped => (test_link(&run.repository, &run.branch, &finding.subject)),
                FindingKind::FeatureLost | FindingKind::FeatureGained => a.name href=(feature) { (finding.subject) },
                _ => span.name { (finding.subject) },
            }
        }
        p {
            (prose(&finding.message))
            @for run in finding.triage.iter().flat_map(|triage| &triage.runs) { " " a href={ "/runs/" (run) } { "Run " (run) } }
            @if let Some(cause) = &finding.caused_by { " " a href={ "/runs/" (run.id) "#finding-" (cause) } { "Its likely cause" } }
            @if let Some(owners) = &finding.owners { " It needs a member of " code { (owners) } "." }
        }
        @if let Some(abi) = &finding.abi { (difference(&abi.change)) }
        @if !finding.evidence.is_empty() { details open[is_open] { summary { "Evidence" } pre tabindex="0" { (finding.evidence) } } }
        @if let Some(triage) = &finding.triage { details { summary { "Reproduce" } pre tabindex="0" { (triage.reproduce) } } }
    }
}

pub fn difference(change: &Change) -> Markup {
    html! {
        @if change.old.is_some() || change.new.is_some() {
            pre.diff tabindex="0" {
                @if let Some(file) = &change.file { span.quiet { (file) @if let Some(line) = change.line { ":" (line) } "\n" } }
                @for line in change.old.iter().flat_map(|old| old.lines()) { del { "- " (line) } }
                @for line in change.new.iter().flat_map(|new| new.lines()) { ins { "+ " (line) } }
            }
        }
    }
}

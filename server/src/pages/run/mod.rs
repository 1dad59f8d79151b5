//! A run: its verdict and why, what can be done about it, and all that it found.

mod graph;
mod job;
mod timeline;

use jiff::Timestamp;
use lockstep_protocol::{
    Act, Conclusion, Decision, EventKind, FindingDetail, FindingKind, JobState, Ruling, RunDetail, RunFeatures,
    RunQuery,
};
use maud::{Markup, html};

use super::actions::{Forms, hidden, reason};
use super::findings::finding;
use super::frame::{Page, page};
use super::parts::*;
use super::{features, search};
use crate::access::{Role, Viewer};
use crate::gate::describe_decision;
use crate::http::{Answer, Asked, HttpResult};
use crate::outbox::describe_blame;

/// A page with more is of no use to a person, and slow. The API has all of them.
const FINDINGS_SHOWN: usize = 200;

pub async fn show(viewer: Viewer, Asked(asked): Asked<RunQuery>) -> HttpResult<Page> {
    let (seen_at, id) = (Timestamp::now(), asked.id);
    let (run, probed) = (asked.answer(&viewer).await?, RunFeatures { id }.answer(&viewer).await?);
    let (summary, role) = (&run.summary, viewer.role(&viewer.run(Some(id)).await?.1).await);
    let forms =
        viewer.session().filter(|_| !summary.is_retired).map(|session| Forms { session, run: id, seen_at, back: "" });
    let is_owned = run.findings.iter().any(|it| it.finding.owners.is_some());
    let deciding = forms.filter(|_| summary.event == EventKind::PullRequest && (role == Role::Gatekeeper || is_owned));
    let waiving = deciding.filter(|_| role == Role::Gatekeeper);

    let title = search::title(summary);
    let body = html! {
        h1 { (title) }
        p.quiet {
            (summary.repository) " · " (cause(summary.event, summary.pull, &summary.branch)) " · " (commit_link(&summary.repository, &summary.head))
            " · by " (summary.author) " · " (ago(summary.created_at)) " · " (duration(summary.created_at, summary.ended_at))
            @if let Some(link) = &summary.link { " · " a href=(link) { "On GitHub" } }
        }
        (verdict(&run, forms.filter(|_| role >= Role::Writer), waiving, forms.filter(|_| role == Role::Gatekeeper)))
        (findings(&run, deciding, waiving))
        @if !run.jobs.is_empty() {
            section #jobs { h2 { "Jobs" } (graph::render(&run.jobs)) (timeline::render(&run)) }
        }
        @if !probed.places.is_empty() {
            section #features { h2 { "Features" } (features::side_by_side(&probed, &summary.repository, &summary.branch)) }
        }
        (job::tests(&run))
        @if !run.jobs.is_empty() {
            section #steps { h2 { "Steps" } @for own in run.jobs.iter().filter(|job| !job.is_aside) { (job::render(own, &run, waiving)) } }
        }
        @if run.jobs.iter().any(|job| job.is_aside) {
            section #trials {
                h2 { "Repeats and bisections" }
                p.quiet { "These answer questions about a test, and have no say in the run's result." }
                @for own in run.jobs.iter().filter(|job| job.is_aside) { (job::render(own, &run, None)) }
            }
        }
        @if !run.replaced_jobs.is_empty() {
            section #replaced { h2 { "Jobs that were run again" } @for own in &run.replaced_jobs { (job::render(own, &run, None)) } }
        }
        @if !run.decisions.is_empty() {
            section #decisions { h2 { "Decisions" } ul.record { @for it in &run.decisions { (decision(it, deciding.filter(|_| run.standing.contains(&it.id)))) } } }
        }
        (sources(&run))
    };
    let is_live = summary.conclusion.is_none()
        || run.jobs.iter().any(|job| job.conclusion.is_none())
        || (summary.pull.is_some() && !summary.is_retired);
    Ok(page(&title, body).live(is_live))
}

fn verdict(run: &RunDetail, member: Option<Forms>, gatekeeper: Option<Forms>, hurrying: Option<Forms>) -> Markup {
    let summary = &run.summary;
    let has_stopped = summary.conclusion == Some(Conclusion::Cancelled) || run.jobs.iter().any(job::has_failed);
    html! {
        section.card.verdict #verdict {
            h2 { (run_badge(summary)) " " (run.headline) }
            @if let Some(pull) = summary.pull.filter(|_| summary.is_retired) {
                p.notice {
                    "This run no longer has a say: its pull request has closed, or has a newer run. "
                    a href=(address("/", &[("repository", &summary.repository), ("pull", &pull.to_string())])) { "All runs of PR #" (pull) }
                }
            } @else if let Some(advice) = &run.advice { p { (prose(advice)) } }
            @for blame in &run.blames { p { (describe_blame(blame)) } }
            @for problem in &run.problems { pre tabindex="0" { (problem) } }
            div.actions {
                @if let Some(forms) = gatekeeper.filter(|_| !summary.unapproved.is_empty()) {
                    (forms.with(Act::Approve, html! { button.primary { "Approve " (summary.head.short()) } }))
                }
                @if let Some(forms) = hurrying.filter(|_| run.jobs.iter().any(|job| job.state == JobState::Queued)) {
                    (forms.button(Act::Urgent, "Put ahead in the queue"))
                }
                @if let Some(forms) = member {
                    @if summary.conclusion.is_none() { (forms.button(Act::Cancel, "Cancel")) }
                    @if has_stopped { (forms.button(Act::Retry, "Retry the failed jobs")) }
                    @if summary.conclusion.is_some() && !run.jobs.is_empty() { (forms.button(Act::Rerun, "Run all jobs again")) }
                    @if summary.event == EventKind::PullRequest { (forms.button(Act::Refresh, "New run on today's base")) }
                }
            }
        }
    }
}

fn findings(run: &RunDetail, deciding: Option<Forms>, waiving: Option<Forms>) -> Markup {
    let stands = |it: &FindingDetail| it.finding.blocking && it.excused_by.is_none();
    let mut shown = Vec::from_iter(&run.findings);
    shown.sort_by_key(|it| (!stands(it), !it.finding.blocking));
    shown.truncate(FINDINGS_SHOWN);
    let blocking = Vec::from_iter(run.findings.iter().filter(|it| stands(it)).map(|it| &it.finding));
    html! {
        @if !shown.is_empty() {
            section #findings {
                h2 { "Findings" }
                @for (index, detail) in shown.iter().enumerate() {
                    @let found = &detail.finding;
                    div.finding id={ "finding-" (found.fingerprint) } {
                        @match detail.excused_by {
                            Some(by) => a href={ "#decision-" (by) } { (badge("excused")) },
                            None => (badge(if found.blocking { "blocking" } else { "note" })),
                        }
                        " " (finding(found, &run.summary, index == 0 && stands(detail)))
                        @if let Some(forms) = waiving.filter(|_| stands(detail) && found.kind == FindingKind::TestFailure) {
                            (forms.waiver(Act::WaiveTest, &found.subject, "Waive this test for all pull requests"))
                        }
                    }
                }
                @if run.findings.len() > FINDINGS_SHOWN {
                    p { a href={ "/api/v1/runs/" (run.summary.id) } { "All " (run.findings.len()) " findings, as JSON" } }
                }
                @if let Some(forms) = deciding.filter(|_| !blocking.is_empty()) {
                    div.card { (forms.with(Act::Override, html! {
                        @if (2..=FINDINGS_SHOWN).contains(&blocking.len()) {
                            fieldset {
                                legend { "What to override" } (hidden("chosen", true))
                                @for it in &blocking { label.tick { input type="checkbox" name="finding" value=(it.fingerprint) checked; (it.kind) " " span.name { (it.subject) } } }
                            }
                        }
                        div.fields { (reason()) button.primary { "Override" @if blocking.len() > FINDINGS_SHOWN { " all " (blocking.len()) } } }
                    })) }
                }
            }
        }
    }
}

fn decision(decision: &Decision, revoking: Option<Forms>) -> Markup {
    html! {
        li id={ "decision-" (decision.id) } {
            div {
                strong { (decision.actor) } " " (describe_decision(decision))
                @if !decision.reason.is_empty() { ": " q { (decision.reason) } }
                @if let Ruling::Refusal { cause } = &decision.ruling { div { (prose(cause)) } }
                div.quiet { "Decision " (decision.id) " · " (time(decision.created_at)) " · on PR #" (decision.pull) " at " span.sha { (decision.head.short()) } }
            }
            @if let Some(forms) = revoking { (forms.revoke(decision.id)) }
        }
    }
}

fn sources(run: &RunDetail) -> Markup {
    let summary = &run.summary;
    html! {
        section #sources {
            h2 { "Sources" }
            dl {
                dt { "Head" } dd { code { (summary.head) } }
                @if let Some(base) = &summary.base { dt { "Base" } dd { code { (base) } } }
                @if let Some(commit) = summary.commit.as_ref().filter(|commit| **commit != summary.head) { dt { "Merge commit" } dd { code { (commit) } } }
                @for other in &run.dependencies {
                    dt { "Depends on" } dd { (other.repository) "#" (other.pull) " at " code { (other.head) } @if other.merged { ", merged" } }
                }
                @for pin in &run.pins { dt { "Pinned " (pin.kind) } dd { code { (pin.name) } " is " code { (pin.value) } } }
                @for baseline in &run.baselines {
                    dt { "Baseline" }
                    dd { "Toolchain " code { (baseline.toolchain) } " of " a.sha href={ "/runs/" (baseline.run) } { (baseline.commit.short()) } ", at distance " (baseline.distance) }
                }
            }
            @if !run.warnings.is_empty() { details { summary { "Notes on the workflows" } pre tabindex="0" { (run.warnings.join("\n")) } } }
        }
    }
}

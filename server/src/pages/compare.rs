//! Two commits or tags compared.

use lockstep_protocol::{AbiReport, CompareQuery, Comparison, Place};
use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::filters::Filters;
use super::frame::Page;
use super::parts::*;
use super::{audit, features, findings};
use crate::access::Viewer;
use crate::gate::count;
use crate::http::{Answer, Asked, HttpResult};

const ABI_CHANGES_SHOWN: usize = 500;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct View {
    repository: Option<String>,
    from: Option<String>,
    to: Option<String>,
}

pub async fn show(viewer: Viewer, Asked(view): Asked<View>) -> HttpResult<Page> {
    let filters = Filters::of_one(&viewer, &view.repository, &view).await?;
    let top = filters.form(
        html! { (filters.text("from", "From", "a tag or commit")) (filters.text("to", "To", &filters.default_branch)) },
    );
    let body = async {
        let Some(from) = view.from else {
            return Ok(empty(
                "Name a tag, branch or commit and a later one, to see how their tests, features and ABI differ, and what was excused between them.",
            ));
        };
        let to = view.to.unwrap_or_else(|| filters.default_branch.clone());
        Ok(render(&CompareQuery { repository: filters.repository.clone(), from, to }.answer(&viewer).await?))
    };
    filters.page("Compare", top, body).await
}

fn render(it: &Comparison) -> Markup {
    let (repository, from, to) = (&it.repository, it.from.short(), it.to.short());
    let alone = |places: &[Place], commit: &str| {
        html! {
            @if !places.is_empty() {
                p.notice { "Tested only at " span.sha { (commit) } ", and so not compared: " (Vec::from_iter(places.iter().map(|it| format!("{} ({}) on {}", it.suite, it.stage, it.pool))).join("; ")) "." }
            }
        }
    };
    let none = || {
        empty(if it.compared.is_empty() {
            "Nothing was tested at both commits, so nothing can be said."
        } else {
            "There is no difference."
        })
    };
    html! {
        p.lead { "From " (commit_link(repository, &it.from)) " to " (commit_link(repository, &it.to)) ": " (count(it.abi.commits, "commit")) ", compared in " (count(it.compared.len(), "place")) "." }
        dl.figures {
            div { dt { a href="#tests" { "Test results" } } dd { (it.test_changes) } }
            div { dt { a href="#features" { "Features" } } dd { (it.features.len()) } }
            div { dt { a href="#abi" { "ABI changes" } } dd { (it.abi.changes.len()) } }
            div { dt { a href="#decisions" { "Overrides and waivers" } } dd { (it.decisions.len()) } }
        }
        (alone(&it.only_from, from)) (alone(&it.only_to, to))
        h2 #tests { "Tests" }
        @if it.tests.is_empty() { (none()) } @else {
            (table("list", "Tests", &["Test", "Where", from, to], html! {
                @for test in &it.tests { tr { td.main { (test_link(repository, "", &test.name)) } td { (place(&test.place)) } td { (code_badge(test.before)) } td { (code_badge(test.after)) } } }
            }))
            @if it.test_changes > it.tests.len() { p { "These are the first " (it.tests.len()) ", new failures first." } }
        }
        h2 #features { "Features" }
        @if it.features.is_empty() { (none()) } @else {
            (table("list", "Features", &["Change", "Feature", "Where"], html! {
                @for change in &it.features { tr { td { (badge(if change.appeared { "appeared" } else { "vanished" })) } td.main { (features::link(repository, "", &change.feature)) } td { (place(&change.place)) } } }
            }))
        }
        h2 #abi { "ABI changes" }
        (abi(&it.abi, repository))
        h2 #decisions { "Overrides and waivers" }
        @if it.decisions.is_empty() { (empty("None was made on the pull requests between the two.")) } @else { (audit::entries(&it.decisions)) }
    }
}

fn abi(report: &AbiReport, repository: &str) -> Markup {
    html! {
        @if !report.unchecked.is_empty() {
            p.notice { "These commits change watched headers, and no run has checked them:" @for commit in &report.unchecked { " " (commit_link(repository, commit)) } }
        }
        @if report.changes.is_empty() { (empty("None is on record.")) }
        @for entry in report.changes.iter().take(ABI_CHANGES_SHOWN) {
            div.finding {
                (badge(entry.change.verdict)) " " span.name { (entry.change.subject) }
                p {
                    (prose(&entry.change.message)) ". "
                    span.quiet { (entry.surface) ", " (entry.change.surface) " · " }
                    a href={ "/runs/" (entry.run) } { @match entry.pull { Some(pull) => { "PR #" (pull) }, None => (entry.commit.short()) } }
                    @if let Some(by) = &entry.accepted { " · accepted by " strong { (by.actor) } ": " q { (by.reason) } }
                }
                (findings::difference(&entry.change))
            }
        }
        @if report.changes.len() > ABI_CHANGES_SHOWN { p { code { "lockstep abi report" } " lists all " (report.changes.len()) "." } }
    }
}

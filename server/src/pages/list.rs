use lockstep_protocol::{NeverRan, RunSummary};
use maud::{Markup, html};

use super::{duration, event, run_badge, time};
use crate::gate::count;
use crate::history::PAGE_SIZE;

pub fn never_ran(list: &NeverRan) -> Markup {
    html! {
        h1 { "Tests that never run" }
        p.quiet { "Skipped on every pool in the last " (count(list.runs.len(), "run")) " of " code { (list.branch) } " in " (list.repository) "." }
        @if list.tests.is_empty() { p { "There are none." } }
        table { tbody { @for (test, reason) in &list.tests { tr { td { code { (test) } } td { (reason) } } } } }
    }
}

pub fn approvals(runs: &[RunSummary]) -> Markup {
    html! {
        h1 { "Waiting for approval" }
        @if runs.is_empty() { p { "No pull request waits for approval." } } @else {
            table {
                thead { tr { th { "Pull request" } th { "Commit" } th { "Author" } th { "Has waited" } } }
                tbody {
                    @for run in runs {
                        tr {
                            td {
                                a href=[&run.link] { (run.title) }
                                div.quiet { (run.repository) " · " (event(run)) }
                            }
                            td.nowrap { a href={ "/runs/" (run.id) } { code { (run.head.short()) } } }
                            td { (run.author) }
                            td.nowrap { (duration(run.created_at, None)) }
                        }
                    }
                }
            }
        }
    }
}

pub fn render(runs: &[RunSummary]) -> Markup {
    html! {
        h1 { "Runs" }
        p { a href="/approvals" { "Pull requests that wait for approval" } }
        @if let Some(run) = runs.first() { p { a href={ "/never-ran?repository=" (run.repository) } { "Tests of " (run.repository) " that never run" } } }
        @if runs.is_empty() {
            p { "There are none to show. Runs appear here after a push or a pull request, those of a private repository only to its readers." }
        } @else {
            table {
                thead { tr { th { "Gate" } th { "Run" } th { "Commit" } th { "Author" } th { "Started" } th { "Took" } } }
                tbody {
                    @for run in runs {
                        tr {
                            td { (run_badge(run)) }
                            td {
                                a href={ "/runs/" (run.id) } { (run.title) }
                                div.quiet { (run.repository) " · " (event(run)) }
                            }
                            td.nowrap { code { (run.head.short()) } }
                            td { (run.author) }
                            td.nowrap { (time(run.created_at)) }
                            td.nowrap { (duration(run.created_at, run.ended_at)) }
                        }
                    }
                }
            }
        }
        @if let Some(oldest) = runs.get(PAGE_SIZE - 1) {
            p { a href={ "/?before=" (oldest.id) } { "Older runs" } }
        }
    }
}

//! The flakiest tests, the slowest, and those that never run.

use lockstep_protocol::{FlakyQuery, NeverRanQuery, SlowQuery};
use maud::{Markup, html};

use super::filters::Filters;
use super::frame::Page;
use super::parts::*;
use crate::access::Viewer;
use crate::gate::count;
use crate::http::{Answer, Asked, HttpResult};

const NEVER_RAN_SHOWN: usize = 1000;

pub fn views(here: &str, filters: &Filters) -> Markup {
    let all = [
        ("/tests", "By commit"),
        ("/flaky", "Flakiest"),
        ("/slow", "Slowest"),
        ("/never-ran", "Never run"),
        ("/bisect", "Bisect"),
    ];
    tabs(here, &all, &[("repository", filters.repository())])
}

pub async fn flaky(viewer: Viewer, Asked(asked): Asked<FlakyQuery>) -> HttpResult<Page> {
    let filters = Filters::of_one(&viewer, &asked.repository, &asked).await?;
    let top = html! { (views("/flaky", &filters)) (filters.form(filters.text("since", "Since", "14d"))) };
    let body = async {
        let tests = FlakyQuery { repository: filters.repository.clone(), ..asked }.answer(&viewer).await?;
        let rows = html! {
            @for test in &tests {
                tr {
                    td.main { (test_link(filters.repository(), "", &test.name)) }
                    td.nowrap { (count(test.flakes as usize, "flake")) }
                    td.nowrap { a href={ "/runs/" (test.last_run) } data-item { (ago(test.last_at)) } }
                }
            }
        };
        Ok(html! {
            p.quiet { "A test flakes when it both fails and passes on one commit, in a branch's run or a member's pull request." }
            @if tests.is_empty() { (empty("None has flaked in that time.")) } @else { (table("list", "Flakiest tests", &["Test", "Flakes", "Last"], rows)) }
        })
    };
    filters.page("Flakiest tests", top, body).await
}

pub async fn slow(viewer: Viewer, Asked(asked): Asked<SlowQuery>) -> HttpResult<Page> {
    let filters = Filters::of_one(&viewer, &asked.repository, &asked).await?;
    let top = html! { (views("/slow", &filters)) (filters.form(filters.branch())) };
    let body = async {
        let tests = SlowQuery { repository: filters.repository.clone(), ..asked }.answer(&viewer).await?;
        let rows = html! {
            @for test in &tests {
                tr {
                    td.main { (test_link(filters.repository(), &filters.value("branch"), &test.name)) }
                    td { (place(&test.place)) }
                    td.nowrap { (seconds(test.seconds)) }
                    td.bars.extra { svg width="100%" height="10" aria-hidden="true" { rect.work width=(format!("{:.1}%", 100.0 * test.seconds / tests[0].seconds.max(0.001))) height="10" {} } }
                }
            }
        };
        Ok(html! {
            p.quiet { "By the median of each test's last three results in each place." }
            @if tests.is_empty() { (empty("No test has run on this branch yet.")) } @else { (table("list", "Slowest tests", &["Test", "Where", "Takes", "Beside the slowest"], rows)) }
        })
    };
    filters.page("Slowest tests", top, body).await
}

pub async fn never_ran(viewer: Viewer, Asked(asked): Asked<NeverRanQuery>) -> HttpResult<Page> {
    let filters = Filters::of_one(&viewer, &asked.repository, &asked).await?;
    let top = html! { (views("/never-ran", &filters)) (filters.form(filters.text("runs", "In the last runs", "10"))) };
    let body = async {
        let list = NeverRanQuery { repository: filters.repository.clone(), ..asked }.answer(&viewer).await?;
        let rows = html! {
            @for (test, why) in list.tests.iter().take(NEVER_RAN_SHOWN) { tr { td.main { (test_link(&list.repository, "", test)) } td { (why) } } }
        };
        Ok(html! {
            p.quiet { "Skipped on every pool in the last " (count(list.runs.len(), "run")) " of " code { (list.branch) } " that had tests." }
            @if list.tests.is_empty() { (empty("There are none.")) } @else { (table("list", "Tests that never run", &["Test", "Why it is skipped"], rows)) }
            @if list.tests.len() > NEVER_RAN_SHOWN { p { code { "lockstep tests never-ran" } " lists all " (list.tests.len()) "." } }
        })
    };
    filters.page("Tests that never run", top, body).await
}

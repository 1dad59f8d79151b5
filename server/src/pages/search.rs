//! Runs, jobs and test results, under one set of filters.

use lockstep_protocol::{
    Conclusion, EventKind, FindingKind, JobConclusion, JobRow, JobSearch, Paged, RunSearch, RunSummary, Search,
    TestRow, TestSearch,
};
use lockstep_results::Code;
use maud::{Markup, html};
use strum::VariantArray;

use super::filters::Filters;
use super::frame::Page;
use super::parts::*;
use super::step::result_address;
use crate::access::Viewer;
use crate::http::{Answer, Asked, HttpResult};

const VIEWS: [(&str, &str); 3] = [("/", "Runs"), ("/jobs", "Jobs"), ("/results", "Test results")];
const LESS_USED: [&str; 10] =
    ["commit", "pull", "run", "event", "pool", "worker", "feature", "finding", "since", "until"];

fn words<T: VariantArray + ToString>(others: &[&str]) -> Vec<String> {
    others.iter().map(ToString::to_string).chain(T::VARIANTS.iter().map(T::to_string)).collect()
}

pub async fn runs(viewer: Viewer, Asked(search): Asked<Search>) -> HttpResult<Page> {
    let found = RunSearch(search.clone()).answer(&viewer);
    let view = View { index: 0, name: "Title", results: words::<Conclusion>(&["running", "excused"]) };
    view.show(&viewer, search, found, &["Gate", "Run", "Commit", "Author", "Started", "Took"], run_row).await
}

pub async fn jobs(viewer: Viewer, Asked(search): Asked<Search>) -> HttpResult<Page> {
    let found = JobSearch(search.clone()).answer(&viewer);
    let view = View { index: 1, name: "Job", results: words::<JobConclusion>(&["queued", "running"]) };
    view.show(&viewer, search, found, &["Result", "Job", "Worker", "Started", "Queued for", "Took", "Log"], job_row)
        .await
}

pub async fn results(viewer: Viewer, Asked(search): Asked<Search>) -> HttpResult<Page> {
    let found = TestSearch(search.clone()).answer(&viewer);
    let view = View { index: 2, name: "Test", results: words::<Code>(&["success", "failure"]) };
    view.show(&viewer, search, found, &["Result", "Test", "Where", "Worker", "When", "Took"], test_row).await
}

struct View {
    index: usize,
    name: &'static str,
    results: Vec<String>,
}

impl View {
    async fn show<T>(
        self,
        viewer: &Viewer,
        search: Search,
        found: impl Future<Output = HttpResult<Paged<T>>>,
        headings: &[&str],
        row: fn(&T) -> Markup,
    ) -> HttpResult<Page> {
        let ((path, title), filters) = (VIEWS[self.index], Filters::of_any(viewer, &search.repository, &search).await?);
        let usual = html! {
            (filters.text("name", self.name, "contains"))
            (filters.choice("result", "Result", &self.results))
            (filters.text("branch", "Branch", ""))
            (filters.text("author", "Author", ""))
        };
        let others = html! {
            details open[filters.has_any(&LESS_USED)] {
                summary { "More filters" }
                div.fields {
                    (filters.text("commit", "Commit", ""))
                    (filters.text("pull", "Pull request", "number"))
                    (filters.text("run", "Run", "number"))
                    (filters.choice("event", "Event", EventKind::VARIANTS))
                    (filters.choice("pool", "Pool", viewer.service.config.pools.keys()))
                    (filters.text("worker", "Worker", ""))
                    (filters.text("feature", "Feature", ""))
                    (filters.choice("finding", "Finding", FindingKind::VARIANTS))
                    (filters.text("since", "Since", "7d, 2027-01-31"))
                    (filters.text("until", "Until", ""))
                }
            }
        };
        let shared = Search { name: None, result: None, cursor: None, ..search.clone() };
        let top = html! { (tabs(path, &VIEWS, &shared)) (filters.form_with(usual, others)) };
        let body = async {
            let Paged { items, next } = found.await?;
            let is_full = items.len() == search.limit.unwrap_or(50) as usize;
            let next = next.map(|cursor| address_of(path, &Search { cursor: Some(cursor), ..search.clone() }));
            Ok(html! {
                @if items.is_empty() {
                    (empty(if next.is_some() { "Nothing matches in this stretch of the history." } else { "Nothing matches." }))
                } @else {
                    (table("list", title, headings, html! { @for item in &items { (row(item)) } }))
                }
                (more(if is_full { "Older" } else { "Search further back" }, next))
            })
        };
        Ok(filters.page(title, top, body).await?.live(search.cursor.is_none() && self.index < 2))
    }
}

fn run_row(run: &RunSummary) -> Markup {
    html! {
        tr id={ "run-" (run.id) } {
            td { (run_badge(run)) }
            td.main {
                a href={ "/runs/" (run.id) } data-item { (title(run)) }
                div.quiet { (run.repository) " · " (cause(run.event, run.pull, &run.branch)) }
            }
            td { (commit_link(&run.repository, &run.head)) }
            td { (run.author) }
            td.nowrap { (ago(run.created_at)) }
            td.nowrap { (duration(run.created_at, run.ended_at)) }
        }
    }
}

pub fn title(run: &RunSummary) -> String {
    if run.title.trim().is_empty() { format!("Run {}", run.id) } else { run.title.clone() }
}

fn job_row(job: &JobRow) -> Markup {
    html! {
        tr id={ "job-" (job.number) } {
            td { (badge(job_state(job.state, job.conclusion))) }
            td.main { a href={ "/runs/" (job.run.id) "#job-" (job.number) } data-item { (job.name) } div { (run_link(&job.run)) } }
            td { @if let Some((worker, pool)) = job.worker.as_ref().zip(job.pool.as_ref()) { (worker) div.quiet { (pool) } } }
            td.nowrap { (ago(job.started_at.unwrap_or(job.run.created_at))) }
            td.nowrap.extra { @if let Some(queued) = job.queued_at { (duration(queued, job.started_at)) } }
            td.nowrap { @if let Some(started) = job.started_at { (duration(started, job.ended_at)) } }
            td { @if let Some(attempt) = job.attempt { a href={ "/attempts/" (attempt) } { "Log" } } }
        }
    }
}

fn test_row(test: &TestRow) -> Markup {
    html! {
        tr {
            td { (badge(test.code)) }
            td.main { a.name href=(result_address(test.step, &test.name)) data-item { (test.name) } div { (run_link(&test.run)) } }
            td { (place(&test.place)) }
            td.extra { (test.worker) }
            td.nowrap { (ago(test.run.created_at)) }
            td.nowrap { (test.seconds.map(seconds).unwrap_or_default()) }
        }
    }
}

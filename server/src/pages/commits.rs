//! A branch's commits by jobs, and its newest green commit.

use lockstep_protocol::{Commit, CommitGrid, CommitsQuery, EventKind, Green, GreenQuery, Sha};
use maud::{Markup, html};
use serde::{Deserialize, Serialize};

use super::filters::Filters;
use super::frame::Page;
use super::parts::*;
use crate::access::Viewer;
use crate::gate::count;
use crate::http::{Answer, Asked, HttpResult};

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct View {
    repository: Option<String>,
    branch: Option<String>,
    pools: Option<String>,
    cursor: Option<Sha>,
}

pub async fn show(viewer: Viewer, Asked(view): Asked<View>) -> HttpResult<Page> {
    let filters = Filters::of_one(&viewer, &view.repository, &view).await?;
    let pools = Vec::from_iter(viewer.service.config.pools.keys().map(String::as_str).take(2)).join(", ");
    let start = address("/start", &[("repository", filters.repository()), ("ref", &filters.value("branch"))]);
    let fields = html! { (filters.branch()) (filters.text("pools", "Green on these pools", &pools)) };
    let top = filters.form_with(fields, html! { a.button.apart href=(start) { "Start a workflow" } });
    let body = async {
        let View { branch, pools, cursor, .. } = view.clone();
        let grid = CommitsQuery {
            repository: filters.repository.clone(),
            branch: branch.clone(),
            cursor: cursor.clone(),
            limit: None,
        };
        let green = GreenQuery { repository: filters.repository.clone(), branch, pools, cursor };
        let (grid, green) = tokio::try_join!(grid.answer(&viewer), green.answer(&viewer))?;
        let from = |cursor: &Option<Sha>| {
            Some(address_of("/commits", &View { cursor: Some(cursor.clone()?), ..view.clone() }))
        };
        Ok(html! {
            @if grid.rows.is_empty() { (empty("Nothing has run on this branch yet.")) } @else {
                (newest_green(&green, &view, from(&green.next)))
                (render(&grid))
                (legend(&["success", "failure", "timed_out", "running", "queued", "waived", "cancelled", "skipped"]))
                (more("Older", from(&grid.next)))
            }
        })
    };
    Ok(filters.page("Commits", top, body).await?.live(view.cursor.is_none()))
}

fn newest_green(green: &Green, view: &View, further: Option<String>) -> Markup {
    let pools = view.pools.as_deref().unwrap_or("all its pools");
    html! {
        section.card.verdict #green {
            @match &green.commit {
                Some(commit) => {
                    h2 { (badge("success")) " The newest commit that is green on " (pools) @if view.cursor.is_some() { ", from here on," } " is " (commit_link(&green.repository, &commit.sha)) }
                    p { (commit.title) " " span.quiet { "· " (ago(commit.time)) " · " } code { (commit.sha) } }
                }
                None => {
                    h2 { "No commit here is green on " (pools) }
                    @if let Some(link) = further { p { a href=(link) { "Look further back" } } }
                }
            }
            @if !green.passed_over.is_empty() {
                details {
                    summary { "Why " (count(green.passed_over.len(), "commit")) " did not count" }
                    dl { @for (commit, why) in &green.passed_over { dt { (commit_link(&green.repository, commit)) } dd { (why) } } }
                }
            }
        }
    }
}

pub fn about(commit: &Commit) -> Markup {
    html! { div.quiet { span.sha { (commit.sha.short()) } @if let Some(pull) = commit.pull { " · PR #" (pull) } " · " (commit.author) " · " (ago(commit.time)) } }
}

fn render(grid: &CommitGrid) -> Markup {
    let group = |event| match event {
        EventKind::Push => "On push",
        EventKind::Schedule => "Scheduled",
        EventKind::WorkflowDispatch => "By hand",
        EventKind::MergeGroup => "Merge queue",
        EventKind::PullRequest => "Before merge",
    };
    let is_first = |index: usize| index == 0 || grid.columns[index - 1].event != grid.columns[index].event;
    html! {
        div.scroll tabindex="0" role="group" aria-label="Commits by jobs" {
            table.grid {
                thead {
                    tr {
                        th scope="col" rowspan="2" { "Commit" }
                        @for same in grid.columns.chunk_by(|a, b| a.event == b.event) { th.first scope="colgroup" colspan=(same.len()) { (group(same[0].event)) } }
                    }
                    tr { @for (index, column) in grid.columns.iter().enumerate() { th.upright.first[is_first(index)] scope="col" title=(column.job) { span { (column.name) } } } }
                }
                tbody {
                    @for row in &grid.rows {
                        tr id={ "commit-" (row.commit.sha) } {
                            th scope="row" {
                                @match row.runs.last() {
                                    Some(run) => a href={ "/runs/" (run) } data-item { (row.commit.title) @if row.commit.title.is_empty() { "Run " (run) } },
                                    None => (row.commit.title),
                                }
                                (about(&row.commit))
                            }
                            @for (index, (job, column)) in row.cells.iter().zip(&grid.columns).enumerate() {
                                td.first[is_first(index)] { @if let Some(job) = job { (cell(&job_state(job.state, job.conclusion), &format!("/runs/{}#job-{}", job.run, job.job), &column.name)) } }
                            }
                        }
                    }
                }
            }
        }
    }
}

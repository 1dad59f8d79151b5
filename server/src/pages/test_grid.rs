//! One job's tests by commits.

use lockstep_protocol::{TestGrid, TestGridQuery};
use maud::{Markup, html};

use super::filters::Filters;
use super::frame::Page;
use super::parts::*;
use super::test_lists::views;
use crate::access::Viewer;
use crate::gate::count;
use crate::http::{Answer, Asked, HttpResult};

pub async fn show(viewer: Viewer, Asked(asked): Asked<TestGridQuery>) -> HttpResult<Page> {
    let filters = Filters::of_one(&viewer, &asked.repository, &asked).await?;
    let found = TestGridQuery { repository: filters.repository.clone(), ..asked.clone() }.answer(&viewer).await;
    let fields = html! {
        (filters.branch())
        @if let Some(grid) = found.as_ref().ok().filter(|grid| !grid.jobs.is_empty()) {
            label { "Job" select name="job" { @for job in &grid.jobs { option value=(job) selected[Some(job) == grid.job.as_ref()] { (job_label(job)) } } } }
        }
        (filters.text("name", "Test", "contains"))
    };
    let body = async {
        let grid = found?;
        let older = grid
            .next
            .clone()
            .map(|cursor| address_of("/tests", &TestGridQuery { cursor: Some(cursor), ..asked.clone() }));
        Ok(html! {
            @if grid.columns.is_empty() {
                (empty("No job has tested these commits. Results come from the `lockstep/test` steps of pushes and schedules."))
            } @else {
                p {
                    (grid.matching) " of " (count(grid.total, "test"))
                    @if asked.name.is_some() { " match" } @else { " failed, flaked or changed" }
                    " in " (count(grid.columns.len(), "commit")) ", newest first."
                    @if grid.matching > grid.rows.len() { " The first " (grid.rows.len()) " are shown." }
                }
                @if !grid.rows.is_empty() { (render(&grid)) (legend(&["PASS", "FAIL", "TIMEOUT", "FLAKYPASS", "XFAIL", "UNSUPPORTED"])) }
            }
            (more("Older", older))
        })
    };
    Ok(filters
        .page("Tests", html! { (views("/tests", &filters)) (filters.form(fields)) }, body)
        .await?
        .live(asked.cursor.is_none()))
}

fn render(grid: &TestGrid) -> Markup {
    let has_several = grid.rows.iter().any(|row| (&row.suite, row.stage) != (&grid.rows[0].suite, grid.rows[0].stage));
    html! {
        div.scroll tabindex="0" role="group" aria-label="Tests by commits" {
            table.grid {
                thead { tr {
                    th scope="col" { "Test" }
                    @for column in &grid.columns {
                        th.upright scope="col" title=(column.commit.title) { a.sha href={ "/runs/" (column.run) } { (column.commit.sha.short()) } }
                    }
                } }
                tbody {
                    @for row in &grid.rows {
                        tr {
                            th scope="row" {
                                (test_link(&grid.repository, &grid.branch, &row.name))
                                @if has_several { div.quiet { (row.suite) ", " (row.stage) } }
                            }
                            @for (code, column) in row.codes.iter().zip(&grid.columns) {
                                @match code {
                                    // Thousands of links would make the page slow, and only these have output to show.
                                    Some(code) if code.is_failure() => td { (cell(code.into(), &address("/results", &[("run", &column.run.to_string()), ("name", &row.name)]), column.commit.sha.short())) },
                                    Some(code) => td { @let (class, sign) = look(code.into()); abbr class={ "cell " (class) } title=(code) { (sign) } },
                                    None => td {},
                                }
                            }
                        }
                    }
                }
            }
        }
    }
}

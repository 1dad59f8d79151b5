//! One test's results, flakes and durations, place by place.

use lockstep_protocol::{TestHistory, TestHistoryQuery, TestSample, TestSeries};
use maud::{Markup, html};

use super::actions::hidden;
use super::filters::Filters;
use super::frame::Page;
use super::parts::*;
use super::plot::{Point, plot};
use super::step::result_address;
use crate::access::Viewer;
use crate::gate::count;
use crate::http::{Answer, Asked, HttpResult};

pub async fn show(viewer: Viewer, Asked(asked): Asked<TestHistoryQuery>) -> HttpResult<Page> {
    let filters = Filters::of_one(&viewer, &asked.repository, &asked).await?;
    let everywhere = address("/results", &[("repository", filters.repository()), ("name", &asked.name)]);
    let top = filters.form_with(
        html! { (hidden("name", &asked.name)) (filters.branch()) },
        html! { a.button.apart href=(everywhere) { "Its results in all runs" } },
    );
    let body = async {
        let history =
            TestHistoryQuery { repository: filters.repository.clone(), ..asked.clone() }.answer(&viewer).await?;
        Ok(html! {
            @if history.places.is_empty() { (empty("It has no results in this branch's own runs.")) } @else {
                dl.figures {
                    div { dt { "Ran" } dd { (count(history.executed, "time")) } }
                    div { dt { "Failed" } dd { (history.failed) } }
                    div { dt { "Flaked" } dd { (history.flaked) } }
                    div { dt { "Flake rate" } dd { (format!("{:.1}%", 100.0 * history.flake_rate)) } }
                }
                @for series in &history.places { (render(&history, series)) }
                (legend(&["PASS", "FAIL", "TIMEOUT", "flaky", "XFAIL", "UNSUPPORTED"]))
            }
            (more("Older", history.next.map(|cursor| address_of("/test", &TestHistoryQuery { cursor: Some(cursor), ..asked.clone() }))))
        })
    };
    filters.page(&asked.name, top, body).await
}

fn render(history: &TestHistory, series: &TestSeries) -> Markup {
    let results = &series.results;
    let state = |it: &TestSample| if it.flaked { "flaky" } else { it.code.into() };
    let timed = results.iter().rev().filter(|it| it.code.was_executed()).filter_map(|it| Some((it, it.seconds?)));
    let points = Vec::from_iter(timed.zip(0..).map(|((it, y), x)| Point {
        x: f64::from(x),
        y,
        label: it.commit.short().to_owned(),
    }));
    // The newest stretch of failures, and the pass before it.
    let bad = results.iter().position(|it| it.code.is_failure() && !it.flaked);
    let good = bad.and_then(|bad| {
        results[bad..].iter().position(|it| it.code.was_executed() && !it.code.is_failure()).map(|at| bad + at)
    });
    html! {
        section.card {
            h2 { (place(&series.place)) }
            div.halves {
                div {
                    h3 { "Results, oldest to newest" }
                    p.strip { @for it in results.iter().rev() { (cell(state(it), &result_address(it.step, &history.name), it.commit.short())) } }
                    @if let Some((bad, good)) = bad.zip(good).map(|(bad, good)| (&results[bad].commit, &results[good].commit)) {
                        @let fields = [("repository", &*history.repository), ("test", &history.name), ("good", good.as_str()), ("bad", bad.as_str()), ("pool", &series.place.pool)];
                        p { a href=(address("/bisect", &fields)) { "Bisect from " (good.short()) " to " (bad.short()) } }
                    }
                }
                @if !points.is_empty() { (plot("Duration", &points, (0.0, (points.len() - 1) as f64), None, seconds)) }
            }
        }
    }
}

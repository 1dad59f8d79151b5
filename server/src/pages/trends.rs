//! Plots of queue time, duration and pass rate, pool by pool.

use lockstep_protocol::{PoolTrend, TrendPoint, Trends, TrendsQuery};
use maud::{Markup, html};

use super::filters::Filters;
use super::frame::Page;
use super::parts::*;
use super::plot::{Point, plot};
use crate::access::Viewer;
use crate::gate::count;
use crate::http::{Answer, Asked, HttpResult};

pub async fn show(viewer: Viewer, Asked(asked): Asked<TrendsQuery>) -> HttpResult<Page> {
    let filters = Filters::of_any(&viewer, &asked.repository, &asked).await?;
    let top = filters.form(html! { (filters.text("since", "Since", "30d")) (filters.text("until", "Until", "now")) });
    let body = async {
        let trends = asked.answer(&viewer).await?;
        Ok(html! {
            p.quiet { "Each point is the mean of the jobs that ended within a span of "
                @match trends.step_seconds { 3600 => "one hour", 86_400 => "one day", span => { (span) " s" } }
                ". Times are in UTC." }
            @if trends.pools.is_empty() { (empty("No job ended in that time.")) }
            @for pool in &trends.pools { (render(&trends, pool)) }
        })
    };
    filters.page("Trends", top, body).await
}

fn render(trends: &Trends, pool: &PoolTrend) -> Markup {
    let format = match trends.step_seconds {
        ..3600 => "%H:%M:%S",
        3600 => "%m-%d %H:00",
        _ => "%Y-%m-%d",
    };
    let range = (
        trends.since.as_second() as f64,
        (trends.until.as_second() / trends.step_seconds * trends.step_seconds) as f64,
    );
    let points = |value: fn(&TrendPoint) -> f64| {
        let point = |it: &TrendPoint| Point {
            x: it.start.as_second() as f64,
            y: value(it),
            label: it.start.strftime(format).to_string(),
        };
        Vec::from_iter(pool.points.iter().map(point))
    };
    let (jobs, passed) = pool.points.iter().fold((0, 0), |(jobs, passed), it| (jobs + it.jobs, passed + it.passed));
    let longest = pool.points.iter().map(|it| it.longest_queue_seconds).fold(0.0, f64::max);
    html! {
        section.card {
            h2 { (pool.pool) " " span.quiet { (count(jobs as usize, "job")) " · " (100 * passed / jobs.max(1)) "% passed · longest wait " (seconds(longest)) } }
            div.thirds {
                (plot("Queue time", &points(|it| it.mean_queue_seconds), range, None, seconds))
                (plot("Duration", &points(|it| it.mean_seconds), range, None, seconds))
                (plot("Pass rate", &points(|it| 100.0 * it.passed as f64 / it.jobs as f64), range, Some(100.0), |it| format!("{it:.0}%")))
            }
        }
    }
}

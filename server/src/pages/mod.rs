//! What people see. maud escapes all text, and the pages have no script.

mod account;
mod environment;
mod frame;
mod job;
mod list;
mod run;

use std::fmt::Display;

use axum::extract::{Query, State};
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, HeaderName};
use axum::routing::get;
use jiff::Timestamp;
use lockstep_protocol::{Conclusion, EventKind, NeverRanQuery, RunId, RunSummary, TestStepId};
use maud::{Markup, html};

pub use frame::frame;
use frame::{Page, page};

use crate::access::Viewer;
use crate::history::{self, Paging};
use crate::http::{HttpResult, Path, Routes, Shared};

const STYLE_HEADERS: [(HeaderName, &str); 2] = [(CONTENT_TYPE, "text/css"), (CACHE_CONTROL, "max-age=600")];

pub fn routes() -> Routes {
    Routes::new()
        .route("/", get(list_page))
        .route("/runs/{id}", get(run_page))
        .route("/test-steps/{id}", get(environment_page))
        .route("/approvals", get(approvals_page))
        .route("/never-ran", get(never_ran_page))
        .route("/style.css", get(async || (STYLE_HEADERS, include_str!("style.css"))))
        .merge(account::routes())
}

async fn list_page(State(service): Shared, viewer: Viewer, Query(paging): Query<Paging>) -> HttpResult<Page> {
    let runs = history::list(&service, &viewer, paging.before).await?;
    Ok(page("Runs", runs.iter().any(|run| run.conclusion.is_none()), list::render(&runs)))
}

async fn approvals_page(State(service): Shared, viewer: Viewer) -> HttpResult<Page> {
    Ok(page("Waiting for approval", true, list::approvals(&crate::trust::waiting(&service, &viewer).await?)))
}

async fn run_page(State(service): Shared, viewer: Viewer, Path(id): Path<RunId>) -> HttpResult<Page> {
    let run = history::detail(&service, &viewer, id).await?;
    Ok(page(&run.summary.title, run.summary.conclusion.is_none(), run::render(&run)))
}

#[derive(serde::Deserialize)]
struct Comparison {
    against: Option<TestStepId>,
}

async fn environment_page(
    State(service): Shared,
    viewer: Viewer,
    Path(step): Path<TestStepId>,
    Query(comparison): Query<Comparison>,
) -> HttpResult<Page> {
    let mut sides = Vec::new();
    for step in [step].into_iter().chain(comparison.against) {
        let (run, record) = history::environment(&service, &viewer, step).await?;
        sides.push(environment::Side { step, run: history::detail(&service, &viewer, run).await?, record });
    }
    Ok(page("Environment", false, environment::render(&sides[0], sides.get(1))))
}

async fn never_ran_page(
    State(service): Shared,
    viewer: Viewer,
    Query(query): Query<NeverRanQuery>,
) -> HttpResult<Page> {
    let tests = crate::triage::never_ran(&service, &viewer, &query).await?;
    Ok(page("Tests that never run", false, list::never_ran(&tests)))
}

/// A state as a word, which the style sheet also colours.
fn badge(state: impl Display) -> Markup {
    let word = state.to_string();
    html! { span class={ "badge " (word) } { (word.replace('_', " ")) } }
}

fn run_badge(run: &RunSummary) -> Markup {
    match run.conclusion {
        None => badge("running"),
        Some(Conclusion::Success) if run.excused => badge("excused"),
        Some(conclusion) => badge(conclusion),
    }
}

fn event(run: &RunSummary) -> Markup {
    html! {
        @match run.pull {
            Some(pull) if run.event == EventKind::MergeGroup => { "PR #" (pull) " in the merge queue of " }
            Some(pull) => { "PR #" (pull) " into " }
            None if run.event == EventKind::Schedule => "Scheduled on ",
            None if run.event == EventKind::WorkflowDispatch => "Started by hand on ",
            None => "Push to ",
        }
        code { (run.branch) }
    }
}

fn time(at: Timestamp) -> Markup {
    html! { time datetime=(at) { (at.strftime("%Y-%m-%d %H:%M:%S UTC")) } }
}

fn duration(from: Timestamp, until: Option<Timestamp>) -> String {
    seconds(until.unwrap_or_else(Timestamp::now).duration_since(from).as_secs_f64())
}

fn seconds(seconds: f64) -> String {
    if seconds < 60.0 {
        format!("{seconds:.1} s")
    } else if seconds >= 3600.0 {
        format!("{} h {} min", (seconds / 3600.0).floor(), (seconds % 3600.0 / 60.0).floor())
    } else {
        format!("{} min {} s", (seconds / 60.0).floor(), (seconds % 60.0).floor())
    }
}

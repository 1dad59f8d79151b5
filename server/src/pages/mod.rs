//! The list of runs and the page of a run. maud escapes all text, and the pages have no script.

mod environment;
mod job;
mod list;
mod run;

use std::fmt::Display;

use axum::Router;
use axum::extract::{Path, Query, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use jiff::Timestamp;
use lockstep_protocol::{Conclusion, EventKind, NeverRanQuery, RunId, RunSummary, TestStepId};
use maud::{DOCTYPE, Markup, html};

use crate::history::{self, Paging};
use crate::http::{HttpError, HttpResult, Routes, Shared};

pub fn routes() -> Routes {
    Router::new()
        .route("/", get(list_page))
        .route("/runs/{id}", get(run_page))
        .route("/test-steps/{id}", get(environment_page))
        .route("/approvals", get(approvals_page))
        .route("/never-ran", get(never_ran_page))
        .route("/style.css", get(async || ([(CONTENT_TYPE, "text/css")], include_str!("style.css"))))
}

async fn list_page(State(service): Shared, Query(paging): Query<Paging>) -> HttpResult<Markup> {
    let runs = history::list(&service, paging.before).await?;
    Ok(page("Runs", runs.iter().any(|run| run.conclusion.is_none()), list::render(&runs)))
}

async fn approvals_page(State(service): Shared) -> HttpResult<Markup> {
    Ok(page("Waiting for approval", true, list::approvals(&crate::trust::waiting(&service).await?)))
}

async fn run_page(State(service): Shared, Path(id): Path<RunId>) -> Result<Markup, ErrorPage> {
    let run = history::detail(&service, id).await.map_err(ErrorPage)?;
    Ok(page(&run.summary.title, run.summary.conclusion.is_none(), run::render(&run)))
}

#[derive(serde::Deserialize)]
struct Comparison {
    against: Option<TestStepId>,
}

async fn environment_page(
    State(service): Shared,
    Path(step): Path<TestStepId>,
    Query(comparison): Query<Comparison>,
) -> Result<Markup, ErrorPage> {
    let mut sides = Vec::new();
    for step in [step].into_iter().chain(comparison.against) {
        let (run, record) = history::environment(&service, step).await.map_err(ErrorPage)?;
        sides.push(environment::Side { step, run: history::detail(&service, run).await.map_err(ErrorPage)?, record });
    }
    Ok(page("Environment", false, environment::render(&sides[0], sides.get(1))))
}

async fn never_ran_page(State(service): Shared, Query(query): Query<NeverRanQuery>) -> Result<Markup, ErrorPage> {
    let tests = crate::triage::never_ran(&service, &query).await.map_err(ErrorPage)?;
    Ok(page("Tests that never run", false, list::never_ran(&tests)))
}

struct ErrorPage(HttpError);

impl IntoResponse for ErrorPage {
    fn into_response(self) -> Response {
        let body = html! { h1 { "This page can't be shown" } p { "The cause: " (self.0.message) "." } };
        (self.0.status, page("Not shown", false, body)).into_response()
    }
}

fn page(title: &str, is_changing: bool, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                @if is_changing { meta http-equiv="refresh" content="10"; }
                title { (title) " · Lockstep" }
                link rel="stylesheet" href="/style.css";
            }
            body {
                header { a href="/" { "Lockstep" } }
                main { (body) }
            }
        }
    }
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

//! The list of runs and the page of a run. maud escapes all text, and the pages have no script.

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
use lockstep_protocol::{RunId, RunSummary};
use maud::{DOCTYPE, Markup, html};

use crate::history::{self, Paging};
use crate::http::{HttpResult, Routes, Shared};

pub fn routes() -> Routes {
    Router::new()
        .route("/", get(list_page))
        .route("/runs/{id}", get(run_page))
        .route("/style.css", get(async || ([(CONTENT_TYPE, "text/css")], include_str!("style.css"))))
}

async fn list_page(State(service): Shared, Query(paging): Query<Paging>) -> HttpResult<Markup> {
    let runs = history::list(&service, paging.before).await?;
    Ok(page("Runs", runs.iter().any(|run| run.conclusion.is_none()), list::render(&runs)))
}

async fn run_page(State(service): Shared, Path(id): Path<RunId>) -> Response {
    match history::detail(&service, id).await {
        Ok(run) => page(&run.summary.title, run.summary.conclusion.is_none(), run::render(&run)).into_response(),
        Err(error) => {
            let body = html! { h1 { "Run " (id) " can't be shown" } p { "The cause: " (error.message) "." } };
            (error.status, page("No run", false, body)).into_response()
        }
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
    run.conclusion.map_or_else(|| badge("running"), badge)
}

fn event(run: &RunSummary) -> Markup {
    html! {
        @match run.pull {
            Some(pull) => { "PR #" (pull) " into " }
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
    } else {
        format!("{} min {} s", (seconds / 60.0).floor(), (seconds % 60.0).floor())
    }
}

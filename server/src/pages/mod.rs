//! What people see. Each page asks the API's own questions and renders the answers. maud escapes all text, and the one
//! script only adds comfort: every page works without it.

mod account;
mod actions;
mod audit;
mod bisect;
mod commits;
mod compare;
mod features;
mod filters;
mod findings;
mod frame;
mod inbox;
mod log;
mod parts;
mod plot;
mod pools;
mod run;
mod search;
mod start;
mod step;
mod test_grid;
mod test_history;
mod test_lists;
mod trends;

use axum::routing::{get, post};

pub use frame::frame;

use crate::http::Routes;

pub fn routes() -> Routes {
    Routes::new()
        .route("/", get(search::runs))
        .route("/runs", get(search::runs))
        .route("/jobs", get(search::jobs))
        .route("/results", get(search::results))
        .route("/inbox", get(inbox::show))
        .route("/runs/{id}", get(run::show))
        .route("/attempts/{id}", get(log::show))
        .route("/test-steps/{id}", get(step::environment))
        .route("/test-steps/{id}/result", get(step::result))
        .route("/pools", get(pools::show))
        .route("/trends", get(trends::show))
        .route("/audit", get(audit::show))
        .route("/commits", get(commits::show))
        .route("/tests", get(test_grid::show))
        .route("/test", get(test_history::show))
        .route("/flaky", get(test_lists::flaky))
        .route("/slow", get(test_lists::slow))
        .route("/never-ran", get(test_lists::never_ran))
        .route("/features", get(features::show))
        .route("/compare", get(compare::show))
        .route("/start", get(start::show).post(start::dispatch))
        .route("/bisect", get(bisect::form).post(bisect::start))
        .route("/bisections/{id}", get(bisect::show))
        .route("/decisions", post(actions::decide))
        .route("/holds", post(pools::operate))
        .merge(frame::assets())
        .merge(account::routes())
}

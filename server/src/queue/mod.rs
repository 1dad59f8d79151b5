//! Jobs, from their creation to their end, and the leases under which workers run them.

mod again;
mod attempts;
mod claim;
mod jobs;
mod own_jobs;
mod reaper;
mod report;
mod required;
mod schedule;
mod turns;

use std::fmt::Write;

use axum::extract::{DefaultBodyLimit, State};
use axum::routing::{get, post, put};
use lockstep_protocol::MAX_REPORT_BYTES;

pub use again::{Again, run_again};
pub use attempts::{Attempt, Caller, Leased, attempts_in, attempts_of, find_attempt};
pub use jobs::{Job, get_job, jobs_of, newest_with_check, replaced_jobs_of, spec_of};
pub use own_jobs::{MAX_REPEATS, Model, Trial, check_headers, find_models, repeat, start_trial};
pub use reaper::{reap, take_back};
pub use schedule::{advance, cancel_run};
pub use turns::usher;

use crate::http::{HttpResult, Routes, Shared};

pub fn routes() -> Routes {
    Routes::new()
        .route("/pool", get(claim::pool_name))
        .route("/pool/claims", post(claim::claim))
        .route("/lease/heartbeat", post(attempts::heartbeat))
        .route("/lease/report", put(report::report).layer(DefaultBodyLimit::max(MAX_REPORT_BYTES)))
}

/// Each pool's load, in Prometheus's text format.
pub async fn metrics(State(service): Shared) -> HttpResult<String> {
    let mut connection = service.database.read().await?;
    let mut text = String::new();
    for (gauge, count) in [
        ("lockstep_jobs_queued", "SELECT COUNT(*) FROM queue WHERE pool = $1"),
        ("lockstep_jobs_running", "SELECT COUNT(*) FROM attempts WHERE pool = $1 AND expires_at IS NOT NULL"),
    ] {
        writeln!(text, "# TYPE {gauge} gauge")?;
        for pool in service.config.pools.keys() {
            let jobs: i64 = sqlx::query_scalar(count).bind(pool).fetch_one(&mut *connection).await?;
            writeln!(text, "{gauge}{{pool={pool:?}}} {jobs}")?;
        }
    }
    Ok(text)
}

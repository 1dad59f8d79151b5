//! Jobs, from their creation to their end, and the leases under which workers run them.

mod again;
mod attempts;
mod claim;
mod dispatch;
mod entries;
mod hosted;
mod jobs;
mod losses;
mod order;
mod own_jobs;
mod reaper;
mod report;
mod required;
mod schedule;
mod terms;
mod turns;

use axum::routing::{post, put};
use lockstep_protocol::MAX_REPORT_BYTES;

pub use again::{Again, run_again};
pub use attempts::{Attempt, Caller, Leased, attempts_in, attempts_of, find_attempt};
pub use dispatch::{Desks, dispatch};
pub use entries::{front, hurry};
pub use hosted::{Hosted, add_hosted, await_workflow, hosted_workflow, is_hosted_pool, store_steps};
pub use jobs::{Job, get_job, jobs_of, newest_with_check, replaced_jobs_of, spec_of};
pub use losses::take_back;
pub use order::Entry;
pub use own_jobs::{MAX_REPEATS, Model, Trial, check_headers, find_models, repeat, start_trial};
pub use reaper::{reap, unmatched};
pub use schedule::{advance, cancel_run};
use terms::Terms;
pub use turns::usher;

use crate::http::Routes;

pub fn routes() -> Routes {
    Routes::new()
        .route("/pool/claims", post(claim::claim))
        .route("/lease/heartbeat", post(attempts::heartbeat))
        .route_with_limit("/lease/report", put(report::report), MAX_REPORT_BYTES)
}

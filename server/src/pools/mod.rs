//! Pools as people see and steer them, and what is noted of workers and jobs for that.

mod holds;
mod members;
mod status;
mod trends;
mod workers;

use axum::routing::{get, post};
use lockstep_protocol::{Operate, PoolsQuery, TrendsQuery};

pub use members::Member;
pub use trends::HOURS_KEPT;
pub use workers::{barred, lately, note_claim, note_loss, note_report, takers};

use crate::http::Routes;

pub fn routes() -> Routes {
    let for_workers = Routes::new()
        .route("/pool", get(members::pool_name))
        .route("/pool/departures", post(members::leave))
        .route_with_limit("/pool/sickness", post(members::call_in_sick), 256 << 10);
    for_workers.answer::<PoolsQuery>().answer::<Operate>().answer::<TrendsQuery>()
}

//! The types on the wire, and the API client.

mod api;
mod client;
mod decisions;
mod findings;
mod history;
mod hosted;
mod ids;
mod linking;
mod pins;
mod report;
mod secret;
mod setting;
mod shards;
mod states;
mod work;

pub use api::*;
pub use client::{ApiError, Client, ClientError, DEFAULT_STALL_TIMEOUT, Lease, Store, Visit};
pub use decisions::*;
pub use findings::*;
pub use history::*;
pub use hosted::*;
pub use ids::*;
pub use linking::*;
pub use pins::*;
pub use report::*;
pub use secret::Secret;
pub use setting::WrongSetting;
pub use shards::*;
pub use states::*;
pub use work::*;

/// A `jiff::Timestamp` in a schema: schemars knows only an older jiff.
#[derive(schemars::JsonSchema)]
#[schemars(inline, description = "", extend("format" = "date-time"))]
#[expect(dead_code, reason = "only its schema is used")]
struct Time(String);

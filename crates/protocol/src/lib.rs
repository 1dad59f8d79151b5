//! The types on the wire, and the API client.

mod client;
mod history;
mod ids;
mod report;
mod secret;
mod states;
mod work;

pub use client::{ApiError, Client, ClientError, Lease};
pub use history::*;
pub use ids::*;
pub use report::*;
pub use secret::Secret;
pub use states::*;
pub use work::*;

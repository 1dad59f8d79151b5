//! The Lockstep server: inbox, planner, queue, gate, outbox and pages.
//!
//! Inside the crate, errors are `anyhow` with context; `http::HttpError` is what a caller gets to see.

mod abi;
mod access;
mod audit;
pub mod backup;
mod bisect;
mod commits;
mod config;
mod credentials;
mod database;
mod findings;
mod gate;
mod github;
mod history;
mod hosted;
mod http;
mod inbox;
mod lanes;
mod logs;
mod mirrors;
mod monitoring;
mod outbox;
mod pages;
mod pins;
mod planner;
mod policy;
mod pools;
mod queue;
mod repositories;
mod runs;
mod server;
pub mod setup;
mod source;
mod step_summary;
mod toolchains;
mod trees;
mod triage;
mod trust;

pub use config::{Config, GithubConfig, Limits, PUBLIC_WEB, Pool, Timing, Tls};
pub use credentials::SecretScope;
pub use http::paths;
pub use planner::{Cause, GroupTrigger, Pairing, PullTrigger, RunRequest, Trigger};
pub use policy::{Policy, Team};
pub use repositories::Origin;
pub use server::Server;
pub(crate) use server::Service;
pub use trees::{Retention, StoreConfig};

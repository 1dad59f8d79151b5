//! The Lockstep worker: claims jobs and runs their steps in a sandbox.

mod actions;
mod config;
mod job;
mod sandbox;
mod worker;

pub use config::{Config, Isolation, Mount};
pub use sandbox::{LAUNCHER_ARGUMENT, launch};
pub use worker::{NoSandbox, Worker};

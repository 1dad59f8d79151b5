#![allow(clippy::unwrap_used)]

mod artifacts;
mod depot;
mod eviction;
mod faults;
mod folder;
mod manifests;
mod round_trip;
mod server;
mod toolchains;

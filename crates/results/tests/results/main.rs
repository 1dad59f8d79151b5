//! These tests run the `lit` on PATH, and read what it really writes.
#![allow(clippy::unwrap_used)]

mod logs;
mod reports;
mod steps;
mod suite;

use proptest::test_runner::{Config, RngSeed};

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

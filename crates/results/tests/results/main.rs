//! These tests run the `lit` on PATH and googletest, and read what they really write.
#![allow(clippy::unwrap_used)]

mod devices;
mod failures;
mod gtest;
mod junit;
mod logs;
mod reports;
mod sheets;
mod steps;
mod suite;
mod table;
mod text;

use proptest::test_runner::{Config, RngSeed};

fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

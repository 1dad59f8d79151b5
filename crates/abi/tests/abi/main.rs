//! These tests read libraries that the `cc` on PATH builds.
#![allow(clippy::unwrap_used)]

mod build;
mod diffing;
mod reading;

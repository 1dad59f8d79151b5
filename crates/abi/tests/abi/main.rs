//! These tests read libraries and headers that the `cc` on PATH compiles.
#![allow(clippy::unwrap_used)]

mod build;
mod diffing;
mod headers;
mod hostile;
mod reading;

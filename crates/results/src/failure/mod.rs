//! What a failed test's output says about how it failed.

mod command;
mod excerpt;
mod signature;

use regex::bytes::{Regex, RegexBuilder};

pub use excerpt::Excerpt;

/// Over bytes, because the patterns are ASCII and Unicode tables are large.
fn pattern(source: &str) -> Regex {
    RegexBuilder::new(source).unicode(false).build().expect("the pattern is a constant")
}

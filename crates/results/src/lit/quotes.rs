//! Tells lit's own lines from a test's output, which may hold anything, even another lit's output.
//!
//! ```text
//! FAIL: suite :: test.c (1 of 2)
//! ******************** TEST 'suite :: test.c' FAILED ********************
//! Exit Code: 1
//! ...
//! ********************
//! ```
//!
//! Under `--show-all`, a passing test's output has the same form without the banner.

use super::wording::Said;

const RULE: &str = "********************";

#[derive(Clone, Copy, Default, PartialEq)]
enum Previous {
    TestResult,
    Rule,
    #[default]
    Other,
}

#[derive(Default)]
pub struct Quotes {
    depth: usize,
    previous: Previous,
}

impl Quotes {
    /// Takes the next line, and says whether it is part of a test's output.
    pub fn is_quoted(&mut self, line: &str, said: &Said) -> bool {
        // lit also draws the rule above `Failed Tests (2):`, so only the next line shows that it ended a quote.
        if self.previous == Previous::Rule && !matches!(said, Said::ListHeading(_)) {
            self.depth = self.depth.saturating_sub(1);
        }
        let starts_output = line.starts_with("Exit Code: ") || line == "Script:" || line == "Script(shard):";
        if is_banner(line) || (self.previous == Previous::TestResult && starts_output) {
            self.depth += 1;
        }
        self.previous = match line {
            RULE => Previous::Rule,
            _ if matches!(said, Said::Progress { .. }) => Previous::TestResult,
            _ => Previous::Other,
        };
        self.depth > 0
    }
}

/// Whether lit draws this line around a test's output.
pub fn is_frame(line: &str) -> bool {
    line == RULE || is_banner(line)
}

fn is_banner(line: &str) -> bool {
    let title = line.strip_prefix(RULE).and_then(|rest| rest.strip_suffix(RULE));
    title.is_some_and(|title| title.starts_with(" TEST '") && title.ends_with("' FAILED "))
}

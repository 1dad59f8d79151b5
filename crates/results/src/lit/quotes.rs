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
    pub fn is_quoted(&mut self, line: &str) -> bool {
        // lit also draws the rule above `Failed Tests (2):`, so only the next line shows that it ended a quote.
        if self.previous == Previous::Rule && !is_list_heading(line) {
            self.depth = self.depth.saturating_sub(1);
        }
        let starts_output = line.starts_with("Exit Code: ") || line == "Script:";
        if is_banner(line) || (self.previous == Previous::TestResult && starts_output) {
            self.depth += 1;
        }
        self.previous = match line {
            RULE => Previous::Rule,
            _ if progress(line).is_some() => Previous::TestResult,
            _ => Previous::Other,
        };
        self.depth > 0
    }
}

/// The `(1, 2)` of `PASS: suite :: test.c (1 of 2)`, which a count of attempts may follow.
pub fn progress(line: &str) -> Option<(u64, u64)> {
    let (code, rest) = line.split_once(": ")?;
    if !code.bytes().all(|byte| byte.is_ascii_uppercase()) {
        return None;
    }
    let (_, counts) = rest.strip_suffix(')')?.rsplit_once(" (")?;
    let (done, total) = counts.split(',').next()?.split_once(" of ")?;
    Some((done.parse().ok()?, total.parse().ok()?))
}

fn is_banner(line: &str) -> bool {
    let title = line.strip_prefix(RULE).and_then(|rest| rest.strip_suffix(RULE));
    title.is_some_and(|title| title.starts_with(" TEST '") && title.ends_with("' FAILED "))
}

fn is_list_heading(line: &str) -> bool {
    line.contains(" Tests (") && line.ends_with("):")
}

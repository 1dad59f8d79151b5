//! The counts that end a lit call:
//!
//! ```text
//! Testing Time: 1.01s
//!
//! Total Discovered Tests: 3
//!   Skipped: 2 (66.67%)
//!   Failed : 1 (33.33%)
//! ```
//!
//! `--quiet` leaves out the first line and every row but the failures. Older versions have no total.

use super::quotes::progress;

/// Today's labels, then those of older versions.
const FAILING_LABELS: [&str; 8] = [
    "Failed",
    "Timed Out",
    "Unexpectedly Passed",
    "Unresolved",
    "Unexpected Failures",
    "Individual Timeouts",
    "Unexpected Passes",
    "Unresolved Tests",
];
const SKIPPED_LABELS: [&str; 2] = ["Skipped", "Skipped Tests"];

#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub summaries: usize,
    pub skipped: u64,
    pub failed: u64,
}

/// What a lit call has shown of its course before its summary.
#[derive(Clone, Copy, Default, PartialEq)]
enum Course {
    #[default]
    Unknown,
    RanEveryTest,
    CutShort,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Position {
    #[default]
    Outside,
    AfterTime,
    InRows,
}

#[derive(Clone, Copy, Default)]
pub struct Summaries {
    pub totals: Totals,
    course: Course,
    position: Position,
}

impl Summaries {
    pub fn read(&mut self, line: &str) {
        if line.starts_with("Testing Time: ") {
            self.leave();
            self.totals.summaries += 1;
            self.position = Position::AfterTime;
        } else if line.starts_with("Total Discovered Tests: ") {
            if self.position != Position::AfterTime {
                self.start_quiet_summary();
            }
            self.position = Position::InRows;
        } else if let Some((label, count)) = row(line).filter(|_| self.position != Position::Outside) {
            self.position = Position::InRows;
            self.count(label, count);
        } else {
            self.leave();
            self.follow_course(line);
        }
    }

    fn start_quiet_summary(&mut self) {
        self.leave();
        self.totals.summaries += 1;
        if self.course == Course::CutShort {
            // There will be no row to say how many.
            self.totals.skipped = self.totals.skipped.saturating_add(1);
        }
    }

    fn count(&mut self, label: &str, count: u64) {
        if FAILING_LABELS.contains(&label) {
            self.totals.failed = self.totals.failed.saturating_add(count);
        // A gtest case that skips itself lands in the same row, in a run that is whole.
        } else if SKIPPED_LABELS.contains(&label) && self.course != Course::RanEveryTest {
            self.totals.skipped = self.totals.skipped.saturating_add(count);
        }
    }

    fn follow_course(&mut self, line: &str) {
        if line.ends_with(", skipping remaining tests") {
            self.course = Course::CutShort;
        } else if let Some((done, total)) = progress(line) {
            self.course = if done == total { Course::RanEveryTest } else { Course::Unknown };
        }
    }

    fn leave(&mut self) {
        if self.position != Position::Outside {
            *self = Self { totals: self.totals, ..Self::default() };
        }
    }
}

fn row(line: &str) -> Option<(&str, u64)> {
    let (label, rest) = line.strip_prefix("  ")?.split_once(':')?;
    Some((label.trim_end(), rest.split_whitespace().next()?.parse().ok()?))
}

//! Follows each lit call to the counts that end it:
//!
//! ```text
//! Testing Time: 1.01s
//!
//! Total Discovered Tests: 3
//!   Skipped: 2 (66.67%)
//!   Failed : 1 (33.33%)
//! ```
//!
//! `--quiet` leaves out the first line and every row but the failures. Older versions have no total, and the
//! oldest print their lists of tests between the time and the rows.

use strum::VariantArray;

use super::wording::{Said, row};
use crate::Code;

#[derive(Clone, Copy, Default)]
pub struct Counts([u64; Code::VARIANTS.len()]);

impl Counts {
    pub fn get(&self, code: Code) -> u64 {
        self.0[code as usize]
    }

    pub fn sum(&self, wanted: impl Fn(Code) -> bool) -> u64 {
        Code::VARIANTS.iter().filter(|code| wanted(**code)).fold(0, |sum, code| sum.saturating_add(self.get(*code)))
    }

    fn add(&mut self, code: Code, count: u64) {
        self.0[code as usize] = self.get(code).saturating_add(count);
    }
}

#[derive(Clone, Copy, Default)]
pub struct Totals {
    pub summaries: usize,
    pub unfinished: usize,
    pub skipped: u64,
    pub unexplained_skips: u64,
    pub counts: Counts,
}

/// What a lit call has shown of its course. lit counts a gtest case that skips itself in the same row as a test
/// that it never reached, and only the course tells them apart.
#[derive(Clone, Copy, Default, PartialEq)]
enum Course {
    #[default]
    Unknown,
    Behind,
    RanEveryTest,
    CutShort,
}

#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
enum Stage {
    #[default]
    Idle,
    Running,
    AfterTime,
    InRows,
    Over,
}

#[derive(Clone, Copy, Default)]
pub struct Call {
    pub counts: Counts,
    selected: Option<u64>,
    discovered: Option<u64>,
    course: Course,
    stage: Stage,
}

impl Call {
    pub fn has_summary(&self) -> bool {
        self.stage > Stage::Running
    }

    /// Whether the summary's rows add up to every test.
    pub fn adds_up(&self) -> bool {
        let total = match self.discovered {
            Some(discovered) => discovered == self.counts.sum(|_| true),
            None => self.selected.is_some() && !self.regrouped(),
        };
        self.has_summary() && total
    }

    /// Whether the summary counts other things than lit ran: the cases of gtest binaries, not their shards.
    pub fn regrouped(&self) -> bool {
        self.selected.is_some_and(|selected| selected != self.counts.sum(|code| code != Code::Excluded))
    }

    fn is_ended_by(&self, said: &Said) -> bool {
        match said {
            Said::Header { .. } => true,
            Said::Progress { .. } | Said::Bar { .. } | Said::CutShort | Said::Time => self.has_summary(),
            Said::ListHeading(_) | Said::Discovered(_) => self.stage > Stage::AfterTime,
            Said::Indented(_) | Said::Other => false,
        }
    }

    fn read(&mut self, said: &Said) {
        if self.stage == Stage::Idle && matches!(said, Said::Progress { .. } | Said::ListHeading(_)) {
            self.stage = Stage::Running;
        }
        match *said {
            Said::Header { selected } => (self.selected, self.stage) = (Some(selected), Stage::Running),
            Said::Progress { is_last: true, .. } | Said::Bar { is_full: true } => self.follow(Course::RanEveryTest),
            // Under --succinct only failures have a line, so later tests may have run.
            Said::Progress { code, .. } if code.is_none_or(Code::is_failure) && self.course != Course::Behind => {
                self.follow(Course::Unknown);
            }
            Said::Progress { .. } | Said::Bar { .. } => self.follow(Course::Behind),
            Said::CutShort => self.follow(Course::CutShort),
            Said::Time => self.stage = Stage::AfterTime,
            Said::Discovered(count) => (self.discovered, self.stage) = (Some(count), Stage::InRows),
            Said::Indented(line) if matches!(self.stage, Stage::AfterTime | Stage::InRows) => {
                if let Some((Some(code), count)) = row(line) {
                    self.counts.add(code, count);
                    self.stage = Stage::InRows;
                }
            }
            Said::Other if self.stage == Stage::InRows => self.stage = Stage::Over,
            _ => {}
        }
    }

    fn follow(&mut self, course: Course) {
        if self.course != Course::CutShort {
            self.course = course;
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Summaries {
    pub totals: Totals,
    call: Call,
}

impl Summaries {
    /// Returns the previous call, if this line belongs to the next.
    #[inline]
    pub fn read(&mut self, said: &Said) -> Option<Call> {
        let ended = if self.call.is_ended_by(said) { self.end_call() } else { None };
        self.call.read(said);
        ended
    }

    pub fn end_call(&mut self) -> Option<Call> {
        let (call, totals) = (std::mem::take(&mut self.call), &mut self.totals);
        if call.stage == Stage::Idle {
            return None;
        }
        totals.summaries += usize::from(call.has_summary());
        // Without a header it may be no call at all, only a script that prints the failures again.
        totals.unfinished += usize::from(!call.has_summary() && call.selected.is_some());
        for code in Code::VARIANTS {
            totals.counts.add(*code, call.counts.get(*code));
        }
        let skipped = call.counts.get(Code::Skipped);
        match call.course {
            // Under --quiet there is no row to say how many.
            Course::CutShort => totals.skipped = totals.skipped.saturating_add(skipped.max(1)),
            Course::Behind => totals.skipped = totals.skipped.saturating_add(skipped),
            Course::Unknown => totals.unexplained_skips = totals.unexplained_skips.saturating_add(skipped),
            Course::RanEveryTest => {}
        }
        Some(call)
    }
}

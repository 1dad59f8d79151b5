//! What a gtest binary prints:
//!
//! ```text
//! [==========] Running 2 tests from 1 test suite.
//! [ RUN      ] Queue.flush
//! [       OK ] Queue.flush (3 ms)
//! [==========] 2 tests from 1 test suite ran. (4 ms total)
//! [  PASSED  ] 1 test.
//! ```

use std::collections::HashSet;

use crate::failure::Excerpt;
use crate::{Code, StepResults, TestResult};

const ENDINGS: [(&str, Code); 3] =
    [("[       OK ] ", Code::Pass), ("[  FAILED  ] ", Code::Fail), ("[  SKIPPED ] ", Code::Unsupported)];
/// The limit on all names and outputs together.
const MAX_BYTES: usize = 128 << 20;

#[derive(Default)]
pub struct Cases {
    tests: Vec<TestResult>,
    failed: HashSet<String>,
    running: Option<(String, Excerpt)>,
    /// As the binaries' summaries count them. Under `--gtest_brief` nothing names them.
    passed: u64,
    /// A binary has begun, and not printed its summary.
    is_unfinished: bool,
    was_cut_short: bool,
    bytes: usize,
}

impl Cases {
    #[inline]
    pub fn read(&mut self, line: &str) {
        if self.running.is_some() || line.starts_with('[') {
            self.read_own(line);
        }
    }

    fn read_own(&mut self, line: &str) {
        if let Some(name) = line.strip_prefix("[ RUN      ] ") {
            self.end(Code::Fail, None);
            self.running = Some((name.to_owned(), Excerpt::default()));
        } else if let Some(news) = line.strip_prefix("[==========] ") {
            self.end(Code::Fail, None);
            let begins = news.starts_with("Running ");
            self.was_cut_short |= begins && self.is_unfinished;
            self.is_unfinished = begins;
        } else if let Some((name, excerpt)) = &mut self.running {
            // A case's own output need not end its last line.
            let ending = |(mark, code): &(&str, Code)| Some((*code, line.split_once(mark)?.1.strip_prefix(&**name)?));
            match ENDINGS.iter().find_map(ending) {
                Some((code, rest)) => self.end(code, seconds(rest)),
                None => excerpt.push(line),
            }
        } else if let Some(count) = line.strip_prefix("[  PASSED  ] ").and_then(|rest| rest.split(' ').next()) {
            self.passed = self.passed.saturating_add(count.parse().unwrap_or(0));
        } else if let Some(rest) = line.strip_prefix("[  FAILED  ] ") {
            // Under `--gtest_brief` a failure has no other line. Otherwise this is the summary's list.
            let name = crate::lit::broken_suite(line).or(rest.split([',', ' ']).next()).unwrap_or_default();
            if name.parse::<u64>().is_err() && !self.failed.contains(name) {
                self.running = Some((name.to_owned(), Excerpt::default()));
                self.end(Code::Fail, seconds(rest));
            }
        }
    }

    /// A case that the next line of gtest's finds still running has crashed its binary.
    fn end(&mut self, code: Code, seconds: Option<f64>) {
        let Some((name, excerpt)) = self.running.take() else { return };
        let test = TestResult::new(name, code, seconds, &excerpt.finish());
        self.bytes = self.bytes.saturating_add(size_of::<TestResult>() + test.name.len() + test.output.len());
        if self.bytes <= MAX_BYTES {
            self.failed.extend(code.is_failure().then(|| test.name.clone()));
            self.tests.push(test);
        }
    }

    pub fn finish(mut self) -> Option<StepResults> {
        self.end(Code::Fail, None);
        self.tests.sort_by(|a, b| (&a.name, a.code).cmp(&(&b.name, b.code)));
        let unnamed =
            self.passed.saturating_sub(self.tests.iter().filter(|test| test.code == Code::Pass).count() as u64);
        let incomplete = if self.bytes > MAX_BYTES {
            Some(format!(
                "gtest's names and failures exceed {} MiB; read its report in place of its log",
                MAX_BYTES >> 20
            ))
        } else {
            (self.is_unfinished || self.was_cut_short).then(|| "a gtest binary ended without its summary".to_owned())
        };
        (unnamed > 0 || !self.tests.is_empty()).then(|| StepResults {
            tests: self.tests.into(),
            unnamed: (unnamed > 0).then_some((Code::Pass, unnamed)).into_iter().collect(),
            incomplete,
            ..StepResults::default()
        })
    }
}

fn seconds(ending: &str) -> Option<f64> {
    Some(f64::from(ending.strip_suffix(" ms)")?.rsplit_once('(')?.1.parse::<u32>().ok()?) / 1000.0)
}

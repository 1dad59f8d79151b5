use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, BufRead};

use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::lines;
use super::notes::FeatureNotes;
use super::quotes::Quotes;
use super::roll::Roll;
use super::summary::{Summaries, Totals};
use super::wording::Said;
use crate::devices::DeviceListing;
use crate::{Code, Device, Features, TestResult};

/// One is enough to keep a step from passing.
const MAX_BROKEN_SUITES: usize = 100;

/// What the printed output of any number of lit calls says.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LitOutput {
    /// The union of all feature notes, or `None` if there were none.
    pub features: Option<Features>,
    /// What `sycl-ls` listed, sorted. A listing that is part of a test's output doesn't count.
    pub devices: Vec<Device>,
    /// The tests that the text names, without durations.
    pub tests: Vec<TestResult>,
    /// The rows of all summaries, added up.
    pub counts: BTreeMap<Code, u64>,
    /// How many lit calls printed their closing summary.
    pub summaries: usize,
    /// How many lit calls began and printed none.
    pub unfinished: usize,
    /// Tests that never ran because a call was cut short. A call under `--quiet` gives no number, and counts one.
    pub skipped: u64,
    /// Skipped tests of calls that showed neither that they were cut short nor that they reached their end.
    pub unexplained_skips: u64,
    /// Tests with any failing code.
    pub failed: u64,
    /// gtest suites whose set-up or tear-down failed. gtest's report may show their tests as merely skipped.
    pub broken_suites: BTreeSet<String>,
    /// What the first lit call said that gave up before it ran any test. Such a call leaves no report.
    pub aborted: Option<String>,
    /// The calls that a filter or a shard left with no test, and that had been told that this is no error.
    pub empty_selections: usize,
    /// For the caller to set: this is one shard of a suite, and only the others may have tests to execute.
    pub may_run_nothing: bool,
    /// Why `tests` and `counts` can't stand in for a report, even if there is a summary.
    pub doubt: Option<String>,
}

/// Reads a command's standard output and standard error, as one stream. Memory grows with the number of tests
/// that it names, up to a limit, and not with its length.
///
/// Fails if `reader` does, or if the feature notes exceed 1 MiB.
pub fn scan_lit_output(reader: impl BufRead) -> io::Result<LitOutput> {
    scan_lit_output_with(reader, |_| {})
}

/// `visit` sees each line that is not part of a test's output.
pub fn scan_lit_output_with(reader: impl BufRead, mut visit: impl FnMut(&str)) -> io::Result<LitOutput> {
    let mut quotes = Quotes::default();
    let mut notes = FeatureNotes::default();
    let mut summaries = Summaries::default();
    let mut roll = Roll::default();
    let mut devices = DeviceListing::default();
    let (mut aborted, mut empty_selections) = (None, 0);
    let mut broken_suites = BTreeSet::new();
    // A test that prints half of another lit's output opens a quote that never ends. That must not hide the
    // real summary, so an open quote is read on the side, and believed if the log ends inside it.
    let mut with_open_quote = None;
    lines::for_each(reader, |line| {
        let said = Said::parse(line.text);
        if quotes.is_quoted(line.text, &said) {
            with_open_quote.get_or_insert(summaries).read(&said);
            roll.read_quoted(line.text);
            return Ok(());
        }
        with_open_quote = None;
        if let Some(call) = summaries.read(&said) {
            roll.end_call(&call);
        }
        roll.read(line.text, &said);
        devices.read(line.text);
        visit(line.text);
        empty_selections += usize::from(is_empty_selection(line.text));
        aborted = aborted.take().or_else(|| last_words(line.text).map(str::to_owned));
        if let Some(suite) = broken_suite(line.text).filter(|_| broken_suites.len() < MAX_BROKEN_SUITES) {
            broken_suites.insert(suite.to_owned());
        }
        notes.read(&line)
    })?;
    if let Some(call) = summaries.end_call() {
        roll.end_call(&call);
    }
    let mut believed = with_open_quote.unwrap_or(summaries);
    believed.end_call();
    let Totals { summaries, unfinished, skipped, unexplained_skips, counts } = believed.totals;
    Ok(LitOutput {
        features: notes.finish(),
        devices: devices.finish(),
        tests: roll.tests,
        counts: Code::VARIANTS.iter().map(|&code| (code, counts.get(code))).filter(|(_, count)| *count > 0).collect(),
        summaries,
        unfinished,
        skipped,
        unexplained_skips,
        failed: counts.sum(Code::is_failure),
        broken_suites,
        aborted,
        empty_selections,
        may_run_nothing: false,
        doubt: roll.doubt.or_else(|| with_open_quote.map(|_| "it ends inside a test's output".to_owned())),
    })
}

fn last_words(line: &str) -> Option<&str> {
    // The cheap test first: this sees every line of the log.
    let of_config = || {
        line.starts_with(['l', 'm'])
            .then(|| line.split_once(": fatal: "))?
            .filter(|(place, _)| place.split(": ").next().is_some_and(is_lit))
    };
    let words = of_config().map(|(_, words)| words).or_else(|| {
        line.strip_prefix("error: ").filter(|words| {
            words.starts_with("did not discover any tests")
                || (words.starts_with(NO_MATCH) && !is_empty_selection(line))
        })
    })?;
    Some(&words[..words.floor_char_boundary(1024)])
}

const NO_MATCH: &str = "filter did not match any tests";

fn is_empty_selection(line: &str) -> bool {
    let is_allowed = line
        .strip_prefix("error: ")
        .is_some_and(|words| words.starts_with(NO_MATCH) && words.contains("Suppressing error"));
    is_allowed || line.starts_with("warning: shard does not contain any tests")
}

fn is_lit(program: &str) -> bool {
    matches!(program, "lit" | "lit.py" | "llvm-lit" | "llvm-lit.py" | "main.py")
}

pub fn broken_suite(line: &str) -> Option<&str> {
    let suite = line.strip_prefix("[  FAILED  ] ")?.strip_suffix(": SetUpTestSuite or TearDownTestSuite")?;
    Some(&suite[..suite.floor_char_boundary(1024)])
}

impl LitOutput {
    /// The lit calls that began to test.
    pub fn calls(&self) -> usize {
        self.summaries + self.unfinished
    }
}

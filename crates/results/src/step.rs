use std::collections::BTreeMap;

use rayon::slice::ParallelSliceMut;
use serde::{Deserialize, Serialize};

use crate::table::Table;
use crate::{Code, Device, Features, LitOutput, ReportError, TestResult, devices};

const KEEP_LIT_OPTS: &str = "a script that sets LIT_OPTS must append to it";

/// Everything that one test step reported, over all its lit calls.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StepResults {
    pub features: Option<Features>,
    /// Sorted by name. A test that several lit calls ran appears once for each.
    pub tests: Table,
    /// Tests that lit's summary counts and nothing names, where its text stands in for a report. None is a failure.
    #[serde(default)]
    pub unnamed: BTreeMap<Code, u64>,
    /// Those that `sycl-ls` listed and those that have features, sorted.
    #[serde(default)]
    pub devices: Vec<Device>,
    /// Why `tests` is not the whole story, and what to do about it.
    pub incomplete: Option<String>,
}

impl StepResults {
    /// Joins a step's reports, each with its file name, and checks them against what lit printed. lit's exit
    /// status can't do that job: it is 0 when the run was cut short and when no test was supported.
    ///
    /// Without any report, the tests are those that lit printed, and they are whole only if the text proves it.
    pub fn assemble(mut output: LitOutput, reports: Vec<(String, Result<Vec<TestResult>, ReportError>)>) -> Self {
        let report_count = reports.len();
        let mut unreadable = None;
        let mut tests = Vec::new();
        for (file, report) in reports {
            match report {
                Ok(report) if tests.is_empty() => tests = report,
                Ok(report) => tests.extend(report),
                Err(error) => {
                    unreadable.get_or_insert_with(|| format!("cannot use the test report {file}: {error}"));
                }
            }
        }
        let mut unnamed = BTreeMap::new();
        if report_count == 0 {
            tests = std::mem::take(&mut output.tests);
            unnamed = unnamed_counts(&output, &tests);
        }
        let cut_off = tests_cut_off(&output, &tests);
        if cut_off == 0 {
            // The run was whole, so what lit calls skipped are gtest cases that skipped themselves.
            tests.iter_mut().filter(|test| test.code == Code::Skipped).for_each(|test| test.code = Code::Unsupported);
            if let Some(count) = unnamed.remove(&Code::Skipped) {
                let unsupported = unnamed.entry(Code::Unsupported).or_default();
                *unsupported = count.saturating_add(*unsupported);
            }
        }
        for suite in std::mem::take(&mut output.broken_suites) {
            if !tests.iter().any(|test| test.name == suite) {
                tests.push(TestResult::new(suite, Code::Fail, None, "SetUpTestSuite or TearDownTestSuite failed"));
            }
        }
        tests.par_sort_unstable_by(|a, b| (&a.name, a.code).cmp(&(&b.name, b.code)));
        let devices = devices::complete(std::mem::take(&mut output.devices), output.features.as_ref());
        let mut results =
            Self { features: output.features.take(), tests: tests.into(), unnamed, devices, incomplete: None };
        results.incomplete = unreadable.or_else(|| gap(&output, report_count, cut_off, &results));
        results
    }

    pub fn failures(&self) -> impl Iterator<Item = &TestResult> {
        self.tests.iter().filter(|test| test.code.is_failure())
    }

    /// How many tests ended with each code that occurs, named or not.
    pub fn counts(&self) -> BTreeMap<Code, u64> {
        let mut counts = self.unnamed.clone();
        for test in self.tests.iter() {
            let count = counts.entry(test.code).or_default();
            *count = count.saturating_add(1);
        }
        counts
    }

    /// As in `4 PASS, 1 FAIL`.
    pub fn describe_counts(&self) -> String {
        let counts = self.counts().into_iter().map(|(code, number)| format!("{number} {code}"));
        counts.reduce(|all, next| format!("{all}, {next}")).unwrap_or_else(|| "none".to_owned())
    }

    pub fn is_green(&self) -> bool {
        self.incomplete.is_none() && self.failures().next().is_none()
    }
}

fn unnamed_counts(output: &LitOutput, named: &[TestResult]) -> BTreeMap<Code, u64> {
    let mut counts = output.counts.clone();
    for test in named {
        counts.entry(test.code).and_modify(|count| *count = count.saturating_sub(1));
    }
    counts.retain(|code, count| *count > 0 && !code.is_failure());
    counts
}

/// How many tests are known never to have run because lit stopped early.
fn tests_cut_off(output: &LitOutput, tests: &[TestResult]) -> u64 {
    if output.summaries == 0 {
        return output.skipped.max(tests.iter().filter(|test| test.code == Code::Skipped).count() as u64);
    }
    // Only gtest cases skip themselves. Elsewhere a skip means that lit's warning was lost with its standard error.
    let are_explained = output.unexplained_skips == 0 || tests.iter().any(TestResult::is_gtest_case_under_lit);
    output.skipped.saturating_add(if are_explained { 0 } else { output.unexplained_skips })
}

/// The most basic reason to doubt readable reports, or the text that stands in for them, if there is one.
fn gap(output: &LitOutput, reports: usize, skipped: u64, results: &StepResults) -> Option<String> {
    let (calls, failed) = (output.calls(), output.failed);
    let reported_failures = results.failures().count() as u64;
    let counts = results.counts();
    Some(if let Some(words) = &output.aborted {
        format!("a lit call gave up before it ran any test: {words}")
    } else if reports == 0 && calls == 0 && !(output.may_run_nothing && output.empty_selections > 0) {
        format!(
            "no test report was written: check that the command runs lit to its end, or name its reports in `results`; {KEEP_LIT_OPTS}"
        )
    } else if skipped > 0 {
        format!(
            "the run was cut short, and lit skipped at least {skipped} of its tests: \
             raise or remove --max-time and --max-failures, or split the suite into shards"
        )
    } else if let (0, Some(doubt)) = (reports, &output.doubt) {
        format!(
            "no test report was written, and lit's output can't stand in for one because {doubt}: \
             check that the command runs lit to its end; {KEEP_LIT_OPTS}"
        )
    } else if reports > 0 && calls > reports {
        format!(
            "lit ran {calls} times, but only {reports} of those left a report: \
             give each call its own report file; {KEEP_LIT_OPTS}"
        )
    } else if failed > reported_failures {
        format!(
            "lit's summary counts more failures ({failed}) than the reports hold ({reported_failures}): \
             check that nothing replaces a report after lit has written it"
        )
    } else if !output.may_run_nothing && !counts.keys().any(|code| code.was_executed()) {
        format!(
            "no test was executed ({} reported): check that the suite finds its device and the features that its \
             tests require",
            counts.values().fold(0, |sum: u64, count| sum.saturating_add(*count))
        )
    } else {
        return None;
    })
}

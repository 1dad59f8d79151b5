use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Code, Features, LitOutput, ReportError, TestResult};

const KEEP_LIT_OPTS: &str = "a script that sets LIT_OPTS must append to it";

/// Everything that one test step reported, over all its lit calls.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StepResults {
    pub features: Option<Features>,
    /// Sorted by name. A test that several lit calls ran appears once for each.
    pub tests: Vec<TestResult>,
    /// Why `tests` is not the whole story, and what to do about it.
    pub incomplete: Option<String>,
}

impl StepResults {
    /// Joins a step's reports, each with its file name, and checks them against what lit printed. lit's exit
    /// status can't do that job: it is 0 when the run was cut short and when no test was supported.
    pub fn assemble(output: LitOutput, reports: Vec<(String, Result<Vec<TestResult>, ReportError>)>) -> Self {
        let report_count = reports.len();
        let mut unreadable = None;
        let mut tests = Vec::new();
        for (file, report) in reports {
            match report {
                Ok(report) => tests.extend(report),
                Err(error) => {
                    unreadable.get_or_insert_with(|| format!("cannot use the test report {file}: {error}"));
                }
            }
        }
        tests.sort_by(|a, b| (&a.name, a.code).cmp(&(&b.name, b.code)));
        let incomplete = unreadable.or_else(|| gap(&output, report_count, &tests));
        Self { features: output.features, tests, incomplete }
    }

    pub fn failures(&self) -> impl Iterator<Item = &TestResult> {
        self.tests.iter().filter(|test| test.code.is_failure())
    }

    /// How many tests ended with each code that occurs.
    pub fn counts(&self) -> BTreeMap<Code, u64> {
        let mut counts = BTreeMap::new();
        for test in &self.tests {
            *counts.entry(test.code).or_default() += 1;
        }
        counts
    }

    pub fn is_green(&self) -> bool {
        self.incomplete.is_none() && self.failures().next().is_none()
    }
}

/// The most basic reason to doubt readable reports, if there is one.
fn gap(output: &LitOutput, reports: usize, tests: &[TestResult]) -> Option<String> {
    let LitOutput { summaries, skipped, failed, .. } = *output;
    let reported_failures = tests.iter().filter(|test| test.code.is_failure()).count() as u64;
    Some(if reports == 0 {
        format!("no test report was written: check that the command runs lit to its end; {KEEP_LIT_OPTS}")
    } else if skipped > 0 {
        format!(
            "the run was cut short, and lit skipped at least {skipped} of its tests: \
             raise or remove --max-time and --max-failures, or split the suite into shards"
        )
    } else if summaries > reports {
        format!(
            "lit ran {summaries} times, but only {reports} of those left a report: \
             give each call its own report file; {KEEP_LIT_OPTS}"
        )
    } else if failed > reported_failures {
        format!(
            "lit's summary counts more failures ({failed}) than the reports hold ({reported_failures}): \
             check that nothing replaces a report after lit has written it"
        )
    } else if !tests.iter().any(|test| test.code.was_executed()) {
        format!(
            "no test was executed ({} reported): check that the suite finds its device and the features that its \
             tests require",
            tests.len()
        )
    } else {
        return None;
    })
}

//! Findings from a test step's own results.

use lockstep_protocol::{Finding, FindingKind, Stage, TestReport};

use super::job_finding;
use crate::queue::Job;
use crate::runs::Run;

/// `lost` is a feature that the step's build stage lacked, if there is one.
pub fn assess(run: &Run, job: &Job, report: &TestReport, lost: Option<&Finding>) -> Vec<Finding> {
    let step = format!("{} {}", report.suite, report.stage);
    let incomplete = report.results.incomplete.iter().map(|cause| {
        let message = format!("The results in {} are not whole: {cause}", job.name);
        job_finding(FindingKind::IncompleteTests, &report.suite, run, job, &step, message)
    });
    let cause = lost.filter(|lost| lost.kind == FindingKind::FeatureLost && report.stage == Stage::RunOnly);
    let failures = report.results.failures().map(|test| {
        let message = format!("{} in {}.", test.code, job.name);
        // The shell's word for a binary that was never built.
        let lacks_binary = ["not found", "No such file or directory"].iter().any(|sign| test.output.contains(sign));
        Finding {
            evidence: test.output.clone(),
            caused_by: cause.filter(|_| lacks_binary).map(|cause| cause.fingerprint.clone()),
            ..job_finding(FindingKind::TestFailure, &test.name, run, job, &format!("{step} {}", test.code), message)
        }
    });
    incomplete.chain(failures).collect()
}

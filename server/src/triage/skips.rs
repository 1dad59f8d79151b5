//! Tests that have quietly stopped running. No I/O.

use std::collections::BTreeMap;

use lockstep_protocol::{Finding, FindingKind};
use lockstep_results::{Code, TestResult};

use super::features::{Lost, is_skipped};
use super::history::History;
use super::sources::Sources;
use super::{Case, Step};

/// gtest counts in milliseconds, so a test that returns at once takes none, or one by chance.
const NO_TIME: f64 = 0.001;
/// A backend whose tests took less than this each never did take time.
const SOME_TIME: f64 = 0.005;

/// The tests that ran at the baseline and are skipped now. Those that a lost feature silenced are on its list.
pub fn find<'a>(case: &Case<'a>, history: &History, lost: &Lost) -> Vec<&'a TestResult> {
    let Some(baseline) = &history.baseline else { return Vec::new() };
    let before = baseline.steps.iter().flat_map(|step| step.tests.iter());
    let mut left_out: Vec<_> =
        before.filter(|old| !old.code.was_executed() || old.code == Code::Xfail).map(|old| &*old.name).collect();
    left_out.sort();
    // Nearly all that are skipped were so before. They are asked about in order, so one walk tells that.
    let mut left_out = left_out.into_iter().peekable();
    let mut ran = |name: &str| {
        while left_out.next_if(|old| *old < name).is_some() {}
        left_out.peek() != Some(&name) && baseline.steps.iter().any(|step| !step.results(name).is_empty())
    };
    let is_trunks = |name: &str| {
        baseline.taken.iter().any(|taken| taken.kind == FindingKind::NewlySkipped && taken.subject == name)
    };
    // gtest skips the tests of a suite whose set-up fails, and that failure has the suite's name. One that the
    // baseline had too may be excused, and so must hide nothing.
    let has_new_broken_suite = |test: &TestResult| {
        test.name.split_once('.').is_some_and(|(suite, _)| {
            let fails = |step: &Step| step.results(suite).iter().any(|whole| whole.code.is_failure());
            test.lit_path().is_none() && fails(case.step) && !baseline.steps.iter().any(fails)
        })
    };
    let is_new = |test: &&TestResult| {
        is_skipped(test)
            && ran(&test.name)
            && case.step.results(&test.name).iter().all(is_skipped)
            && !is_trunks(&test.name)
            && !has_new_broken_suite(test)
    };
    case.step.tests.iter().filter(is_new).filter(|test| lost.cause_of(test).is_none()).collect()
}

pub fn judge(case: &Case, history: &History, test: &TestResult, sources: &Sources) -> Finding {
    let excuse = sources
        .edit_that_governs(test)
        .map(|path| format!("{path} has been edited."))
        .or_else(|| by_machine(case, history, test));
    let commit = history.baseline.as_ref().map_or("", |baseline| baseline.commit.short());
    let cause =
        excuse.as_deref().unwrap_or("Neither it, nor a lit config that governs it, nor the machine accounts for that.");
    let message = format!("It ran at {commit}, and is {} in {}. {cause}", test.code, case.job.name);
    Finding {
        blocking: excuse.is_none(),
        evidence: test.output.clone(),
        ..case.finding(FindingKind::NewlySkipped, &test.name, "", message)
    }
}

/// Only what the change can't have brought about itself counts: another change's run that skipped the test on the
/// same machine, or the worker's image. A driver that no other run has had may be the change's own.
fn by_machine(case: &Case, history: &History, test: &TestResult) -> Option<String> {
    let witnessed = history
        .witness
        .iter()
        .flat_map(|witness| witness.results(&test.name).iter().map(move |seen| (witness, seen)))
        .next();
    let (old, new) = (&history.baseline_steps().first()?.record, &case.step.record);
    match witnessed {
        Some((witness, seen)) => {
            is_skipped(seen).then(|| format!("Run {} skipped it too, with the same worker or drivers.", witness.run))
        }
        None => (old.image != new.image).then(|| format!("The image is now {}, and was {}.", new.image, old.image)),
    }
}

/// A backend's plug-in can load and have no device. Its tests then return at once, and pass.
pub fn idle_backends(case: &Case, history: &History) -> Vec<Finding> {
    let mut backends = BTreeMap::<&str, Vec<&TestResult>>::new();
    for (backend, test) in case.step.tests.iter().filter_map(|test| Some((test.backend()?, test))) {
        backends.entry(backend).or_default().extend(test.code.was_executed().then_some(test));
    }
    let is_idle =
        |test: &&TestResult| test.code == Code::Pass && test.seconds.is_some_and(|seconds| seconds <= NO_TIME);
    let finding = |(backend, tests): (&str, Vec<&TestResult>)| {
        let before = tests.iter().filter_map(|test| {
            history.baseline_steps().iter().find_map(|step| step.results(&test.name).first()?.seconds)
        });
        let (count, total) = before.fold((0.0, 0.0), |(count, total), seconds| (count + 1.0, total + seconds));
        (total > count * SOME_TIME).then(|| {
            let (number, job) = (tests.len(), &case.job.name);
            let message = format!("All {number} of its tests passed in no time in {job}, where they used to take {total:.2} s. It probably has no device.");
            case.finding(FindingKind::IncompleteTests, backend, "idle", message)
        })
    };
    backends.into_iter().filter(|(_, tests)| tests.iter().all(is_idle)).filter_map(finding).collect()
}

//! Is a failure the change's fault? Each gets a class, and the runs that bear it out. No I/O.

use lockstep_protocol::{Class, Finding, FindingKind, RunId, Triage};
use lockstep_results::{TestResult, gtest_filter, name_pattern};
use rayon::prelude::*;

use super::features::Lost;
use super::history::{History, Sighting, has_passed};
use super::sources::Sources;
use super::{Case, Signed};
use crate::findings::differences;

const RUNS_LINKED: usize = 5;
/// Two failures on one worker may be chance. Three are a pattern.
const EARLIER_ON_ONE_WORKER: usize = 2;

type Verdict = (Class, String, Vec<RunId>);

pub fn judge(
    case: &Case,
    failures: &[Signed],
    history: Option<&History>,
    lost: &Lost,
    sources: &Sources,
) -> Vec<Finding> {
    let builds = case.build_stages();
    let judge = |(test, signature): &Signed| {
        let mut built = builds.iter().flat_map(|build| build.results(&test.name)).filter(|_| test.lacks_binary());
        // It failed to build, and has its finding for that.
        if built.clone().any(|build| build.code.is_failure()) {
            return None;
        }
        let (class, why, runs) = match history {
            Some(history) => classify(case, history, test, signature),
            None => (Class::Unclassified, "The history is unavailable.".to_owned(), Vec::new()),
        };
        let device = test.failing_device().map(|device| format!(" on {device}")).unwrap_or_default();
        let message = format!("{}{device} in {}. {why}", test.code, case.job.name);
        // A branch is red for as long as anything fails on it.
        let is_excused =
            class == Class::FailingOnBase && case.policy.excuse_base_failures && !case.run.about.event.is_of_branch();
        Some(Finding {
            blocking: !is_excused,
            evidence: test.output.clone(),
            caused_by: built.find_map(|build| lost.cause_of(build)).cloned(),
            triage: Some(Triage { class, runs, file: sources.file_of(test), reproduce: reproduce(case, test) }),
            ..case.finding(FindingKind::TestFailure, &test.name, &test.code.to_string(), message)
        })
    };
    let findings: Vec<_> = failures.par_iter().with_min_len(64).filter_map(judge).collect();
    let has_excuses = findings.iter().any(|finding| !finding.blocking);
    let other = history.filter(|_| has_excuses).and_then(|history| other_failure(case, history));
    findings.into_iter().chain(other).collect()
}

/// The base's failures account for a command that fails only if it failed so at the base too.
fn other_failure(case: &Case, history: &History) -> Option<Finding> {
    let exit =
        case.step.exit.as_ref().filter(|_| history.baseline_steps().iter().all(|old| old.exit != case.step.exit))?;
    let message = format!(
        "The command in {} ended with {exit}, which the failing tests did not make it do at the base. See its log.",
        case.job.name
    );
    Some(case.finding(FindingKind::IncompleteTests, &case.step.suite, "exit", message))
}

fn classify(case: &Case, history: &History, test: &TestResult, signature: &str) -> Verdict {
    let sightings = history.sightings_of(test);
    let verdict = on_base(case, history, test, signature, sightings)
        .or_else(|| infrastructure(case, test))
        .or_else(|| flaky(history, test, sightings))
        .or_else(|| new_machine(case, history, test))
        .or_else(|| one_worker(case, history, sightings))
        .or_else(|| elsewhere(case, sightings));
    verdict.unwrap_or_else(|| {
        let before =
            history.baseline_steps().iter().find_map(|step| Some((step.run, step.results(&test.name).first()?)));
        let (why, runs) = match before.zip(history.baseline.as_ref()) {
            Some(((run, old), baseline)) if old.code.is_failure() => {
                (format!("It fails at {} too, but in another way.", baseline.commit.short()), vec![run])
            }
            Some(((run, old), baseline)) => (format!("It was {} at {}.", old.code, baseline.commit.short()), vec![run]),
            None => ("It has no earlier result in this configuration.".to_owned(), Vec::new()),
        };
        (Class::New, why, runs)
    })
}

fn on_base(
    case: &Case,
    history: &History,
    test: &TestResult,
    signature: &str,
    sightings: &[Sighting],
) -> Option<Verdict> {
    let is_same =
        |old: &TestResult| old.code == test.code && (old.output == test.output || old.signature() == signature);
    let base = history.baseline_steps().iter().find(|step| step.results(&test.name).iter().any(is_same))?;
    let pushes = sightings.iter().filter(|seen| seen.pull.is_none() && !seen.flaky && seen.run_id != case.run.id);
    let pushes = std::collections::BTreeSet::from_iter(pushes.map(|seen| seen.run_id)).len();
    let broken = match pushes > 1 && !sightings.iter().any(|seen| seen.flaky) {
        true => format!(" It is broken, not flaky: {pushes} pushes have failed so, and none passed on a second try."),
        false => String::new(),
    };
    let (branch, commit) = (&case.run.about.branch, history.baseline.as_ref()?.commit.short());
    Some((Class::FailingOnBase, format!("It fails in the same way on {branch} at {commit}.{broken}"), vec![base.run]))
}

fn infrastructure(case: &Case, test: &TestResult) -> Option<Verdict> {
    let sign = case.policy.infrastructure_messages.iter().find(|sign| test.output.contains(sign.as_str()))?;
    Some((
        Class::Infrastructure,
        format!("Its output says \"{sign}\", which points at the worker {}.", case.step.record.worker),
        Vec::new(),
    ))
}

fn flaky(history: &History, test: &TestResult, sightings: &[Sighting]) -> Option<Verdict> {
    let flakes = sightings.iter().filter(|seen| seen.flaky).map(|seen| seen.run_id);
    let runs = linked(history.twin_that_passed(&test.name).into_iter().chain(flakes))?;
    Some((Class::KnownFlaky, "It has both failed and passed on one and the same commit.".to_owned(), runs))
}

/// A driver that no other change's run has had may be this change's own doing, and so explains nothing.
fn new_machine(case: &Case, history: &History, test: &TestResult) -> Option<Verdict> {
    let old = history
        .baseline_steps()
        .iter()
        .find(|old| old.machine() != case.step.machine() && old.results(&test.name).iter().any(has_passed))?;
    let witness = history.witness.as_ref().filter(|witness| witness.machine() == case.step.machine());
    let is_the_pools =
        witness.is_some() || old.record.image != case.step.record.image || case.run.about.event.is_of_branch();
    if !is_the_pools || witness.is_some_and(|witness| witness.results(&test.name).iter().any(has_passed)) {
        return None;
    }
    let changes = differences(&old.record, &case.step.record)
        .into_iter()
        .filter(|change| change.what == "Image" || change.what.starts_with("Device"));
    let none = || "none".to_owned();
    let changes: Vec<_> = changes
        .map(|change| {
            format!(
                "{} was {}, and is {}",
                change.what,
                change.left.unwrap_or_else(none),
                change.right.unwrap_or_else(none)
            )
        })
        .collect();
    let runs = linked([old.run].into_iter().chain(witness.map(|witness| witness.run)))?;
    Some((Class::Machine, format!("The machine has changed since it last passed: {}.", changes.join("; ")), runs))
}

fn one_worker(case: &Case, history: &History, sightings: &[Sighting]) -> Option<Verdict> {
    let worker = &case.step.record.worker;
    let others: Vec<_> =
        sightings.iter().filter(|seen| seen.pull.is_none() || seen.pull != case.run.about.pull).collect();
    let runs = linked(others.iter().map(|seen| seen.run_id))?;
    (history.has_other_workers
        && runs.len() >= EARLIER_ON_ONE_WORKER
        && sightings.iter().all(|seen| seen.worker == *worker))
    .then(|| {
        (
            Class::Machine,
            format!("It has failed in this way only on the worker {worker}, and there for other changes too."),
            runs,
        )
    })
}

/// One author's PRs are often stacked, and then share their faults.
fn elsewhere(case: &Case, sightings: &[Sighting]) -> Option<Verdict> {
    let about = &case.run.about;
    let unrelated: Vec<_> = sightings
        .iter()
        .filter(|seen| seen.pull.is_some() && seen.pull != about.pull && seen.author != about.author)
        .collect();
    let runs = linked(unrelated.iter().map(|seen| seen.run_id))?;
    Some((
        Class::AlsoElsewhere,
        format!(
            "It has failed in the same way for unrelated pull requests, last for number {}.",
            unrelated.first()?.pull?
        ),
        runs,
    ))
}

fn linked(runs: impl Iterator<Item = RunId>) -> Option<Vec<RunId>> {
    let runs: indexmap::IndexSet<_> = runs.collect();
    (!runs.is_empty()).then(|| runs.into_iter().take(RUNS_LINKED).collect())
}

/// The step's own command, after that of its build stage, narrowed to the one test.
fn reproduce(case: &Case, test: &TestResult) -> String {
    let quote = |text: &str| shlex::try_quote(text).unwrap_or_default().into_owned();
    let (variable, filter) = match test.lit_path() {
        // Unlike LIT_FILTER, this wins over the command's own --filter.
        Some(_) => ("LIT_OPTS", quote(&format!("--filter={}", name_pattern([test.name.as_str()])))),
        None => ("GTEST_FILTER", gtest_filter([test.name.as_str()])),
    };
    let builds = case.build_stages();
    let commands = builds.first().into_iter().map(|build| &build.record).chain([&case.step.record]);
    let commands: Vec<_> = commands.map(|record| record.command.trim()).collect();
    format!("{variable}={} bash -ec {}", quote(&filter), quote(&commands.join("\n")))
}

//! Compares a step's probed features with those of its build stage, and of its baseline. No I/O.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use lockstep_protocol::{EnvironmentRecord, Finding, FindingKind, Stage};
use lockstep_results::{Code, TestResult};

use super::history::History;
use super::{Case, Step};
use crate::findings::{differences, finding};

const LINES_SHOWN: usize = 40;
const RESET_PATHS: &str =
    "A script or a lit config that resets PATH or LD_LIBRARY_PATH lets a probe find other libraries.";
const PRINT_NOTES: &str = "Give lit --param print_features=True, and not -q.";

#[derive(Default)]
pub struct Lost {
    pub findings: Vec<Finding>,
    /// Each lost feature, with its finding's fingerprint.
    features: BTreeMap<String, String>,
}

impl Lost {
    /// The fingerprint of a lost feature for want of which the test was skipped.
    pub fn cause_of(&self, skipped: &TestResult) -> Option<&String> {
        skipped.missing_features().into_iter().find_map(|feature| self.features.get(feature))
    }

    fn add(&mut self, case: &Case, feature: &str, message: String, evidence: String, lacking: &Step) {
        let silenced: Vec<_> = lacking
            .tests
            .iter()
            .filter(|test| test.missing_features().contains(&feature))
            .map(|test| &*test.name)
            .collect();
        let message = match silenced.len() {
            0 => message,
            number @ ..=LINES_SHOWN => format!("{message} It silenced {number}: {}.", silenced.join(", ")),
            number => format!("{message} It silenced {number}, among them {}.", silenced[..LINES_SHOWN].join(", ")),
        };
        // However many stages and pools come upon it, it is one loss.
        let lost =
            finding(FindingKind::FeatureLost, feature, &[case.run.about.head_sha.as_str(), &case.step.suite], message);
        if self.features.insert(feature.to_owned(), lost.fingerprint.clone()).is_none() {
            self.findings.push(Finding { evidence, job: Some(case.job.id), ..lost });
        }
    }
}

pub fn compare(case: &Case, history: Option<&History>) -> Lost {
    let mut lost = Lost::default();
    if case.step.stage == Stage::RunOnly {
        with_build_stage(case, &mut lost);
    }
    if let Some(history) = history {
        with_baseline(case, history, &mut lost);
    }
    lost
}

fn with_build_stage(case: &Case, lost: &mut Lost) {
    let (step, job, builds) = (case.step, &case.job.name, case.build_stages());
    if builds.is_empty() && !case.builds.is_empty() {
        let built = Vec::from_iter(case.builds.iter().map(|build| &*build.suite).collect::<BTreeSet<_>>()).join(", ");
        let message = format!(
            "The run stage in {job} has no build stage of the same `suite` to be compared with. The jobs that it needs built: {built}."
        );
        lost.findings.push(case.finding(FindingKind::IncompleteTests, &step.suite, "build stage", message));
    } else if step.features.is_none() && !builds.is_empty() {
        let message = format!(
            "The run stage in {job} printed no feature notes, so it can't be compared with its build stage. {PRINT_NOTES}"
        );
        // A suite may have no notes at all.
        let blocking = builds.iter().any(|build| build.features.is_some());
        lost.findings
            .push(Finding { blocking, ..case.finding(FindingKind::IncompleteTests, &step.suite, "features", message) });
    }

    for build in builds {
        // Any feature counts once a test has failed for the binary that its absence cost.
        let unbuilt = case.failures().filter(|test| test.lacks_binary()).flat_map(|test| build.results(&test.name));
        let wanted: BTreeSet<_> = unbuilt.flat_map(TestResult::missing_features).collect();
        let own = build.all_features();
        let counts = |feature: &&str| case.policy.misses(feature, &own) || wanted.contains(feature);
        for feature in step.all_features().difference(&own).copied().filter(counts) {
            let message = format!(
                "The run stage of {} has it and the build stage did not, so the tests that need it were never built.",
                step.suite
            );
            let cause = match build.features {
                Some(_) => format!("This is a fault of the build stage's environment.\n{RESET_PATHS}"),
                None => format!("The build stage printed no feature notes. {PRINT_NOTES}"),
            };
            let evidence = evidence(("the build stage", &build.record), ("the run stage", &step.record));
            lost.add(case, feature, message, format!("{cause}\n\n{evidence}"), build);
        }
    }
}

fn with_baseline(case: &Case, history: &History, lost: &mut Lost) {
    let (step, job) = (case.step, &case.job.name);
    let Some((baseline, first)) = history.baseline.as_ref().zip(history.baseline_steps().first()) else { return };
    let commit = baseline.commit.short();
    let trunks =
        |kind, subject: &str| baseline.taken.iter().find(|taken| (taken.kind, &*taken.subject) == (kind, subject));
    if step.features.is_none() {
        if first.features.is_some() && trunks(FindingKind::IncompleteTests, &step.suite).is_none() {
            let message = format!("In {job} it printed no feature notes, and at {commit} it did. {PRINT_NOTES}");
            lost.findings.push(case.finding(FindingKind::IncompleteTests, &step.suite, "features", message));
        }
        return;
    }

    let (own, theirs): (_, Vec<_>) = (step.all_features(), baseline.steps.iter().map(Step::all_features).collect());
    let everywhere = theirs[0].iter().copied().filter(|feature| theirs.iter().all(|set| set.contains(feature)));
    for feature in everywhere.filter(|feature| !own.contains(feature) && case.policy.watches_feature(feature)) {
        if let Some(taken) = trunks(FindingKind::FeatureLost, feature) {
            // The tests that it silences were accepted with it.
            lost.features.entry(feature.to_owned()).or_insert_with(|| taken.fingerprint.clone());
        } else if case.policy.misses(feature, &own) {
            let message = format!(
                "The {} stage of {} had it at {commit}, and lacks it now, in the job {job}.",
                step.stage, step.suite
            );
            let evidence = evidence(("this step", &step.record), ("its baseline", &first.record));
            let cause = "Either its probe no longer builds, or this is a fault of the environment.";
            lost.add(case, feature, message, format!("{cause}\n{RESET_PATHS}\n\n{evidence}"), step);
        }
    }
    let is_new = |feature: &&str| first.features.is_some() && theirs.iter().all(|set| !set.contains(feature));
    for feature in own.iter().copied().filter(is_new).filter(|feature| case.policy.watches_feature(feature)) {
        let message = format!("The suite {} has it in the job {job}, and did not at {commit}.", step.suite);
        lost.findings.push(Finding {
            blocking: false,
            job: Some(case.job.id),
            ..finding(FindingKind::FeatureGained, feature, &[&step.suite], message)
        });
    }
}

/// The copies that the probe of the step which lacks a feature may have found, and how that step differs from one
/// that has it.
fn evidence((name, lacking): (&str, &EnvironmentRecord), (other_name, other): (&str, &EnvironmentRecord)) -> String {
    let copies: BTreeSet<_> = lacking.libraries.iter().flat_map(|library| &library.other_copies).collect();
    // A copy on the library path is far likelier to be the culprit than one of the system's.
    let directories: Vec<_> = lacking.variables.ld_library_path.split(':').map(Path::new).collect();
    let (on_path, elsewhere): (Vec<_>, Vec<_>) = copies
        .into_iter()
        .partition(|copy| Path::new(copy).parent().is_some_and(|parent| directories.contains(&parent)));
    let mut lines = vec![match on_path.len() + elsewhere.len() {
        0 => format!("No other copy of the toolchain's libraries was in sight of {name}."),
        number => format!("Other copies of the toolchain's libraries in sight of {name} ({number}):"),
    }];
    lines.extend(on_path.iter().chain(&elsewhere).take(LINES_SHOWN).map(|copy| format!("  {copy}")));
    lines.push(format!("How {name} (-) and {other_name} (+) differed when they started:"));
    for difference in differences(lacking, other).into_iter().take(LINES_SHOWN) {
        let sides = [("-", difference.left), ("+", difference.right)];
        lines.extend(
            sides.into_iter().filter_map(|(sign, value)| Some(format!("{sign} {}: {}", difference.what, value?))),
        );
    }
    lines.join("\n")
}

pub fn is_skipped(test: &TestResult) -> bool {
    matches!(test.code, Code::Unsupported | Code::Xfail)
}

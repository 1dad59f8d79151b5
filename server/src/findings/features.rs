//! Compares a run stage's probed features with those of its build stage.

use std::collections::BTreeSet;

use lockstep_protocol::{EnvironmentRecord, Finding, FindingKind, Stage};
use lockstep_results::Features;

use super::{differences, finding, job_finding};
use crate::Policy;
use crate::queue::Job;
use crate::runs::Run;

const LINES_SHOWN: usize = 40;

#[derive(Clone)]
pub struct Probed {
    pub suite: String,
    pub stage: Stage,
    pub features: Option<Features>,
    pub record: EnvironmentRecord,
}

impl Probed {
    fn all_features(&self) -> BTreeSet<&str> {
        let sets =
            self.features.iter().flat_map(|features| [&features.global].into_iter().chain(features.devices.values()));
        sets.flatten().map(String::as_str).collect()
    }
}

/// `earlier` holds the test steps of the jobs that this one needs, and its own so far.
pub fn compare(policy: &Policy, run: &Run, job: &Job, step: &Probed, earlier: &[Probed]) -> Vec<Finding> {
    if step.stage != Stage::RunOnly {
        return Vec::new();
    }
    let builds = build_stages(step, earlier);
    let others: BTreeSet<_> =
        earlier.iter().filter(|other| other.stage == Stage::BuildOnly).map(|other| &*other.suite).collect();
    if builds.is_empty() && !others.is_empty() {
        let message = format!(
            "The run stage in {} has no build stage of the same `suite` to be compared with. The jobs that it needs built: {}.",
            job.name,
            Vec::from_iter(others).join(", ")
        );
        return vec![job_finding(FindingKind::IncompleteTests, &step.suite, run, job, "build stage", message)];
    }
    if step.features.is_none() && !builds.is_empty() {
        let message = format!(
            "The run stage in {} printed no feature notes, so it can't be compared with its build stage. \
             Give lit --param print_features=True, and not -q.",
            job.name
        );
        let finding = job_finding(FindingKind::IncompleteTests, &step.suite, run, job, "features", message);
        // A suite may have no notes at all.
        return vec![Finding { blocking: builds.iter().any(|build| build.features.is_some()), ..finding }];
    }
    let watched = step.all_features().into_iter().filter(|feature| policy.watches_feature(feature));
    let lost = |feature: &str| {
        let build = builds.iter().find(|build| lacks(policy, build, feature))?;
        Some(Finding { job: Some(job.id), ..feature_lost(run, feature, build, step) })
    };
    watched.filter_map(lost).collect()
}

/// Where a suite was built with several toolchains, those builds count that used the run stage's.
fn build_stages<'a>(step: &Probed, earlier: &'a [Probed]) -> Vec<&'a Probed> {
    let builds = earlier.iter().filter(|build| build.stage == Stage::BuildOnly && build.suite == step.suite);
    let (same, other): (Vec<_>, _) =
        builds.partition(|build| build.record.variables.toolchains == step.record.variables.toolchains);
    if same.is_empty() { other } else { same }
}

fn lacks(policy: &Policy, build: &Probed, feature: &str) -> bool {
    let features = build.all_features();
    let by_design = policy.absent_by_design.get(feature).is_some_and(|mode| features.contains(mode.as_str()));
    !features.contains(feature) && !by_design
}

fn feature_lost(run: &Run, feature: &str, build: &Probed, step: &Probed) -> Finding {
    let message = format!(
        "The run stage of {} has it and the build stage did not, so the tests that need it were never built.",
        step.suite
    );
    let cause = match build.features {
        Some(_) => {
            "This is a fault of the environment. A script or a lit config in the build stage may have reset PATH or\n\
             LD_LIBRARY_PATH, so that a probe found another copy of the toolchain's libraries."
        }
        None => "The build stage printed no feature notes: give lit --param print_features=True, and not -q.",
    };
    Finding {
        evidence: format!("{cause}\n\n{}", evidence(&build.record, &step.record)),
        ..finding(FindingKind::FeatureLost, feature, &[run.about.head_sha.as_str(), &step.suite], message)
    }
}

/// The copies that the build stage's probe may have found, and how the two stages' environments differ.
fn evidence(build: &EnvironmentRecord, run: &EnvironmentRecord) -> String {
    let copies: BTreeSet<_> = build.libraries.iter().flat_map(|library| &library.other_copies).collect();
    // A copy on the library path is far likelier to be the culprit than one of the system's.
    let directories: Vec<_> = build.variables.ld_library_path.split(':').collect();
    let is_on_path = |copy: &str| {
        std::path::Path::new(copy)
            .parent()
            .is_some_and(|parent| directories.iter().any(|d| parent == std::path::Path::new(d)))
    };
    let (on_path, elsewhere): (Vec<_>, Vec<_>) = copies.into_iter().partition(|copy| is_on_path(copy));
    let mut lines = vec![match on_path.len() + elsewhere.len() {
        0 => "The build stage could see no other copy of the toolchain's libraries.".to_owned(),
        number => format!("The build stage could see other copies of the toolchain's libraries ({number}):"),
    }];
    lines.extend(on_path.iter().chain(&elsewhere).take(LINES_SHOWN).map(|copy| format!("  {copy}")));
    lines.push("How the build stage (-) and the run stage (+) differed when they started:".to_owned());
    for difference in differences(build, run).into_iter().take(LINES_SHOWN) {
        let sides = [("-", difference.left), ("+", difference.right)];
        lines.extend(
            sides.into_iter().filter_map(|(sign, value)| Some(format!("{sign} {}: {}", difference.what, value?))),
        );
    }
    lines.join("\n")
}

//! Compares a run stage's probed features with those of its build stage.

use std::collections::BTreeSet;

use lockstep_protocol::{Finding, FindingKind, Stage, StepEnvironment, TestStep};
use lockstep_results::Features;

use super::{finding, job_finding};
use crate::Policy;
use crate::queue::Job;
use crate::runs::Run;

#[derive(Clone)]
pub struct Probed {
    pub suite: String,
    pub stage: Stage,
    pub features: Option<Features>,
    pub environment: StepEnvironment,
}

impl From<TestStep> for Probed {
    fn from(step: TestStep) -> Self {
        Self { suite: step.suite, stage: step.stage, features: step.features, environment: step.environment }
    }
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
    if step.features.is_none() && builds.iter().any(|build| build.features.is_some()) {
        let message = format!(
            "The run stage in {} printed no feature notes, so it can't be compared with its build stage. \
             Give lit --param print_features=True, and not -q.",
            job.name
        );
        return vec![job_finding(FindingKind::IncompleteTests, &step.suite, run, job, "features", message)];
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
        builds.partition(|build| build.environment.toolchains == step.environment.toolchains);
    if same.is_empty() { other } else { same }
}

fn lacks(policy: &Policy, build: &Probed, feature: &str) -> bool {
    let features = build.all_features();
    let by_design = policy.absent_by_design.get(feature).is_some_and(|mode| features.contains(mode.as_str()));
    !features.contains(feature) && !by_design
}

fn feature_lost(run: &Run, feature: &str, build: &Probed, step: &Probed) -> Finding {
    let cause = match build.features {
        Some(_) => {
            "The environments differ: look for a script or a lit config in the build stage that resets PATH or \
             LD_LIBRARY_PATH, so that its probe found another copy of the toolchain's libraries."
        }
        None => "The build stage printed no feature notes: give lit --param print_features=True, and not -q.",
    };
    let message = format!(
        "The run stage of {} has this feature and its build stage did not, so the tests that need it were never \
         built. {cause}",
        step.suite
    );
    let paths = |stage: &str, environment: &StepEnvironment| {
        format!(
            "The {stage} stage started with\n  PATH={}\n  LD_LIBRARY_PATH={}",
            environment.path, environment.ld_library_path
        )
    };
    Finding {
        evidence: format!("{}\n{}", paths("build", &build.environment), paths("run", &step.environment)),
        ..finding(FindingKind::FeatureLost, feature, &[run.about.head_sha.as_str(), &step.suite], message)
    }
}

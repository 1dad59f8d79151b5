//! Runs as the API, the pages and the command line show them.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use jiff::Timestamp;
use lockstep_results::{Code, Device, Features};
use serde::{Deserialize, Serialize};

use crate::{
    AttemptId, AttemptState, Blame, Conclusion, Decision, DecisionId, EventKind, FindingDetail, JobConclusion, JobId,
    JobState, Pin, Publication, RepositoryId, Resolution, RunId, Sha, Shard, Stage, StepEnvironment, StepReport,
    TestStepId,
};

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct RunSummary {
    pub id: RunId,
    pub repository: String,
    pub event: EventKind,
    pub pull: Option<i64>,
    /// The branch that a PR targets, or the branch or tag that was pushed.
    pub branch: String,
    pub title: String,
    pub author: String,
    pub head: Sha,
    pub base: Option<Sha>,
    /// What the jobs check out. There is none if a PR could not be merged.
    pub commit: Option<Sha>,
    /// There is none while the run is under way.
    pub conclusion: Option<Conclusion>,
    /// A gatekeeper has excused something in it.
    pub excused: bool,
    /// It has no jobs until a gatekeeper approves these.
    pub unapproved: Vec<Sha>,
    /// Its pull request or commit on GitHub.
    pub link: Option<String>,
    #[schemars(with = "crate::Time")]
    pub created_at: Timestamp,
    #[schemars(with = "Option<crate::Time>")]
    pub ended_at: Option<Timestamp>,
    /// Its pull request has closed, or has a newer run.
    pub is_retired: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct RunDetail {
    #[serde(flatten)]
    pub summary: RunSummary,
    /// The gate's answer in one line.
    pub headline: String,
    /// What the author can do about it, and who else can.
    pub advice: Option<String>,
    /// Why the run, or one of its workflows, could not start.
    pub problems: Vec<String>,
    /// What Lockstep does not run of its workflows, and what they go without.
    pub warnings: Vec<String>,
    pub jobs: Vec<JobDetail>,
    pub findings: Vec<FindingDetail>,
    pub baselines: Vec<Baseline>,
    pub pins: Vec<Pin>,
    pub dependencies: Vec<Dependency>,
    /// The jobs that were run again, and no longer count.
    pub replaced_jobs: Vec<JobDetail>,
    pub decisions: Vec<Decision>,
    /// The overrides and waivers among those that still stand.
    pub standing: Vec<DecisionId>,
    /// The jobs that stand in the way, and not only through their findings.
    pub blocking_jobs: Vec<JobId>,
    pub blames: Vec<Blame>,
}

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct JobDetail {
    pub number: JobId,
    /// The job's key in its workflow.
    pub id: String,
    pub name: String,
    pub workflow: String,
    pub labels: Vec<String>,
    /// Its page on GitHub, if GitHub Actions runs it.
    pub url: Option<String>,
    /// The jobs that it waits for, without those that these wait for.
    pub needs: Vec<JobId>,
    /// It repeats or bisects a test, and has no say in the gate.
    pub is_aside: bool,
    /// Its concurrency groups, the outermost first.
    pub groups: Vec<String>,
    pub state: JobState,
    pub conclusion: Option<JobConclusion>,
    /// Why it did not succeed or, while it is queued, that no worker matches it.
    pub message: Option<String>,
    pub outputs: IndexMap<String, String>,
    /// All that its test steps probed.
    pub features: Features,
    pub tests: Vec<TestStep>,
    pub publications: Vec<Published>,
    pub attempts: Vec<Attempt>,
}

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Published {
    #[serde(flatten)]
    pub publication: Publication,
    /// When its files were given up. The record of it stays.
    #[schemars(with = "Option<crate::Time>")]
    pub expired_at: Option<Timestamp>,
}

/// A stored toolchain, and where it is from.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct StoredToolchain {
    pub repository: RepositoryId,
    pub run: RunSummary,
    pub publication: Publication,
}

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ToolchainQuery {
    /// `owner/name`. It may be left out if the caller may see only one.
    pub repository: Option<String>,
    /// `run:12`, `pr:34`, a branch, a tag or a commit.
    pub of: String,
    pub name: String,
}

/// A pull request of another repository that a run's own depends on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Dependency {
    pub repository: String,
    pub pull: i64,
    /// Its base.
    pub branch: String,
    pub head: Sha,
    /// The merge that jobs get. There is none if it had been merged when the run began.
    pub commit: Option<Sha>,
    /// The commit of its base in that merge.
    pub base: Option<Sha>,
    pub merged: bool,
}

/// Starts a workflow by hand.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Dispatch {
    /// `owner/name`. It may be left out if the token is for one repository.
    pub repository: Option<String>,
    /// Its file's name, with or without the ending, or its path.
    pub workflow: String,
    /// A branch or a tag.
    #[serde(rename = "ref")]
    pub git_ref: String,
    #[serde(default)]
    pub inputs: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Dispatched {
    pub run: RunId,
    pub url: String,
}

/// All that is on record of where a test step ran.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct EnvironmentRecord {
    pub worker: String,
    pub image: String,
    pub devices: Vec<Device>,
    pub command: String,
    #[serde(flatten)]
    pub variables: StepEnvironment,
    pub libraries: Vec<Resolution>,
}

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Attempt {
    pub id: AttemptId,
    pub number: i64,
    pub pool: String,
    pub worker: String,
    pub state: AttemptState,
    /// Why it was lost.
    pub message: Option<String>,
    #[schemars(with = "crate::Time")]
    pub queued_at: Timestamp,
    #[schemars(with = "crate::Time")]
    pub started_at: Timestamp,
    #[schemars(with = "Option<crate::Time>")]
    pub ended_at: Option<Timestamp>,
    pub log_bytes: i64,
    pub steps: Vec<StepReport>,
}

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct TestStep {
    pub id: TestStepId,
    pub job: JobId,
    /// Its place among its job's steps.
    pub index: usize,
    pub suite: String,
    pub stage: Stage,
    pub pool: String,
    pub shard: Option<Shard>,
    pub devices: Vec<Device>,
    /// There are none if the step printed no feature notes.
    pub features: Option<Features>,
    pub environment: StepEnvironment,
    pub counts: BTreeMap<Code, u64>,
}

/// The earlier toolchain with which one of the run's was compared.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Baseline {
    pub toolchain: String,
    pub run: RunId,
    pub commit: Sha,
    /// First-parent commits between it and the PR's base.
    pub distance: i64,
}

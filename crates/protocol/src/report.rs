//! The facts that a worker reports when a job ends. Only the server turns them into findings.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use lockstep_abi::{Headers, Library};
use lockstep_results::{StepResults, TestResult};
use lockstep_store::Digest;
use serde::{Deserialize, Serialize};

use crate::{CacheEntry, Level, Linking, Publication, Shard, Stage, StepOutcome, Version};

pub const MAX_REPORT_BYTES: usize = 256 << 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub ending: Ending,
    /// Its worker was sound before it, and is not now.
    pub has_sickened_worker: bool,
    pub steps: Vec<StepReport>,
    pub outputs: IndexMap<String, String>,
    pub publications: Vec<Publication>,
    pub caches: Vec<CacheEntry>,
    /// For each published toolchain, by name.
    pub models: BTreeMap<String, ToolchainModel>,
    pub tests: Vec<TestReport>,
    /// Of a header job: each version's model, or why its headers don't compile.
    pub headers: BTreeMap<Version, Result<Headers, String>>,
}

/// What later toolchains are compared with. It outlives the toolchain's files.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ToolchainModel {
    /// The libraries whose ABI the policy watches.
    pub watched: Libraries,
    /// The file names of all libraries in its `lib` directories.
    pub library_names: BTreeSet<String>,
}

/// Libraries by their path in a toolchain.
pub type Libraries = BTreeMap<String, Library>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", content = "cause", rename_all = "snake_case")]
pub enum Ending {
    /// Every step had its turn; their outcomes decide.
    #[default]
    Finished,
    /// The job failed outside any step.
    Failed(String),
    /// A toolchain's programs can't start on this worker, so no later step ran.
    CannotStart {
        toolchain: String,
        cause: String,
    },
    TimedOut,
    Cancelled,
    /// The worker could not do its part. The job is not to blame, and is tried again.
    Abandoned(String),
}

impl Report {
    pub fn has_failed(&self) -> bool {
        !matches!(self.ending, Ending::Finished | Ending::Cancelled) || self.steps.iter().any(StepReport::fails_job)
    }

    pub fn only(ending: Ending) -> Self {
        Self { ending, ..Self::default() }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct StepReport {
    pub name: String,
    pub outcome: StepOutcome,
    /// It failed, but `continue-on-error` spares the job.
    pub tolerated: bool,
    /// It would have run, had no earlier step failed.
    pub skipped_for_failure: bool,
    pub error: Option<String>,
    pub seconds: f64,
    /// It moves a toolchain or an artifact between jobs.
    pub is_hand_off: bool,
    /// What it started with. A step that never started has none.
    pub environment: Option<StepEnvironment>,
    pub annotations: Vec<Annotation>,
    /// The Markdown that it wrote to `GITHUB_STEP_SUMMARY`.
    pub summary: String,
}

/// What a step printed with `::error`, `::warning` or `::notice`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Annotation {
    pub level: Level,
    pub title: String,
    pub message: String,
    pub file: Option<String>,
    /// The first and the last.
    pub lines: Option<(u32, u32)>,
}

impl StepReport {
    /// For a failure that is no process's.
    pub fn failed(name: String, error: String) -> Self {
        let (tolerated, skipped_for_failure, seconds, is_hand_off, environment, annotations, summary) =
            Default::default();
        let (outcome, error) = (StepOutcome::Failure, Some(error));
        Self {
            name,
            outcome,
            tolerated,
            skipped_for_failure,
            error,
            seconds,
            is_hand_off,
            environment,
            annotations,
            summary,
        }
    }

    pub fn fails_job(&self) -> bool {
        self.outcome == StepOutcome::Failure && !self.tolerated
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct StepEnvironment {
    pub path: String,
    pub ld_library_path: String,
    /// The installed toolchains, by name.
    #[schemars(with = "BTreeMap<String, String>")]
    pub toolchains: BTreeMap<String, Digest>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TestReport {
    /// The index of its step in [`Report::steps`].
    pub step: usize,
    pub suite: String,
    pub stage: Stage,
    pub shard: Option<Shard>,
    pub command: String,
    /// Why the command failed, if it did.
    pub exit: Option<String>,
    pub results: StepResults,
    /// The failures that a later try replaced, oldest first.
    pub retried: Vec<TestResult>,
    pub linking: Linking,
}

//! A branch's commits and features, and what lies between two commits.

use jiff::Timestamp;
use lockstep_results::Code;

use super::{AuditEntry, Place, RunBrief, answered, asked};
use crate::{AbiReport, EventKind, JobConclusion, JobId, JobState, RunId, Sha};

asked! {
    #[derive(Default)]
    pub struct CommitsQuery {
        /// `owner/name`. It may be left out if the caller may see only one.
        pub repository: Option<String>,
        /// The default branch unless given.
        pub branch: Option<String>,
        pub cursor: Option<Sha>,
        /// From 1 to 200; 30 unless given.
        pub limit: Option<u32>,
    }

    #[derive(Default)]
    pub struct GreenQuery {
        pub repository: Option<String>,
        pub branch: Option<String>,
        /// Their names, with commas between. Without it, all of a commit's jobs count.
        pub pools: Option<String>,
        pub cursor: Option<Sha>,
    }

    #[derive(Default)]
    pub struct FeaturesQuery {
        pub repository: Option<String>,
        pub branch: Option<String>,
    }

    #[derive(Default)]
    pub struct FeatureChangesQuery {
        pub repository: Option<String>,
        pub branch: Option<String>,
        /// Only the feature of this name.
        pub name: Option<String>,
        pub cursor: Option<String>,
        /// From 1 to 200; 50 unless given.
        pub limit: Option<u32>,
    }

    pub struct CompareQuery {
        pub repository: Option<String>,
        /// A tag, branch or commit.
        pub from: String,
        /// A later one.
        pub to: String,
    }

    pub struct WorkflowsQuery {
        pub repository: Option<String>,
        /// A branch or a tag; the default branch unless given.
        #[serde(rename = "ref")]
        pub git_ref: Option<String>,
    }
}

answered! {
    pub struct Commit {
        pub sha: Sha,
        pub title: String,
        pub author: String,
        #[schemars(with = "crate::Time")]
        pub time: Timestamp,
        /// The pull request that it merged.
        pub pull: Option<i64>,
    }

    pub struct CommitGrid {
        pub repository: String,
        pub branch: String,
        pub columns: Vec<JobColumn>,
        /// Newest first.
        pub rows: Vec<CommitRow>,
        pub next: Option<Sha>,
    }

    #[derive(PartialEq, Eq, Hash)]
    pub struct JobColumn {
        /// The name of its check.
        pub job: String,
        pub name: String,
        /// For `pull_request`, it is of the last run of the pull request that a commit merged.
        pub event: EventKind,
    }

    pub struct CommitRow {
        pub commit: Commit,
        pub runs: Vec<RunId>,
        /// One for each column.
        pub cells: Vec<Option<JobCell>>,
    }

    pub struct JobCell {
        pub run: RunId,
        pub job: JobId,
        pub state: JobState,
        pub conclusion: Option<JobConclusion>,
    }

    pub struct Green {
        pub repository: String,
        pub branch: String,
        pub commit: Option<Commit>,
        /// The newer commits, each with why it is not green.
        pub passed_over: Vec<(Sha, String)>,
        /// Where to look further, if none was found.
        pub next: Option<Sha>,
    }

    pub struct FeatureTable {
        pub places: Vec<Place>,
        /// Those that only some places have come first, and of those the watched ones.
        pub features: Vec<FeatureRow>,
    }

    pub struct FeatureRow {
        pub name: String,
        pub is_watched: bool,
        /// One for each place.
        pub present: Vec<bool>,
    }

    pub struct FeatureChange {
        pub feature: String,
        /// It appeared, or else it vanished.
        pub appeared: bool,
        pub place: Place,
        pub run: RunBrief,
        /// The commit that the job had tested before.
        pub before: Sha,
    }

    pub struct Comparison {
        pub repository: String,
        pub from: Sha,
        pub to: Sha,
        /// The first 1000 of `test_changes`, new failures first.
        pub tests: Vec<TestDifference>,
        pub test_changes: usize,
        pub features: Vec<FeatureDifference>,
        /// Where both were tested, and where only one was, so that nothing can be said.
        pub compared: Vec<Place>,
        pub only_from: Vec<Place>,
        pub only_to: Vec<Place>,
        pub abi: AbiReport,
        /// The overrides, waivers and revocations on the pull requests that were merged between them.
        pub decisions: Vec<AuditEntry>,
    }

    pub struct TestDifference {
        pub name: String,
        pub place: Place,
        pub before: Option<Code>,
        pub after: Option<Code>,
    }

    pub struct FeatureDifference {
        pub feature: String,
        pub place: Place,
        pub appeared: bool,
    }

    pub struct Workflows {
        pub repository: String,
        #[serde(rename = "ref")]
        pub git_ref: String,
        pub workflows: Vec<Startable>,
    }

    pub struct Startable {
        pub path: String,
        pub name: String,
        pub inputs: Vec<InputField>,
    }

    pub struct InputField {
        pub name: String,
        pub description: String,
        pub required: bool,
        pub default: Option<String>,
        /// Any text will do if there are none.
        pub options: Vec<String>,
    }
}

//! One set of filters for runs, jobs and test results.

use jiff::Timestamp;
use lockstep_results::Code;

use super::{Place, answered, asked};
use crate::{AttemptId, EventKind, FindingKind, JobConclusion, JobId, JobState, RunId, Sha, TestStepId};

asked! {
    #[derive(Default, clap::Args)]
    pub struct Search {
        /// `owner/name`. Without it, all that the caller may see.
        #[arg(skip)]
        pub repository: Option<String>,
        /// Part of a run's title, a job's name or a test's name
        #[arg(long, value_name = "TEXT")]
        pub name: Option<String>,
        /// What was pushed, or what a pull request targets
        #[arg(long)]
        pub branch: Option<String>,
        /// At least the first 4 digits of a commit
        #[arg(long)]
        pub commit: Option<String>,
        /// A pull request's number
        #[arg(long, visible_alias = "pr", value_name = "NUMBER")]
        pub pull: Option<u32>,
        /// A run's number
        #[arg(long, value_name = "NUMBER")]
        pub run: Option<u64>,
        /// A GitHub login
        #[arg(long, value_name = "LOGIN")]
        pub author: Option<String>,
        /// pull_request, merge_group, push, schedule or workflow_dispatch
        #[arg(long)]
        pub event: Option<EventKind>,
        /// A pool on which it ran
        #[arg(long)]
        pub pool: Option<String>,
        /// A worker on which it ran
        #[arg(long)]
        pub worker: Option<String>,
        /// How it ended, such as success or failure; or running. For a test, also any of lit's codes
        #[arg(long)]
        pub result: Option<String>,
        /// A feature that its tests probed
        #[arg(long)]
        pub feature: Option<String>,
        /// A kind of finding that its run has, such as abi-break
        #[arg(long, value_name = "KIND")]
        pub finding: Option<FindingKind>,
        /// A day in UTC, a time, or an age such as 12h, 7d or 2w
        #[arg(long, value_name = "WHEN")]
        pub since: Option<String>,
        /// The same; a day is included
        #[arg(long, value_name = "WHEN")]
        pub until: Option<String>,
        #[arg(skip)]
        pub cursor: Option<String>,
        /// From 1 to 200; 50 unless given.
        #[arg(skip)]
        pub limit: Option<u32>,
    }
}

answered! {
    #[serde(transparent)]
    pub struct RunSearch(pub Search);

    #[serde(transparent)]
    pub struct JobSearch(pub Search);

    #[serde(transparent)]
    pub struct TestSearch(pub Search);

    /// Enough of a run to name it in a list.
    pub struct RunBrief {
        pub id: RunId,
        pub repository: String,
        pub event: EventKind,
        pub branch: String,
        pub pull: Option<i64>,
        pub head: Sha,
        #[schemars(with = "crate::Time")]
        pub created_at: Timestamp,
    }

    pub struct JobRow {
        pub number: JobId,
        pub run: RunBrief,
        pub name: String,
        pub state: JobState,
        pub conclusion: Option<JobConclusion>,
        /// This and the rest are of its last attempt.
        pub attempt: Option<AttemptId>,
        pub pool: Option<String>,
        pub worker: Option<String>,
        #[schemars(with = "Option<crate::Time>")]
        pub queued_at: Option<Timestamp>,
        #[schemars(with = "Option<crate::Time>")]
        pub started_at: Option<Timestamp>,
        #[schemars(with = "Option<crate::Time>")]
        pub ended_at: Option<Timestamp>,
    }

    pub struct TestRow {
        pub name: String,
        pub code: Code,
        pub seconds: Option<f64>,
        pub step: TestStepId,
        pub place: Place,
        pub worker: String,
        pub run: RunBrief,
    }
}

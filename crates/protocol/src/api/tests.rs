//! Tests over many runs.

use jiff::Timestamp;
use lockstep_results::Code;

use super::{Commit, answered, asked};
use crate::{RunId, Sha, Stage, TestStepId};

asked! {
    #[derive(Default)]
    pub struct TestGridQuery {
        pub repository: Option<String>,
        pub branch: Option<String>,
        /// One of the answer's `jobs`; the first unless given.
        pub job: Option<String>,
        /// The tests with this in their name. Without it, those that have failed, flaked or changed.
        pub name: Option<String>,
        pub cursor: Option<Sha>,
    }

    pub struct TestHistoryQuery {
        pub repository: Option<String>,
        pub branch: Option<String>,
        /// Its whole name, or the path after its suite's.
        pub name: String,
        pub cursor: Option<RunId>,
    }

    #[derive(Default)]
    pub struct FlakyQuery {
        pub repository: Option<String>,
        /// A day in UTC, a time, or an age such as 12h, 7d or 2w; 14d unless given.
        pub since: Option<String>,
        /// From 1 to 200; 50 unless given.
        pub limit: Option<u32>,
    }

    #[derive(Default)]
    pub struct SlowQuery {
        pub repository: Option<String>,
        pub branch: Option<String>,
        /// From 1 to 200; 50 unless given.
        pub limit: Option<u32>,
    }
}

answered! {
    /// Where tests ran.
    #[derive(PartialEq)]
    pub struct Place {
        pub job: String,
        pub suite: String,
        pub stage: Stage,
        pub pool: String,
    }

    pub struct TestGrid {
        pub repository: String,
        pub branch: String,
        /// The branch's jobs that have tests, by the name of their check.
        pub jobs: Vec<String>,
        pub job: Option<String>,
        /// The commits on which the job ran, newest first.
        pub columns: Vec<TestColumn>,
        /// The first 200 of `matching`, the most recent failure first.
        pub rows: Vec<TestGridRow>,
        pub matching: usize,
        pub total: usize,
        pub next: Option<Sha>,
    }

    pub struct TestColumn {
        pub commit: Commit,
        pub run: RunId,
    }

    pub struct TestGridRow {
        pub name: String,
        pub suite: String,
        pub stage: Stage,
        /// One for each column.
        pub codes: Vec<Option<Code>>,
    }

    pub struct TestHistory {
        pub repository: String,
        pub branch: String,
        pub name: String,
        /// These three count the results in `places`.
        pub executed: usize,
        pub failed: usize,
        pub flaked: usize,
        /// `flaked` over `executed`.
        pub flake_rate: f64,
        pub places: Vec<TestSeries>,
        pub next: Option<RunId>,
    }

    pub struct TestSeries {
        pub place: Place,
        /// Newest first.
        pub results: Vec<TestSample>,
    }

    pub struct TestSample {
        pub run: RunId,
        pub step: TestStepId,
        pub commit: Sha,
        #[schemars(with = "crate::Time")]
        pub at: Timestamp,
        pub code: Code,
        pub seconds: Option<f64>,
        /// It both failed and passed on that commit.
        pub flaked: bool,
    }

    pub struct FlakyTest {
        pub name: String,
        /// How often it failed on a commit on which it also passed, on branches and in members' pull requests.
        pub flakes: i64,
        pub last_run: RunId,
        #[schemars(with = "crate::Time")]
        pub last_at: Timestamp,
    }

    pub struct SlowTest {
        pub name: String,
        pub place: Place,
        /// The median of its last three results there.
        pub seconds: f64,
    }
}

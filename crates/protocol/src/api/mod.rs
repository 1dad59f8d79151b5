//! The API for people and their programs. Each operation is a type here, from which come the server's route, the
//! client's call and the OpenAPI document. The pages ask the same questions.

mod bisect;
mod branches;
mod gatekeeping;
mod imports;
mod logs;
mod pools;
mod search;
mod tests;

use lockstep_results::TestResult;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use self::bisect::*;
pub use self::branches::*;
pub use self::gatekeeping::*;
pub use self::imports::*;
pub use self::logs::*;
pub use self::pools::*;
pub use self::search::*;
pub use self::tests::*;
use crate::{
    AbiQuery, AbiReport, Dispatch, Dispatched, EnvironmentRecord, JobId, NeverRan, NeverRanQuery, RunDetail, RunId,
    RunSummary, StoredToolchain, TestStepId, ToolchainQuery,
};

pub trait Question: Serialize + DeserializeOwned + JsonSchema + Send + 'static {
    /// `get` with its fields in the query, or `post` with them as JSON.
    const METHOD: &str;
    /// Below `/api/v1`. `{id}` stands for the field of that name.
    const PATH: &str;
    const SUMMARY: &str;
    type Answer: Serialize + DeserializeOwned + JsonSchema;
}

macro_rules! questions {
    ($(#[doc = $summary:literal] $method:ident $path:literal $question:ty => $answer:ty;)*) => {$(
        impl Question for $question {
            const METHOD: &str = stringify!($method);
            const PATH: &str = $path;
            const SUMMARY: &str = $summary.trim_ascii();
            type Answer = $answer;
        }
    )*};
}

questions! {
    /// Who is asking, and the repositories that they may see
    get "/me" WhoAmI => Identity;
    /// Search runs, newest first
    get "/runs" RunSearch => Paged<RunSummary>;
    /// A run with its jobs, findings and decisions
    get "/runs/{id}" RunQuery => RunDetail;
    /// A run's features side by side, differences first
    get "/runs/{id}/features" RunFeatures => FeatureTable;
    /// Search jobs, newest first
    get "/jobs" JobSearch => Paged<JobRow>;
    /// A job, with its last attempt
    get "/jobs/{id}" JobQuery => JobRow;
    /// Search test results, newest first
    get "/tests" TestSearch => Paged<TestRow>;
    /// All of a test step's results, with their output
    get "/test-steps/{id}/results" ResultsQuery => Vec<TestResult>;
    /// Where a test step ran
    get "/test-steps/{id}/environment" EnvironmentQuery => EnvironmentRecord;
    /// Some lines of an attempt's log
    get "/attempts/{id}/lines" LinesQuery => LogWindow;
    /// The lines of an attempt's log that hold a text
    get "/attempts/{id}/matches" LogSearch => Paged<LogLine>;
    /// The pull requests that wait for a gatekeeper, oldest first
    get "/inbox" InboxQuery => Paged<InboxItem>;
    /// Approve, override, waive, revoke, retry or cancel. It takes the scope `decide`
    post "/decisions" Decide => AuditEntry;
    /// Every human decision, newest first
    get "/audit" AuditQuery => Paged<AuditEntry>;
    /// The waivers and ABI windows that are open
    get "/exceptions" ExceptionsQuery => Exceptions;
    /// Pools with their workers and queues
    get "/pools" PoolsQuery => Vec<PoolStatus>;
    /// Pause, drain or release a pool or a worker. It takes the scope `decide`
    post "/holds" Operate => AuditEntry;
    /// Queue time, duration and pass rate by pool
    get "/trends" TrendsQuery => Trends;
    /// A branch's commits by jobs, along first parents
    get "/commits" CommitsQuery => CommitGrid;
    /// The newest commit that is green on some pools, with nothing excused
    get "/green" GreenQuery => Green;
    /// A job's tests by commits
    get "/test-grid" TestGridQuery => TestGrid;
    /// One test's results on a branch, with its flake rate
    get "/test-history" TestHistoryQuery => TestHistory;
    /// The tests that have flaked most often
    get "/flaky-tests" FlakyQuery => Vec<FlakyTest>;
    /// The tests that take longest
    get "/slow-tests" SlowQuery => Vec<SlowTest>;
    /// The tests that no pool runs
    get "/never-ran" NeverRanQuery => NeverRan;
    /// The features that each of a branch's jobs has now
    get "/features" FeaturesQuery => FeatureTable;
    /// When and where features appeared or vanished, newest first
    get "/feature-changes" FeatureChangesQuery => Paged<FeatureChange>;
    /// Two commits or tags compared: tests, features, ABI changes and overrides
    get "/comparison" CompareQuery => Comparison;
    /// Every ABI change between two commits or tags
    get "/abi-report" AbiQuery => AbiReport;
    /// A stored toolchain
    get "/toolchain" ToolchainQuery => StoredToolchain;
    /// The workflows that can be started on a branch or tag, with their inputs
    get "/workflows" WorkflowsQuery => Workflows;
    /// Start a workflow. It takes the scope `dispatch`
    post "/dispatches" Dispatch => Dispatched;
    /// Find past runs of GitHub Actions, a part at a time, for the server to read. It takes the scope `dispatch`
    post "/imports" Import => Listed;
    /// How much of them the server has yet to read
    get "/imports" ImportQuery => ImportProgress;
    /// Start to bisect a test over stored toolchains. It takes the scope `dispatch`
    post "/bisections" Bisect => Bisection;
    /// How far a bisection has come
    get "/bisections/{id}" BisectionQuery => Bisection;
}

/// Declares questions: they refuse a field that they don't know, so that a misspelt filter never matches everything.
macro_rules! asked {
    ($($item:item)*) => {$(
        #[derive(Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[serde(deny_unknown_fields)]
        $item
    )*};
}

macro_rules! answered {
    ($($item:item)*) => {$(
        #[derive(Clone, Debug, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        $item
    )*};
}

use {answered, asked};

/// Part of a list. A search looks through a bounded stretch of history, so a part may be short, or empty, and yet not
/// the last.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Paged{T}")]
pub struct Paged<T> {
    pub items: Vec<T>,
    /// The `cursor` of the next part. There is none after the last.
    pub next: Option<String>,
}

asked! {
    pub struct WhoAmI {}

    pub struct RunQuery {
        pub id: RunId,
    }

    pub struct RunFeatures {
        pub id: RunId,
    }

    pub struct JobQuery {
        pub id: JobId,
    }

    pub struct EnvironmentQuery {
        pub id: TestStepId,
    }

    pub struct ResultsQuery {
        pub id: TestStepId,
        /// Gives the failures that a later try replaced.
        #[serde(default)]
        pub retried: bool,
        /// Only the test of exactly this name.
        pub name: Option<String>,
    }
}

answered! {
    pub struct Identity {
        pub login: Option<String>,
        pub repositories: Vec<String>,
    }
}

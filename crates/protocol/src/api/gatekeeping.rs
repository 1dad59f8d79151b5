//! What waits for a gatekeeper, what they can do about it, and the record of what people have done.

use jiff::Timestamp;

use super::{answered, asked};
use crate::{Act, Decision, DecisionId, Finding, RunId, RunSummary, Sha, Via, Wait};

asked! {
    #[derive(Default)]
    pub struct InboxQuery {
        pub repository: Option<String>,
        pub kind: Option<Wait>,
        /// A gatekeeper gets only what they can decide, unless this is set. Anyone else gets all.
        #[serde(default)]
        pub all: bool,
        pub cursor: Option<String>,
    }

    pub struct Decide {
        /// The run that was looked at. It is refused if the pull request has a newer one.
        pub run: RunId,
        /// approve, override, waive_job, waive_test, waive_pool, revoke, retry, rerun, refresh or cancel.
        pub action: Act,
        #[serde(default)]
        pub reason: String,
        /// The number of the job to waive or of the decision to revoke, or the name of the test or pool.
        pub subject: Option<String>,
        /// The last day of a test's or a pool's waiver, or its length, such as 7d.
        pub until: Option<String>,
        /// The fingerprints of the findings to override. Without it, all that block.
        pub findings: Option<Vec<String>>,
        /// When the run was looked at. What was found later is not covered.
        #[schemars(with = "Option<crate::Time>")]
        pub seen_at: Option<Timestamp>,
    }

    #[derive(Default, clap::Args)]
    pub struct AuditQuery {
        #[arg(skip)]
        pub repository: Option<String>,
        /// A GitHub login
        #[arg(long, value_name = "LOGIN")]
        pub actor: Option<String>,
        /// Such as override, waive_test or pause
        #[arg(long)]
        pub action: Option<Act>,
        /// A pull request's number
        #[arg(long, visible_alias = "pr", value_name = "NUMBER")]
        pub pull: Option<u32>,
        /// Part of its reason, or of what it was about
        #[arg(long)]
        pub text: Option<String>,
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

    pub struct ExceptionsQuery {
        pub repository: Option<String>,
    }
}

answered! {
    pub struct InboxItem {
        pub run: RunSummary,
        pub waits_for: Wait,
        #[schemars(with = "crate::Time")]
        pub since: Timestamp,
        pub headline: String,
        /// The first few of the `blocking` findings.
        pub findings: Vec<Finding>,
        pub blocking: usize,
    }

    pub struct AuditEntry {
        pub id: i64,
        #[schemars(with = "crate::Time")]
        pub at: Timestamp,
        /// There is none for what was done to a pool.
        pub repository: Option<String>,
        pub actor: String,
        pub action: Act,
        /// What the actor did, in words.
        pub summary: String,
        /// Exactly what it covered, such as each finding of an override.
        pub subjects: Vec<String>,
        pub reason: String,
        pub via: Via,
        pub pull: Option<i64>,
        pub commit: Option<Sha>,
        /// It may since have outlived the server's `retention`.
        pub run: Option<RunId>,
        /// The number by which it can be revoked.
        pub decision: Option<DecisionId>,
    }

    pub struct Exceptions {
        pub waivers: Vec<OpenWaiver>,
        pub windows: Vec<OpenWindow>,
    }

    /// A test or a pool that is excused for all pull requests of a branch.
    pub struct OpenWaiver {
        pub repository: String,
        pub branch: String,
        pub decision: Decision,
    }

    /// A time in which a gatekeeper may accept ABI breaks in their owners' place.
    pub struct OpenWindow {
        pub repository: String,
        pub branches: Vec<String>,
        pub surface: String,
        #[schemars(with = "crate::Time")]
        pub until: Timestamp,
    }
}

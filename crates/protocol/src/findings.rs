//! What Lockstep has to say of a run.

use jiff::Timestamp;
use lockstep_abi::Change;
use serde::{Deserialize, Serialize};

use crate::{Class, DecisionId, FindingKind, JobId, RunId, Sha};

/// Something that Lockstep has to say of a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Finding {
    pub kind: FindingKind,
    pub subject: String,
    pub blocking: bool,
    pub message: String,
    /// Output or values that back the message, as preformatted text.
    pub evidence: String,
    /// Equal for the same finding in another run. A decision names findings by it.
    pub fingerprint: String,
    /// The fingerprint of the finding that explains this one.
    pub caused_by: Option<String>,
    pub job: Option<JobId>,
    /// The team that has to accept it, if a gatekeeper is not enough.
    pub owners: Option<String>,
    pub abi: Option<AbiDetail>,
    pub triage: Option<Triage>,
}

impl Finding {
    /// Whether the evidence points away from the change.
    pub fn looks_unrelated(&self) -> bool {
        let is_known = |triage: &Triage| !matches!(triage.class, Class::New | Class::Unclassified);
        self.kind == FindingKind::Infrastructure || self.triage.as_ref().is_some_and(is_known)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct FindingDetail {
    #[serde(flatten)]
    pub finding: Finding,
    pub excused_by: Option<DecisionId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct AbiDetail {
    pub surface: String,
    pub change: Change,
    /// The tag of the last release, if this breaks its stable ABI.
    pub release: Option<String>,
}

/// What is known of a failing test beyond its own output.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Triage {
    pub class: Class,
    /// The runs that bear it out.
    pub runs: Vec<RunId>,
    /// The test's source in the repository.
    pub file: Option<String>,
    /// A shell command that runs the test alone.
    pub reproduce: String,
}

/// Since when something has been failing on a branch.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Blame {
    pub job: String,
    /// The first few of `test_count`. With none, the job as a whole is meant.
    pub tests: Vec<String>,
    pub test_count: usize,
    pub last_good: Sha,
    /// The oldest commit on which it was seen to fail.
    pub first_bad: Sha,
    /// How many commits there are after the good one, up to the bad one, and the PRs that they merged.
    pub suspects: usize,
    pub pulls: Vec<i64>,
}

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NeverRanQuery {
    pub repository: Option<String>,
    pub runs: Option<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct NeverRan {
    pub repository: String,
    pub branch: String,
    pub runs: Vec<RunId>,
    /// Each with lit's reason for skipping it.
    pub tests: std::collections::BTreeMap<String, String>,
}

/// Whether a person's word for a test means this one: its whole name, or the path after its suite's.
pub fn names_test(word: &str, test: &str) -> bool {
    word == test || test.split_once(" :: ").is_some_and(|(_, path)| path == word)
}

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AbiQuery {
    pub repository: Option<String>,
    pub from: String,
    pub to: String,
}

/// The ABI changes along the first parents between two commits, oldest first.
#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct AbiReport {
    pub from: Sha,
    pub to: Sha,
    pub commits: usize,
    pub changes: Vec<ReportedChange>,
    /// Commits that change a surface's headers and that no run has checked.
    pub unchecked: Vec<Sha>,
}

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ReportedChange {
    pub commit: Sha,
    pub pull: Option<i64>,
    pub run: RunId,
    pub surface: String,
    pub change: Change,
    pub accepted: Option<Acceptance>,
}

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Acceptance {
    pub actor: String,
    pub reason: String,
    #[schemars(with = "crate::Time")]
    pub at: Timestamp,
}

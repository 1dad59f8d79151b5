//! Commands from PR comments, as they are kept on record.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{DecisionId, JobId, RunId, Sha};

#[derive(Clone, Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Decision {
    pub id: DecisionId,
    pub pull: i64,
    /// The PR's newest run, and its head, when it was made.
    pub run: Option<RunId>,
    pub head: Sha,
    pub actor: String,
    pub reason: String,
    pub ruling: Ruling,
    #[schemars(with = "crate::Time")]
    pub created_at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Ruling {
    Override {
        grants: Vec<Grant>,
    },
    /// With a date it is for all PRs of the branch; without, for the one commit.
    Waiver {
        of: Waived,
        #[schemars(with = "Option<crate::Time>")]
        until: Option<Timestamp>,
    },
    Revocation {
        of: Vec<DecisionId>,
    },
    Repeat {
        job: JobId,
    },
    /// These commits of outsiders may run.
    Approval {
        commits: Vec<Sha>,
    },
    /// This many jobs run again.
    Again {
        jobs: usize,
    },
    Refresh,
    /// Its jobs go ahead of all others.
    Urgency,
    Cancellation,
    Help,
    Refusal {
        cause: String,
    },
}

/// The acceptance of one finding.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Grant {
    pub fingerprint: String,
    /// The owners' team for which the writer spoke, if they did.
    pub owners: Option<String>,
    /// The end of the window that let a gatekeeper decide in the owners' place.
    #[schemars(with = "Option<crate::Time>")]
    pub until: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Waived {
    /// By the name of its check.
    Job(String),
    Test(String),
    Pool(String),
}

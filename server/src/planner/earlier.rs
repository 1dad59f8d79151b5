//! A pull request's newest run is all that its gate looks at. So it has to answer for the events that asked for the
//! earlier runs of its commit, or a label, an edit or an approval could turn a red gate green.

use anyhow::Result;
use indexmap::IndexSet;
use lockstep_protocol::JobConclusion;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Pipeline;
use crate::database::Connection;
use crate::queue;
use crate::runs::Run;

const MAX_EVENTS: usize = 50;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Earlier {
    /// Oldest first.
    pub events: Vec<Occasion>,
    /// The workflow and key of each job that has passed.
    pub passed: IndexSet<(String, String)>,
}

/// What an event says that the pull request itself does not.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Occasion {
    pub action: String,
    label: Value,
}

impl Occasion {
    pub fn apply_to(&self, payload: &mut Value) {
        payload["action"] = self.action.as_str().into();
        if !self.label.is_null() {
            payload["label"] = self.label.clone();
        } else if let Some(fields) = payload.as_object_mut() {
            fields.remove("label");
        }
    }
}

impl Earlier {
    /// Of `run` and those before it.
    pub async fn up_to(connection: &mut Connection, run: &Run) -> Result<Self> {
        let Pipeline { mut earlier, contexts, .. } = Pipeline::load(connection, run.id).await?;
        let event = &contexts["github"]["event"];
        let action = event["action"].as_str().unwrap_or_default().to_owned();
        let occasion = Occasion { action, label: event["label"].clone() };
        earlier.events.retain(|other| *other != occasion);
        earlier.events.push(occasion);
        earlier.events.drain(..earlier.events.len().saturating_sub(MAX_EVENTS));

        let mut jobs = queue::jobs_of(connection, run.id).await?;
        jobs.retain(|job| job.conclusion != Some(JobConclusion::Skipped));
        // A matrix has passed only if all of its legs have.
        jobs.sort_by_key(|job| job.conclusion != Some(JobConclusion::Success));
        for job in jobs {
            let (has_passed, job) = (job.conclusion == Some(JobConclusion::Success), (job.workflow, job.key));
            _ = if has_passed { earlier.passed.insert(job) } else { earlier.passed.swap_remove(&job) };
        }
        Ok(earlier)
    }
}

//! Which runs a group of secrets is for.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use lockstep_protocol::{EventKind, MIN_MASKED_BYTES, Secret, is_variable_name};
use serde::Deserialize;

use crate::policy::Pattern;
use crate::runs::About;

/// As on GitHub.
const MAX_SECRET_BYTES: usize = 48 << 10;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SecretScope {
    pub repository: Pattern,
    /// What is run or, for a pull request and the merge queue, the base.
    #[serde(default)]
    pub branches: Vec<Pattern>,
    /// Apart from `branches`, or a tag with a protected branch's name would get its secrets.
    #[serde(default)]
    pub tags: Vec<Pattern>,
    #[serde(default = "events_of_branches")]
    pub events: Vec<EventKind>,
    pub values: BTreeMap<String, Secret>,
}

/// Those whose code is on the branch already.
fn events_of_branches() -> Vec<EventKind> {
    vec![EventKind::Push, EventKind::Schedule, EventKind::WorkflowDispatch]
}

impl SecretScope {
    pub(crate) fn covers(&self, repository: &str, run: &About) -> bool {
        let names = if run.git_ref.starts_with("refs/tags/") { &self.tags } else { &self.branches };
        // git tells `Main` from `main`, and only one of them is protected.
        let is_named = names.iter().any(|pattern| pattern.matches_exactly(&run.branch));
        is_named && self.repository.matches(repository) && self.events.contains(&run.event)
    }

    pub(crate) fn validate(&self, group: &str) -> Result<()> {
        ensure!(
            !(self.branches.is_empty() && self.tags.is_empty()),
            "secrets.{group} has no `branches` or `tags`; name those that may have it, or \"**\" for all"
        );
        for (name, value) in &self.values {
            ensure!(
                is_variable_name(name) && !name.to_uppercase().starts_with("GITHUB_"),
                "secrets.{group} has the name {name:?}; use letters, digits and `_`, and don't start with GITHUB_"
            );
            ensure!(
                (MIN_MASKED_BYTES..=MAX_SECRET_BYTES).contains(&value.expose().trim().len()),
                "secrets.{group}.values.{name} has to have from {MIN_MASKED_BYTES} bytes to 48 KiB; a shorter value \
                 would be masked all over the logs, and belongs in the policy's `vars`"
            );
        }
        Ok(())
    }
}

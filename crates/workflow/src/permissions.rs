//! What a job asks for its `GITHUB_TOKEN`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Access {
    None,
    Read,
    Write,
}

/// By scope, spelled as in a workflow. A scope that is not named has no access.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Permissions(pub BTreeMap<String, Access>);

impl Permissions {
    #[rustfmt::skip]
    pub const SCOPES: &[&str] = &[
        "actions", "artifact-metadata", "attestations", "checks", "code-quality", "contents", "deployments",
        "discussions", "id-token", "issues", "models", "packages", "pages", "pull-requests", "repository-projects",
        "security-events", "statuses", "vulnerability-alerts",
    ];

    pub fn of(scopes: &[&str], access: Access) -> Self {
        Self(scopes.iter().map(|&scope| (scope.to_owned(), access)).collect())
    }

    pub fn get(&self, scope: &str) -> Access {
        self.0.get(scope).copied().unwrap_or(Access::None)
    }

    /// What both allow.
    pub fn within(&self, ceiling: &Self) -> Self {
        let lowered = self.0.iter().map(|(scope, access)| (scope.clone(), ceiling.get(scope).min(*access)));
        Self(lowered.filter(|(_, access)| *access != Access::None).collect())
    }
}

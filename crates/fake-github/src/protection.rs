//! The checks that a branch requires.

use crate::Repository;

/// GitHub's two ways to require a check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protection {
    Ruleset,
    Classic,
}

#[derive(Clone)]
pub(crate) struct Requirement {
    repository: u64,
    branch: String,
    by: Protection,
    pub check: String,
    pub app: Option<u64>,
}

impl Repository {
    /// With `app`, only that App's check counts. The API reports it; no merge is held up by it.
    pub fn require_check(&self, branch: &str, by: Protection, check: &str, app: Option<u64>) {
        let requirement = Requirement { repository: self.id(), branch: branch.into(), by, check: check.into(), app };
        self.github.state().requirements.push(requirement);
    }

    pub(crate) fn requirements(&self, branch: &str, by: Protection) -> Vec<Requirement> {
        let applies = |it: &&Requirement| (it.repository, it.branch.as_str(), it.by) == (self.id(), branch, by);
        self.github.state().requirements.iter().filter(applies).cloned().collect()
    }
}

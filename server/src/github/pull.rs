//! A pull request, as webhooks and the API both describe it.

use jiff::Timestamp;
use lockstep_protocol::Sha;
use serde::Deserialize;

use super::events::User;

#[derive(Deserialize)]
pub struct Pull {
    pub number: i64,
    pub body: Option<String>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    state: String,
    pub title: String,
    pub user: Option<User>,
    pub head: Side,
    pub base: Side,
    merged: Option<bool>,
    merge_commit_sha: Option<Sha>,
}

impl Pull {
    pub fn is_open(&self) -> bool {
        self.state == "open"
    }

    pub fn has_lost_fork(&self) -> bool {
        self.head.repo.is_none()
    }

    pub fn is_from_fork(&self) -> bool {
        self.head.repo.as_ref().zip(self.base.repo.as_ref()).is_none_or(|(head, base)| head.id != base.id)
    }

    /// Before the merge, the same field holds GitHub's test merge.
    pub fn merged_as(&self) -> Option<&Sha> {
        self.merge_commit_sha.as_ref().filter(|_| self.merged == Some(true))
    }
}

#[derive(Deserialize)]
pub struct Side {
    pub sha: Sha,
    #[serde(rename = "ref")]
    pub branch: String,
    /// There is none once a fork is deleted.
    repo: Option<Identified>,
}

#[derive(Deserialize)]
struct Identified {
    id: i64,
}

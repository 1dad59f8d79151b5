//! The merge queue, one group at a time and at the caller's word.

use anyhow::{Context, Result};
use serde_json::json;

use crate::git::branch_ref;
use crate::{Pull, Repository, Webhook};

/// A pull request's merge, on top of its base or of the group ahead of it.
pub struct MergeGroup {
    pub head: String,
    base: String,
    name: String,
    pull: Pull,
}

impl Pull {
    /// Sends the `push` of the group's branch, then `merge_group`.
    pub async fn enqueue(&self, behind: Option<&MergeGroup>) -> Result<MergeGroup> {
        let (repository, git) = (&self.repository, self.repository.git());
        let create = async {
            let pull = self.record();
            let base = match behind {
                Some(ahead) => ahead.head.clone(),
                None => repository.tip(&pull.base).await?,
            };
            let message = format!("{} (#{})", pull.title, pull.number);
            let head = git.squash(&base, &pull.head, &repository.signature(&pull.author), &message).await?;
            let name = branch_ref(&format!("gh-readonly-queue/{}/pr-{}-{base}", pull.base, pull.number));
            git.set_ref(&name, &head).await?;
            Ok(MergeGroup { head, base, name, pull: self.clone() })
        };
        let group = repository.push(create).await?;
        repository.github.announce(vec![group.event(json!({ "action": "checks_requested" })).await?]).await;
        Ok(group)
    }
}

impl MergeGroup {
    pub async fn dequeue(&self) -> Result<()> {
        let repository = &self.pull.repository;
        repository.push(repository.git().delete_ref(&self.name)).await?;
        repository
            .github
            .announce(vec![self.event(json!({ "action": "destroyed", "reason": "dequeued" })).await?])
            .await;
        Ok(())
    }

    async fn event(&self, action: serde_json::Value) -> Result<Webhook> {
        let repository = &self.pull.repository;
        let commit = repository.git().commit_at(&self.head).await?.context("the group's commit is gone")?;
        let head_commit = Repository::brief_commit_json(&commit);
        let group = json!({
            "head_sha": self.head, "head_ref": self.name, "head_commit": head_commit,
            "base_sha": self.base, "base_ref": branch_ref(&self.pull.record().base),
        });
        Ok(repository.event("merge_group", &repository.maintainer(), [action, json!({ "merge_group": group })]))
    }
}

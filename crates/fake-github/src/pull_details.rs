//! What changes about a pull request without a push.

use serde_json::json;

use crate::Pull;

impl Pull {
    pub async fn describe(&self, body: &str) {
        let old = self.change(|pull| pull.body.replace(body.into())).unwrap_or_default();
        self.repository
            .github
            .announce(vec![self.event("edited", json!({ "changes": { "body": { "from": old } } }))])
            .await;
    }

    pub async fn label(&self, name: &str) {
        self.change(|pull| pull.labels.push(name.into()));
        let event = self.event_by(&self.repository.maintainer(), "labeled", json!({ "label": self.label_json(name) }));
        self.repository.github.announce(vec![event]).await;
    }

    pub async fn set_draft(&self, is_draft: bool) {
        self.change(|pull| pull.is_draft = is_draft);
        let action = if is_draft { "converted_to_draft" } else { "ready_for_review" };
        self.repository.github.announce(vec![self.event(action, json!({}))]).await;
    }

    /// No event says so. From now on its `head.repo` is null, which GitHub's schemas admit only in places.
    pub fn delete_fork(&self) {
        self.change(|pull| pull.has_lost_fork = true);
    }
}

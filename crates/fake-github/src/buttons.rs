//! What a person can click on a check.

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{CheckRun, Repository};

impl Repository {
    /// One of the App's own buttons, which show only on a completed check.
    pub async fn press(&self, user: &str, check: &CheckRun, label: &str) -> Result<()> {
        ensure!(check.conclusion.is_some(), "{} shows no buttons until it has completed", check.name);
        let action =
            check.actions.iter().find(|action| action.label == label).context("the check has no such button")?;
        let pressed = json!({ "action": "requested_action", "requested_action": { "identifier": action.identifier } });
        self.click("check_run", user, [pressed, json!({ "check_run": self.check_run_json(check) })]).await;
        Ok(())
    }

    /// GitHub's "Re-run" on one check.
    pub async fn rerequest(&self, user: &str, check: &CheckRun) {
        self.click(
            "check_run",
            user,
            [json!({ "action": "rerequested" }), json!({ "check_run": self.check_run_json(check) })],
        )
        .await;
    }

    /// GitHub's "Re-run all checks".
    pub async fn rerequest_suite(&self, user: &str, sha: &str) -> Result<()> {
        let commit = self.git().commit_at(sha).await?.context("there is no such commit")?;
        let suite = json!({ "check_suite": self.check_suite_json(&commit) });
        self.click("check_suite", user, [json!({ "action": "rerequested" }), suite]).await;
        Ok(())
    }

    async fn click(&self, event: &str, user: &str, parts: [Value; 2]) {
        self.github.announce(vec![self.event(event, &self.github.user(user), parts)]).await;
    }
}

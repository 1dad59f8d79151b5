//! Changes to the App's installations, and to who may do what.

use serde_json::{Value, json};

use crate::accounts::AccountKind;
use crate::{FakeGithub, Repository, Webhook};

impl Repository {
    /// Suspends the App on the repository's organisation, or lets it back. Its tokens end meanwhile.
    pub async fn set_suspended(&self, is_suspended: bool) {
        let id = self.installation_id();
        self.github.update(|state| {
            if is_suspended {
                state.suspended.insert(id);
                state.tokens.retain(|_, grant| grant.installation != id);
            } else {
                state.suspended.remove(&id);
            }
        });
        let body = json!({
            "action": if is_suspended { "suspend" } else { "unsuspend" },
            "installation": self.github.installation_json(&self.hosted.owner),
            "sender": self.github.user_json(&self.maintainer()),
        });
        self.github.announce(vec![Webhook::new("installation", body)]).await;
    }
}

impl FakeGithub {
    pub async fn remove_team_member(&self, org: &str, team: &str, login: &str) {
        let member = self.user(login);
        let organization = self.state().account(org, AccountKind::Organization);
        let removed = self.state().teams.get_mut(&(org.to_lowercase(), team.to_lowercase())).map(|team| {
            team.members.remove(&login.to_lowercase());
            team.id
        });
        let Some(id) = removed else { return };
        let body = json!({
            "action": "removed",
            "scope": "team",
            "member": self.user_json(&member),
            "sender": self.user_json(&member),
            "team": { "id": id, "name": team, "slug": team },
            "organization": self.organization_json(&organization),
            "installation": { "id": organization.id, "node_id": format!("I_{}", organization.id) },
        });
        self.announce(vec![Webhook::new("membership", body)]).await;
    }

    /// The user takes back the App's right to act for them.
    pub async fn revoke_authorization(&self, login: &str) {
        let body: Value = json!({ "action": "revoked", "sender": self.user_json(&self.user(login)) });
        self.announce(vec![Webhook::new("github_app_authorization", body)]).await;
    }
}

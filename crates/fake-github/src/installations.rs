//! Changes to the App's installations, to a repository's name and visibility, and to who may do what.

use std::collections::HashSet;

use serde_json::{Value, json};

use crate::accounts::AccountKind;
use crate::github::State;
use crate::{FakeGithub, Repository, Visibility, Webhook};

impl Repository {
    /// Suspends the App on the repository's organisation, or lets it back. Its tokens end meanwhile.
    pub async fn set_suspended(&self, is_suspended: bool) {
        let action = if is_suspended { "suspend" } else { "unsuspend" };
        self.shut_out(action, is_suspended, |state| &mut state.suspended).await;
    }

    /// Takes the App off the repository's organisation, or puts it back. Unlike GitHub's, it keeps its id.
    pub async fn set_installed(&self, is_installed: bool) {
        let action = if is_installed { "created" } else { "deleted" };
        self.shut_out(action, !is_installed, |state| &mut state.uninstalled).await;
    }

    async fn shut_out(&self, action: &str, is_out: bool, list: fn(&mut State) -> &mut HashSet<u64>) {
        let id = self.installation_id();
        self.github.update(|state| {
            if is_out {
                list(state).insert(id);
                state.tokens.retain(|_, grant| grant.installation != id);
            } else {
                list(state).remove(&id);
            }
        });
        let body = json!({
            "action": action,
            "installation": self.github.installation_json(&self.hosted.owner),
            "sender": self.github.user_json(&self.maintainer()),
        });
        self.github.announce(vec![Webhook::new("installation", body)]).await;
    }

    /// The old name goes on leading to it, as on GitHub.
    pub async fn rename(&self, name: &str) {
        let old = std::mem::replace(&mut self.hosted.settings().name, name.to_owned());
        let key = self.full_name().to_lowercase();
        self.github.state().repositories.insert(key, self.hosted.clone());
        let details = json!({ "action": "renamed", "changes": { "repository": { "name": { "from": old } } } });
        self.github.announce(vec![self.event("repository", &self.maintainer(), [details])]).await;
    }

    pub async fn set_visibility(&self, visibility: Visibility) {
        self.hosted.settings().visibility = visibility;
        let details = json!({ "action": if visibility == Visibility::Private { "privatized" } else { "publicized" } });
        self.github.announce(vec![self.event("repository", &self.maintainer(), [details])]).await;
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

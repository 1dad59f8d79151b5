//! Users, teams and the App.

use serde_json::{Value, json};

use super::{LONG_AGO, Object};
use crate::FakeGithub;
use crate::accounts::{Account, Team};
use crate::app::{APP_ID, APP_SLUG, app_permissions, bot};
use crate::registration::EVENTS;

impl FakeGithub {
    fn account_object(&self, collection: &str, account: &Account) -> Object {
        let login: String = form_urlencoded::byte_serialize(account.login.as_bytes()).collect();
        let (url, html_url) =
            (format!("{}/{collection}/{login}", self.api_url()), format!("{}/{login}", self.shared.url));
        Object::new("U", account.id, url, html_url)
            .with(json!({ "login": account.login, "type": account.kind }))
            .links("avatar events repos")
    }

    pub(crate) fn user_json(&self, account: &Account) -> Value {
        self.account_object("users", account)
            .with(json!({ "gravatar_id": "", "site_admin": false }))
            .links("followers following gists organizations received_events starred subscriptions")
            .into()
    }

    pub(crate) fn organization_json(&self, account: &Account) -> Value {
        self.account_object("orgs", account)
            .links("hooks issues members public_members")
            .all("description archived_at", Value::Null)
            .all("has_organization_projects has_repository_projects", false)
            .all("public_repos public_gists followers following", 0)
            .all("created_at updated_at", LONG_AGO)
            .into()
    }

    pub(crate) fn team_json(&self, team: &Team) -> Value {
        let path = format!("orgs/{}/teams/{}", team.organization.login, team.slug);
        Object::new("T", team.id, format!("{}/{path}", self.api_url()), format!("{}/{path}", self.shared.url))
            .with(json!({
                "description": null,
                "permission": "pull",
                "type": "organization",
                "members_count": team.members.len(),
                "repos_count": 0,
                "organization": self.organization_json(&team.organization),
            }))
            .all("name slug", team.slug.as_str())
            .all("created_at updated_at", LONG_AGO)
            .links("members repositories")
            .into()
    }

    pub(crate) fn installation_json(&self, owner: &Account) -> Value {
        let is_suspended = self.state().suspended.contains(&owner.id);
        let url = format!("{}/app/installations/{}", self.api_url(), owner.id);
        Object::new(
            "I",
            owner.id,
            url,
            format!("{}/organizations/{}/settings/installations", self.shared.url, owner.login),
        )
        .with(json!({
            "account": self.user_json(owner),
            "app_id": APP_ID,
            "app_slug": APP_SLUG,
            "target_id": owner.id,
            "target_type": "Organization",
            "single_file_name": null,
            "repository_selection": "all",
            "events": self.app_json()["events"],
            "permissions": self.accepted_permissions(),
            "suspended_by": is_suspended.then(|| self.user_json(owner)),
            "suspended_at": is_suspended.then_some(LONG_AGO),
        }))
        .all("created_at updated_at", LONG_AGO)
        .links("access_tokens repositories")
        .into()
    }

    pub(super) fn app_json(&self) -> Value {
        Object::new("A", APP_ID, format!("{}/app", self.api_url()), format!("{}/apps/{APP_SLUG}", self.shared.url))
            .with(json!({
                "owner": self.user_json(&bot()),
                "description": null,
                "permissions": app_permissions(),
                "events": EVENTS.map(|(event, _)| event),
            }))
            .all("name slug", APP_SLUG)
            .all("created_at updated_at", LONG_AGO)
            .links("external")
            .into()
    }
}

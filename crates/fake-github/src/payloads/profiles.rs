//! A user and the App, as the routes about just them give them.

use serde_json::{Value, json};

use super::{LONG_AGO, Object};
use crate::FakeGithub;
use crate::accounts::Account;

impl FakeGithub {
    pub(crate) fn profile_json(&self, account: &Account) -> Value {
        Object::default()
            .with(self.user_json(account))
            .all("name company blog location email hireable bio", Value::Null)
            .all("public_repos public_gists followers following", 0)
            .all("created_at updated_at", LONG_AGO)
            .into()
    }

    pub(crate) fn registered_app_json(&self) -> Value {
        let app = Object::default().with(self.app_json()).all("client_id", self.app().client_id);
        let registration = &self.state().registration;
        app.with(json!({ "permissions": registration.permissions, "events": registration.events })).into()
    }

    pub(crate) fn permission_json(&self, account: &Account, permission: &str) -> Value {
        let user: Value = Object::default().with(self.user_json(account)).all("role_name", permission).into();
        json!({ "permission": permission, "role_name": permission, "user": user })
    }
}

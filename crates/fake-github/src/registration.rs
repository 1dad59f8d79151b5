//! The App's settings, and the manifest flow that makes them. Whatever is registered, it is the one App.

use std::collections::BTreeSet;

use axum::extract::{Path, Query};
use axum::response::Redirect;
use axum::routing::post;
use axum::{Extension, Form, Router};
use serde::Deserialize;

use crate::FakeGithub;
use crate::app::{Permissions, app_permissions};
use crate::login::send_back;
use crate::pages::{Answer, refused};

/// Each event that the stand-in knows, with the permission that a subscription to it needs.
pub(crate) const EVENTS: [(&str, &str); 12] = [
    ("check_run", "checks"),
    ("check_suite", "checks"),
    ("issue_comment", "issues"),
    ("member", "members"),
    ("membership", "members"),
    ("merge_group", "merge_queues"),
    ("pull_request", "pull_requests"),
    ("push", "contents"),
    ("repository", "metadata"),
    ("team", "members"),
    ("workflow_job", "actions"),
    ("workflow_run", "actions"),
];

pub(crate) struct Registration {
    pub permissions: Permissions,
    pub events: BTreeSet<String>,
    /// An organisation. Without one it is a user's.
    pub owner: Option<String>,
    /// Those not yet traded for the App's credentials.
    pub codes: BTreeSet<String>,
    unaccepted: BTreeSet<String>,
}

impl Default for Registration {
    fn default() -> Self {
        let events = EVENTS.iter().map(|(event, _)| (*event).to_owned()).collect();
        Self {
            permissions: app_permissions(),
            events,
            owner: None,
            codes: BTreeSet::new(),
            unaccepted: BTreeSet::new(),
        }
    }
}

impl FakeGithub {
    /// The organisation in whose settings the App was registered.
    pub fn app_owner(&self) -> Option<String> {
        self.state().registration.owner.clone()
    }

    /// Makes the installations list a permission no more, as if their owners had yet to accept it.
    pub fn leave_unaccepted(&self, permission: &str) {
        self.state().registration.unaccepted.insert(permission.into());
    }

    pub(crate) fn accepted_permissions(&self) -> Permissions {
        let unaccepted = &self.state().registration.unaccepted;
        app_permissions().into_iter().filter(|(name, _)| !unaccepted.contains(name)).collect()
    }

    /// Takes a permission, and the events that need it, out of the App's settings. Installations keep what they have.
    pub fn remove_app_permission(&self, permission: &str) {
        let registration = &mut self.state().registration;
        registration.permissions.remove(permission);
        registration.events.retain(|event| !EVENTS.contains(&(event, permission)));
    }
}

pub(crate) fn routes() -> Router {
    Router::new()
        .route("/settings/apps/new", post(register))
        .route("/organizations/{org}/settings/apps/new", post(register))
}

#[derive(Deserialize)]
struct Manifest {
    #[serde(rename = "url")]
    _homepage: String,
    hook_attributes: Hook,
    redirect_url: String,
    callback_urls: Vec<String>,
    default_permissions: Permissions,
    default_events: BTreeSet<String>,
}

#[derive(Deserialize)]
struct Hook {
    url: String,
}

#[derive(Deserialize)]
struct Posted {
    manifest: String,
}

#[derive(Deserialize)]
struct Echo {
    state: String,
}

async fn register(
    Extension(github): Extension<FakeGithub>,
    owner: Option<Path<String>>,
    Query(echo): Query<Echo>,
    Form(posted): Form<Posted>,
) -> Answer<Redirect> {
    let manifest: Manifest = serde_json::from_str(&posted.manifest).map_err(refused)?;
    let (permissions, events) = (manifest.default_permissions, manifest.default_events);
    for event in &events {
        if !EVENTS.iter().any(|(known, needed)| known == event && permissions.contains_key(*needed)) {
            return Err(refused(format!("The manifest's permissions don't cover the event {event}")));
        }
    }
    github.set_webhook_url(&manifest.hook_attributes.url);
    manifest.callback_urls.iter().for_each(|url| github.add_callback_url(url));
    let code = hex::encode(rand::random::<[u8; 20]>());
    let (owner, codes) = (owner.map(|owner| owner.0), BTreeSet::from([code.clone()]));
    github.state().registration = Registration { permissions, events, owner, codes, ..Registration::default() };
    send_back(&manifest.redirect_url, &code, &echo.state)
}

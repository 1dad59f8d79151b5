//! GitHub's manifest flow. A page on loopback posts the manifest to GitHub, which sends the browser back with a code.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::routing::get;
use lockstep_protocol::Secret;
use maud::{DOCTYPE, Markup, html};
use serde::Deserialize;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::{EVENTS, PERMISSIONS, webhook_url};
use crate::access::{callback_url, is_same_secret};
use crate::config::{ENTERPRISE_API, PUBLIC_API, PUBLIC_WEB};
use crate::github;

const TIME_FOR_LAST_PAGE: Duration = Duration::from_secs(2);

/// The App to register. No address ends in a slash.
#[derive(Clone)]
pub struct Manifest {
    pub name: String,
    pub public_url: String,
    pub web_url: String,
    /// Its owner. Without one, that is whoever is logged in to GitHub.
    pub organisation: Option<String>,
    /// Whether other accounts can install it.
    pub public: bool,
}

#[derive(Deserialize)]
pub struct Credentials {
    pub id: u64,
    pub html_url: String,
    pub pem: Secret,
    pub client_id: String,
    pub client_secret: Secret,
    pub webhook_secret: Option<Secret>,
}

impl Credentials {
    pub fn install_url(&self) -> String {
        format!("{}/installations/new", self.html_url)
    }
}

impl Manifest {
    pub fn api_url(&self) -> String {
        if self.web_url == PUBLIC_WEB { PUBLIC_API.to_owned() } else { format!("{}{ENTERPRISE_API}", self.web_url) }
    }

    fn json(&self, redirect_url: &str) -> serde_json::Value {
        json!({
            "name": self.name,
            "url": self.public_url,
            "public": self.public,
            "hook_attributes": { "url": webhook_url(&self.public_url), "active": true },
            "redirect_url": redirect_url,
            "callback_urls": [callback_url(&self.public_url)],
            "default_permissions": BTreeMap::from(PERMISSIONS),
            "default_events": EVENTS,
        })
    }
}

struct Flow {
    manifest: Manifest,
    own_url: String,
    /// Keeps other users of the machine, and other sites, from slipping in an App of theirs.
    state: Secret,
    registered: mpsc::Sender<Credentials>,
}

pub struct Registration {
    /// For a person to open.
    pub url: String,
    registered: mpsc::Receiver<Credentials>,
    stop: CancellationToken,
    http: JoinSet<std::io::Result<()>>,
}

impl Registration {
    pub async fn start(manifest: Manifest, port: u16) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener = listener.with_context(|| format!("cannot listen on port {port}; choose another"))?;
        let (own_url, state) = (format!("http://{}", listener.local_addr()?), Secret::random());
        let url = format!("{own_url}/?state={}", state.expose());
        let ((sender, registered), stop, mut http) = (mpsc::channel(1), CancellationToken::new(), JoinSet::new());
        let flow = Arc::new(Flow { manifest, own_url, state, registered: sender });
        let routes = Router::new().route("/", get(offer)).route("/registered", get(convert)).with_state(flow);
        http.spawn(axum::serve(listener, routes).with_graceful_shutdown(stop.clone().cancelled_owned()).into_future());
        Ok(Self { url, registered, stop, http })
    }

    /// Waits until the person has registered the App.
    pub async fn credentials(&mut self) -> Result<Credentials> {
        self.registered.recv().await.context("the page on loopback has stopped")
    }

    pub async fn close(mut self) {
        self.stop.cancel();
        let _ = tokio::time::timeout(TIME_FOR_LAST_PAGE, self.http.join_next()).await;
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Visit {
    state: String,
    code: String,
}

type Answer = Result<Markup, (StatusCode, Markup)>;

impl Flow {
    fn admit(&self, visit: &Visit) -> Result<(), (StatusCode, Markup)> {
        let refusal = || page(html! { p { "Open the whole address that " code { "lockstep init" } " printed." } });
        is_same_secret(self.state.expose(), &visit.state)
            .then_some(())
            .ok_or_else(|| (StatusCode::FORBIDDEN, refusal()))
    }
}

async fn offer(State(flow): State<Arc<Flow>>, Query(visit): Query<Visit>) -> Answer {
    flow.admit(&visit)?;
    let Manifest { web_url, organisation, .. } = &flow.manifest;
    let owner = organisation.as_ref().map(|name| format!("/organizations/{name}")).unwrap_or_default();
    Ok(page(html! {
        p { "The App will belong to " (organisation.as_deref().unwrap_or("your own account")) " at " (web_url) ". It asks for:" }
        ul { @for (permission, access) in PERMISSIONS { li { (permission) ": " (access) } } }
        form method="post" action={ (web_url) (owner) "/settings/apps/new?state=" (flow.state.expose()) } {
            input type="hidden" name="manifest" value=(flow.manifest.json(&format!("{}/registered", flow.own_url)));
            button { "Go on to GitHub" }
        }
    }))
}

async fn convert(State(flow): State<Arc<Flow>>, Query(visit): Query<Visit>) -> Answer {
    flow.admit(&visit)?;
    let failed = |error: anyhow::Error| {
        let advice = "Reload this page to try again. GitHub's code lasts for an hour.";
        (StatusCode::BAD_GATEWAY, page(html! { p { (format!("{error:#}")) } p { (advice) } }))
    };
    let credentials = github::convert_manifest(&flow.manifest.api_url(), &visit.code).await.map_err(failed)?;
    let next = html! {
        p { "The App is registered. The terminal says where its keys and settings are." }
        p { a href=(credentials.install_url()) { "Install it on your repositories" } }
    };
    flow.registered.try_send(credentials).map_err(|_| failed(anyhow::anyhow!("An App is registered already.")))?;
    Ok(page(next))
}

fn page(body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head { meta charset="utf-8"; title { "Set up Lockstep" } }
            body style="max-width: 40rem; margin: 3rem auto; font: 16px/1.5 system-ui, sans-serif" {
                h1 { "Set up Lockstep" }
                (body)
            }
        }
    }
}

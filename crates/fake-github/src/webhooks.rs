//! Signing, sending and recording webhooks.

use std::time::Duration;

use anyhow::{Context, Result};
use hmac::{Hmac, Mac};
use jiff::Timestamp;
use serde_json::{Value, json};
use sha2::Sha256;

use crate::FakeGithub;
use crate::app::APP_ID;

const HOOK_ID: u64 = 1;
const ANSWER_DEADLINE: Duration = Duration::from_secs(10);
const LARGEST_EVENT_BYTES: usize = 25_000_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WebhookFormat {
    #[default]
    Json,
    /// A form whose field `payload` holds the JSON.
    Form,
}

#[derive(Clone, Debug)]
pub struct Webhook {
    pub guid: String,
    pub event: String,
    pub body: Value,
    /// The answer to the last delivery: `None` if there was no delivery, or no answer.
    pub response: Option<WebhookResponse>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WebhookResponse {
    pub status: u16,
    pub text: String,
}

impl Webhook {
    pub(crate) fn new(event: &str, body: Value) -> Self {
        let digits = hex::encode(rand::random::<[u8; 16]>());
        let guid = [0..8, 8..12, 12..16, 16..20, 20..32].map(|group| &digits[group]).join("-");
        Self { guid, event: event.into(), body, response: None }
    }
}

#[derive(Default)]
pub(crate) struct Deliveries {
    pub url: Option<String>,
    format: WebhookFormat,
    all: Vec<Webhook>,
    held: Option<Vec<Webhook>>,
    /// Each try at a delivery: the webhook's index in `all`, its time and its answer's status. Ids count from 1.
    attempts: Vec<(usize, Timestamp, u16)>,
}

/// Receivers are local and speak plain HTTP, so this loads no certificates and takes no proxy.
pub(crate) fn client() -> Result<reqwest::Client> {
    // An error means that the process has a provider already.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, and this client never uses TLS")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = reqwest::Client::builder().tls_certs_only([]).no_proxy().redirect(reqwest::redirect::Policy::none());
    // A kept connection to a receiver that has since restarted would lose a delivery.
    Ok(builder.pool_max_idle_per_host(0).user_agent("GitHub-Hookshot/fake").timeout(ANSWER_DEADLINE).build()?)
}

impl FakeGithub {
    /// Until this is set, webhooks are only recorded.
    pub fn set_webhook_url(&self, url: &str) {
        self.state().deliveries.url = Some(url.into());
    }

    pub fn set_webhook_format(&self, format: WebhookFormat) {
        self.state().deliveries.format = format;
    }

    /// Keeps new webhooks back, to be delivered late, out of order or never.
    pub fn hold_webhooks(&self) {
        self.state().deliveries.held.get_or_insert_default();
    }

    /// Hands over the webhooks that were kept back, and stops holding.
    pub fn take_held_webhooks(&self) -> Vec<Webhook> {
        self.state().deliveries.held.take().unwrap_or_default()
    }

    /// All webhooks so far, oldest first, whether or not they were delivered.
    pub fn webhooks(&self) -> Vec<Webhook> {
        self.state().deliveries.all.clone()
    }

    /// Sends a webhook, as given, under its own GUID. Any answer is `Ok`, whatever its status.
    pub async fn deliver(&self, webhook: &Webhook) -> Result<WebhookResponse> {
        let response = self.post(webhook).await;
        self.record_attempt(webhook, response.as_ref().ok());
        response
    }

    /// Notes a delivery that got no answer, and sends nothing.
    pub fn lose(&self, webhook: &Webhook) {
        self.record_attempt(webhook, None);
    }

    fn record_attempt(&self, webhook: &Webhook, response: Option<&WebhookResponse>) {
        let deliveries = &mut self.state().deliveries;
        if let Some(index) = deliveries.all.iter().rposition(|other| other.guid == webhook.guid) {
            deliveries.all[index].response = response.cloned();
            deliveries.attempts.push((index, crate::github::now(), response.map_or(0, |response| response.status)));
        }
    }

    /// Newest first, as the API lists them.
    pub(crate) fn attempts_below(&self, id: u64, count: usize) -> Vec<Value> {
        let deliveries = &self.state().deliveries;
        let describe = |(number, &(index, time, status)): (usize, &(usize, Timestamp, u16))| {
            let Webhook { guid, event, body, .. } = &deliveries.all[index];
            json!({
                "id": number + 1, "guid": guid, "event": event, "action": body["action"], "delivered_at": time,
                "redelivery": deliveries.attempts[..number].iter().any(|earlier| earlier.0 == index), "duration": 0.1,
                "status": if status == 0 { "timed out" } else { "OK" }, "status_code": status,
                "installation_id": body["installation"]["id"], "repository_id": body["repository"]["id"],
            })
        };
        let older = deliveries.attempts.iter().enumerate().rev().filter(|(number, _)| (*number as u64) + 1 < id);
        older.take(count).map(describe).collect()
    }

    pub(crate) fn webhook_of_attempt(&self, id: u64) -> Option<Webhook> {
        let deliveries = &self.state().deliveries;
        Some(deliveries.all[deliveries.attempts.get(usize::try_from(id).ok()?.checked_sub(1)?)?.0].clone())
    }

    /// Records new webhooks at once; the future delivers those that aren't held, in order.
    pub(crate) fn announce(&self, mut webhooks: Vec<Webhook>) -> impl Future<Output = ()> + use<> {
        #[cfg(feature = "schemas")]
        webhooks.iter().for_each(|webhook| self.validate_webhook(webhook));
        let deliveries = &mut self.state().deliveries;
        deliveries.all.extend_from_slice(&webhooks);
        if let Some(held) = &mut deliveries.held {
            held.append(&mut webhooks);
        }
        let github = self.clone();
        async move {
            for webhook in webhooks {
                // GitHub notes a failure and never tries again.
                let _ = github.deliver(&webhook).await;
            }
        }
    }

    async fn post(&self, webhook: &Webhook) -> Result<WebhookResponse> {
        let (url, format) = {
            let deliveries = &self.state().deliveries;
            (deliveries.url.clone().context("webhooks have no receiver: call set_webhook_url")?, deliveries.format)
        };
        let json = webhook.body.to_string();
        anyhow::ensure!(json.len() <= LARGEST_EVENT_BYTES, "GitHub never sends an event of over 25 MB");
        let (content_type, body) = match format {
            WebhookFormat::Json => ("application/json", json),
            WebhookFormat::Form => (
                "application/x-www-form-urlencoded",
                form_urlencoded::Serializer::new(String::new()).append_pair("payload", &json).finish(),
            ),
        };
        let signature = Hmac::<Sha256>::new_from_slice(self.app().webhook_secret.as_bytes())?.chain_update(&body);
        let response = (self.shared.client.post(&url))
            .header("content-type", content_type)
            .header("x-github-event", &webhook.event)
            .header("x-github-delivery", &webhook.guid)
            .header("x-github-hook-id", HOOK_ID)
            .header("x-github-hook-installation-target-id", APP_ID)
            .header("x-github-hook-installation-target-type", "integration")
            .header("x-hub-signature-256", format!("sha256={}", hex::encode(signature.finalize().into_bytes())))
            .body(body)
            .send()
            .await
            .with_context(|| format!("cannot deliver the {} webhook to {url}", webhook.event))?;
        Ok(WebhookResponse { status: response.status().as_u16(), text: response.text().await? })
    }
}

//! The webhook's route. GitHub shows our answer in the App's list of deliveries, so each says what became of it.

use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use octocrab::models::webhook_events::verify_signature;
use serde_json::Value;

use crate::database::{Millis, Topic, pack};
use crate::github::events::{Event, Kind};
use crate::http::{HttpError, HttpResult, Routes, Shared};

/// GitHub sends nothing larger.
const MAX_BODY_BYTES: usize = 25 << 20;
const MAX_GUID_BYTES: usize = 128;

pub fn routes() -> Routes {
    Routes::new().route_with_limit("/webhooks/github", post(receive), MAX_BODY_BYTES)
}

async fn receive(State(service): Shared, headers: HeaderMap, body: Bytes) -> HttpResult<(StatusCode, String)> {
    let github = service.config.github.as_ref();
    let github = github.ok_or_else(|| HttpError::not_found("this server has no [github] in its config"))?;
    verify(&headers, github.webhook_secret.expose(), &body)?;

    let required = |name| header(&headers, name).ok_or_else(|| HttpError::bad_request(format!("{name} is missing")));
    let (name, guid) = (required("X-GitHub-Event")?, required("X-GitHub-Delivery")?);
    if guid.len() > MAX_GUID_BYTES {
        return Err(HttpError::bad_request(format!("X-GitHub-Delivery is longer than {MAX_GUID_BYTES} bytes")));
    }
    let payload = decode(&body)?;
    let unreadable = |error| HttpError::bad_request(format!("this is not a GitHub App's {name} event: {error}"));
    let Some(event) = Event::parse(name, &payload).map_err(unreadable)? else {
        return Ok((StatusCode::OK, format!("Ignored: Lockstep has no use for such {name} events.\n")));
    };
    let lane = match event {
        Event::OfApp(_) => 0,
        // Anyone can install a public App, but only the repositories in the config get to run code on its workers.
        Event::OfRepository(envelope, kind) => {
            let repository = &envelope.repository;
            if !service.config.policy.iter().any(|policy| policy.covers(&repository.full_name)) {
                let answer =
                    format!("Ignored: no [[policy]] in the server's config covers {}.\n", repository.full_name);
                return Ok((StatusCode::OK, answer));
            }
            if matches!(kind, Kind::Actions(_)) && !service.config.follows_actions(&repository.full_name) {
                return Ok((StatusCode::OK, "Ignored: the policy has no `actions.workflows`.\n".to_owned()));
            }
            repository.id
        }
    };

    let payload = pack(&payload)?;
    let mut write = service.database.write().await?;
    let stored = sqlx::query(
        "INSERT INTO deliveries (guid, event, lane, payload, received_at, due_at) VALUES ($1, $2, $3, $4, $5, $5)
         ON CONFLICT (guid) DO UPDATE SET due_at = $5, tries = 0 WHERE deliveries.error IS NOT NULL",
    );
    let stored = stored.bind(guid).bind(name).bind(lane).bind(payload).bind(Millis::now());
    let is_new = stored.execute(&mut *write).await?.rows_affected() > 0;
    write.wake(Topic::Inbox);
    write.commit().await?;
    Ok((StatusCode::ACCEPTED, if is_new { "Stored.\n" } else { "Already stored.\n" }.to_owned()))
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

fn verify(headers: &HeaderMap, secret: &str, body: &[u8]) -> HttpResult<()> {
    let refused = |cause: &str| {
        let remedy = "the App's webhook secret and the server's `github.webhook_secret` must be equal";
        HttpError::new(StatusCode::UNAUTHORIZED, format!("X-Hub-Signature-256 {cause}; {remedy}"))
    };
    let signature = header(headers, "X-Hub-Signature-256").ok_or_else(|| refused("is missing"))?;
    verify_signature(signature, secret, body).map_err(|_| refused("does not match the body"))
}

/// A hook sends JSON, or a form whose one field holds the JSON.
fn decode(body: &[u8]) -> HttpResult<Value> {
    let form = body.starts_with(b"payload=").then(|| form_urlencoded::parse(body).next()).flatten();
    let json = form.as_ref().map_or(body, |(_, payload)| payload.as_bytes());
    serde_json::from_slice(json).map_err(|error| HttpError::bad_request(format!("the body is not JSON: {error}")))
}

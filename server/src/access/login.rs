//! The way to GitHub and back. Until a person returns, only their browser knows of the login.

use std::time::Duration;

use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Redirect};
use axum::routing::{get, post};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use lockstep_protocol::Secret;
use serde::Deserialize;

use super::{Submission, cookies, digest, is_same_secret, sessions};
use crate::Service;
use crate::github::Login;
use crate::http::{HttpError, HttpResult, Routes, Shared};

const CALLBACK: &str = "/login/callback";
/// As long as GitHub's code lasts.
const TIME_TO_LOG_IN: Duration = Duration::from_mins(10);
const MAX_NEXT_BYTES: usize = 1000;

pub fn routes() -> Routes {
    Routes::new().route("/login", get(begin)).route(CALLBACK, get(finish)).route("/logout", post(log_out))
}

fn login(service: &Service) -> HttpResult<&Login> {
    let login = service.github().ok().and_then(|github| github.login.as_ref());
    login.ok_or_else(|| {
        HttpError::not_found("this server has no login; its config needs `github.client_id` and `github.client_secret`")
    })
}

pub fn callback_url(public_url: &str) -> String {
    format!("{public_url}{CALLBACK}")
}

#[derive(Deserialize)]
struct Start {
    #[serde(default)]
    next: String,
}

async fn begin(State(service): Shared, Query(start): Query<Start>) -> HttpResult<impl IntoResponse> {
    let verifier = Secret::random();
    let address =
        login(&service)?.address(&callback_url(&service.public_url), &digest("state", verifier.expose()), &verifier);
    let next = BASE64_URL_SAFE_NO_PAD.encode(own_path(start.next.as_bytes()));
    let cookie = cookies::LOGIN.set(&service, &format!("{}.{next}", verifier.expose()), TIME_TO_LOG_IN);
    Ok(([cookie], Redirect::to(&address)))
}

/// After `public_url`, what starts with a slash can't lead to another host.
fn own_path(next: &[u8]) -> &str {
    let is_plain = next.starts_with(b"/") && next.len() <= MAX_NEXT_BYTES && next.iter().all(u8::is_ascii_graphic);
    str::from_utf8(next).ok().filter(|_| is_plain).unwrap_or("/")
}

#[derive(Deserialize)]
struct Return {
    #[serde(default)]
    state: String,
    code: Option<Secret>,
}

async fn finish(
    State(service): Shared,
    headers: HeaderMap,
    Query(back): Query<Return>,
) -> HttpResult<impl IntoResponse> {
    let login = login(&service)?;
    let cookie = cookies::LOGIN.get(&service, &headers).unwrap_or_default();
    let begun = cookie.split_once('.').filter(|(verifier, _)| is_same_secret(&digest("state", verifier), &back.state));
    let (verifier, next) = begun.ok_or_else(|| {
        let again = format!("log in again at {}/login", service.public_url);
        HttpError::bad_request(format!("this login began in another browser, or too long ago; {again}"))
    })?;
    let code = back.code.ok_or_else(|| HttpError::forbidden("the login was turned down at GitHub"))?;
    let person = match login.identify(&code, verifier, &callback_url(&service.public_url)).await {
        Ok(Ok(person)) => person,
        Ok(Err(refusal)) => return Err(HttpError::forbidden(refusal)),
        Err(error) => {
            tracing::warn!("a login failed: {error}");
            return Err(HttpError::new(StatusCode::BAD_GATEWAY, "GitHub did not say who you are; log in again"));
        }
    };

    let replaced = cookies::SESSION.get(&service, &headers);
    let secret = sessions::start(&service, &person, replaced.as_deref()).await?;
    tracing::info!(login = person.login, "someone logged in");
    let session = cookies::SESSION.set(&service, secret.expose(), service.config.timing.session);
    let next = BASE64_URL_SAFE_NO_PAD.decode(next).unwrap_or_default();
    let onward = Redirect::to(&format!("{}{}", service.public_url, own_path(&next)));
    Ok((AppendHeaders([session, cookies::LOGIN.clear(&service)]), onward))
}

async fn log_out(State(service): Shared, form: Submission) -> HttpResult<impl IntoResponse> {
    form.session.end(&service).await?;
    Ok(([cookies::SESSION.clear(&service)], Redirect::to("/")))
}

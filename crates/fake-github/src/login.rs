//! Logging in through the App, by OAuth with PKCE, and who may read a repository.

use std::collections::{HashMap, HashSet};

use axum::extract::Query;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Extension, Form, Json, Router};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use maud::{Markup, html};
use reqwest::Url;
use serde::Deserialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::accounts::Account;
use crate::pages::{Answer, page, refused, require_user, user_field};
use crate::{FakeGithub, Repository, Visibility};

#[derive(Default)]
pub(crate) struct Logins {
    callback_urls: Vec<String>,
    codes: HashMap<String, (Account, Authorization)>,
    pub user_tokens: HashMap<String, Account>,
    /// Each private repository's id with that of an account that may read it.
    readers: HashSet<(u64, u64)>,
}

#[derive(Deserialize)]
struct Authorization {
    client_id: String,
    redirect_uri: String,
    state: String,
    code_challenge: String,
    code_challenge_method: String,
}

impl FakeGithub {
    /// A login may return only to such an address.
    pub fn add_callback_url(&self, url: &str) {
        self.state().logins.callback_urls.push(url.into());
    }

    /// Frees the old login for someone else.
    pub fn rename_user(&self, login: &str, new_login: &str) {
        let account = Account { login: new_login.into(), ..self.user(login) };
        let accounts = &mut self.state().accounts;
        accounts.remove(&login.to_lowercase());
        accounts.insert(new_login.to_lowercase(), account);
    }

    fn check_authorization(&self, asked: &Authorization) -> Answer<()> {
        if asked.client_id != self.app().client_id {
            return Err((StatusCode::NOT_FOUND, "No App has this client id\n".into()));
        }
        if !self.state().logins.callback_urls.contains(&asked.redirect_uri) {
            return Err(refused("The redirect_uri is not one of the App's callback URLs"));
        }
        if asked.code_challenge_method != "S256" {
            return Err(refused("The code_challenge_method has to be S256"));
        }
        Ok(())
    }
}

impl Repository {
    /// Makes that all that the user may do.
    pub fn grant_read_access(&self, login: &str) {
        self.revoke_access(login);
        let account = self.github.user(login);
        self.github.state().logins.readers.insert((self.id(), account.id));
    }

    pub fn revoke_access(&self, login: &str) {
        let key = (self.id(), self.github.user(login).id);
        let mut state = self.github.state();
        state.writers.remove(&key);
        state.logins.readers.remove(&key);
    }

    pub(crate) fn permission_of(&self, account: &Account) -> &'static str {
        let (key, is_public) = ((self.id(), account.id), self.hosted.settings().visibility == Visibility::Public);
        let state = self.github.state();
        match state.writers.contains(&key) {
            true => "write",
            false if is_public || state.logins.readers.contains(&key) => "read",
            false => "none",
        }
    }
}

pub(crate) fn routes() -> Router {
    Router::new()
        .route("/login/oauth/authorize", get(ask).post(authorize))
        .route("/login/oauth/access_token", post(trade))
}

async fn ask(Extension(github): Extension<FakeGithub>, Query(asked): Query<Authorization>) -> Answer<Markup> {
    github.check_authorization(&asked)?;
    let form = html! { form method="post" { (user_field(&github)) button { "Log in" } } };
    Ok(page("Log in to Lockstep", form))
}

#[derive(Deserialize)]
struct Consent {
    user: String,
}

async fn authorize(
    Extension(github): Extension<FakeGithub>,
    Query(asked): Query<Authorization>,
    Form(consent): Form<Consent>,
) -> Answer<Redirect> {
    github.check_authorization(&asked)?;
    require_user(&github, &consent.user)?;
    let (code, account) = (hex::encode(rand::random::<[u8; 10]>()), github.user(&consent.user));
    let back = send_back(&asked.redirect_uri, &code, &asked.state);
    github.state().logins.codes.insert(code, (account, asked));
    back
}

pub(crate) fn send_back(url: &str, code: &str, state: &str) -> Answer<Redirect> {
    Ok(Redirect::to(Url::parse_with_params(url, [("code", code), ("state", state)]).map_err(refused)?.as_str()))
}

#[derive(Deserialize)]
struct Trade {
    client_id: String,
    client_secret: String,
    code: String,
    code_verifier: String,
    redirect_uri: String,
}

/// A refusal has the status 200 too, and the answer is a form unless JSON was asked for.
async fn trade(Extension(github): Extension<FakeGithub>, headers: HeaderMap, Json(trade): Json<Trade>) -> Response {
    let (key, value) = match redeem(&github, &trade) {
        Ok(token) => ("access_token", token),
        Err(error) => ("error", error.to_owned()),
    };
    match headers.get(header::ACCEPT).is_some_and(|wanted| wanted == "application/json") {
        true => Json(json!({ key: value })).into_response(),
        false => Form([(key, value)]).into_response(),
    }
}

fn redeem(github: &FakeGithub, trade: &Trade) -> Result<String, &'static str> {
    let app = github.app();
    if (&trade.client_id, &trade.client_secret) != (&app.client_id, &app.client_secret) {
        return Err("incorrect_client_credentials");
    }
    let logins = &mut github.state().logins;
    let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&trade.code_verifier));
    let granted = logins.codes.remove(&trade.code).filter(|(_, asked)| asked.code_challenge == challenge);
    let (account, asked) = granted.ok_or("bad_verification_code")?;
    if asked.redirect_uri != trade.redirect_uri {
        return Err("redirect_uri_mismatch");
    }
    let token = format!("ghu_{}", hex::encode(rand::random::<[u8; 18]>()));
    logins.user_tokens.insert(token.clone(), account);
    Ok(token)
}

//! Who a person is, by OAuth, and what they may do in a repository.

use anyhow::{Context, Result};
use axum::http::header::ACCEPT;
use axum::http::{Method, StatusCode};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use lockstep_protocol::Secret;
use octocrab::Octocrab;
use serde::Deserialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{GithubError, Site, builder, call};
use crate::GithubConfig;
use crate::access::{Person, Role};

pub struct Login {
    web_url: String,
    web: Octocrab,
    api: Octocrab,
    client_id: String,
    client_secret: Secret,
}

impl Login {
    /// There is none unless the config has the App's client id and secret.
    pub(super) fn new(config: &GithubConfig) -> Result<Option<Self>> {
        let Some((client_id, client_secret)) = config.client_id.clone().zip(config.client_secret.clone()) else {
            return Ok(None);
        };
        let web_url = config.web_url().context("`github.web_url` is not set")?.to_owned();
        let web = builder(&web_url)?.add_header(ACCEPT, "application/json".to_owned()).build()?;
        Ok(Some(Self { web, api: builder(&config.api_url)?.build()?, web_url, client_id, client_secret }))
    }

    /// Where to send a person. The code that they bring back is of use only together with `verifier`.
    pub fn address(&self, callback: &str, state: &str, verifier: &Secret) -> String {
        let challenge = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(verifier.expose()));
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.extend_pairs([("client_id", &*self.client_id), ("redirect_uri", callback), ("state", state)]);
        query.extend_pairs([("code_challenge", &*challenge), ("code_challenge_method", "S256")]);
        format!("{}/login/oauth/authorize?{}", self.web_url, query.finish())
    }

    /// The person, or why GitHub refused. Their token serves for this one question, and is dropped.
    pub async fn identify(
        &self,
        code: &Secret,
        verifier: &str,
        callback: &str,
    ) -> Result<Result<Person, String>, GithubError> {
        let token = match self.trade(code.expose(), verifier, callback).await? {
            Trade::Granted { access_token } => access_token,
            Trade::Refused { error } if error == BAD_CLIENT => {
                return Ok(Err("GitHub does not accept the server's `github.client_secret`".to_owned()));
            }
            Trade::Refused { error } => return Ok(Err(format!("GitHub refused the login with {error}; try again"))),
        };
        let client = self.api.user_access_token(token.expose().to_owned());
        let client = client.map_err(|error| GithubError::from_octocrab("GET /user".to_owned(), error))?;
        call(&client, Method::GET, "/user", None).await.map(Ok)
    }

    /// GitHub looks at the client before the code, so a code that is none tells.
    pub async fn is_secret_accepted(&self, callback: &str) -> Result<bool, GithubError> {
        let answer = self.trade("none", Secret::random().expose(), callback).await?;
        Ok(!matches!(answer, Trade::Refused { error } if error == BAD_CLIENT))
    }

    async fn trade(&self, code: &str, verifier: &str, callback: &str) -> Result<Trade, GithubError> {
        let body = json!({
            "client_id": self.client_id,
            "client_secret": self.client_secret,
            "code": code,
            "code_verifier": verifier,
            "redirect_uri": callback,
        });
        call(&self.web, Method::POST, "/login/oauth/access_token", Some(body)).await
    }
}

const BAD_CLIENT: &str = "incorrect_client_credentials";

/// A refusal comes with the status 200 too.
#[derive(Deserialize)]
#[serde(untagged)]
enum Trade {
    Granted { access_token: Secret },
    Refused { error: String },
}

impl Site {
    pub async fn permission_of(&self, person: &Person) -> Result<Role, GithubError> {
        #[derive(Deserialize)]
        struct Answer {
            permission: String,
            user: Option<Person>,
        }
        let login: String = form_urlencoded::byte_serialize(person.login.as_bytes()).collect();
        let path = format!("/repos/{}/collaborators/{login}/permission", self.repository);
        let answer: Answer = match self.call(Method::GET, &path, None).await {
            Err(GithubError::Refused { status: StatusCode::NOT_FOUND | StatusCode::FORBIDDEN, .. }) => {
                return Ok(Role::Anonymous);
            }
            answer => answer?,
        };
        Ok(match &*answer.permission {
            // They have renamed their account, and someone else has taken the login.
            _ if answer.user.is_some_and(|user| user.id != person.id) => Role::Anonymous,
            "admin" | "write" => Role::Writer,
            "read" => Role::Reader,
            _ => Role::Anonymous,
        })
    }
}

//! The OIDC tokens of Actions' jobs, at the addresses that Enterprise Server has for them.

use axum::extract::Query;
use axum::http::{HeaderMap, StatusCode, header};
use axum::routing::get;
use axum::{Extension, Json, Router};
use jsonwebtoken::jwk::{Jwk, JwkSet};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::github::now;
use crate::{FakeGithub, WorkflowRun};

const ISSUER: &str = "/_services/token";
const KEY_ID: &str = "stand-in";
const LIFE_SECONDS: i64 = 300;

pub(crate) fn routes() -> Router {
    Router::new()
        .route(&format!("{ISSUER}/.well-known/jwks"), get(keys))
        .route(&format!("{ISSUER}/request"), get(issue))
}

impl FakeGithub {
    /// A second key would only be slow to make.
    fn identity_key(&self) -> anyhow::Result<EncodingKey> {
        Ok(EncodingKey::from_rsa_pem(self.app().private_key_pem.as_bytes())?)
    }

    pub fn sign_identity(&self, claims: &Value) -> anyhow::Result<String> {
        let header = Header { kid: Some(KEY_ID.to_owned()), ..Header::new(Algorithm::RS256) };
        Ok(jsonwebtoken::encode(&header, claims, &self.identity_key()?)?)
    }
}

impl WorkflowRun {
    pub fn identity_claims(&self, audience: &str) -> Value {
        let (repository, time) = (&self.repository, now().as_second());
        let (name, issuer) = (repository.full_name(), format!("{}{ISSUER}", repository.github.shared.url));
        self.read(|run| {
            json!({
                "iss": issuer, "aud": audience, "iat": time, "nbf": time, "exp": time + LIFE_SECONDS,
                "repository": name, "repository_id": run.repository.to_string(), "run_id": run.id.to_string(),
                "run_attempt": run.attempt.to_string(), "event_name": run.event,
                "sha": run.checkout.0, "ref": run.checkout.1, "base_ref": run.base_branch,
            })
        })
    }

    /// The variables with which a job asks for its token. A fork's gets none.
    pub fn identity_variables(&self) -> Vec<(String, String)> {
        let github = &self.repository.github;
        if self.read(|run| run.head_owner.id) != self.repository.hosted.owner.id {
            return Vec::new();
        }
        let bearer = hex::encode(rand::random::<[u8; 20]>());
        let claims = self.identity_claims("");
        github.state().identities.insert(format!("Bearer {bearer}"), claims);
        let url = format!("{}{ISSUER}/request?api-version=2.0", github.shared.url);
        vec![("ACTIONS_ID_TOKEN_REQUEST_URL".into(), url), ("ACTIONS_ID_TOKEN_REQUEST_TOKEN".into(), bearer)]
    }
}

async fn keys(Extension(github): Extension<FakeGithub>) -> Result<Json<JwkSet>, StatusCode> {
    let key = github.identity_key().ok().and_then(|key| Jwk::from_encoding_key(&key, Algorithm::RS256).ok());
    let mut key = key.ok_or(StatusCode::INTERNAL_SERVER_ERROR)?;
    key.common.key_id = Some(KEY_ID.to_owned());
    Ok(Json(JwkSet { keys: vec![key] }))
}

#[derive(Deserialize)]
struct Wanted {
    audience: String,
}

async fn issue(
    Extension(github): Extension<FakeGithub>,
    headers: HeaderMap,
    Query(wanted): Query<Wanted>,
) -> Result<Json<Value>, StatusCode> {
    let bearer = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let mut claims = github.state().identities.get(bearer).cloned().ok_or(StatusCode::UNAUTHORIZED)?;
    claims["aud"] = wanted.audience.into();
    Ok(Json(json!({ "value": github.sign_identity(&claims).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)? })))
}

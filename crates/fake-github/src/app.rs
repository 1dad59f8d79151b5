//! The one GitHub App: its key, its JWTs and its installation tokens.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use rsa::RsaPrivateKey;
use rsa::pkcs1::{EncodeRsaPrivateKey, EncodeRsaPublicKey, LineEnding};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::accounts::{Account, AccountKind};
use crate::{FakeGithub, Repository};

pub(crate) const APP_ID: u64 = 4242;
pub(crate) const APP_SLUG: &str = "lockstep";
const LONGEST_JWT_SECONDS: i64 = 600;

#[derive(Clone, Debug)]
pub struct App {
    pub id: u64,
    pub private_key_pem: String,
    pub webhook_secret: String,
    pub client_id: String,
    pub client_secret: String,
}

pub(crate) struct AppKey {
    pub app: App,
    public: DecodingKey,
}

impl AppKey {
    /// A key is slow to make, so a process makes one.
    pub async fn shared() -> Result<&'static Self> {
        static KEY: OnceCell<AppKey> = OnceCell::const_new();
        KEY.get_or_try_init(|| async { tokio::task::spawn_blocking(Self::generate).await? }).await
    }

    fn generate() -> Result<Self> {
        let key = RsaPrivateKey::new(&mut rsa::rand_core::OsRng, 2048)?;
        let private_key_pem = key.to_pkcs1_pem(LineEnding::LF)?.to_string();
        let [webhook_secret, client_secret] = [(); 2].map(|()| hex::encode(rand::random::<[u8; 20]>()));
        Ok(Self {
            app: App { id: APP_ID, private_key_pem, webhook_secret, client_id: format!("Iv1.{APP_ID}"), client_secret },
            public: DecodingKey::from_rsa_der(key.to_public_key().to_pkcs1_der()?.as_bytes()),
        })
    }

    pub fn verify(&self, jwt: &str) -> Result<()> {
        #[derive(Clone, Deserialize)]
        struct Claims {
            iss: Value,
            iat: i64,
            exp: i64,
        }
        let mut signature_only = Validation::new(Algorithm::RS256);
        signature_only.validate_exp = false;
        let Claims { iss, iat, exp } = jsonwebtoken::decode(jwt, &self.public, &signature_only)
            .context("A JSON web token could not be decoded")?
            .claims;
        let now = Timestamp::now().as_second();
        ensure!(iss == APP_ID || iss.as_str() == Some(&APP_ID.to_string()), "The claim 'iss' is not the App's id");
        ensure!(iat <= now, "The claim 'iat' is in the future");
        ensure!(exp > now, "The claim 'exp' is in the past");
        ensure!(exp <= now + LONGEST_JWT_SECONDS, "The claim 'exp' is more than 10 minutes ahead");
        Ok(())
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Access {
    Read,
    Write,
}

pub(crate) type Permissions = BTreeMap<String, Access>;

pub(crate) fn app_permissions() -> Permissions {
    let read = ["actions", "contents", "members", "merge_queues", "metadata"].map(|name| (name.into(), Access::Read));
    let write = ["checks", "issues", "pull_requests"].map(|name| (name.into(), Access::Write));
    read.into_iter().chain(write).collect()
}

pub(crate) fn bot() -> Account {
    Account { id: APP_ID + 1, login: format!("{APP_SLUG}[bot]"), kind: AccountKind::Bot }
}

/// What an installation token may do.
#[derive(Clone)]
pub(crate) struct Grant {
    /// Each organisation has one installation, which shares its id.
    pub installation: u64,
    /// `None` is all of the installation's.
    pub repositories: Option<Vec<u64>>,
    pub permissions: Permissions,
    pub expires_at: Timestamp,
}

impl Grant {
    pub fn covers(&self, repository: &Repository) -> bool {
        repository.installation_id() == self.installation
            && self.repositories.as_ref().is_none_or(|ids| ids.contains(&repository.id()))
    }

    pub fn allows(&self, permission: &str, access: Access) -> bool {
        self.permissions.get(permission) >= Some(&access)
    }
}

impl FakeGithub {
    /// Ends every installation token given out so far, ahead of its stated time.
    pub fn expire_tokens(&self) {
        self.state().tokens.clear();
    }

    /// What a token may do, as `permission: access`. There is nothing for one that has ended.
    pub fn permissions_of(&self, token: &str) -> Option<Vec<String>> {
        let describe = |(name, access)| format!("{name}: {}", if access == Access::Write { "write" } else { "read" });
        Some(self.grant(token)?.permissions.into_iter().map(describe).collect())
    }

    pub(crate) fn issue_token(&self, grant: Grant) -> String {
        // The length and the dots of `ghs_<app id>_<JWT>`, which is opaque to clients.
        let parts = [(); 3].map(|()| BASE64_URL_SAFE_NO_PAD.encode(rand::random::<[u8; 128]>()));
        let token = format!("ghs_{APP_ID}_{}", parts.join("."));
        self.state().tokens.insert(token.clone(), grant);
        token
    }

    pub(crate) fn grant(&self, token: &str) -> Option<Grant> {
        self.state().tokens.get(token).filter(|grant| grant.expires_at > Timestamp::now()).cloned()
    }
}

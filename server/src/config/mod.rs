//! The server's settings.

mod bounds;
mod validation;

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;

use lockstep_protocol::Secret;
use serde::Deserialize;

pub use bounds::{Limits, Timing};

use crate::access::is_same_secret;
use crate::{Policy, Retention, SecretScope, StoreConfig, Team};

pub(crate) const PUBLIC_API: &str = "https://api.github.com";
pub const PUBLIC_WEB: &str = "https://github.com";
const PUBLIC_ISSUER: &str = "https://token.actions.githubusercontent.com";
/// Where Enterprise Server has its API, below its web address.
pub(crate) const ENTERPRISE_API: &str = "/api/v3";

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    #[serde(default = "default_listen")]
    pub listen: SocketAddr,
    /// Where people reach the server. Links in checks start with it.
    pub public_url: Option<String>,
    pub tls: Option<Tls>,
    /// Holds the git mirrors and, unless they are elsewhere, the store and the database. Each server has its own.
    pub data: PathBuf,
    /// A `postgres://` URL.
    pub database: Option<Secret>,
    #[serde(default)]
    pub store: StoreConfig,
    pub github: Option<GithubConfig>,
    #[serde(default)]
    pub pools: BTreeMap<String, Pool>,
    /// The first that matches a repository and branch applies. Where none does, nothing runs.
    #[serde(default)]
    pub policy: Vec<Policy>,
    #[serde(default)]
    pub secrets: BTreeMap<String, SecretScope>,
    #[serde(default)]
    pub timing: Timing,
    #[serde(default)]
    pub limits: Limits,
    #[serde(default)]
    pub retention: Retention,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GithubConfig {
    #[serde(default = "default_api_url")]
    pub api_url: String,
    /// Where people log in. It follows from `api_url` on github.com and on Enterprise Server.
    pub web_url: Option<String>,
    /// Who issues the OIDC tokens of Actions' jobs. It follows from `web_url` likewise.
    pub oidc_issuer: Option<String>,
    pub app_id: u64,
    pub private_key_file: PathBuf,
    pub webhook_secret: Secret,
    /// With both of these, people can log in.
    pub client_id: Option<String>,
    pub client_secret: Option<Secret>,
}

/// Both are PEM files.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    /// The server's own certificate, and then those of its chain.
    pub certificate_file: PathBuf,
    pub key_file: PathBuf,
}

impl GithubConfig {
    pub(crate) fn oidc_issuer(&self) -> Option<String> {
        let usual = |web| if web == PUBLIC_WEB { PUBLIC_ISSUER.to_owned() } else { format!("{web}/_services/token") };
        self.oidc_issuer.as_deref().map(|url| url.trim_end_matches('/').to_owned()).or(self.web_url().map(usual))
    }

    pub(crate) fn web_url(&self) -> Option<&str> {
        let api = self.api_url.trim_end_matches('/');
        let implied = if api == PUBLIC_API { Some(PUBLIC_WEB) } else { api.strip_suffix(ENTERPRISE_API) };
        self.web_url.as_deref().map(|url| url.trim_end_matches('/')).or(implied)
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pool {
    /// A job runs here if the pool has all of its `runs-on` labels. `*` stands for every label.
    pub labels: Vec<String>,
    pub token: Secret,
    /// Whether each worker keeps a directory for this pool from job to job.
    #[serde(default)]
    pub persistent: bool,
    /// Whether it runs the commits of outsiders, once those are approved.
    #[serde(default)]
    pub outsiders: bool,
    /// Who may pause and drain it. Without it, those who are gatekeepers of every repository.
    pub operators: Option<Team>,
}

fn default_listen() -> SocketAddr {
    (Ipv4Addr::LOCALHOST, 8080).into()
}

fn default_api_url() -> String {
    PUBLIC_API.to_owned()
}

impl Pool {
    fn offers(&self, label: &str) -> bool {
        // Workflows written for GitHub's runners carry `self-hosted`, which every pool is.
        label.eq_ignore_ascii_case("self-hosted")
            || self.labels.iter().any(|own| own == "*" || own.eq_ignore_ascii_case(label))
    }
}

impl Config {
    /// A server on a free loopback port, with no pools, no policy and no GitHub.
    pub fn on_loopback(data: PathBuf) -> Self {
        Self {
            listen: (Ipv4Addr::LOCALHOST, 0).into(),
            public_url: None,
            data,
            database: None,
            tls: None,
            store: StoreConfig::default(),
            github: None,
            pools: BTreeMap::new(),
            policy: Vec::new(),
            secrets: BTreeMap::new(),
            timing: Timing::default(),
            limits: Limits::default(),
            retention: Retention::default(),
        }
    }

    pub(crate) fn policy_for(&self, repository: &str, branch: &str) -> Option<&Policy> {
        self.policy.iter().find(|policy| policy.covers(repository) && policy.covers_branch(branch))
    }

    pub(crate) fn follows_actions(&self, repository: &str) -> bool {
        self.policy.iter().any(|policy| policy.covers(repository) && policy.actions.is_on())
    }

    pub(crate) fn pools_for(&self, labels: &[String]) -> Vec<&str> {
        let fitting = self.pools.iter().filter(|(_, pool)| labels.iter().all(|label| pool.offers(label)));
        fitting.map(|(name, _)| name.as_str()).collect()
    }

    pub(crate) fn pool_of(&self, token: &str) -> Option<&str> {
        self.pools.iter().find(|(_, pool)| is_same_secret(pool.token.expose(), token)).map(|(name, _)| name.as_str())
    }
}

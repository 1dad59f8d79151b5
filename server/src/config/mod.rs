//! The server's settings.

mod validation;

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use lockstep_protocol::Secret;
use serde::Deserialize;

use crate::access::is_same_secret;
use crate::{Policy, Retention, SecretScope, Team};

pub(crate) const PUBLIC_API: &str = "https://api.github.com";
pub const PUBLIC_WEB: &str = "https://github.com";
/// Where Enterprise Server has its API, below its web address.
pub(crate) const ENTERPRISE_API: &str = "/api/v3";

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    #[serde(default = "default_listen")]
    pub listen: SocketAddr,
    /// Where people reach the server. Links in checks start with it.
    pub public_url: Option<String>,
    /// Holds the store, the git mirrors and, without `database`, the SQLite file.
    pub data: PathBuf,
    /// A `postgres://` URL.
    pub database: Option<Secret>,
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
    pub app_id: u64,
    pub private_key_file: PathBuf,
    pub webhook_secret: Secret,
    /// With both of these, people can log in.
    pub client_id: Option<String>,
    pub client_secret: Option<Secret>,
}

impl GithubConfig {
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

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Timing {
    /// How long a worker may be silent before its job goes to another.
    #[serde(with = "humantime_serde")]
    pub lease: Duration,
    /// How long a job waits for a worker before it fails.
    #[serde(with = "humantime_serde")]
    pub queue_timeout: Duration,
    /// The pause between two writes to GitHub for one installation.
    #[serde(with = "humantime_serde")]
    pub write_interval: Duration,
    /// The pause after a first failure. It doubles up to `last_retry`.
    #[serde(with = "humantime_serde")]
    pub first_retry: Duration,
    #[serde(with = "humantime_serde")]
    pub last_retry: Duration,
    /// How often background work is looked for, in case a wake-up was missed.
    #[serde(with = "humantime_serde")]
    pub sweep: Duration,
    /// How often the space of expired toolchains, artifacts and caches is freed.
    #[serde(with = "humantime_serde")]
    pub collect: Duration,
    /// How often missed webhooks are asked for, and runs compared with the open pull requests.
    #[serde(with = "humantime_serde")]
    pub reconcile: Duration,
    /// For this long after a push, an approval has to name its commit: its writer may have read the one before.
    #[serde(with = "humantime_serde")]
    pub reading: Duration,
    /// How long a login lasts.
    #[serde(with = "humantime_serde")]
    pub session: Duration,
    /// How long GitHub's word on a person's rights is relied on.
    #[serde(with = "humantime_serde")]
    pub rights: Duration,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    /// How many workers a job may lose before it fails, so that one job can't take down a whole pool.
    pub attempts: i64,
    pub log_size: ByteSize,
}

fn default_listen() -> SocketAddr {
    (Ipv4Addr::LOCALHOST, 8080).into()
}

fn default_api_url() -> String {
    PUBLIC_API.to_owned()
}

impl Default for Timing {
    fn default() -> Self {
        Self {
            lease: Duration::from_secs(60),
            queue_timeout: Duration::from_hours(24),
            write_interval: Duration::from_secs(1),
            first_retry: Duration::from_secs(1),
            last_retry: Duration::from_mins(5),
            sweep: Duration::from_secs(5),
            collect: Duration::from_hours(1),
            reconcile: Duration::from_mins(10),
            reading: Duration::from_hours(1),
            session: Duration::from_hours(7 * 24),
            rights: Duration::from_mins(1),
        }
    }
}

impl Timing {
    pub(crate) fn retry_pause(&self, earlier_tries: i64) -> Duration {
        self.first_retry.saturating_mul(1 << earlier_tries.clamp(0, 30)).min(self.last_retry)
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self { attempts: 3, log_size: ByteSize::gib(1) }
    }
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

    pub(crate) fn pools_for(&self, labels: &[String]) -> Vec<&str> {
        let fitting = self.pools.iter().filter(|(_, pool)| labels.iter().all(|label| pool.offers(label)));
        fitting.map(|(name, _)| name.as_str()).collect()
    }

    pub(crate) fn pool_of(&self, token: &str) -> Option<&str> {
        self.pools.iter().find(|(_, pool)| is_same_secret(pool.token.expose(), token)).map(|(name, _)| name.as_str())
    }
}

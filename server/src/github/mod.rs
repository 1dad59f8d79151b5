//! Calls to GitHub as an App. octocrab signs in and carries them; retries are the inbox's and the outbox's job,
//! since only they know whether a call is safe to repeat.

mod actions;
mod app;
mod calls;
pub mod events;
mod login;
mod pull;
mod setup;
mod tokens;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use axum::http::{HeaderMap, Method, Request, StatusCode};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use lockstep_protocol::{Secret, WrongSetting};
use octocrab::{DefaultOctocrabBuilderConfig, NoAuth, NoSvc, NotLayerReady, Octocrab, OctocrabBuilder};
use secrecy::ExposeSecret;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use actions::{Artifact, TooLarge, WorkflowJob, WorkflowRun, WorkflowStep, signing_keys};
pub use app::Installation;
pub use calls::{Annotation, Button, Check, Membership, PostedCheck};
pub use login::Login;
pub use setup::{App, Grants, convert_manifest};

use crate::GithubConfig;
use crate::repositories::Repository;

const PAGE: usize = 100;
/// The last of this many parts of the rate limit is kept for what can stop or free a merge.
const RESERVE: i64 = 5;
const TIMEOUT: Duration = Duration::from_secs(30);
/// What GitHub asks for when it throttles without saying for how long.
const DEFAULT_THROTTLE: Duration = Duration::from_secs(60);

#[derive(Debug, thiserror::Error)]
pub enum GithubError {
    #[error("GitHub's rate limit is reached for the next {0:?}")]
    Throttled(Duration),
    #[error("GitHub refused {call} with {status}: {message}")]
    Refused { call: String, status: StatusCode, message: String },
    /// The call may or may not have taken effect.
    #[error("GitHub did not answer {call}: {cause}")]
    Unavailable { call: String, cause: String },
}

impl GithubError {
    pub fn of(error: &anyhow::Error) -> Option<&Self> {
        error.downcast_ref()
    }

    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Refused { status: StatusCode::NOT_FOUND, .. })
    }

    fn from_status(call: String, status: StatusCode, headers: &HeaderMap, message: String) -> Self {
        let number = |name: &str| headers.get(name)?.to_str().ok()?.parse::<u64>().ok();
        if matches!(status, StatusCode::FORBIDDEN | StatusCode::TOO_MANY_REQUESTS) {
            let reset = number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0));
            let until_reset = reset.map(|reset| reset.saturating_sub(Timestamp::now().as_second().unsigned_abs()) + 1);
            if let Some(seconds) = number("retry-after").or(until_reset) {
                return Self::Throttled(Duration::from_secs(seconds));
            }
            // A secondary limit may show only in the text.
            if status == StatusCode::TOO_MANY_REQUESTS || message.to_lowercase().contains("rate limit") {
                return Self::Throttled(DEFAULT_THROTTLE);
            }
        }
        if status.is_client_error() {
            Self::Refused { call, status, message }
        } else {
            Self::Unavailable { call, cause: format!("{status} {message}") }
        }
    }

    fn from_octocrab(call: String, error: octocrab::Error) -> Self {
        match error {
            octocrab::Error::GitHub { source, .. } => {
                let call = format!("a token for {call}");
                Self::from_status(call, source.status_code, &HeaderMap::new(), source.message)
            }
            // octocrab's own text carries a backtrace.
            other => Self::Unavailable { call, cause: anyhow::Error::new(other).root_cause().to_string() },
        }
    }
}

pub struct Github {
    app: Octocrab,
    pub login: Option<Login>,
    /// Each client caches its installation's token.
    installations: Mutex<HashMap<i64, Octocrab>>,
    budgets: Mutex<HashMap<i64, Budget>>,
}

impl Github {
    pub fn new(config: &GithubConfig) -> Result<Self> {
        let file = config.private_key_file.display();
        let wrong = |problem: String| WrongSetting::new("github.private_key_file", problem);
        let key = std::fs::read(&config.private_key_file)
            .map_err(|error| wrong(format!("cannot read the App's private key {file}: {error}")))?;
        let builder = builder(&config.api_url)?
            .app_from_rsa_pem(config.app_id.into(), key)
            .map_err(|_| wrong(format!("{file} is not an RSA key in PEM form; use the App's .pem file")))?;
        let app = builder.build().context("cannot set up the GitHub client")?;
        Ok(Self { app, login: Login::new(config)?, installations: Mutex::default(), budgets: Mutex::default() })
    }

    /// The App's view of one repository.
    pub fn at(&self, repository: &Repository) -> Result<Site> {
        let id = repository.installation.with_context(|| format!("{} is not on GitHub", repository.name))?;
        let budget = self.budgets.lock().unwrap_or_else(PoisonError::into_inner).entry(id).or_default().clone();
        Ok(Site { client: self.client_of(id)?, repository: repository.name.clone(), budget })
    }

    fn client_of(&self, id: i64) -> Result<Octocrab> {
        let mut installations = self.installations.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(match installations.get(&id) {
            Some(client) => client.clone(),
            None => installations.entry(id).or_insert(self.app.installation(id.unsigned_abs().into())?).clone(),
        })
    }
}

/// While little is left of an installation's hourly calls, when they are renewed.
type Budget = Arc<Mutex<Option<Timestamp>>>;

fn builder(url: &str) -> Result<OctocrabBuilder<NoSvc, DefaultOctocrabBuilderConfig, NoAuth, NotLayerReady>> {
    let builder = Octocrab::builder().set_connect_timeout(Some(TIMEOUT));
    let builder = builder.set_read_timeout(Some(TIMEOUT)).set_write_timeout(Some(TIMEOUT));
    builder.base_uri(url).map_err(|_| anyhow::anyhow!("{url:?} is not a URL"))
}

fn escape(part: &str) -> String {
    form_urlencoded::byte_serialize(part.as_bytes()).collect()
}

pub struct Site {
    client: Octocrab,
    repository: String,
    budget: Budget,
}

impl Site {
    /// The header with which git may fetch from the repository.
    pub async fn git_header(&self) -> Result<Secret, GithubError> {
        let token = self.client.installation_token().await;
        let token = token.map_err(|error| GithubError::from_octocrab("git fetch".to_owned(), error))?;
        let credentials = BASE64_STANDARD.encode(format!("x-access-token:{}", token.expose_secret()));
        Ok(format!("Authorization: Basic {credentials}").into())
    }

    async fn call<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Option<Value>,
    ) -> Result<T, GithubError> {
        let (answer, headers) = exchange(&self.client, method, path, body).await?;
        let number = |name: &str| headers.get(name)?.to_str().ok()?.parse::<i64>().ok();
        let is_short = number("x-ratelimit-remaining")
            .zip(number("x-ratelimit-limit"))
            .is_some_and(|(left, all)| left < all / RESERVE);
        let renewal =
            number("x-ratelimit-reset").filter(|_| is_short).and_then(|time| Timestamp::from_second(time).ok());
        *self.budget.lock().unwrap_or_else(PoisonError::into_inner) = renewal;
        Ok(answer)
    }

    /// If what is left of the rate limit has to be saved for the gates, until when.
    pub fn is_short_until(&self) -> Option<Timestamp> {
        self.budget.lock().unwrap_or_else(PoisonError::into_inner).filter(|renewal| *renewal > Timestamp::now())
    }
}

async fn call<T: DeserializeOwned>(
    client: &Octocrab,
    method: Method,
    path: &str,
    body: Option<Value>,
) -> Result<T, GithubError> {
    Ok(exchange(client, method, path, body).await?.0)
}

/// All the pages of a list. `path` ends in `?` or in a query.
async fn list<Page: DeserializeOwned, Item>(
    client: &Octocrab,
    path: &str,
    items: impl Fn(Page) -> Vec<Item>,
) -> Result<Vec<Item>, GithubError> {
    let (mut all, joint) = (Vec::new(), if path.ends_with('?') { "" } else { "&" });
    for page in 1.. {
        all.extend(items(call(client, Method::GET, &format!("{path}{joint}per_page={PAGE}&page={page}"), None).await?));
        if all.len() < page * PAGE {
            break;
        }
    }
    Ok(all)
}

async fn exchange<T: DeserializeOwned>(
    client: &Octocrab,
    method: Method,
    path: &str,
    body: Option<Value>,
) -> Result<(T, HeaderMap), GithubError> {
    let call = || format!("{method} {path}");
    let failed = |error| GithubError::from_octocrab(call(), error);
    let request = Request::builder().method(method.clone()).uri(path);
    let request = client.build_request(request, body.as_ref()).map_err(failed)?;
    let response = client.execute(request).await.map_err(failed)?;
    let (status, headers) = (response.status(), response.headers().clone());
    let text = client.body_to_string(response).await.map_err(failed)?;
    if !status.is_success() {
        return Err(GithubError::from_status(call(), status, &headers, text.chars().take(500).collect()));
    }
    let answer = serde_json::from_str(if status == StatusCode::NO_CONTENT { "null" } else { &text });
    Ok((answer.map_err(|error| GithubError::Unavailable { call: call(), cause: error.to_string() })?, headers))
}

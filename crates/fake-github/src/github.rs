//! The server, and the state that all of its handles share.

use std::collections::{BTreeMap, HashMap};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use anyhow::{Context, Result};
use axum::extract::Request;
use axum::http::StatusCode;
use axum::serve::ListenerExt;
use axum::{Router, middleware};
use jiff::Timestamp;
use tokio::net::TcpListener;
use tokio::sync::{Notify, Semaphore};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::accounts::{Account, Team};
use crate::app::{AppKey, Grant};
use crate::faults::Faults;
use crate::limits::Meters;
use crate::pull::PullRecord;
use crate::repository::Hosted;
use crate::webhooks::{self, Deliveries};
use crate::{App, Call, CheckRun, Limits, git, pages, rest};

const API_ROOT: &str = "/api/v3";

pub struct Options {
    /// Where the bare repositories are kept.
    pub directory: PathBuf,
    pub listen: SocketAddr,
    pub limits: Limits,
    /// Checks all REST traffic and webhooks against GitHub's schemas; see [`FakeGithub::violations`].
    #[cfg(feature = "schemas")]
    pub validate: bool,
}

impl Options {
    /// A free port on loopback, GitHub's limits, and no validation.
    pub fn new(directory: impl Into<PathBuf>) -> Self {
        Self {
            directory: directory.into(),
            listen: (Ipv4Addr::LOCALHOST, 0).into(),
            limits: Limits::default(),
            #[cfg(feature = "schemas")]
            validate: false,
        }
    }
}

/// A running stand-in. It stops when its last handle drops, counting those of repositories and pull requests.
#[derive(Clone)]
pub struct FakeGithub {
    pub(crate) shared: Arc<Shared>,
}

pub(crate) struct Shared {
    pub url: String,
    pub directory: PathBuf,
    pub limits: Limits,
    pub key: &'static AppKey,
    pub client: reqwest::Client,
    pub concurrent_calls: Semaphore,
    #[cfg(feature = "schemas")]
    pub schemas: Option<&'static crate::schemas::Schemas>,
    state: Mutex<State>,
    changed: Notify,
    _stop: DropGuard,
}

/// Names are keyed in lower case, since GitHub ignores their case.
#[derive(Default)]
pub(crate) struct State {
    pub accounts: BTreeMap<String, Account>,
    /// Each repository's id with that of an account that may write to it.
    pub writers: std::collections::HashSet<(u64, u64)>,
    pub teams: HashMap<(String, String), Team>,
    pub repositories: HashMap<String, Arc<Hosted>>,
    pub pulls: Vec<PullRecord>,
    pub check_runs: Vec<CheckRun>,
    pub workflow_runs: Vec<crate::actions::RunRecord>,
    /// The claims that each job's `Authorization` gets it.
    pub identities: HashMap<String, serde_json::Value>,
    /// Downloads that a redirect has promised.
    pub blobs: HashMap<String, Vec<u8>>,
    pub tokens: HashMap<String, Grant>,
    /// Installations, by their ids.
    pub suspended: std::collections::HashSet<u64>,
    pub uninstalled: std::collections::HashSet<u64>,
    pub logins: crate::login::Logins,
    pub registration: crate::registration::Registration,
    pub requirements: Vec<crate::protection::Requirement>,
    pub meters: Meters,
    pub faults: Faults,
    pub deliveries: Deliveries,
    pub calls: Vec<Call>,
    pub violations: Vec<String>,
    pub last_commit_time: i64,
    ids_taken: u64,
}

impl State {
    /// Like GitHub's, ids don't fit in 32 bits.
    pub fn next_id(&mut self) -> u64 {
        self.ids_taken += 1;
        5_000_000_000 + self.ids_taken
    }
}

impl FakeGithub {
    pub async fn start(options: Options) -> Result<Self> {
        #[cfg(feature = "schemas")]
        let schemas = match options.validate {
            true => Some(tokio::task::spawn_blocking(crate::schemas::Schemas::published).await??),
            false => None,
        };
        let key = AppKey::shared().await?;
        let listener = TcpListener::bind(options.listen)
            .await
            .with_context(|| format!("the GitHub stand-in cannot listen on {}", options.listen))?;
        let stop = CancellationToken::new();
        let shared = Arc::new(Shared {
            url: format!("http://{}", listener.local_addr()?),
            directory: std::path::absolute(options.directory)?,
            concurrent_calls: Semaphore::new(options.limits.concurrent_calls.into()),
            limits: options.limits,
            key,
            client: webhooks::client()?,
            #[cfg(feature = "schemas")]
            schemas,
            state: Mutex::default(),
            changed: Notify::new(),
            _stop: stop.clone().drop_guard(),
        });
        let routes = Router::new()
            .nest(API_ROOT, rest::routes())
            .merge(git::http::routes())
            .merge(pages::routes())
            .merge(crate::identity::routes())
            .route("/_blobs/{ticket}", axum::routing::get(rest::blob))
            .merge(crate::login::routes())
            .merge(crate::registration::routes())
            .layer(middleware::map_request_with_state(Arc::downgrade(&shared), lend_handle));
        // This fails only for a connection that is already gone.
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        tokio::spawn(axum::serve(listener, routes).with_graceful_shutdown(stop.cancelled_owned()).into_future());
        Ok(Self { shared })
    }

    pub fn api_url(&self) -> String {
        format!("{}{API_ROOT}", self.shared.url)
    }

    pub fn app(&self) -> App {
        self.shared.key.app.clone()
    }

    /// Every REST call answered so far, oldest first.
    pub fn calls(&self) -> Vec<Call> {
        self.state().calls.clone()
    }

    /// Where the traffic so far broke GitHub's schemas. Empty unless validation is on.
    pub fn violations(&self) -> Vec<String> {
        self.state().violations.clone()
    }

    /// For changes that anyone may wait for, use [`Self::update`].
    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.shared.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.state());
        self.shared.changed.notify_waiters();
        result
    }

    /// Asks `find` now, and again after each update, until it has an answer.
    pub(crate) async fn wait_for<T>(&self, mut find: impl FnMut() -> Option<T>) -> T {
        loop {
            let changed = self.shared.changed.notified();
            if let Some(found) = find() {
                return found;
            }
            changed.await;
        }
    }
}

/// The server holds a handle only while it answers, or it would keep itself alive.
async fn lend_handle(shared: axum::extract::State<Weak<Shared>>, mut request: Request) -> Result<Request, StatusCode> {
    let shared = shared.upgrade().ok_or(StatusCode::SERVICE_UNAVAILABLE)?;
    request.extensions_mut().insert(FakeGithub { shared });
    Ok(request)
}

/// GitHub's times are whole seconds.
pub(crate) fn now() -> Timestamp {
    Timestamp::constant(Timestamp::now().as_second(), 0)
}

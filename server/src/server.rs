//! Starts the parts of the server, and holds what they share.

use std::fs::DirBuilder;
use std::net::SocketAddr;
use std::os::unix::fs::DirBuilderExt;
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, anyhow};
use axum::serve::ListenerExt;
use lockstep_git::Mirrors;
use lockstep_protocol::{RunId, Sha};
use lockstep_store::Depot;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::access::Rights;
use crate::database::{Database, Topic};
use crate::github::Github;
use crate::planner::{self, RunRequest};
use crate::repositories::{self, Origin, Repository};
use crate::runs::{self, Run};
use crate::{Config, Policy, credentials, history, http, inbox, outbox, queue, trees};

pub(crate) struct Service {
    pub config: Config,
    pub database: Database,
    pub depot: Depot,
    pub mirrors: Mirrors,
    pub public_url: String,
    /// Ends the requests that wait on purpose, so that the server can stop.
    pub stopping: CancellationToken,
    pub rights: Rights,
    github: Option<Github>,
}

impl Service {
    pub fn github(&self) -> Result<&Github> {
        self.github.as_ref().context("the server has no GitHub App; add [github] to its config")
    }

    /// The defaults, with no gatekeepers, stand in if the run's policy has left the config since it began.
    pub fn policy_of(&self, repository: &Repository, run: &Run) -> &Policy {
        self.policy_for(repository, &run.about.branch)
    }

    pub fn policy_for(&self, repository: &Repository, branch: &str) -> &Policy {
        static DEFAULT: LazyLock<Policy> = LazyLock::new(Policy::default);
        self.config.policy_for(&repository.name, branch).unwrap_or(&DEFAULT)
    }

    pub fn run_url(&self, run: RunId) -> String {
        format!("{}/runs/{run}", self.public_url)
    }
}

/// A running server. Everything that it has acknowledged is on disk, so it may be stopped or killed at any time.
pub struct Server {
    service: Arc<Service>,
    address: SocketAddr,
    http: JoinSet<std::io::Result<()>>,
    background: JoinSet<()>,
}

impl Server {
    pub async fn start(config: Config) -> Result<Self> {
        config.validate()?;
        let data = std::path::absolute(&config.data).context("`data` is empty; name a directory")?;
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&data)
            .with_context(|| format!("cannot create the data directory {}; name another", data.display()))?;
        let github = config.github.as_ref().map(Github::new).transpose()?;
        let listener = TcpListener::bind(config.listen)
            .await
            .with_context(|| format!("cannot listen on {}; change `listen`", config.listen))?;
        let address = listener.local_addr()?;
        let public_url = config.public_url.clone().unwrap_or_else(|| format!("http://{address}"));
        let service = Arc::new(Service {
            database: Database::open(config.database.as_ref(), &data).await?,
            depot: Depot::local(&data.join("store"))?,
            mirrors: Mirrors::new(data.join("git")),
            public_url: public_url.trim_end_matches('/').to_owned(),
            stopping: CancellationToken::new(),
            rights: Rights::default(),
            github,
            config,
        });

        let mut background = JoinSet::new();
        background.spawn(inbox::process(service.clone()));
        background.spawn(outbox::deliver(service.clone()));
        background.spawn(queue::usher(service.clone()));
        background.spawn(planner::keep_time(service.clone()));
        background.spawn(credentials::revoke_tokens(service.clone()));
        let chores = futures_util::future::join4(
            history::prune(service.clone()),
            queue::reap(service.clone()),
            trees::collect(service.clone()),
            inbox::recover(service.clone()),
        );
        let chores = service.stopping.clone().run_until_cancelled_owned(chores);
        background.spawn(async { _ = chores.await });
        // Nagle's algorithm would hold each small answer back for 40 ms.
        let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let serve = axum::serve(listener, http::router(service.clone()));
        let mut http = JoinSet::new();
        http.spawn(serve.with_graceful_shutdown(service.stopping.clone().cancelled_owned()).into_future());
        Ok(Self { service, address, http, background })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Plans a run with no webhook. There is none for a push that no workflow asks for.
    pub async fn submit(&self, request: &RunRequest) -> Result<Option<RunId>> {
        planner::plan(&self.service, request).await
    }

    pub async fn cancel(&self, run: RunId, reason: &str) -> Result<()> {
        let mut write = self.service.database.write().await?;
        let run = runs::lock(&mut write, run).await?;
        queue::cancel_run(&mut write, run, reason).await?;
        write.commit().await
    }

    /// Whether a push of that commit has run to its end.
    pub async fn has_tested(&self, origin: &Origin, commit: &Sha) -> Result<bool> {
        let repository = repositories::register(&self.service.database, origin).await?;
        runs::has_finished_push(&mut *self.service.database.read().await?, repository.id, commit).await
    }

    /// Signals whenever a run, a job or a log has changed.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.service.database.subscribe(Topic::Progress)
    }

    /// Returns only if a part of the server has crashed.
    pub async fn failure(&mut self) -> anyhow::Error {
        tokio::select! {
            ended = self.http.join_next() => anyhow!("the HTTP server stopped: {ended:?}"),
            ended = self.background.join_next() => anyhow!("a background task stopped: {ended:?}"),
        }
    }

    /// Lets the requests under way finish, and frees the port and the database.
    pub async fn stop(mut self) -> Result<()> {
        let crashed = self.background.try_join_next();
        self.service.stopping.cancel();
        while self.background.join_next().await.is_some() {}
        let _ = tokio::time::timeout(self.service.config.timing.sweep, self.http.join_next()).await;
        self.http.shutdown().await;
        match crashed {
            Some(ended) => Err(anyhow!("a background task stopped: {ended:?}")),
            None => Ok(()),
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.service.stopping.cancel();
    }
}

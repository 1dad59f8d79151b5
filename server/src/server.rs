//! Starts the parts of the server, and holds what they share.

use std::fs::{DirBuilder, File};
use std::net::SocketAddr;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, anyhow};

use lockstep_git::Mirrors;
use lockstep_protocol::{RunId, Sha};
use lockstep_store::Depot;

use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::access::Rights;
use crate::database::{Database, Topic};
use crate::github::Github;
use crate::http::Listener;
use crate::mirrors::Mirrored;
use crate::planner::{self, RunRequest};
use crate::repositories::{self, Origin, Repository};
use crate::runs::{self, Run};
use crate::{Config, Policy, credentials, history, hosted, http, inbox, lanes, outbox, queue, trees};

pub(crate) struct Service {
    pub config: Config,
    pub database: Database,
    pub depot: Depot,
    pub mirrors: Mirrors,
    pub mirrored: Mirrored,
    pub desks: queue::Desks,
    pub public_url: String,
    /// Ends the requests that wait on purpose, so that the server can stop.
    pub stopping: CancellationToken,
    pub rights: Rights,
    pub keys: hosted::Keys,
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

/// No other process uses it meanwhile.
pub(crate) struct DataDirectory {
    pub path: PathBuf,
    _lock: File,
}

impl DataDirectory {
    pub fn take(config: &Config) -> Result<Self> {
        let path = std::path::absolute(&config.data).context("`data` is empty; name a directory")?;
        let created = DirBuilder::new().recursive(true).mode(0o700).create(&path).and_then(|()| File::open(&path));
        let lock =
            created.with_context(|| format!("cannot create the data directory {}; name another", path.display()))?;
        let in_use =
            || format!("another Lockstep is using {}; stop it, or give this one its own `data`", path.display());
        lock.try_lock().ok().with_context(in_use)?;
        Ok(Self { path, _lock: lock })
    }
}

/// A running server. Everything that it has acknowledged is on disk, so it may be stopped or killed at any time.
pub struct Server {
    service: Arc<Service>,
    address: SocketAddr,
    url: String,
    http: JoinSet<std::io::Result<()>>,
    background: JoinSet<()>,
    _data: DataDirectory,
}

impl Server {
    pub async fn start(config: Config) -> Result<Self> {
        config.validate()?;
        let data = DataDirectory::take(&config)?;
        let github = config.github.as_ref().map(Github::new).transpose()?;
        let listener = Listener::bind(&config)?;
        let (address, url) = (listener.address, listener.url());
        let (database, depot) =
            (Database::open(config.database.as_ref(), &data.path).await?, config.store.open(&data.path)?);
        trees::pair_with_store(&config, &database, &depot).await?;
        let desk = |pool: &String| {
            let (desk, arrivals) = tokio::sync::mpsc::unbounded_channel();
            ((pool.clone(), desk), (pool.clone(), arrivals))
        };
        let (desks, arrivals): (_, Vec<_>) = config.pools.keys().map(desk).unzip();
        let service = Arc::new(Service {
            mirrors: Mirrors::new(data.path.join("git")),
            mirrored: Mirrored::default(),
            public_url: config.public_url.as_ref().unwrap_or(&url).trim_end_matches('/').to_owned(),
            stopping: CancellationToken::new(),
            keys: hosted::Keys::default(),
            rights: Rights::new(database.subscribe(Topic::Rights)),
            database,
            depot,
            desks,
            github,
            config,
        });

        let mut background = JoinSet::new();
        for (pool, arrivals) in arrivals {
            background.spawn(queue::dispatch(service.clone(), pool, arrivals));
        }
        background.spawn(inbox::process(service.clone()));
        background.spawn(outbox::deliver(service.clone()));
        background.spawn(hosted::follow(service.clone()));
        background.spawn(queue::usher(service.clone()));
        background.spawn(planner::keep_time(service.clone()));
        background.spawn(credentials::revoke_tokens(service.clone()));
        let chores = futures_util::future::join4(
            queue::reap(service.clone()),
            lanes::alone(service.clone(), Topic::Pruning, history::prune),
            lanes::alone(service.clone(), Topic::Collection, trees::collect),
            lanes::alone(service.clone(), Topic::Recovery, inbox::recover),
        );
        let chores = service.stopping.clone().run_until_cancelled_owned(chores);
        background.spawn(async { _ = chores.await });

        let mut http = JoinSet::new();
        http.spawn(listener.serve(http::router(service.clone()), service.stopping.clone()));
        Ok(Self { service, address, url, http, background, _data: data })
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn url(&self) -> String {
        self.url.clone()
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

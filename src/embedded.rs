//! A server and its workers inside this process, for `lockstep run` and `lockstep demo`.

use anyhow::{Context, Result, anyhow};
use lockstep_protocol::Client;
use lockstep_server::Server;
use lockstep_worker::{Isolation, NoSandbox, Worker};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

pub struct Embedded {
    server: Server,
    client: Client,
    workers: JoinSet<Result<()>>,
    stop_workers: CancellationToken,
}

impl Embedded {
    /// Each pool gets one worker, made from `template`.
    pub async fn start(config: lockstep_server::Config, template: lockstep_worker::Config) -> Result<Self> {
        let (pools, data) = (config.pools.clone(), config.data.clone());
        let server = Server::start(config).await?;
        let (mut workers, stop_workers) = (JoinSet::new(), CancellationToken::new());
        let mut template = lockstep_worker::Config {
            server: server.url(),
            isolation: Isolation::OwnCode,
            disk_floor: Default::default(),
            ..template
        };
        for (name, pool) in pools {
            (template.data, template.token, template.name) = (data.join("workers").join(&name), pool.token, name);
            let worker = match Worker::start(template.clone()).await {
                Err(error) if error.is::<NoSandbox>() && template.isolation != Isolation::None => {
                    eprintln!(
                        "{error:#}\nGoing on without one: jobs can write to this machine, and paths differ from job to job."
                    );
                    template.isolation = Isolation::None;
                    Worker::start(template.clone()).await
                }
                started => started,
            };
            workers.spawn(worker?.run(stop_workers.clone()));
        }
        Ok(Self { client: Client::new(&server.url())?, server, workers, stop_workers })
    }

    /// Returns only if a worker has stopped. No job would ever end then.
    async fn failure(workers: &mut JoinSet<Result<()>>) -> anyhow::Error {
        match workers.join_next().await {
            Some(Ok(Err(error))) => error,
            ended => anyhow!("a worker stopped: {ended:?}"),
        }
    }

    /// Does `work`, then stops the workers and the server, however it went.
    pub async fn serve<T>(mut self, work: impl AsyncFnOnce(&Server, &Client) -> Result<T>) -> Result<T> {
        let outcome = tokio::select! {
            outcome = work(&self.server, &self.client) => outcome,
            failure = Self::failure(&mut self.workers) => Err(failure),
        };
        self.stop_workers.cancel();
        while let Some(ended) = self.workers.join_next().await {
            ended.context("a worker crashed")??;
        }
        self.server.stop().await?;
        outcome
    }
}

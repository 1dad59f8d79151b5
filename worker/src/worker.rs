//! Sets the machine up for jobs, then claims them.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use lockstep_git::Mirrors;
use lockstep_protocol::{Claim, Client, Secret};
use lockstep_store::{Cache, Owner, Users};
use tokio::sync::OnceCell;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::sandbox::container::Kit;
use crate::sandbox::find_program;
use crate::{Config, Isolation, job};

pub(crate) const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// What all of a worker's jobs share.
pub(crate) struct Machine {
    pub config: Config,
    pub cache: Cache,
    pub mirrors: Mirrors,
    /// The account that jobs run as, where it is not the worker's own.
    pub account: Option<Owner>,
    /// The variables that a job starts from.
    pub variables: BTreeMap<String, String>,
    pub jobs_directory: PathBuf,
    /// Whether a sandbox can have overlays, which takes bubblewrap 0.11 and Linux 5.11.
    pub has_overlays: bool,
    kit: OnceCell<Kit>,
}

impl Machine {
    pub async fn kit(&self) -> Result<&Kit> {
        let kit = self.kit.get_or_try_init(|| Kit::assemble(self.config.data.join("kit"))).await;
        kit.context("cannot prepare the worker's program for containers")
    }
}

pub struct Worker {
    machine: Arc<Machine>,
    client: Client,
}

/// The context of the error with which [`Worker::start`] reports that no sandbox can be made here.
#[derive(Debug)]
pub struct NoSandbox;

impl std::fmt::Display for NoSandbox {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("cannot start a sandbox")
    }
}

impl Worker {
    /// Prepares the data directory, and proves that a sandbox starts before any job depends on it.
    pub async fn start(mut config: Config) -> Result<Self> {
        config.validate()?;
        let client = Client::with_stall_timeout(&config.server, config.stall_timeout)?;
        let drops_root = config.isolation == Isolation::Bubblewrap && rustix::process::geteuid().is_root();
        let account = drops_root.then_some(Owner { uid: config.job_uid, gid: config.job_gid });
        config.data = prepare(&config.data, account)
            .with_context(|| format!("cannot prepare the data directory {}; change `data`", config.data.display()))?;
        config.hide.push(config.data.clone());

        let (directory, limit) = (config.data.join("cache"), config.cache_size.as_u64());
        // Its lock also keeps a second worker out of the whole directory, so it comes before the clean-up.
        let cache = tokio::task::spawn_blocking(move || Cache::open(&directory, limit, Users::Jobs)).await??;
        let jobs_directory = config.data.join("jobs");
        job::remove_tree(&jobs_directory).await?;
        fs::create_dir(&jobs_directory).with_context(|| format!("cannot create {}", jobs_directory.display()))?;

        let (mirrors, variables) = (Mirrors::new(config.data.join("git")), variables(&config));
        let on_path = || find_program("node", variables.get("PATH")?.as_ref());
        config.node = config.node.or_else(on_path).and_then(|node| node.canonicalize().ok());
        if config.isolation == Isolation::OwnCode {
            config.containers.engine =
                ["podman", "docker"].iter().find_map(|it| find_program(it, &std::env::var_os("PATH")?));
        }
        let has_overlays = config.isolation != Isolation::None;
        let mut machine =
            Machine { config, cache, mirrors, account, variables, jobs_directory, has_overlays, kit: OnceCell::new() };
        if job::try_sandbox(&machine).await.is_err() {
            machine.has_overlays = false;
            job::try_sandbox(&machine).await.context(NoSandbox)?;
        }
        Ok(Self { machine: Arc::new(machine), client })
    }

    /// Runs jobs until `stop`, which hands those under way back to the server.
    pub async fn run(self, stop: CancellationToken) -> Result<()> {
        let config = &self.machine.config;
        let Some(pool) = stop.run_until_cancelled(self.client.pool(&config.token)).await else { return Ok(()) };
        let pool = pool.with_context(|| format!("cannot join a pool of {}", config.server))?;
        tracing::info!(pool, worker = config.name, "waiting for jobs");

        let stop = stop.child_token();
        let mut slots = JoinSet::new();
        for _ in 0..config.slots.get() {
            slots.spawn(serve_slot(self.machine.clone(), self.client.clone(), stop.clone()));
        }
        let mut outcome = Ok(());
        while let Some(ended) = slots.join_next().await {
            stop.cancel();
            outcome = outcome.and(ended.context("a slot crashed").flatten());
        }
        outcome
    }
}

async fn serve_slot(machine: Arc<Machine>, client: Client, stop: CancellationToken) -> Result<()> {
    // Deleting a large workspace takes a while, which the next job need not wait for.
    let mut clean_ups = JoinSet::new();
    let outcome = loop {
        let claim = Claim { worker: machine.config.name.clone(), lease: Secret::random() };
        match stop.run_until_cancelled(client.claim(&machine.config.token, &claim)).await {
            None => break Ok(()),
            Some(Err(error)) => break Err(error).context("cannot claim a job"),
            Some(Ok(None)) => {}
            Some(Ok(Some(assignment))) => {
                let directory = job::attempt(&machine, client.lease(claim.lease), assignment, &stop).await;
                // One at a time, so that workspaces can't pile up.
                clean_ups.join_next().await;
                clean_ups.spawn(async move {
                    job::remove_tree(&directory).await.unwrap_or_else(|error| tracing::error!("{error:#}"));
                });
            }
        }
    };
    clean_ups.join_all().await;
    outcome
}

/// Other users of the machine are kept out. The jobs' account has to get through, to start its sandbox.
fn prepare(data: &Path, account: Option<Owner>) -> Result<PathBuf> {
    fs::create_dir_all(data)?;
    if let Some(account) = account {
        std::os::unix::fs::chown(data, None, Some(account.gid))?;
    }
    fs::set_permissions(data, Permissions::from_mode(if account.is_some() { 0o710 } else { 0o700 }))?;
    Ok(data.canonicalize()?)
}

fn variables(config: &Config) -> BTreeMap<String, String> {
    let defaults = [("PATH", SYSTEM_PATH), ("LANG", "C.UTF-8")];
    let mut variables: BTreeMap<_, _> = defaults.map(|(name, value)| (name.to_owned(), value.to_owned())).into();
    if config.isolation != Isolation::Bubblewrap {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            name.into_string().ok().zip(value.into_string().ok())
        };
        // The worker's own settings include its token.
        variables.extend(std::env::vars_os().filter_map(text).filter(|(name, _)| !name.starts_with("LOCKSTEP_")));
    }
    variables.extend(config.env.clone());
    variables
}

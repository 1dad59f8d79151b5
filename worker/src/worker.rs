//! Sets the machine up for jobs, and starts its slots.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use lockstep_git::Mirrors;
use lockstep_protocol::{Client, Secret};
use lockstep_store::{Cache, Digest, Owner, Users};
use tokio::sync::{Mutex, OnceCell, RwLock};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::config::NOBODY;
use crate::health::Chart;
use crate::sandbox::container::Kit;
use crate::sandbox::{Cgroups, find_program};
use crate::{Config, Isolation, Slot, job, slot};

pub(crate) const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

const TOOLCHAINS_TOLD: usize = 8;

/// The machine as one slot's jobs have it.
pub(crate) struct Machine {
    /// With the slot's own name, devices, features and variables.
    pub config: Config,
    /// Directories of the host's that a sandbox shows for its GPUs.
    pub drivers: Vec<PathBuf>,
    /// The account that jobs run as, where it is not the worker's own.
    pub account: Option<Owner>,
    /// The variables that a job starts from.
    pub variables: BTreeMap<String, String>,
    /// Whether a sandbox can have overlays, which takes bubblewrap 0.11 and Linux 5.11.
    pub has_overlays: bool,
    pub chart: Chart,
    pub common: Arc<Common>,
}

/// What all of a worker's slots share.
pub(crate) struct Common {
    pub cache: Cache,
    pub mirrors: Mirrors,
    pub cgroups: Option<Cgroups>,
    /// An exclusive job writes, and any other reads.
    pub room: RwLock<()>,
    /// Those that jobs have had, newest first.
    pub toolchains: Mutex<VecDeque<Digest>>,
    /// The directories that could not be deleted.
    pub leaks: Mutex<BTreeSet<PathBuf>>,
    pub started_at: jiff::Timestamp,
    kit: OnceCell<Kit>,
}

impl Machine {
    pub async fn kit(&self) -> Result<&Kit> {
        let kit = self.common.kit.get_or_try_init(|| Kit::assemble(self.config.data.join("kit"))).await;
        kit.context("cannot prepare the worker's program for containers")
    }

    /// It is new even if an earlier one of that name could not be deleted.
    pub fn job_directory(&self, name: &str) -> PathBuf {
        self.config.data.join("jobs").join(format!("{name}-{}", &Secret::random().expose()[..6]))
    }
}

impl Common {
    pub async fn note_toolchain(&self, tree: Digest) {
        let mut toolchains = self.toolchains.lock().await;
        toolchains.retain(|other| *other != tree);
        toolchains.push_front(tree);
        toolchains.truncate(TOOLCHAINS_TOLD);
    }

    pub async fn delete(&self, directory: PathBuf) {
        match job::remove_tree(&directory).await {
            Ok(()) => _ = self.leaks.lock().await.remove(&directory),
            Err(error) if self.leaks.lock().await.insert(directory) => {
                tracing::warn!("a workspace is left behind: {error:#}")
            }
            Err(_) => {}
        }
    }
}

pub struct Worker {
    slots: Vec<Machine>,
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
        let gpus = config.gpus.iter().chain(config.slot.iter().flat_map(|slot| &slot.gpus));
        let needs = gpus.map(|gpu| gpu.needs(Path::new("/"))).collect::<Result<Vec<_>>>()?;
        let gid = needs.iter().find_map(|it| it.group()).filter(|_| config.job_gid == NOBODY).unwrap_or(config.job_gid);
        let drops_root = config.isolation == Isolation::Bubblewrap && rustix::process::geteuid().is_root();
        let account = drops_root.then_some(Owner { uid: config.job_uid, gid });
        config.data = prepare(&config.data, account)
            .with_context(|| format!("cannot prepare the data directory {}; change `data`", config.data.display()))?;
        config.hide.push(config.data.clone());

        let (directory, limit) = (config.data.join("cache"), config.cache_size.as_u64());
        // Its lock also keeps a second worker out of the whole directory, so it comes before the clean-up.
        let cache = tokio::task::spawn_blocking(move || Cache::open(&directory, limit, Users::Jobs)).await??;
        let (mirrors, cgroups) = (Mirrors::new(config.data.join("git")), Cgroups::open(&config)?);
        let (room, toolchains, leaks, kit) = Default::default();
        let common = Arc::new(Common {
            cache,
            mirrors,
            cgroups,
            room,
            toolchains,
            leaks,
            started_at: jiff::Timestamp::now(),
            kit,
        });
        for workspace in fs::read_dir(config.data.join("jobs"))?.flatten() {
            common.delete(workspace.path()).await;
        }

        let on_path = || find_program("node", variables(&config).get("PATH")?.as_ref());
        config.node = config.node.clone().or_else(on_path).and_then(|node| node.canonicalize().ok());
        if config.isolation == Isolation::OwnCode {
            config.containers.engine =
                ["podman", "docker"].iter().find_map(|it| find_program(it, &std::env::var_os("PATH")?));
        }
        let mut wanted = std::mem::take(&mut config.slot);
        wanted.resize(if config.once { 1 } else { wanted.len().max(config.slots.get()) }, Slot::default());
        let (count, mut slots) = (wanted.len(), Vec::new());
        for (number, slot) in (1..).zip(wanted) {
            let (config, drivers) = for_slot(config.clone(), slot, (count > 1).then_some(number))?;
            let (variables, has_overlays) = (variables(&config), config.isolation != Isolation::None);
            slots.push(Machine {
                config,
                drivers,
                account,
                variables,
                has_overlays,
                chart: Chart::default(),
                common: common.clone(),
            });
        }
        if job::try_sandbox(&slots[0]).await.is_err() {
            slots.iter_mut().for_each(|slot| slot.has_overlays = false);
            job::try_sandbox(&slots[0]).await.context(NoSandbox)?;
        }
        Ok(Self { slots, client })
    }

    /// Runs jobs until `stop`. Those that have not ended `shutdown_grace` later are handed back to the server.
    pub async fn run(self, stop: CancellationToken) -> Result<()> {
        let config = &self.slots[0].config;
        let Some(pool) = stop.run_until_cancelled(self.client.pool(&config.token)).await else { return Ok(()) };
        let pool = pool.with_context(|| format!("cannot join a pool of {}", config.server))?;
        tracing::info!(pool, worker = lockstep_protocol::machine_of(&config.name), "waiting for jobs");
        let (stop, mut slots) = (stop.child_token(), JoinSet::new());
        for machine in self.slots {
            slots.spawn(slot::serve(machine, self.client.clone(), stop.clone()));
        }
        let mut outcome = Ok(());
        while let Some(ended) = slots.join_next().await {
            stop.cancel();
            outcome = outcome.and(ended.context("a slot crashed").flatten());
        }
        outcome
    }
}

/// Returns the slot's settings, and the directories of its drivers.
fn for_slot(mut config: Config, slot: Slot, number: Option<usize>) -> Result<(Config, Vec<PathBuf>)> {
    config.name.extend(number.map(|number| format!("/{number}")));
    config.devices.extend(slot.devices);
    config.gpus.extend(slot.gpus);
    config.features.extend(slot.features);
    config.env.extend(slot.env);
    let mut drivers = Vec::new();
    for gpu in &config.gpus {
        let needs = gpu.needs(Path::new("/"))?;
        config.devices.extend(needs.devices);
        config.features.push(gpu.feature());
        drivers.extend(needs.drivers);
    }
    config.devices.sort();
    config.devices.dedup();
    Ok((config, drivers))
}

/// Other users of the machine are kept out. The jobs' account has to get through, to start its sandbox.
fn prepare(data: &Path, account: Option<Owner>) -> Result<PathBuf> {
    fs::create_dir_all(data.join("jobs"))?;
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

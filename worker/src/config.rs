//! The worker's settings.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use globset::Glob;
use lockstep_protocol::{DEFAULT_STALL_TIMEOUT, Secret, WrongSetting};
use serde::Deserialize;

use crate::gpu::Gpu;

pub(crate) const NOBODY: u32 = 65534;
const MAX_NAME_BYTES: usize = 100;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The server's address.
    pub server: String,
    /// The token of one of the server's pools, which gives the worker its labels.
    pub token: Secret,
    /// Holds the jobs' workspaces, the toolchain cache and the git mirrors.
    pub data: PathBuf,
    pub name: String,
    /// How many jobs run at once.
    pub slots: NonZeroUsize,
    /// In place of that number, each with what it has beyond the worker's own.
    pub slot: Vec<Slot>,
    pub isolation: Isolation,
    /// Whom a root worker's jobs run as.
    pub job_uid: u32,
    pub job_gid: u32,
    /// Host paths that jobs see, besides the system's directories.
    pub mounts: Vec<Mount>,
    /// Device nodes, or directories of them, that jobs may open.
    pub devices: Vec<PathBuf>,
    /// Their device nodes and drivers are added to those two.
    pub gpus: Vec<Gpu>,
    /// What jobs can ask for with `has:`, besides what the hook lists.
    pub features: Vec<String>,
    pub hooks: Hooks,
    /// With less free space than this in `data`, it evicts its cache, and then takes no jobs.
    pub disk_floor: ByteSize,
    /// Both are for each job.
    pub memory_limit: Option<ByteSize>,
    pub process_limit: Option<NonZeroUsize>,
    /// How long the jobs under way may go on after a signal to stop.
    #[serde(with = "humantime_serde")]
    pub shutdown_grace: Duration,
    /// It stops after one job.
    #[serde(skip)]
    pub once: bool,
    /// It stops if no job comes for this long.
    #[serde(skip)]
    pub idle: Option<Duration>,
    /// Host files and directories that jobs don't see, though they are inside what is shown.
    pub hide: Vec<PathBuf>,
    /// Variables that every job starts with.
    pub env: BTreeMap<String, String>,
    /// The program that runs JavaScript actions. By default it is the one on the jobs' PATH.
    pub node: Option<PathBuf>,
    pub containers: Containers,
    pub cache_size: ByteSize,
    /// How long a step has between SIGINT and SIGKILL. SIGTERM comes after three quarters of it.
    #[serde(with = "humantime_serde")]
    pub stop_grace: Duration,
    /// How long a piece of a toolchain or artifact may be silent before it is asked for again.
    #[serde(with = "humantime_serde")]
    pub stall_timeout: Duration,
    /// How long output may wait before it is sent to the server.
    #[serde(with = "humantime_serde")]
    pub log_interval: Duration,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Slot {
    pub devices: Vec<PathBuf>,
    pub gpus: Vec<Gpu>,
    pub features: Vec<String>,
    pub env: BTreeMap<String, String>,
}

/// Shell commands, which run on the host in this order.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Hooks {
    pub reset: Option<String>,
    pub health: Option<String>,
    pub devices: Option<String>,
    /// For each.
    #[serde(with = "humantime_serde")]
    pub timeout: Duration,
    /// How often a worker that has failed a check tries it again.
    #[serde(with = "humantime_serde")]
    pub recheck: Duration,
}

impl Default for Hooks {
    fn default() -> Self {
        Self {
            reset: None,
            health: None,
            devices: None,
            timeout: Duration::from_mins(1),
            recheck: Duration::from_mins(1),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Isolation {
    Bubblewrap,
    /// For one-job pods and VMs. Jobs run as the worker, and see all that it does.
    None,
    /// For the user's own code: the sandbox shows the whole host read-only, with the user's variables.
    #[serde(skip)]
    OwnCode,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Mount {
    pub path: PathBuf,
    #[serde(default)]
    pub writable: bool,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Containers {
    /// `podman` or `docker`, or the path of one. Without it, a job that has a `container` fails.
    pub engine: Option<PathBuf>,
    /// Patterns of the images that jobs may use, by their full names.
    pub images: Vec<Glob>,
    /// Patterns of the options that jobs may ask for besides the harmless ones, as `--name=value`.
    pub options: Vec<Glob>,
}

impl Containers {
    pub(crate) fn is_podman(&self) -> bool {
        self.engine.as_ref().is_some_and(|program| crate::sandbox::container::Engine::new(program).is_podman)
    }
}

impl Default for Containers {
    fn default() -> Self {
        Self { engine: None, images: Vec::from_iter(Glob::new("*")), options: Vec::new() }
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            server: String::new(),
            token: String::new().into(),
            data: PathBuf::new(),
            name: rustix::system::uname().nodename().to_string_lossy().into_owned(),
            slots: NonZeroUsize::MIN,
            isolation: Isolation::Bubblewrap,
            job_uid: NOBODY,
            job_gid: NOBODY,
            mounts: Vec::new(),
            devices: Vec::new(),
            slot: Vec::new(),
            gpus: Vec::new(),
            features: Vec::new(),
            hooks: Hooks::default(),
            disk_floor: ByteSize::gib(1),
            memory_limit: None,
            process_limit: None,
            shutdown_grace: Duration::ZERO,
            once: false,
            idle: None,
            hide: Vec::new(),
            env: BTreeMap::new(),
            node: None,
            containers: Containers::default(),
            cache_size: ByteSize::gib(20),
            stop_grace: Duration::from_secs(10),
            stall_timeout: DEFAULT_STALL_TIMEOUT,
            log_interval: Duration::from_millis(500),
        }
    }
}

impl Config {
    pub fn validate(&self) -> Result<(), WrongSetting> {
        let required = [
            ("server", self.server.is_empty()),
            ("token", self.token.expose().is_empty()),
            ("data", self.data == PathBuf::new()),
        ];
        for (key, is_missing) in required {
            let remedy = format!("put it in the config file, or in LOCKSTEP_{}", key.to_uppercase());
            WrongSetting::unless(!is_missing, key, format!("it is not set; {remedy}"))?;
        }
        WrongSetting::unless(self.job_uid != 0, "job_uid", "0 would give jobs root's files; choose another")?;
        let is_name = (1..=MAX_NAME_BYTES).contains(&self.name.len()) && !self.name.contains(char::is_control);
        WrongSetting::unless(is_name, "name", format!("it has to be 1 to {MAX_NAME_BYTES} bytes on one line"))?;
        let is_counted_once = self.slot.is_empty() || [1, self.slot.len()].contains(&self.slots.get());
        WrongSetting::unless(is_counted_once, "slots", "it is not the number of [[slot]] tables; leave it out")?;
        for (key, interval) in [("hooks.timeout", self.hooks.timeout), ("hooks.recheck", self.hooks.recheck)] {
            WrongSetting::unless(!interval.is_zero(), key, "it is zero; give a duration such as \"60s\"")?;
        }
        let of_slots = self.slot.iter().enumerate().flat_map(|(number, slot)| {
            slot.devices.iter().enumerate().map(move |(index, path)| (format!("slot[{number}].devices[{index}]"), path))
        });
        let mounts = self.mounts.iter().enumerate().map(|(index, mount)| (format!("mounts[{index}]"), &mount.path));
        let devices = self.devices.iter().enumerate().map(|(index, path)| (format!("devices[{index}]"), path));
        for (key, path) in
            mounts.chain(devices).chain(of_slots).chain(self.node.iter().map(|path| ("node".to_owned(), path)))
        {
            let problem = format!("{} is not an absolute path that exists", path.display());
            WrongSetting::unless(path.is_absolute() && path.exists(), key, problem)?;
        }
        Ok(())
    }
}

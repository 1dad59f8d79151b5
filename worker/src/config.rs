//! The worker's settings.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use globset::Glob;
use lockstep_protocol::{DEFAULT_STALL_TIMEOUT, Secret, WrongSetting};
use serde::Deserialize;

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
    pub isolation: Isolation,
    /// Whom a root worker's jobs run as.
    pub job_uid: u32,
    pub job_gid: u32,
    /// Host paths that jobs see, besides the system's directories.
    pub mounts: Vec<Mount>,
    /// Device nodes, or directories of them, that jobs may open.
    pub devices: Vec<PathBuf>,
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
        const NOBODY: u32 = 65534;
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
        let mounts = self.mounts.iter().enumerate().map(|(index, mount)| (format!("mounts[{index}]"), &mount.path));
        let devices = self.devices.iter().enumerate().map(|(index, path)| (format!("devices[{index}]"), path));
        for (key, path) in mounts.chain(devices).chain(self.node.iter().map(|path| ("node".to_owned(), path))) {
            let problem = format!("{} is not an absolute path that exists", path.display());
            WrongSetting::unless(path.is_absolute() && path.exists(), key, problem)?;
        }
        Ok(())
    }
}

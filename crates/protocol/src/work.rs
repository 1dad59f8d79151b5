//! What the server and a worker say to each other before and during a job.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use lockstep_results::Device;
use lockstep_store::Digest;
use lockstep_workflow::{Contexts, JobSpec};
use serde::{Deserialize, Serialize};

use crate::{JobId, RepositoryId, RunId, Secret, Sha, Version};

/// It goes up with every change here that an older worker or server would misread.
pub const PROTOCOL: u32 = 1;
/// Its value is that number and then the program's version.
pub const PROTOCOL_HEADER: &str = "lockstep-protocol";
/// The most log that one request carries, before compression.
pub const MAX_LOG_CHUNK_BYTES: usize = 4 << 20;

/// Masking less than this would hide ordinary words and numbers.
pub const MIN_MASKED_BYTES: usize = 4;

/// What a toolchain is called where a workflow gives it no name.
pub const DEFAULT_TOOLCHAIN: &str = "default";

/// The longest that the server keeps a claim or a heartbeat waiting. Proxies often cut at 60 s.
pub const LONGEST_WAIT: Duration = Duration::from_secs(25);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Claim {
    pub worker: String,
    /// The worker picks the lease's token, so a claim whose answer was lost can be repeated and gets the same job.
    pub lease: Secret,
    /// What jobs can ask of it with `has:`, in lower case.
    pub features: BTreeSet<String>,
    pub profile: Profile,
    /// Those that its jobs have had lately.
    pub toolchains: Vec<Digest>,
}

impl Claim {
    pub fn new(worker: &str) -> Self {
        let (features, profile, toolchains) = Default::default();
        Self { worker: worker.to_owned(), lease: Secret::random(), features, profile, toolchains }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Profile {
    pub version: String,
    /// It tells a worker that has been started again from one that has been silent.
    pub started_at: jiff::Timestamp,
    /// As its hook lists them.
    pub devices: Vec<Device>,
    /// How many workspaces of earlier jobs it can't delete.
    pub leaks: usize,
}

/// Why a worker takes no jobs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Sickness {
    pub cause: String,
    /// The end of what its hook printed.
    pub evidence: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SickNote {
    pub worker: String,
    pub sickness: Sickness,
}

/// A worker with several slots shows as one for each, named `machine/number`.
pub fn machine_of(worker: &str) -> &str {
    worker.rsplit_once('/').filter(|(_, slot)| slot.parse::<usize>().is_ok()).map_or(worker, |(machine, _)| machine)
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub run: RunId,
    pub job: JobId,
    pub name: String,
    pub attempt: i64,
    pub repository: RepositoryId,
    /// The repository's name without its owner, which names the workspace.
    pub repository_name: String,
    /// What every job of the run checks out: a PR's merge commit, or the pushed commit.
    pub commit: Sha,
    pub spec: JobSpec,
    /// The run's.
    pub contexts: Contexts,
    /// What the jobs that this one needs have published, oldest first.
    pub inputs: Vec<Input>,
    /// File name patterns of the libraries whose exports are reported when a toolchain is published.
    pub abi_libraries: Vec<String>,
    /// Directories that leave PATH and LD_LIBRARY_PATH once a toolchain is installed.
    pub drop_directories: Vec<String>,
    pub persistent: Option<Persistent>,
    pub task: Option<Task>,
    pub max_log_bytes: u64,
    /// No other job may run on the machine meanwhile.
    pub is_exclusive: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Credentials {
    pub secrets: BTreeMap<String, Secret>,
    pub token: Option<Secret>,
    /// The stored secrets that those are made of, which are masked as well.
    pub parts: Vec<Secret>,
    /// What was withheld, for the job's log.
    pub notes: Vec<String>,
}

/// What Lockstep itself wants of a job.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Task {
    Headers(HeaderTask),
    /// Another job's steps up to the test step with this index, which runs only `test`, `times` over.
    Repeat {
        step: usize,
        test: String,
        times: u32,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HeaderTask {
    pub surface: String,
    /// The base's commit.
    pub since: Sha,
    /// False if the last release has no such headers.
    pub is_in_release: bool,
    pub sources: Vec<HeaderSource>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HeaderSource {
    pub version: Version,
    /// The directory, as a git tree.
    pub tree: Sha,
    pub directory: String,
    pub headers: Vec<String>,
}

/// The job's pool has a directory that outlives jobs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Persistent {
    pub pool: String,
    /// Only a trusted branch's job may leave anything there for others.
    pub keeps_writes: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CacheQuery {
    /// Entries with other paths are not the same cache, whatever their key.
    pub paths: Digest,
    /// The key, then the restore keys.
    pub keys: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CacheEntry {
    pub paths: Digest,
    pub key: String,
    pub tree: Digest,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Input {
    /// The name of the job that published it.
    pub job: String,
    /// For another run's toolchain, the `from:` that asks for it.
    pub from: Option<String>,
    pub publication: Publication,
}

/// A stored tree, under the name by which later jobs ask for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Publication {
    pub name: String,
    #[schemars(with = "String")]
    pub tree: Digest,
    pub files: u64,
    pub bytes: u64,
    #[serde(flatten)]
    pub content: Content,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Content {
    Toolchain(Layout),
    Artifact { overwrite: bool },
}

/// What a toolchain adds to the environment. Directories are relative to its root.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Layout {
    pub bin: Vec<String>,
    pub lib: Vec<String>,
    /// `{root}` in a value stands for the installed toolchain's root.
    pub env: BTreeMap<String, String>,
    /// A second path at which jobs find it.
    pub at: Option<String>,
    /// The programs that have to be able to start wherever it is installed.
    pub programs: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Heartbeat {
    /// Why the job has to stop, if it has to.
    pub cancel: Option<String>,
}

/// Whether a shell would take it as a variable's name, and nothing more.
pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

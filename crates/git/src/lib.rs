//! Bare mirrors of git repositories, driven through the git program.

use std::collections::HashMap;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::sync::{Arc, PoisonError};

use tokio::process::Command;
use tokio::sync::{Mutex, MutexGuard};

const SETTINGS: [(&str, &str); 5] = [
    // Runs name commits that no ref leads to: their merges, and heads that were force-pushed away.
    ("gc.pruneExpire", "never"),
    ("core.fsync", "objects"),
    ("core.fsyncMethod", "batch"),
    // A transfer that has stalled for this many seconds fails, so that it can be tried again.
    ("http.lowSpeedTime", "300"),
    ("http.lowSpeedLimit", "1"),
];

/// What a git hook inherits, and would point our commands at the hook's repository.
const FOREIGN_VARIABLES: [&str; 6] = [
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_CONFIG_PARAMETERS",
];

#[derive(Debug, thiserror::Error)]
pub enum GitError {
    #[error("cannot start git; install git 2.38 or later")]
    Start(#[source] io::Error),
    #[error("git {action} failed: {message}")]
    Failed { action: String, message: String },
    #[error("cannot create the git mirror {0}")]
    Create(PathBuf, #[source] io::Error),
}

impl GitError {
    pub fn from_output(command: &Command, output: &Output) -> Self {
        let action = command.as_std().get_args().next().unwrap_or_default().to_string_lossy().into_owned();
        Self::Failed { action, message: String::from_utf8_lossy(&output.stderr).trim().to_owned() }
    }
}

/// Runs a git command, and returns what it printed.
pub async fn run(command: &mut Command) -> Result<Vec<u8>, GitError> {
    let output = command.output().await.map_err(GitError::Start)?;
    if output.status.success() { Ok(output.stdout) } else { Err(GitError::from_output(command, &output)) }
}

/// As [`run`], for a command that prints text.
pub async fn text(command: &mut Command) -> Result<String, GitError> {
    Ok(String::from_utf8_lossy(&run(command).await?).trim_end().to_owned())
}

/// A directory of mirrors, which one process uses.
pub struct Mirrors {
    directory: PathBuf,
    known: std::sync::Mutex<HashMap<String, Arc<Mirror>>>,
}

impl Mirrors {
    pub fn new(directory: PathBuf) -> Self {
        Self { directory, known: std::sync::Mutex::default() }
    }

    /// The mirror of that name, which is created if there is none.
    pub async fn open(&self, name: &str) -> Result<Arc<Mirror>, GitError> {
        let path = self.directory.join(format!("{name}.git"));
        let mirror = {
            let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
            let new = || Arc::new(Mirror { path, fetching: Mutex::new(()) });
            known.entry(name.to_owned()).or_insert_with(new).clone()
        };
        if !mirror.path.exists() {
            let _alone = mirror.fetching.lock().await;
            if !mirror.path.exists() {
                self.create(&mirror.path).await?;
            }
        }
        Ok(mirror)
    }

    /// Staged and renamed, so that a killed process leaves no half-made repository under the real name.
    async fn create(&self, path: &Path) -> Result<(), GitError> {
        let failed = |error| GitError::Create(path.to_owned(), error);
        std::fs::create_dir_all(&self.directory).map_err(failed)?;
        let stage = tempfile::tempdir_in(&self.directory).map_err(failed)?;
        let staged = stage.path().join("new.git");
        run(git(&staged, None).args(["init", "--quiet", "--bare", "--template="])).await?;
        std::fs::rename(&staged, path).map_err(failed)
    }
}

/// How much history a fetch brings.
#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    Whole,
    Tip,
}

pub struct Mirror {
    path: PathBuf,
    fetching: Mutex<()>,
}

impl Mirror {
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn git(&self) -> Command {
        git(&self.path, None)
    }

    /// No fetch is under way while the returned guard lives.
    pub async fn idle(&self) -> MutexGuard<'_, ()> {
        self.fetching.lock().await
    }

    /// The commit that a revision in the mirror stands for.
    pub async fn commit(&self, revision: &str) -> Result<String, GitError> {
        text(self.git().args(["rev-parse", "--verify", "--end-of-options", &format!("{revision}^{{commit}}")])).await
    }

    /// The contents of these blobs, read by one process.
    pub async fn blobs(&self, ids: &[&str]) -> Result<Vec<Vec<u8>>, GitError> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let mut list = tempfile::tempfile().map_err(GitError::Start)?;
        list.write_all(ids.join("\n").as_bytes()).and_then(|()| list.rewind()).map_err(GitError::Start)?;
        let output = run(self.git().args(["cat-file", "--batch=%(objectsize)"]).stdin(list)).await?;
        let mut rest = output.as_slice();
        // Each is its size on a line, its bytes and a line break.
        let next = |id: &&str| {
            let mut blob = || {
                let size = rest.split_off(..=rest.iter().position(|&byte| byte == b'\n')?)?;
                let size: usize = str::from_utf8(size).ok()?.trim().parse().ok()?;
                Some(rest.split_off(..=size)?[..size].to_vec())
            };
            blob()
                .ok_or_else(|| GitError::Failed { action: "cat-file".to_owned(), message: format!("{id} is missing") })
        };
        ids.iter().map(next).collect()
    }

    /// Another repository's refs of the `kinds` that `git ls-remote` takes, each with its commit.
    pub async fn remote_refs(
        &self,
        url: &str,
        header: Option<&str>,
        kinds: &[&str],
    ) -> Result<HashMap<String, String>, GitError> {
        let listing = text(git(&self.path, header).arg("ls-remote").args(kinds).args(["--", url])).await?;
        // An annotated tag is listed again, with its commit, and so replaces itself.
        let refs = listing.lines().filter_map(|line| line.split_once('\t'));
        Ok(refs.map(|(id, name)| (name.trim_end_matches("^{}").to_owned(), id.to_owned())).collect())
    }

    /// Fetches `refspecs`, sending `header` with each HTTP request. No ref moves while the returned guard lives.
    pub async fn fetch(
        &self,
        url: &str,
        header: Option<&str>,
        refspecs: &[String],
    ) -> Result<MutexGuard<'_, ()>, GitError> {
        self.fetch_to(Depth::Whole, url, header, refspecs).await
    }

    pub async fn fetch_to(
        &self,
        depth: Depth,
        url: &str,
        header: Option<&str>,
        refspecs: &[String],
    ) -> Result<MutexGuard<'_, ()>, GitError> {
        let alone = self.fetching.lock().await;
        let mut fetch = git(&self.path, header);
        fetch.args(["fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--update-shallow"]);
        fetch.args((depth == Depth::Tip).then_some("--depth=1")).args(["--", url]);
        // A killed git would leave lock files that fail every later fetch.
        run(fetch.args(refspecs).kill_on_drop(false)).await?;
        Ok(alone)
    }
}

/// A git whose results don't depend on the machine's or the user's settings.
fn git(repository: &Path, header: Option<&str>) -> Command {
    let mut git = Command::new("git");
    git.stdin(Stdio::null()).kill_on_drop(true).env("GIT_DIR", repository);
    git.envs([("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_TERMINAL_PROMPT", "0")]);
    git.env("LC_ALL", "C");
    for variable in FOREIGN_VARIABLES {
        git.env_remove(variable);
    }
    // Settings go in the environment, where other users can't read a token as they could on the command line.
    let settings: Vec<_> = SETTINGS.into_iter().chain(header.map(|header| ("http.extraHeader", header))).collect();
    git.env("GIT_CONFIG_COUNT", settings.len().to_string());
    for (index, (key, value)) in settings.into_iter().enumerate() {
        git.env(format!("GIT_CONFIG_KEY_{index}"), key).env(format!("GIT_CONFIG_VALUE_{index}"), value);
    }
    git
}

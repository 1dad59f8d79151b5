//! Bare repositories, worked by the real git.

mod history;
pub(crate) mod http;

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
pub(crate) use history::Commit;
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};

pub(crate) const DEFAULT_BRANCH: &str = "main";

const CONFIG: [&str; 6] = [
    "core.fsync=none",
    "http.receivePack=true",
    "receive.autogc=false",
    "receive.hideRefs=refs/pull",
    "uploadpack.allowAnySHA1InWant=true",
    "uploadpack.allowFilter=true",
];

/// One file's part in a commit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Write { path: String, contents: Vec<u8>, executable: bool },
    Remove { path: String },
}

impl Change {
    pub fn file(path: impl Into<String>, contents: impl Into<Vec<u8>>) -> Self {
        Self::Write { path: path.into(), contents: contents.into(), executable: false }
    }

    pub fn executable(path: impl Into<String>, contents: impl Into<Vec<u8>>) -> Self {
        Self::Write { path: path.into(), contents: contents.into(), executable: true }
    }

    pub fn remove(path: impl Into<String>) -> Self {
        Self::Remove { path: path.into() }
    }
}

/// Who made a commit or a tag, and when.
pub(crate) struct Signature {
    pub login: String,
    pub time: i64,
}

impl Signature {
    fn line(&self) -> String {
        format!("{0} <{0}@example.com> {1} +0000", self.login, self.time)
    }
}

/// Object ids by full ref name.
pub(crate) type Refs = BTreeMap<String, String>;

pub(crate) fn branch_ref(branch: &str) -> String {
    format!("refs/heads/{branch}")
}

pub(crate) struct Git {
    directory: PathBuf,
}

impl Git {
    pub async fn init(directory: PathBuf) -> Result<Self> {
        ensure!(!directory.exists(), "{} exists already: choose another name or directory", directory.display());
        tokio::fs::create_dir_all(&directory)
            .await
            .with_context(|| format!("cannot create {}", directory.display()))?;
        let git = Self { directory };
        git.run(&["init", "--bare", "--template=", "--object-format=sha1", "-b", DEFAULT_BRANCH]).await?;
        Ok(git)
    }

    /// The commit that a revision names.
    pub async fn resolve(&self, revision: &str) -> Result<String> {
        let commit = format!("{revision}^{{commit}}");
        let found = self.run(&["rev-parse", "--verify", "--end-of-options", &commit]).await;
        found.with_context(|| format!("No commit found for {revision}"))
    }

    pub async fn branches_and_tags(&self) -> Result<Refs> {
        let list = self.run(&["for-each-ref", "--format=%(refname) %(objectname)", "refs/heads", "refs/tags"]).await?;
        Ok(list.lines().filter_map(|line| line.split_once(' ')).map(|(name, id)| (name.into(), id.into())).collect())
    }

    pub async fn set_ref(&self, name: &str, id: &str) -> Result<()> {
        self.run(&["update-ref", name, id]).await.map(drop)
    }

    pub async fn delete_ref(&self, name: &str) -> Result<()> {
        self.run(&["update-ref", "-d", name]).await.map(drop)
    }

    /// Makes a commit, and points the ref `name` at it.
    pub async fn commit(
        &self,
        name: &str,
        parent: Option<&str>,
        by: &Signature,
        message: &str,
        changes: &[Change],
    ) -> Result<String> {
        let mut script = Vec::new();
        writeln!(script, "commit {name}\nmark :1\ncommitter {}\ndata {}\n{message}", by.line(), message.len())?;
        if let Some(parent) = parent {
            writeln!(script, "from {parent}")?;
        }
        for change in changes {
            match change {
                Change::Write { path, contents, executable } => {
                    let mode = if *executable { 755 } else { 644 };
                    writeln!(script, "M {mode} inline {}\ndata {}", quoted(path), contents.len())?;
                    script.extend_from_slice(contents);
                    writeln!(script)?;
                }
                Change::Remove { path } => writeln!(script, "D {}", quoted(path))?,
            }
        }
        writeln!(script, "\nget-mark :1")?;
        self.run_with_input(&["fast-import", "--quiet"], script).await
    }

    /// Makes the commit that squashes `head` onto `base`.
    pub async fn squash(&self, base: &str, head: &str, by: &Signature, message: &str) -> Result<String> {
        self.join(base, head, &format!("parent {base}"), by, message).await
    }

    pub async fn merge(&self, base: &str, head: &str, by: &Signature) -> Result<String> {
        self.join(base, head, &format!("parent {base}\nparent {head}"), by, &format!("Merge {head} into {base}")).await
    }

    pub async fn parents(&self, commit: &str) -> Result<Vec<String>> {
        Ok(self.run(&["rev-parse", &format!("{commit}^@")]).await?.lines().map(str::to_owned).collect())
    }

    async fn join(&self, base: &str, head: &str, parents: &str, by: &Signature, message: &str) -> Result<String> {
        let merged = self.run(&["merge-tree", "--write-tree", "--name-only", base, head]).await;
        let tree = merged.context("the pull request cannot be merged")?;
        let commit = format!("tree {tree}\n{parents}\nauthor {0}\ncommitter {0}\n\n{message}\n", by.line());
        self.run_with_input(&["hash-object", "-w", "-t", "commit", "--stdin"], commit.into()).await
    }

    pub async fn tag(&self, name: &str, commit: &str, by: &Signature) -> Result<()> {
        let tag = format!("object {commit}\ntype commit\ntag {name}\ntagger {}\n\n{name}\n", by.line());
        let id = self.run_with_input(&["mktag"], tag.into()).await?;
        // The empty old value refuses a tag that exists.
        self.run(&["update-ref", &format!("refs/tags/{name}"), &id, ""]).await.map(drop)
    }

    async fn run(&self, arguments: &[&str]) -> Result<String> {
        self.run_with_input(arguments, Vec::new()).await
    }

    async fn run_with_input(&self, arguments: &[&str], input: Vec<u8>) -> Result<String> {
        let output = start(self.command().args(arguments).stderr(Stdio::piped()), input)?.wait_with_output().await?;
        let stdout = String::from_utf8_lossy(&output.stdout);
        let stderr = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "git {} failed: {stderr}{stdout}", arguments.join(" "));
        Ok(stdout.trim_end().into())
    }

    /// Without HOME and the system's file, git reads no config but the repository's.
    fn command(&self) -> Command {
        let mut command = Command::new("git");
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path))).env("GIT_CONFIG_NOSYSTEM", "1");
        command.env("GIT_DIR", &self.directory).args(CONFIG.iter().flat_map(|setting| ["-c", setting]));
        command
    }
}

fn start(command: &mut Command, input: Vec<u8>) -> Result<Child> {
    let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
    let mut child = spawned.context("cannot run git: install version 2.38 or later")?;
    let mut stdin = child.stdin.take().context("git has no standard input")?;
    // A task of its own, since git may fill its output before it has read everything.
    tokio::spawn(async move { stdin.write_all(&input).await });
    Ok(child)
}

fn quoted(path: &str) -> String {
    format!("\"{}\"", path.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

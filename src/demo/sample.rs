//! A sample project: its repository, its pull requests, and the machines that it wants.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use include_dir::{Dir, include_dir};
use lockstep_fake_github::Change;
use lockstep_protocol::Conclusion;
use serde::Deserialize;

use crate::settings;

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/examples/demo");

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sample {
    pub repository: String,
    #[serde(default)]
    env: BTreeMap<String, String>,
    pub pools: BTreeMap<String, Vec<String>>,
    pub pulls: Vec<SamplePull>,
    #[serde(default)]
    pub history: Vec<Happening>,
    #[serde(skip)]
    directory: PathBuf,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SamplePull {
    pub title: String,
    pub files: PathBuf,
    pub expect: Conclusion,
}

/// A push to trunk, a pull request `by` someone, or the `merge` of an earlier one.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Happening {
    #[serde(default)]
    pub title: String,
    #[serde(default)]
    pub files: PathBuf,
    pub by: Option<String>,
    pub merge: Option<usize>,
    pub tag: Option<String>,
    pub expect: Conclusion,
    /// The gatekeeper's, once the gate has ended.
    #[serde(default)]
    pub comments: Vec<String>,
}

impl Sample {
    pub fn read(directory: &Path) -> Result<Self> {
        Ok(Self { directory: directory.to_owned(), ..settings::read(&directory.join("sample.toml"))? })
    }

    pub fn unpack_built_in(directory: &Path) -> Result<Self> {
        let unpacked = std::fs::create_dir_all(directory).and_then(|()| BUILT_IN.extract(directory));
        unpacked.with_context(|| format!("cannot unpack the sample into {}", directory.display()))?;
        Self::read(directory)
    }

    /// Has the sample fill `host` with what its workers' machines hold, and returns their variables.
    pub async fn prepare(&self, host: &Path) -> Result<BTreeMap<String, String>> {
        std::fs::create_dir_all(host)?;
        let mut prepare = tokio::process::Command::new("sh");
        prepare.arg("./prepare").current_dir(&self.directory).env("HOST_DIR", host).stdout(std::io::stderr());
        ensure!(prepare.status().await.context("cannot start sh")?.success(), "the sample's `prepare` script failed");
        let variable = |(name, value): (&String, &String)| {
            let value = value.replace("{host}", &host.to_string_lossy());
            let users_own = std::env::var(name).ok().filter(|_| matches!(name.as_str(), "PATH" | "LD_LIBRARY_PATH"));
            (name.clone(), users_own.map_or_else(|| value.clone(), |own| format!("{value}:{own}")))
        };
        Ok(self.env.iter().map(variable).collect())
    }

    /// The files under one of its directories, as a commit's changes.
    pub fn changes(&self, directory: &Path) -> Result<Vec<Change>> {
        let root = self.directory.join(directory);
        let mut changes = Vec::new();
        for entry in walkdir::WalkDir::new(&root) {
            let entry = entry.context("cannot list the sample's files")?;
            if entry.file_type().is_file() {
                let contents =
                    std::fs::read(entry.path()).with_context(|| format!("cannot read {}", entry.path().display()))?;
                let path = entry.path().strip_prefix(&root)?.display().to_string();
                // Embedded files have no modes.
                changes.push(Change::Write { path, executable: contents.starts_with(b"#!"), contents });
            }
        }
        Ok(changes)
    }
}

//! Where a lit test is in the repository, and whether it or its configuration has been edited.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use lockstep_git::text;
use lockstep_results::TestResult;

use super::history::History;
use crate::runs::Run;
use crate::{Service, planner};

#[derive(Default)]
pub struct Sources {
    files: HashSet<PathBuf>,
    /// The directories that have a suite's own config, with its name as that config gives it.
    suites: Vec<(PathBuf, String)>,
    /// Since the baseline, whether by the change or by trunk.
    edited: Vec<PathBuf>,
}

fn is_config(path: &Path, stems: &[&str]) -> bool {
    path.file_name().and_then(|name| name.to_str()).is_some_and(|name| stems.iter().any(|stem| name.starts_with(stem)))
}

impl Sources {
    pub async fn load(service: &Service, run: &Run) -> Result<Self> {
        let mirror = service.mirror_of(run).await?;
        let commit = run.about.commit_sha.as_ref().context("the run has no commit")?;
        let mut listing = mirror.git();
        listing.args(["ls-tree", "-r", "-z", "--name-only", commit.as_str()]);
        let mut naming = mirror.git();
        naming.args(["grep", "-z", "-E", r"^\s*config\.name\s*=", commit.as_str(), "--", "*lit.cfg", "*lit.cfg.py"]);
        let (listing, names) = tokio::join!(text(&mut listing), text(&mut naming));
        let files: HashSet<_> = listing?.split('\0').map(PathBuf::from).collect();
        // It fails when nothing matches.
        let names = names.unwrap_or_default();
        let name_in = |config: &Path| {
            let start = format!("{commit}:{}\0", config.display());
            names.lines().filter_map(|line| line.strip_prefix(&start)).collect::<String>()
        };
        let configs = files.iter().filter(|file| is_config(file, &["lit.cfg"]));
        let mut suites: Vec<_> = configs.filter_map(|file| Some((file.parent()?.to_owned(), name_in(file)))).collect();
        suites.sort();
        Ok(Self { files, suites, edited: Vec::new() })
    }

    pub async fn load_edits(&mut self, service: &Service, run: &Run, history: &History) -> Result<()> {
        let tested = history.baseline.as_ref().map(|baseline| &baseline.run);
        if let Some((earlier, new)) = tested.zip(run.about.commit_sha.as_ref())
            && let Some(old) = &earlier.about.commit_sha
        {
            service.mirror_of(earlier).await?;
            let mirror = service.mirror_of(run).await?;
            self.edited =
                planner::changes(&mirror, old, new).await?.into_iter().map(|change| change.path.into()).collect();
        }
        Ok(())
    }

    /// Its suite's directory, and its file. Of several suites that have such a file, the one of its name.
    fn locate(&self, test: &TestResult) -> Option<(&Path, PathBuf)> {
        let (suite, path) = test.name.split_once(" :: ")?;
        let having: Vec<_> = self.suites.iter().filter(|(root, _)| self.files.contains(&root.join(path))).collect();
        let is_named = |naming: &str| naming.split(['"', '\'']).any(|word| word == suite);
        let (root, _) =
            having.iter().find(|(_, naming)| is_named(naming)).or(having.first().filter(|_| having.len() == 1))?;
        Some((root, root.join(path)))
    }

    pub fn file_of(&self, test: &TestResult) -> Option<String> {
        self.locate(test).map(|(_, file)| file.display().to_string())
    }

    /// An edited file that is the test itself, or a lit config between it and its suite's directory.
    pub fn edit_that_governs(&self, test: &TestResult) -> Option<String> {
        let (root, file) = self.locate(test)?;
        let governs = |config: &Path| {
            is_config(config, &["lit.cfg", "lit.local.cfg", "lit.site.cfg"])
                && config.parent().is_some_and(|directory| directory.starts_with(root) && file.starts_with(directory))
        };
        self.edited.iter().find(|edited| **edited == file || governs(edited)).map(|path| path.display().to_string())
    }
}

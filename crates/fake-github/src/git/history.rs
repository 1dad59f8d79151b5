//! Reading the commits of a push.

use anyhow::{Context, Result};

use super::Git;

const MOST_COMMITS: usize = 2048;
const MOST_FILES: usize = 3000;

pub(crate) struct Commit {
    pub id: String,
    pub tree: String,
    pub time: String,
    /// Name and email.
    pub author: (String, String),
    pub committer: (String, String),
    pub message: String,
    /// Git's status letter, and the path.
    pub files: Vec<(String, String)>,
}

impl Git {
    /// The commits that `tip` reaches and none of `known` does, oldest first, cut to what a push event lists.
    pub async fn commits_since(&self, tip: &str, known: &[&str]) -> Result<Vec<Commit>> {
        let exclusions: String = known.iter().map(|id| format!("^{id}\n")).collect();
        self.log(format!("{tip}\n{exclusions}"), MOST_COMMITS).await
    }

    pub async fn commit_at(&self, tip: &str) -> Result<Option<Commit>> {
        Ok(self.log(format!("{tip}\n"), 1).await?.pop())
    }

    pub async fn is_ancestor(&self, ancestor: &str, of: &str) -> Result<bool> {
        Ok(self.run(&["rev-list", "-1", ancestor, "--not", of, "--"]).await?.is_empty())
    }

    async fn log(&self, revisions: String, most: usize) -> Result<Vec<Commit>> {
        let format = "--format=%H%x00%T%x00%cI%x00%an%x00%ae%x00%cn%x00%ce%x00%B";
        let most = format!("--max-count={most}");
        let arguments = ["log", "--stdin", "-z", "--reverse", "--name-status", "--no-renames", &most, format];
        let output = self.run_with_input(&arguments, revisions.into()).await?;

        let mut commits: Vec<Commit> = Vec::new();
        let mut fields = output.split_terminator('\0');
        while let Some(first) = fields.next().map(str::trim) {
            let mut next = || fields.next().map(String::from).context("the output of git log is cut short");
            match commits.last_mut() {
                // A status letter begins a file, and an id begins a commit.
                Some(commit) if first.len() == 1 => {
                    commit.files.push((first.into(), next()?));
                    commit.files.truncate(MOST_FILES);
                }
                _ => commits.push(Commit {
                    id: first.into(),
                    tree: next()?,
                    time: next()?,
                    author: (next()?, next()?),
                    committer: (next()?, next()?),
                    message: next()?.trim_end().into(),
                    files: Vec::new(),
                }),
            }
        }
        Ok(commits)
    }
}

//! Brings commits from the server to the worker's mirrors, and from there to the job.

use std::path::Path;

use anyhow::Context;
use lockstep_git::GitError;
use lockstep_protocol::{PinnedCommit, Source};

use super::{Job, StepError, StepResult, fail};
use crate::probe::Question;

const FETCH_TRIES: usize = 3;

impl Job<'_> {
    pub async fn fetch(&self, PinnedCommit { commit, source }: &PinnedCommit) -> StepResult {
        // The ref tells the next fetch what the mirror has. It also makes this one return at once if that is everything.
        self.fetch_objects(*source, &[format!("+{commit}:refs/tips/last")]).await
    }

    pub async fn fetch_objects(&self, source: Source, refspecs: &[String]) -> StepResult {
        let (url, header) = self.lease.git_remote(source);
        for tries_left in (0..FETCH_TRIES).rev() {
            match self.mirror(source).fetch(&url, Some(header.expose()), refspecs).await.map(drop) {
                // The server may be restarting.
                Err(_) if tries_left > 0 => self.lease.reach_server().await.context("cannot reach the server")?,
                fetched => {
                    fetched.context("cannot fetch from the server's git")?;
                    break;
                }
            }
        }
        Ok(())
    }

    /// Puts a commit's files below `path` into a directory, with no git inside the sandbox.
    pub async fn export(&mut self, pinned: &PinnedCommit, path: &str, into: &Path) -> StepResult {
        let archive = self.step_file(&format!("archive-{}.tar", self.step.questions));
        let file = self.space.create_new(&archive).map_err(|error| StepError::of_file("create", &archive, error))?;
        let mut git = self.mirror(pinned.source).git();
        git.env("GIT_LITERAL_PATHSPECS", "1").args(["archive", pinned.commit.as_str(), "--"]);
        git.args(Some(path).filter(|path| !path.is_empty()))
            .stdout(file.into_std())
            .stderr(std::process::Stdio::piped());
        let output = git.spawn().context("cannot start git")?.wait_with_output().await.context("git was lost")?;
        if !output.status.success() {
            return fail(GitError::from_output(&git, &output).to_string());
        }
        // In the sandbox, where no link in the archive can lead to anything but the job's own files.
        self.ask::<Result<(), String>>(&Question::Unpack { archive, into: into.to_owned() }).await?.or_else(fail)
    }
}

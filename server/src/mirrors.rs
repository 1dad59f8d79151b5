//! Each server has git mirrors of its own, and a run may have been planned on another, or before a restore. What a
//! mirror lacks is fetched again, and merged again: the same two commits always make the same merge.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, ensure};
use lockstep_git::{Depth, Mirror};
use lockstep_protocol::{PinKind, RunId, Secret, Sha, Source, Task};
use lockstep_store::Digest;
use lockstep_workflow::Revision;

use crate::pins::{self, Fetcher};
use crate::repositories::{self, Repository};
use crate::runs::{self, Run};
use crate::{Service, planner, queue};

const REMEMBERED: usize = 20_000;

/// Commits that are known to be in a mirror, which saves starting git to ask.
#[derive(Default)]
pub struct Mirrored(Mutex<HashSet<(PathBuf, Sha)>>);

impl Mirrored {
    fn all(&self) -> MutexGuard<'_, HashSet<(PathBuf, Sha)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn note(&self, mirror: &Mirror, commit: &Sha) {
        let mut all = self.all();
        if all.len() >= REMEMBERED {
            all.clear();
        }
        all.insert((mirror.path().to_owned(), commit.clone()));
    }

    async fn has(&self, mirror: &Mirror, commit: &Sha) -> bool {
        let is_known = self.all().contains(&(mirror.path().to_owned(), commit.clone()));
        // A fetch that is under way may have brought the commit, and not yet its files.
        let is_there = is_known || {
            let _idle = mirror.idle().await;
            mirror.commit(commit.as_str()).await.is_ok()
        };
        if is_there && !is_known {
            self.note(mirror, commit);
        }
        is_there
    }
}

impl Service {
    /// The repository's mirror, with these commits. The first is of `branch`.
    pub async fn mirror_with(&self, repository: &Repository, branch: &str, commits: &[&Sha]) -> Result<Arc<Mirror>> {
        let (mirror, mut refspecs) = (self.mirrors.open(&repository.id.to_string()).await?, Vec::new());
        // A ref lets the next fetch ask only for what is new.
        let mut name = Some(format!(":refs/caught-up/{}", Digest::of(branch.as_bytes())));
        for commit in commits {
            let name = name.take().unwrap_or_default();
            refspecs.extend((!self.mirrored.has(&mirror, commit).await).then(|| format!("+{commit}{name}")));
        }
        if !refspecs.is_empty() {
            let header = match repository.installation {
                Some(_) => Some(self.github()?.at(repository)?.git_header().await?),
                None => None,
            };
            drop(mirror.fetch(&repository.url, header.as_ref().map(Secret::expose), &refspecs).await?);
        }
        Ok(mirror)
    }

    async fn mirror_with_merge(
        &self,
        repository: &Repository,
        branch: &str,
        [base, head, merge]: [&Sha; 3],
    ) -> Result<Arc<Mirror>> {
        let mirror = self.mirror_with(repository, branch, &[base, head]).await?;
        if !self.mirrored.has(&mirror, merge).await {
            let is_same = planner::merge(&mirror, head, branch, base).await?.as_ref() == Ok(merge);
            ensure!(is_same, "merging {head} into {base} does not give {merge} here; give all servers the same git");
        }
        Ok(mirror)
    }

    /// The mirror of the run's repository, with its commit and all before that.
    pub async fn mirror_of(&self, run: &Run) -> Result<Arc<Mirror>> {
        let (mirror, about) = (self.mirrors.open(&run.repository_id.to_string()).await?, &run.about);
        let Some(commit) = &about.commit_sha else { return Ok(mirror) };
        if self.mirrored.has(&mirror, commit).await {
            return Ok(mirror);
        }
        let repository = repositories::get(&mut *self.database.read().await?, run.repository_id).await?;
        match about.base_sha.as_ref().filter(|_| *commit != about.head_sha) {
            Some(base) => self.mirror_with_merge(&repository, &about.branch, [base, &about.head_sha, commit]).await,
            None => self.mirror_with(&repository, &about.branch, &[commit]).await,
        }
    }

    /// That mirror, with all that the run's jobs may ask of it.
    pub async fn mirror_for_jobs(
        &self,
        run: RunId,
        job: lockstep_protocol::JobId,
        source: Source,
    ) -> Result<Arc<Mirror>> {
        let mut connection = self.database.read().await?;
        let (run, job) = (runs::get(&mut connection, run).await?, queue::get_job(&mut connection, job).await?);
        let (repository, pins) = (
            repositories::get(&mut connection, run.repository_id).await?,
            pins::pins_of(&mut connection, run.id).await?,
        );
        drop(connection);
        if source == Source::Foreign {
            self.mirror_dependencies(&run).await?;
        } else if let Some(Task::Headers(task)) = &job.terms.task {
            let release = run.about.release.as_ref().map(|release| &release.commit);
            self.mirror_of(&run).await?;
            self.mirror_with(&repository, &run.about.branch, &Vec::from_iter([&task.since].into_iter().chain(release)))
                .await?;
        } else {
            self.mirror_of(&run).await?;
        }
        let mirror = self.mirrors.open(&source.mirror(repository.id)).await?;
        let fetcher = Fetcher { service: self, repository: &repository, policy: self.policy_of(&repository, &run) };
        for pin in pins.into_iter().filter(|pin| pin.kind == PinKind::Revision) {
            let name = pin.name.split('@').next().unwrap_or_default();
            let is_here = name.eq_ignore_ascii_case(&repository.name) == (source == Source::Own);
            if is_here && !self.mirrored.has(&mirror, &pin.value.clone().try_into()?).await {
                // The job that wants one which can't be had is told by its git.
                drop(fetcher.fetch(&Revision { repository: name.to_owned(), name: pin.value }).await?);
            }
        }
        Ok(mirror)
    }

    /// Puts the merges of the pull requests that the run depends on where its jobs fetch them.
    pub async fn mirror_dependencies(&self, run: &Run) -> Result<()> {
        for dependency in &run.about.pairing.dependencies {
            let (Some(base), Some(merge)) = (&dependency.base, &dependency.commit) else { continue };
            let foreign = self.mirrors.open(&Source::Foreign.mirror(run.repository_id)).await?;
            if !self.mirrored.has(&foreign, merge).await {
                let all = repositories::all(&mut *self.database.read().await?).await?;
                let other =
                    all.iter().find(|it| it.name == dependency.repository).context("a repository was renamed")?;
                let mirror = self.mirror_with_merge(other, &dependency.branch, [base, &dependency.head, merge]).await?;
                drop(foreign.fetch_to(Depth::Tip, &mirror.path().to_string_lossy(), None, &[merge.to_string()]).await?);
            }
        }
        Ok(())
    }
}

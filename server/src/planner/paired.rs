//! Pins the pull requests that a run's own depends on. A job that checks out such a repository gets the merge.

use anyhow::{Context, Result};
use lockstep_git::Depth;
use lockstep_protocol::{Dependency, PinnedCommit, Source};
use lockstep_workflow::Revision;
use serde::{Deserialize, Serialize};

use super::revisions;
use crate::Service;
use crate::repositories::{self, Repository};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pairing {
    pub dependencies: Vec<Dependency>,
    /// Why the pull request can't be tested with them.
    pub problem: Option<String>,
}

impl Pairing {
    /// Whether nothing in another repository can change the gate any more.
    pub fn is_settled(&self) -> bool {
        self.problem.is_none() && self.dependencies.iter().all(|dependency| dependency.merged)
    }

    /// Whether a run with this one has tested what `now` asks for.
    pub(super) fn has_tested(&self, now: &Self) -> bool {
        let heads = |pairing: &Self| {
            Vec::from_iter(
                pairing
                    .dependencies
                    .iter()
                    .map(|it| (it.repository.clone(), it.pull, it.branch.clone(), it.head.clone())),
            )
        };
        self.problem == now.problem && heads(self) == heads(now)
    }

    /// Gives each open one its commit, and returns the revisions that stand for those, or else a conflict.
    pub(super) async fn pin(
        &mut self,
        service: &Service,
        own: &Repository,
    ) -> Result<Result<Vec<(Revision, PinnedCommit)>, String>> {
        let mut pins = Vec::new();
        for dependency in self.dependencies.iter_mut().filter(|dependency| !dependency.merged) {
            let all = repositories::all(&mut *service.database.read().await?).await?;
            let other =
                all.iter().find(|other| other.name == dependency.repository).context("a repository was renamed")?;
            let (header, mirror) =
                (service.github()?.at(other)?.git_header().await?, service.mirrors.open(&other.id.to_string()).await?);
            let (branch, base) = (&dependency.branch, format!("refs/heads/{}", dependency.branch));
            let remote = (&*other.url, Some(header.expose()));
            let (merged_into, merge) = revisions::merge_into(&mirror, remote, &dependency.head, &base, branch).await?;
            let commit = match merge {
                Ok(commit) => commit,
                Err(conflict) => {
                    return Ok(Err(format!("In {}#{}, which it depends on: {conflict}", other.name, dependency.pull)));
                }
            };
            let (foreign, from) =
                (service.mirrors.open(&Source::Foreign.mirror(own.id)).await?, mirror.path().display().to_string());
            drop(foreign.fetch_to(Depth::Tip, &from, None, &[commit.to_string()]).await?);
            let names =
                [Some(branch.clone()), Some(base), (*branch == other.default_branch).then(|| "HEAD".to_owned())];
            let pinned = PinnedCommit { commit: commit.clone(), source: Source::Foreign };
            pins.extend(
                names
                    .into_iter()
                    .flatten()
                    .map(|name| (Revision { repository: other.name.clone(), name }, pinned.clone())),
            );
            (dependency.commit, dependency.base) = (Some(commit), Some(merged_into));
        }
        Ok(Ok(pins))
    }
}

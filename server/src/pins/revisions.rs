//! Fetches what a workflow names besides its own commit: actions, called workflows and other checkouts.

use anyhow::Result;
use lockstep_git::{Depth, GitError};
use lockstep_protocol::{PinnedCommit, Secret, Sha, Source};
use lockstep_store::Digest;
use lockstep_workflow::Revision;

use crate::policy::any_matches;
use crate::repositories::Repository;
use crate::{Policy, Service};

const MAX_NAME_BYTES: usize = 255;

pub struct Fetcher<'a> {
    pub service: &'a Service,
    pub repository: &'a Repository,
    pub policy: &'a Policy,
}

impl Fetcher<'_> {
    /// The inner error is for the workflow's author.
    pub async fn fetch(&self, revision: &Revision) -> Result<Result<PinnedCommit, String>> {
        if !is_well_formed(revision) {
            return Ok(Err(format!("{:?} is not a repository with a branch, tag or commit", revision.to_string())));
        }
        let is_own = revision.repository.eq_ignore_ascii_case(&self.repository.name);
        // Other repositories come without history, which must never cut short the one that merges are made in.
        let (source, depth) = if is_own { (Source::Own, Depth::Whole) } else { (Source::Foreign, Depth::Tip) };
        let mirror = self.service.mirrors.open(&source.mirror(self.repository.id)).await?;
        let pinned = |commit: String| Ok(Ok(PinnedCommit { commit: commit.try_into()?, source }));
        if Sha::try_from(revision.name.clone()).is_ok()
            && let Ok(commit) = mirror.commit(&revision.name).await
        {
            return pinned(commit);
        }

        let (url, header) = self.remote(&revision.repository, is_own).await?;
        let tip = format!("refs/named/{}", Digest::of(revision.to_string().as_bytes()));
        let refspecs = [format!("+{}:{tip}", revision.name)];
        let commit = match mirror.fetch_to(depth, &url, header.as_ref().map(Secret::expose), &refspecs).await {
            Ok(_still) => mirror.commit(&tip).await,
            Err(error) => Err(error),
        };
        match commit {
            Ok(commit) => pinned(commit),
            Err(GitError::Failed { message, .. }) => {
                let hint = if header.is_none() && !message.contains("remote ref") {
                    " A private one has to be in the policy's `private_repositories`."
                } else {
                    ""
                };
                Ok(Err(format!("cannot fetch {revision}: {}.{hint}", message.trim_end_matches('.'))))
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Anyone can write a workflow, so the App's token goes only to repositories that the policy shares.
    async fn remote(&self, name: &str, is_own: bool) -> Result<(String, Option<Secret>)> {
        let Self { service, repository, policy } = *self;
        let is_shared = is_own || any_matches(&policy.private_repositories, name);
        let host = policy.actions_url.as_deref().filter(|_| !is_shared).unwrap_or(repository.host());
        let url = if is_own { repository.url.clone() } else { format!("{}/{name}", host.trim_end_matches('/')) };
        match is_shared && repository.installation.is_some() {
            true => Ok((url, Some(service.github()?.at(repository)?.git_header().await?))),
            false => Ok((url, None)),
        }
    }
}

fn is_well_formed(Revision { repository, name }: &Revision) -> bool {
    let is_plain = |part: &str| {
        !matches!(part, "" | "." | "..") && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    repository.split_once('/').is_some_and(|(owner, rest)| is_plain(owner) && is_plain(rest))
        && repository.len().max(name.len()) <= MAX_NAME_BYTES
        && !name.is_empty()
        && !name.contains(|c: char| c.is_control() || " :*?[\\^~".contains(c))
}

//! Which tag is the last release. Releases are cut on branches of their own, so ancestry can't tell; the version does.

use anyhow::Result;
use lockstep_git::Mirror;
use lockstep_protocol::Sha;
use serde::{Deserialize, Serialize};

use crate::policy::any_matches;
use crate::{Policy, RunRequest};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Release {
    pub tag: String,
    pub commit: Sha,
}

pub async fn last_release(mirror: &Mirror, policy: &Policy, request: &RunRequest) -> Result<Option<Release>> {
    if policy.surfaces.is_empty() || policy.releases.is_empty() {
        return Ok(None);
    }
    let tags = mirror.remote_refs(&request.origin.url, request.header(), &["--tags"]).await?;
    let tags =
        tags.into_iter().filter_map(|(name, commit)| Some((name.strip_prefix("refs/tags/")?.to_owned(), commit)));
    let releases = tags.filter(|(tag, _)| any_matches(&policy.releases, tag) && !is_preview(tag));
    let last = releases.max_by_key(|(tag, _)| version(tag));
    last.map(|(tag, commit)| Ok(Release { tag, commit: commit.try_into()? })).transpose()
}

fn is_preview(tag: &str) -> bool {
    let is_mark = |word: &str| ["rc", "alpha", "beta", "pre", "dev"].iter().any(|mark| word.eq_ignore_ascii_case(mark));
    tag.split(|c: char| !c.is_ascii_alphabetic()).any(is_mark)
}

fn version(tag: &str) -> Vec<u64> {
    tag.split(|c: char| !c.is_ascii_digit()).filter_map(|number| number.parse().ok()).collect()
}

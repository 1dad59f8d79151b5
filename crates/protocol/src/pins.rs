//! What a run has resolved once, so that all of its jobs get the same.

use serde::{Deserialize, Serialize};

use crate::{PinKind, Sha, Source};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Pin {
    pub kind: PinKind,
    /// An image with its tag, or `owner/name@ref`.
    pub name: String,
    /// The image's digest, or the commit.
    pub value: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ImageQuery {
    pub name: String,
    /// What the worker has found. It counts only if the run has no digest for the image yet.
    pub digest: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PinnedCommit {
    pub commit: Sha,
    pub source: Source,
}

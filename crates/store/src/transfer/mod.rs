//! The parts that artifacts and toolchains share on their way between a directory and the server.

mod assembly;
mod fetch;
mod scan;
mod send;
mod source;
mod staging;
mod task;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

pub(crate) use assembly::Assembly;
pub(crate) use fetch::{fetch_chunks, fetch_manifest};
pub use scan::Pick;
pub(crate) use scan::Stamp;
pub(crate) use send::send;
pub(crate) use source::{Source, Times, open_unfollowed};
pub(crate) use staging::Staging;
pub(crate) use task::{Task, unblock};

use crate::{Digest, Tree};

pub type RemoteError = Box<dyn std::error::Error + Send + Sync>;

/// One repository's store on the server. No call names more than
/// [`MAX_DIGESTS_PER_CALL`](crate::MAX_DIGESTS_PER_CALL) chunks, and several run at once.
///
/// An error ends the transfer, so retrying failed calls is up to the implementation. An answer that arrives corrupt or
/// cut is asked for again.
pub trait Remote: Clone + Send + Sync + 'static {
    /// Those of `chunks` that the server lacks.
    fn missing(&self, chunks: &[Digest]) -> impl Future<Output = Result<Vec<Digest>, RemoteError>> + Send;

    fn put_pack(&self, pack: Bytes) -> impl Future<Output = Result<(), RemoteError>> + Send;

    /// A pack of exactly these chunks, in any order.
    fn get_pack(&self, chunks: &[Digest]) -> impl Future<Output = Result<Bytes, RemoteError>> + Send;

    /// These chunks kept arriving damaged, so the server's own copies may be.
    fn report_damage(&self, chunks: &[Digest]) -> impl Future<Output = Result<(), RemoteError>> + Send;

    /// Called last, once the server has all of the tree's chunks.
    fn put_manifest(&self, manifest: Bytes) -> impl Future<Output = Result<(), RemoteError>> + Send;

    fn get_manifest(&self, tree: Digest) -> impl Future<Output = Result<Bytes, RemoteError>> + Send;
}

/// What a finished transfer amounted to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Transfer {
    pub tree: Digest,
    /// The tree's regular files.
    pub files: u64,
    /// The sum of their sizes.
    pub bytes: u64,
    /// The bytes of packs and manifests that went to or came from the server.
    pub moved_bytes: u64,
}

impl Transfer {
    pub(crate) fn of(tree: &Tree, moved_bytes: u64) -> Transfer {
        Transfer { tree: tree.digest(), files: tree.files(), bytes: tree.bytes(), moved_bytes }
    }
}

/// Counts a transfer's work in uncompressed bytes, for the caller to poll. Clones share the counts.
///
/// The total grows as work is found: a sender first hashes the whole tree, and only then learns what it must send.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    done: Arc<AtomicU64>,
    total: Arc<AtomicU64>,
}

impl Progress {
    pub fn done(&self) -> u64 {
        self.done.load(Relaxed)
    }

    pub fn total(&self) -> u64 {
        self.total.load(Relaxed)
    }

    pub(crate) fn add_work(&self, bytes: usize) {
        self.total.fetch_add(bytes as u64, Relaxed);
    }

    pub(crate) fn advance(&self, bytes: usize) {
        self.done.fetch_add(bytes as u64, Relaxed);
    }
}

//! A worker's toolchains. The cache keeps whole files, so that an install is a hard link for each.
//!
//! ```text
//! v1/lock
//! v1/staging/                       work in progress, emptied at each start
//! v1/content/<namespace>/file-<digest of mode, size and chunks>
//! v1/content/<namespace>/tree-<digest>     a manifest; its time is the tree's last use
//! ```
//!
//! Nothing is synced, which would cost more than the rest of a hand-off. Instead a process trusts only files that it
//! has itself written or hashed, and only while `stat` shows no change. So a file that a power cut left half-written is
//! found out at its first use, and fetched again.

mod fill;
mod forebears;
mod index;
mod link;
mod shelf;

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Weak};

use cap_std::fs::Dir;
use tokio::sync::Mutex;

use self::fill::Fill;
use self::shelf::Shelf;
use crate::error::Result;
use crate::namespace::Namespace;
use crate::transfer::{Source, Task, Times, fetch_chunks, fetch_manifest, send};
use crate::{Digest, Pick, Progress, Remote, Transfer, Tree};

/// One worker's cache, for any number of jobs at once. Repositories are held apart by `namespace`.
#[derive(Clone)]
pub struct Cache {
    shelf: Arc<Shelf>,
    /// Jobs that want the same tree take turns, so that only the first fetches it.
    turns: Arc<Mutex<HashMap<Digest, Weak<Mutex<()>>>>>,
}

/// Who runs what is installed from a cache.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Users {
    /// Their processes end before their installs are deleted, so a file that is not installed may be overwritten.
    Jobs,
    /// A program of theirs may still be running from an install that they have deleted.
    People,
}

impl Cache {
    /// Opens or creates a cache, which no other process may have open.
    ///
    /// To stay under `max_bytes` it evicts the least recently used files. It keeps those of trees that are being
    /// published or are installed, even past the limit.
    pub fn open(directory: &Path, max_bytes: u64, users: Users) -> Result<Cache> {
        Ok(Cache { shelf: Arc::new(Shelf::open(directory, max_bytes, users)?), turns: Arc::default() })
    }

    /// Stores all of `root`, without its times, and copies it into this cache, so that an install moves nothing.
    pub async fn publish(
        &self,
        namespace: &str,
        root: Dir,
        remote: &impl Remote,
        progress: &Progress,
    ) -> Result<Transfer> {
        let (shelf, namespace, remote) = (self.shelf.clone(), Namespace::new(namespace)?, remote.clone());
        Task::run(progress, move |task| {
            let source = Source::hash(task, root, &|_, _| Pick::Take, Times::Drop)?;
            let fill = Fill::begin(task, &shelf, &namespace, &source.tree)?;
            let transfer = send(task, &source, Some(&fill.assembly(task)?), &remote)?;
            fill.finish(task, &source.manifest)?;
            Ok(transfer)
        })
        .await
    }

    /// Makes a tree appear at `at` by one rename. `at` must be absent, and on the cache's mount.
    ///
    /// Directories and executable files get mode 755, other files 644. The files are hard links into the cache, so a
    /// job must only ever see them read-only. They count as in use until `at` is deleted.
    pub async fn install(
        &self,
        namespace: &str,
        tree: Digest,
        at: &Path,
        remote: &impl Remote,
        progress: &Progress,
    ) -> Result<Transfer> {
        let (shelf, namespace, remote) = (self.shelf.clone(), Namespace::new(namespace)?, remote.clone());
        let at = at.to_owned();
        let turn = self.turn(tree).await.lock_owned().await;
        Task::run(progress, move |task| {
            let (manifest, manifest_bytes) = match shelf.manifest(&namespace, tree) {
                Some(manifest) => (manifest, 0),
                None => {
                    fetch_manifest(task, tree, &remote).map(|manifest| (manifest.clone(), manifest.len() as u64))?
                }
            };
            let tree = Tree::decode(&manifest)?;
            let fill = Fill::begin(task, &shelf, &namespace, &tree)?;
            let pack_bytes = fetch_chunks(task, &fill.assembly(task)?, &remote)?;
            let files = fill.finish(task, &manifest)?;
            drop(turn);
            link::install(task, &shelf, &fill.staging, &files, &at)?;
            Ok(Transfer::of(&tree, manifest_bytes + pack_bytes))
        })
        .await
    }

    /// Evicts all that is not in use, for when the disk is short of space.
    pub fn clear(&self) -> Result<()> {
        self.shelf.make_room(u64::MAX)
    }

    async fn turn(&self, tree: Digest) -> Arc<Mutex<()>> {
        let mut turns = self.turns.lock().await;
        turns.retain(|_, turn| turn.strong_count() > 0);
        let turn = turns.get(&tree).and_then(Weak::upgrade).unwrap_or_default();
        turns.insert(tree, Arc::downgrade(&turn));
        turn
    }
}

//! What the cache holds, and when each item was last used. No I/O.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use crate::Digest;
use crate::namespace::Namespace;
use crate::transfer::Stamp;
use crate::tree::File;

/// A file takes whole blocks, and an empty one still takes an inode and a name.
const BLOCK_BYTES: u64 = 4096;

pub(super) fn disk_bytes(size: u64) -> u64 {
    size.max(1).next_multiple_of(BLOCK_BYTES)
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub namespace: Namespace,
    pub name: Name,
}

/// Files sort first, so that they are evicted before the manifest that describes them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Name {
    File(Digest),
    Tree(Digest),
}

impl Key {
    /// Hard links share their mode, so it is part of the name.
    pub fn file(namespace: &Namespace, file: &File) -> Key {
        let mut hasher = blake3::Hasher::new();
        hasher.update(&installed_mode(file).to_le_bytes()).update(&file.size.to_le_bytes());
        for chunk in &file.chunks {
            hasher.update(chunk.as_bytes());
        }
        Key { namespace: namespace.clone(), name: Name::File(Digest::from_bytes(hasher.finalize().into())) }
    }

    pub fn tree(namespace: &Namespace, tree: Digest) -> Key {
        Key { namespace: namespace.clone(), name: Name::Tree(tree) }
    }

    pub fn path(&self) -> PathBuf {
        match self.name {
            Name::File(digest) => format!("{}/file-{digest}", self.namespace.as_str()).into(),
            Name::Tree(digest) => format!("{}/tree-{digest}", self.namespace.as_str()).into(),
        }
    }
}

pub(super) fn installed_mode(file: &File) -> u32 {
    if file.mode & 0o111 == 0 { 0o644 } else { 0o755 }
}

/// A file or manifest in the cache. Holding its `Arc` keeps it from eviction.
pub(super) struct Item {
    pub key: Key,
    /// For a manifest, this lists no chunks.
    pub file: File,
    /// How it looked when this process last knew its content to be right.
    pub trusted: Mutex<Option<Stamp>>,
}

impl Item {
    pub fn new(key: Key, file: File, trusted: Option<Stamp>) -> Arc<Item> {
        Arc::new(Item { key, file, trusted: Mutex::new(trusted) })
    }

    pub fn manifest(key: Key, size: usize) -> Arc<Item> {
        Item::new(key, File { mode: 0o644, size: size as u64, chunks: Vec::new() }, None)
    }
}

#[derive(Default)]
pub(super) struct Index {
    items: HashMap<Key, (Arc<Item>, SystemTime)>,
    bytes: u64,
}

impl Index {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Gives an item, and notes that it was used at `time`.
    pub fn touch(&mut self, key: &Key, time: SystemTime) -> Option<Arc<Item>> {
        let (item, used) = self.items.get_mut(key)?;
        *used = time.max(*used);
        Some(item.clone())
    }

    /// The item's key must be new.
    pub fn insert(&mut self, item: Arc<Item>, used: SystemTime) {
        self.bytes += disk_bytes(item.file.size);
        self.items.insert(item.key.clone(), (item, used));
    }

    /// False if it is gone already, in which case its key may belong to a fresh copy.
    pub fn remove(&mut self, item: &Arc<Item>) -> bool {
        let present = self.items.get(&item.key).is_some_and(|(held, _)| Arc::ptr_eq(held, item));
        if present {
            self.items.remove(&item.key);
            self.bytes -= disk_bytes(item.file.size);
        }
        present
    }

    pub fn items(&self) -> impl Iterator<Item = &Arc<Item>> {
        self.items.values().map(|(item, _)| item)
    }

    /// The items that no transfer holds, least recently used first.
    pub fn idle(&self) -> Vec<Arc<Item>> {
        let mut idle: Vec<_> = self.items.values().filter(|(item, _)| Arc::strong_count(item) == 1).collect();
        idle.sort_unstable_by_key(|(item, used)| (*used, item.key.name));
        idle.into_iter().map(|(item, _)| item.clone()).collect()
    }
}

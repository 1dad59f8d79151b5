//! A server without HTTP: a real depot, an index in memory, and switches for a bad network.

use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use bytes::Bytes;
use lockstep_store::*;
use tokio::sync::Notify;

use crate::folder::Folder;

pub const REPOSITORY: &str = "intel_llvm";

#[derive(Clone, Copy)]
pub enum Mishap {
    Cut,
    Corrupt,
    Refuse,
    Stall,
}

#[derive(Default)]
pub struct State {
    pub index: HashMap<Digest, Location>,
    pub trees: HashMap<Digest, ObjectId>,
    pub chunks_received: usize,
    pub chunks_served: usize,
    /// What happens to the next packs, in either direction.
    pub pack_mishaps: VecDeque<Mishap>,
    pub manifest_mishaps: VecDeque<Mishap>,
    /// Runs after a publisher has hashed its tree and before it sends any of it.
    pub after_hashing: Option<Box<dyn FnOnce() + Send>>,
}

#[derive(Clone)]
pub struct Server {
    pub depot: Depot,
    pub folder: Arc<Folder>,
    pub stalled: Arc<Notify>,
    state: Arc<Mutex<State>>,
}

impl Server {
    pub fn new() -> Server {
        let folder = Arc::new(Folder::new());
        Server { depot: Depot::local(folder.path()).unwrap(), folder, stalled: Arc::default(), state: Arc::default() }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub async fn upload(&self, from: &Folder) -> Result<Transfer, Error> {
        upload(from.dir(), |_, _| Pick::Take, self, &Progress::default()).await
    }

    pub async fn download(&self, tree: Digest, into: &Folder) -> Result<Transfer, Error> {
        download(tree, into.dir(), None, self, &Progress::default()).await
    }

    pub fn worker(&self, max_bytes: u64) -> Worker {
        let folder = Folder::new();
        Worker {
            cache: Cache::open(&folder.join("cache"), max_bytes, Users::Jobs).unwrap(),
            folder,
            server: self.clone(),
        }
    }

    async fn carry(&self, bytes: Bytes, mishap: Option<Mishap>) -> Result<Bytes, RemoteError> {
        match mishap {
            None => Ok(bytes),
            Some(Mishap::Cut) => Ok(bytes.slice(..bytes.len() / 2)),
            Some(Mishap::Corrupt) => {
                let mut bytes = bytes.to_vec();
                let middle = bytes.len() / 2;
                bytes[middle] ^= 1;
                Ok(bytes.into())
            }
            Some(Mishap::Refuse) => Err("connection refused".into()),
            Some(Mishap::Stall) => {
                self.stalled.notify_one();
                std::future::pending().await
            }
        }
    }
}

impl Remote for Server {
    async fn missing(&self, chunks: &[Digest]) -> Result<Vec<Digest>, RemoteError> {
        let chunks = decode_digests(&encode_digests(chunks))?;
        let mut state = self.state();
        if let Some(action) = state.after_hashing.take() {
            action();
        }
        Ok(chunks.into_iter().filter(|chunk| !state.index.contains_key(chunk)).collect())
    }

    async fn put_pack(&self, pack: Bytes) -> Result<(), RemoteError> {
        let mishap = self.state().pack_mishaps.pop_front();
        let locations = self.depot.put_pack(REPOSITORY, self.carry(pack, mishap).await?).await?;
        let mut state = self.state();
        state.chunks_received += locations.len();
        state.index.extend(locations);
        Ok(())
    }

    async fn get_pack(&self, chunks: &[Digest]) -> Result<Bytes, RemoteError> {
        let (located, mishap) = {
            let mut state = self.state();
            state.chunks_served += chunks.len();
            let located: Vec<_> = chunks.iter().map(|chunk| (*chunk, state.index[chunk])).collect();
            (located, state.pack_mishaps.pop_front())
        };
        self.carry(self.depot.get_pack(REPOSITORY, &located).await?, mishap).await
    }

    async fn put_manifest(&self, manifest: Bytes) -> Result<(), RemoteError> {
        let tree = Tree::decode(&manifest)?;
        assert!(tree.chunks().iter().all(|chunk| self.state().index.contains_key(chunk)), "the manifest came early");
        let id = self.depot.put(REPOSITORY, manifest).await?;
        self.state().trees.insert(tree.digest(), id);
        Ok(())
    }

    async fn report_damage(&self, chunks: &[Digest]) -> Result<(), RemoteError> {
        let located: Vec<_> = chunks.iter().map(|chunk| (*chunk, self.state().index[chunk])).collect();
        for (chunk, _) in self.depot.find_damage(REPOSITORY, &located).await? {
            self.state().index.remove(&chunk);
        }
        Ok(())
    }

    async fn get_manifest(&self, tree: Digest) -> Result<Bytes, RemoteError> {
        let mishap = self.state().manifest_mishaps.pop_front();
        let id = *self.state().trees.get(&tree).ok_or("no such tree")?;
        self.carry(self.depot.get(REPOSITORY, id).await?.ok_or("no such object")?, mishap).await
    }
}

pub const UNLIMITED: u64 = u64::MAX;

/// A cache in `cache/`, with installs beside it.
pub struct Worker {
    pub cache: Cache,
    pub folder: Folder,
    server: Server,
}

impl Worker {
    pub async fn publish(&self, from: &Folder) -> Result<Transfer, Error> {
        self.cache.publish(REPOSITORY, from.dir(), &self.server, &Progress::default()).await
    }

    pub async fn install(&self, tree: Digest, at: impl AsRef<Path>) -> Result<Transfer, Error> {
        self.cache.install(REPOSITORY, tree, &self.folder.join(at), &self.server, &Progress::default()).await
    }

    pub fn restart(self, max_bytes: u64) -> Worker {
        let Worker { cache, folder, server } = self;
        drop(cache);
        Worker { cache: Cache::open(&folder.join("cache"), max_bytes, Users::Jobs).unwrap(), folder, server }
    }
}

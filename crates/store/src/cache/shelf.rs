//! The cache's directory, kept in step with its index.

use std::collections::HashSet;
use std::fs::{self, TryLockError};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use cap_std::ambient_authority;
use cap_std::fs::{Dir, MetadataExt};

use super::Users;
use super::index::{Index, Item, Key, installed_mode};
use crate::error::{Doing, Fault, Result};
use crate::namespace::Namespace;
use crate::transfer::{Stamp, Task};
use crate::tree::files_of;
use crate::{Digest, Tree};

pub(super) struct Shelf {
    pub content: Dir,
    pub staging: Dir,
    max_bytes: u64,
    users: Users,
    index: Mutex<Index>,
    _lock: fs::File,
}

impl Shelf {
    pub fn open(directory: &Path, max_bytes: u64, users: Users) -> Result<Shelf> {
        let root = directory.join("v1");
        fs::create_dir_all(&root).doing("create", &root)?;
        fs::set_permissions(&root, fs::Permissions::from_mode(0o700)).doing("protect", &root)?;
        let _lock = lock(&root.join("lock"), directory)?;
        let staging = root.join("staging");
        absent_is_fine(fs::remove_dir_all(&staging)).doing("empty", &staging)?;
        let [content, staging] = [root.join("content"), staging].map(|path| {
            fs::create_dir_all(&path)
                .and_then(|()| Dir::open_ambient_dir(&path, ambient_authority()))
                .doing("open", &path)
        });
        let shelf = Shelf { content: content?, staging: staging?, max_bytes, users, index: Mutex::default(), _lock };
        for name in names(&shelf.content, ".").doing("list", &root)? {
            if let Ok(namespace) = Namespace::new(&name) {
                shelf.load(&namespace).doing("load the cache in", &root)?;
            }
        }
        shelf.make_room(0)?;
        Ok(shelf)
    }

    /// Indexes the files that a sound manifest describes, and deletes the rest.
    fn load(&self, namespace: &Namespace) -> io::Result<()> {
        let names = names(&self.content, namespace.as_str())?;
        let mut unclaimed: HashSet<PathBuf> =
            names.iter().map(|name| Path::new(namespace.as_str()).join(name)).collect();
        let mut index = self.index();
        for digest in names.iter().filter_map(|name| name.strip_prefix("tree-")?.parse().ok()) {
            let Some(manifest) = self.manifest(namespace, digest) else { continue };
            let Ok(tree) = Tree::decode(&manifest) else { continue };
            let key = Key::tree(namespace, digest);
            let used = self.content.metadata(key.path())?.modified()?.into_std();
            unclaimed.remove(&key.path());
            index.insert(Item::manifest(key, manifest.len()), used);
            for (_, file) in files_of(tree.entries()) {
                let key = Key::file(namespace, file);
                if index.touch(&key, used).is_none() && unclaimed.remove(&key.path()) {
                    index.insert(Item::new(key, file.clone(), None), used);
                }
            }
        }
        unclaimed.iter().try_for_each(|path| self.content.remove_file(path))
    }

    pub fn index(&self) -> MutexGuard<'_, Index> {
        self.index.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The cached manifest of `tree`, if it is sound.
    pub fn manifest(&self, namespace: &Namespace, tree: Digest) -> Option<Bytes> {
        let manifest = self.content.read(Key::tree(namespace, tree).path()).ok()?;
        (Digest::of(&manifest) == tree).then(|| manifest.into())
    }

    /// Writes a manifest anew, which also records its use for the next process.
    pub fn keep_manifest(&self, key: Key, manifest: &[u8], used: SystemTime) -> Result<Arc<Item>> {
        let (staged, path) = ("manifest", key.path());
        // Holding the index makes the one staged name enough.
        let mut index = self.index();
        self.staging.write(staged, manifest).doing("write", &path)?;
        // Renaming over a file would make ext4 flush the new one.
        absent_is_fine(self.content.remove_file(&path)).doing("replace", &path)?;
        self.staging.rename(staged, &self.content, &path).doing("write", &path)?;
        Ok(index.touch(&key, used).unwrap_or_else(|| {
            let item = Item::manifest(key, manifest.len());
            index.insert(item.clone(), used);
            item
        }))
    }

    /// Moves a complete file in, unless another job was quicker with the same one.
    pub fn keep_file(&self, item: Arc<Item>, from: &Dir, staged: &Path, used: SystemTime) -> Result<Arc<Item>> {
        let mut index = self.index();
        if let Some(present) = index.touch(&item.key, used) {
            from.remove_file(staged).doing("delete", staged)?;
            return Ok(present);
        }
        from.rename(staged, &self.content, item.key.path()).doing("cache", staged)?;
        index.insert(item.clone(), used);
        Ok(item)
    }

    /// It is there, and no install has a link to it.
    pub fn is_spare(&self, item: &Item) -> bool {
        self.content.metadata(item.key.path()).is_ok_and(|metadata| metadata.nlink() == 1)
    }

    /// Moves a file out, to be overwritten, unless anyone but the caller holds it or has it installed.
    pub fn give_up(&self, item: &Arc<Item>, to: &Dir, path: &Path) -> Result<bool> {
        let mut index = self.index();
        if self.users != Users::Jobs || Arc::strong_count(item) > 2 || !self.is_spare(item) || !index.remove(item) {
            return Ok(false);
        }
        self.content.rename(item.key.path(), to, path).doing("reuse cached content for", path)?;
        Ok(true)
    }

    /// Whether a file is what its name says. One that is not leaves the cache.
    pub fn verify(&self, task: &Task, item: &Arc<Item>) -> Result<bool> {
        let mut trusted = item.trusted.lock().unwrap_or_else(PoisonError::into_inner);
        if let Ok(metadata) = self.content.metadata(item.key.path()) {
            let stamp = Stamp::of(&metadata);
            if *trusted == Some(stamp) || self.matches(task, item, stamp)? {
                *trusted = Some(stamp);
                return Ok(true);
            }
        }
        self.delete(&mut self.index(), item)?;
        Ok(false)
    }

    fn matches(&self, task: &Task, item: &Item, stamp: Stamp) -> Result<bool> {
        if stamp.size != item.file.size || stamp.mode & 0o7777 != installed_mode(&item.file) {
            return Ok(false);
        }
        let Ok(mut file) = self.content.open(item.key.path()) else { return Ok(false) };
        let mut buffer = Vec::new();
        for piece in item.file.pieces(0) {
            task.check()?;
            buffer.resize(piece.span.length, 0);
            if file.read_exact(&mut buffer).is_err() || Digest::of(&buffer) != piece.chunk {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Evicts until `incoming` more bytes fit, or all that is left is in use.
    pub fn make_room(&self, incoming: u64) -> Result<()> {
        let mut index = self.index();
        let fits = |index: &Index| index.bytes().saturating_add(incoming) <= self.max_bytes;
        if fits(&index) {
            return Ok(());
        }
        for item in index.idle() {
            let installed = self.content.metadata(item.key.path()).is_ok_and(|metadata| metadata.nlink() > 1);
            if !installed {
                self.delete(&mut index, &item)?;
            }
            if fits(&index) {
                break;
            }
        }
        Ok(())
    }

    fn delete(&self, index: &mut Index, item: &Arc<Item>) -> Result<()> {
        if index.remove(item) {
            absent_is_fine(self.content.remove_file(item.key.path())).doing("evict", item.key.path())?;
        }
        Ok(())
    }
}

/// Waits up to two seconds, since a worker that has just been stopped may still be cleaning up.
fn lock(path: &Path, cache: &Path) -> Result<fs::File> {
    let file = fs::File::create(path).doing("create", path)?;
    for _ in 0..100 {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(20)),
            locked => return locked.doing("lock", path).map(|()| file),
        }
    }
    Err(Fault::CacheInUse(cache.to_owned()).into())
}

fn names(parent: &Dir, directory: &str) -> io::Result<Vec<String>> {
    parent
        .read_dir(directory)?
        .filter_map(|entry| entry.map(|entry| entry.file_name().into_string().ok()).transpose())
        .collect()
}

fn absent_is_fine(removal: io::Result<()>) -> io::Result<()> {
    removal.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

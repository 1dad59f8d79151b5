use std::path::{Path, PathBuf};

use cap_std::fs::{Dir, DirBuilder, DirBuilderExt, File, MetadataExt, OpenOptions, OpenOptionsExt};
use rustix::fs::OFlags;

use super::{Task, open_unfollowed};
use crate::Tree;
use crate::error::{Doing, Fault, Result};
use crate::tree::Kind;

/// A private directory in which a tree is put together. Whatever has not been moved out is deleted with it.
pub(crate) struct Staging<'a> {
    pub tree: &'a Tree,
    pub dir: Dir,
    /// Its name in `parent`.
    pub name: PathBuf,
    parent: &'a Dir,
}

impl<'a> Staging<'a> {
    /// Starts with the tree's directories, which are as private as itself.
    pub fn new(task: &Task, parent: &'a Dir, tree: &'a Tree) -> Result<Staging<'a>> {
        let name = PathBuf::from(format!(".lockstep-partial-{:016x}", rand::random::<u64>()));
        let mut private = DirBuilder::new();
        private.mode(0o700);
        parent.create_dir_with(&name, &private).doing("create", &name)?;
        let opened = open_unfollowed(parent, &name, OFlags::DIRECTORY).doing("open", &name)?;
        // A job that owns `parent` could have swapped in a directory that it can write to.
        let metadata = opened.metadata().doing("read", &name)?;
        if metadata.uid() != rustix::process::geteuid().as_raw() || metadata.mode() & 0o077 != 0 {
            return Err(Fault::Changed(name).into());
        }
        let staging = Staging { tree, dir: Dir::from_std_file(opened.into_std()), name, parent };
        for (index, entry) in tree.entries().iter().enumerate() {
            if let Kind::Directory { .. } = entry.kind {
                task.check()?;
                let path = tree.path(index);
                staging.dir.create_dir_with(&path, &private).doing("create", &path)?;
            }
        }
        Ok(staging)
    }

    /// Opens a file for writing, and creates it if this is its first chunk to arrive.
    pub fn open(&self, path: &Path) -> Result<File> {
        self.dir.open_with(path, OpenOptions::new().write(true).create(true).mode(0o600)).doing("write", path)
    }
}

impl Drop for Staging<'_> {
    fn drop(&mut self) {
        // Leftovers are harmless: they go with the workspace, or at the cache's next start.
        let _ = self.parent.remove_dir_all(&self.name);
    }
}

//! Lays a cached tree out as hard links.

use std::io::ErrorKind;
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Mode, RenameFlags};

use super::fill::Held;
use super::shelf::Shelf;
use crate::error::{Doing, Result};
use crate::transfer::{Staging, Task};
use crate::tree::Kind;

/// Completes `staging`, which has the tree's directories, and renames it to `at`.
pub(super) fn install(task: &Task, shelf: &Shelf, staging: &Staging, files: &[Held], at: &Path) -> Result<()> {
    task.on_cores(files, |file| link_copies(task, shelf, staging, file))?;
    let open_up = |path: &Path| {
        rustix::fs::chmodat(&staging.dir, path, Mode::from_raw_mode(0o755), AtFlags::empty()).doing("write", path)
    };
    for (index, entry) in staging.tree.entries().iter().enumerate() {
        task.check()?;
        match &entry.kind {
            Kind::File(_) => {}
            Kind::Directory { .. } => open_up(&staging.tree.path(index))?,
            Kind::Link { target } => {
                let path = staging.tree.path(index);
                staging.dir.symlink_contents(target, &path).doing("create", &path)?;
            }
        }
    }
    open_up(Path::new("."))?;
    rustix::fs::renameat_with(&shelf.staging, &staging.name, CWD, at, RenameFlags::NOREPLACE)
        .doing("move the toolchain from the cache to", at)
}

fn link_copies(task: &Task, shelf: &Shelf, staging: &Staging, file: &Held) -> Result<()> {
    let (mut dir, mut original) = (&shelf.content, file.item.key.path());
    for &entry in file.entries {
        task.check()?;
        let path = staging.tree.path(entry);
        match dir.hard_link(&original, &staging.dir, &path) {
            // The inode can take no more names (65,000 on ext4), so a copy takes over from here.
            Err(error) if error.kind() == ErrorKind::TooManyLinks => {
                dir.copy(&original, &staging.dir, &path).doing("write", &path)?;
                (dir, original) = (&staging.dir, path);
            }
            linked => linked.doing("link", &path)?,
        }
    }
    Ok(())
}

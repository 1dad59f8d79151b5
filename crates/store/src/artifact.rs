//! Artifacts: trees that keep their times, and are copied into a job's own directory.

use std::io::{self, ErrorKind};
use std::path::Path;

use cap_std::fs::{Dir, File};
use rustix::fs::{AtFlags, Gid, Mode, OFlags, Timespec, Timestamps, UTIME_OMIT, Uid};

use crate::error::{Doing, Fault, Result};
use crate::transfer::{Assembly, Source, Staging, Task, Times, fetch_chunks, fetch_manifest, open_unfollowed, send};
use crate::tree::{Entry, Kind, Time};
use crate::{Digest, Pick, Progress, Remote, Transfer, Tree};

/// Who gets the files of a download.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Owner {
    pub uid: u32,
    pub gid: u32,
}

/// Stores what `pick` chooses from `root`. It is given each path, relative to `root`, and whether that is a directory.
pub async fn upload(
    root: Dir,
    pick: impl Fn(&Path, bool) -> Pick + Send + 'static,
    remote: &impl Remote,
    progress: &Progress,
) -> Result<Transfer> {
    let remote = remote.clone();
    Task::run(progress, move |task| send(task, &Source::hash(task, root, &pick, Times::Keep)?, None, &remote)).await
}

/// Copies a tree into `into`. Directories merge; files and links are replaced, never followed or written through.
///
/// Nothing there changes until the whole tree has arrived. A directory where the tree has a file is an error.
pub async fn download(
    tree: Digest,
    into: Dir,
    owner: Option<Owner>,
    remote: &impl Remote,
    progress: &Progress,
) -> Result<Transfer> {
    let remote = remote.clone();
    Task::run(progress, move |task| {
        let (tree, manifest_bytes) = {
            let manifest = fetch_manifest(task, tree, &remote)?;
            (Tree::decode(&manifest)?, manifest.len() as u64)
        };
        let staging = Staging::new(task, &into, &tree)?;
        let pack_bytes = fetch_chunks(task, &Assembly::new(&staging, tree.pieces().collect()), &remote)?;
        finish_files_and_links(task, &staging, owner)?;
        merge(task, &staging, &into)?;
        drop(staging);
        finish_directories(task, &tree, &into, owner)?;
        Ok(Transfer::of(&tree, manifest_bytes + pack_bytes))
    })
    .await
}

fn finish_files_and_links(task: &Task, staging: &Staging, owner: Option<Owner>) -> Result<()> {
    let entries: Vec<_> = staging.tree.entries().iter().enumerate().collect();
    task.on_cores(&entries, |&(index, entry)| {
        let path = staging.tree.path(index);
        match &entry.kind {
            Kind::Directory { .. } => Ok(()),
            Kind::File(file) => set_attributes(&staging.open(&path)?, file.mode, entry, owner).doing("write", &path),
            Kind::Link { target } => {
                staging.dir.symlink_contents(target, &path).doing("create", &path)?;
                set_link_attributes(&staging.dir, &path, entry, owner).doing("write", &path)
            }
        }
    })?;
    Ok(())
}

/// Moves the staged tree into place. A directory that is not there yet moves whole, by one rename.
fn merge(task: &Task, staging: &Staging, into: &Dir) -> Result<()> {
    let mut renames: Vec<(usize, bool)> = Vec::new();
    let mut merged = vec![false; staging.tree.entries().len()];
    for (index, entry) in staging.tree.entries().iter().enumerate() {
        if entry.parent.is_some_and(|parent| !merged[parent]) {
            continue;
        }
        task.check()?;
        let path = staging.tree.path(index);
        let is_directory = matches!(entry.kind, Kind::Directory { .. });
        let present = match into.symlink_metadata(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            present => Some(present.doing("read", &path)?),
        };
        match present {
            Some(present) if present.is_dir() && is_directory => merged[index] = true,
            Some(present) if present.is_dir() => return Err(Fault::InTheWay(path).into()),
            // A directory can't be renamed over a file or link.
            present => renames.push((index, is_directory && present.is_some())),
        }
    }
    for (index, delete_first) in renames {
        task.check()?;
        let path = staging.tree.path(index);
        if delete_first {
            into.remove_file(&path).doing("replace", &path)?;
        }
        staging.dir.rename(&path, into, &path).doing("replace", &path)?;
    }
    Ok(())
}

/// Children come first: a directory may be read-only, and the job must not enter a new one before it is done.
fn finish_directories(task: &Task, tree: &Tree, into: &Dir, owner: Option<Owner>) -> Result<()> {
    for (index, entry) in tree.entries().iter().enumerate().rev() {
        if let Kind::Directory { mode } = entry.kind {
            task.check()?;
            let path = tree.path(index);
            let directory = open_unfollowed(into, &path, OFlags::DIRECTORY).doing("open", &path)?;
            set_attributes(&directory, mode, entry, owner).doing("write", &path)?;
        }
    }
    Ok(())
}

fn set_attributes(file: &File, mode: u16, entry: &Entry, owner: Option<Owner>) -> io::Result<()> {
    if let Some(Owner { uid, gid }) = owner {
        std::os::unix::fs::fchown(file, Some(uid), Some(gid))?;
    }
    rustix::fs::fchmod(file, Mode::from_raw_mode(mode.into()))?;
    entry.modified.map_or(Ok(()), |time| Ok(rustix::fs::futimens(file, &timestamps(time))?))
}

/// A link can't be opened, so this goes by path, which is safe only while no job can enter `staging`.
fn set_link_attributes(staging: &Dir, path: &Path, entry: &Entry, owner: Option<Owner>) -> io::Result<()> {
    let flags = AtFlags::SYMLINK_NOFOLLOW;
    if let Some(Owner { uid, gid }) = owner {
        rustix::fs::chownat(staging, path, Some(Uid::from_raw(uid)), Some(Gid::from_raw(gid)), flags)?;
    }
    entry.modified.map_or(Ok(()), |time| Ok(rustix::fs::utimensat(staging, path, &timestamps(time), flags)?))
}

fn timestamps(modified: Time) -> Timestamps {
    Timestamps {
        last_access: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
        last_modification: Timespec { tv_sec: modified.seconds, tv_nsec: modified.nanoseconds.into() },
    }
}

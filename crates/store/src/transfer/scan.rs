//! Lists a directory that a job may still be changing.

use std::ffi::OsString;
use std::io;
use std::path::Path;

use cap_std::fs::{Dir, Metadata, MetadataExt};
use rustix::io::Errno;

use super::Task;
use crate::error::{Doing, Fault, Result};
use crate::tree::{Entry, File, Kind, Limits, Time};

/// Whether a path belongs in an artifact.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pick {
    /// Keep a file or link. Keep a directory even if it is empty, and ask about its children.
    Take,
    /// Ask about a directory's children, and keep it only if one is kept. Anything else is skipped.
    Descend,
    Skip,
}

/// What `stat` can tell of a change to a file.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Stamp {
    inode: u64,
    pub mode: u32,
    pub size: u64,
    pub modified: Time,
}

impl Stamp {
    pub fn of(metadata: &Metadata) -> Stamp {
        let modified = Time { seconds: metadata.mtime(), nanoseconds: metadata.mtime_nsec() as u32 };
        Stamp { inode: metadata.ino(), mode: metadata.mode(), size: metadata.size(), modified }
    }
}

/// The picked entries of `root` in a manifest's order, still without chunks or times, and a stamp for each.
pub(super) fn scan(task: &Task, root: &Dir, pick: &dyn Fn(&Path, bool) -> Pick) -> Result<(Vec<Entry>, Vec<Stamp>)> {
    let mut scan =
        Scan { task, root, pick, entries: Vec::new(), stamps: Vec::new(), listed: 0, limits: Limits::default() };
    scan.directory(Path::new(""), None, 0)?;
    Ok((scan.entries, scan.stamps))
}

struct Scan<'a> {
    task: &'a Task,
    root: &'a Dir,
    pick: &'a dyn Fn(&Path, bool) -> Pick,
    entries: Vec<Entry>,
    stamps: Vec<Stamp>,
    /// The entries so far, and the children that wait to become entries.
    listed: usize,
    limits: Limits,
}

impl Scan<'_> {
    fn directory(&mut self, directory: &Path, parent: Option<usize>, depth: usize) -> Result<()> {
        for (name, stamp, pick) in self.children(directory)? {
            let path = directory.join(&name);
            Limits::check_path(depth, path.as_os_str().len())?;
            let kind = self.kind(&path, stamp)?;
            let is_directory = matches!(kind, Kind::Directory { .. });
            let index = self.entries.len();
            self.entries.push(Entry { parent, name, modified: None, kind });
            self.stamps.push(stamp);
            if is_directory {
                self.directory(&path, Some(index), depth + 1)?;
            }
            if pick == Pick::Descend && self.entries.len() == index + 1 {
                self.entries.pop();
                self.stamps.pop();
                self.listed -= 1;
            }
        }
        Ok(())
    }

    fn children(&mut self, directory: &Path) -> Result<Vec<(OsString, Stamp, Pick)>> {
        let opened = if directory.as_os_str().is_empty() { Path::new(".") } else { directory };
        let mut children = Vec::new();
        for child in unchanged(self.root.read_dir(opened), opened)? {
            self.task.check()?;
            let child = unchanged(child, opened)?;
            let name = child.file_name();
            let path = directory.join(&name);
            let metadata = match child.metadata() {
                // Files that nobody asked for may come and go.
                Err(error) if error.kind() == io::ErrorKind::NotFound && (self.pick)(&path, false) != Pick::Take => {
                    continue;
                }
                metadata => unchanged(metadata, &path)?,
            };
            let pick = (self.pick)(&path, metadata.is_dir());
            if pick == Pick::Take || (pick == Pick::Descend && metadata.is_dir()) {
                self.listed += 1;
                Limits::check_count(self.listed)?;
                children.push((name, Stamp::of(&metadata), pick));
            }
        }
        children.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Ok(children)
    }

    fn kind(&mut self, path: &Path, stamp: Stamp) -> Result<Kind> {
        use rustix::fs::FileType;
        let mode = (stamp.mode & 0o777) as u16;
        match FileType::from_raw_mode(stamp.mode) {
            FileType::Directory => Ok(Kind::Directory { mode }),
            FileType::RegularFile => {
                self.limits.add_file(stamp.size)?;
                Ok(Kind::File(File { mode, size: stamp.size, chunks: Vec::new() }))
            }
            FileType::Symlink => Ok(Kind::Link { target: unchanged(self.root.read_link_contents(path), path)?.into() }),
            _ => Err(Fault::Special(path.to_owned()).into()),
        }
    }
}

/// Tells the failure to read a path that was deleted, shortened or replaced from a fault of the machine.
pub(super) fn unchanged<T>(outcome: io::Result<T>, path: &Path) -> Result<T> {
    let changed = |error: &io::Error| match Errno::from_io_error(error) {
        Some(errno) => {
            [Errno::NOENT, Errno::NOTDIR, Errno::ISDIR, Errno::LOOP, Errno::NXIO, Errno::INVAL].contains(&errno)
        }
        // The second is cap-std's refusal to follow a link out of the root.
        None => matches!(error.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::PermissionDenied),
    };
    match outcome {
        Err(error) if changed(&error) => Err(Fault::Changed(path.to_owned()).into()),
        outcome => outcome.doing("read", path),
    }
}

//! Directories to send from and receive into.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use cap_std::fs::Dir;
use lockstep_store::{Digest, Error};

pub const MIB: usize = 1 << 20;

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Folder {
        Folder(tempfile::tempdir().unwrap())
    }

    pub fn with(path: &str, content: impl AsRef<[u8]>) -> Folder {
        let folder = Folder::new();
        folder.file(path, content);
        folder
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn join(&self, path: impl AsRef<Path>) -> PathBuf {
        self.path().join(path)
    }

    pub fn dir(&self) -> Dir {
        Dir::open_ambient_dir(self.path(), cap_std::ambient_authority()).unwrap()
    }

    pub fn directory(&self, path: impl AsRef<Path>) -> &Folder {
        for ancestor in path.as_ref().ancestors().collect::<Vec<_>>().into_iter().rev() {
            if fs::create_dir(self.join(ancestor)).is_ok() {
                self.chmod(ancestor, 0o755);
            }
        }
        self
    }

    pub fn file(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> &Folder {
        self.directory(path.as_ref().parent().unwrap());
        fs::write(self.join(&path), content).unwrap();
        self.chmod(path, 0o644)
    }

    pub fn link(&self, path: impl AsRef<Path>, target: impl AsRef<Path>) -> &Folder {
        symlink(target, self.join(path)).unwrap();
        self
    }

    pub fn chmod(&self, path: impl AsRef<Path>, mode: u32) -> &Folder {
        fs::set_permissions(self.join(path), fs::Permissions::from_mode(mode)).unwrap();
        self
    }

    pub fn read(&self, path: impl AsRef<Path>) -> Vec<u8> {
        fs::read(self.join(path)).unwrap()
    }

    pub fn metadata(&self, path: impl AsRef<Path>) -> fs::Metadata {
        fs::symlink_metadata(self.join(path)).unwrap()
    }

    /// The paths of everything in it, in order.
    pub fn paths(&self) -> Vec<String> {
        walk(self.path()).keys().map(|path| path.display().to_string()).collect()
    }
}

pub fn set_time(path: &Path, time: SystemTime) {
    fs::File::open(path).unwrap().set_modified(time).unwrap();
}

pub fn make_fifo(path: &Path) {
    rustix::fs::mkfifoat(rustix::fs::CWD, path, 0o644.into()).unwrap();
}

/// Bytes that don't compress, the same for each seed.
pub fn noise(seed: u8, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    blake3::Hasher::new().update(&[seed]).finalize_xof().fill(&mut bytes);
    bytes
}

pub fn walk(root: &Path) -> BTreeMap<PathBuf, fs::Metadata> {
    let mut found = BTreeMap::new();
    let mut directories = vec![root.to_owned()];
    while let Some(directory) = directories.pop() {
        for entry in fs::read_dir(directory).unwrap().map(Result::unwrap) {
            let metadata = entry.metadata().unwrap();
            if metadata.is_dir() {
                directories.push(entry.path());
            }
            found.insert(entry.path().strip_prefix(root).unwrap().to_owned(), metadata);
        }
    }
    found
}

/// For each path: its type and mode, and the digest of its content or target.
pub fn contents(root: &Path) -> BTreeMap<PathBuf, (u32, Digest)> {
    let describe = |(path, metadata): (PathBuf, fs::Metadata)| {
        let content = match metadata.file_type() {
            kind if kind.is_file() => fs::read(root.join(&path)).unwrap(),
            kind if kind.is_symlink() => fs::read_link(root.join(&path)).unwrap().into_os_string().into_encoded_bytes(),
            _ => Vec::new(),
        };
        (path, (metadata.mode(), Digest::of(&content)))
    };
    walk(root).into_iter().map(describe).collect()
}

pub fn times(root: &Path) -> BTreeMap<PathBuf, SystemTime> {
    walk(root).into_iter().map(|(path, metadata)| (path, metadata.modified().unwrap())).collect()
}

pub fn file_bytes(root: &Path) -> usize {
    walk(root).values().filter(|metadata| metadata.is_file()).map(|metadata| metadata.len() as usize).sum()
}

#[track_caller]
pub fn assert_bad_input<T: std::fmt::Debug>(outcome: Result<T, Error>, expected: &str) {
    let error = outcome.unwrap_err();
    assert!(error.is_bad_input() && error.to_string().contains(expected), "{error:?} is not {expected:?}");
}

#[track_caller]
pub fn assert_fault<T: std::fmt::Debug>(outcome: Result<T, Error>, expected: &str) {
    let error = outcome.unwrap_err();
    assert!(!error.is_bad_input() && error.to_string().contains(expected), "{error:?} is not {expected:?}");
}

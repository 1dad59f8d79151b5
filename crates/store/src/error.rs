use std::io;
use std::path::{Path, PathBuf};

use crate::RemoteError;

/// Why a tree could not be read, moved or stored.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(Box<Fault>);

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    #[error("a digest is 64 hexadecimal digits")]
    BadDigest,
    #[error("the list of digests is cut short: {0} bytes is not a multiple of 32")]
    BadDigestList(usize),
    #[error("{0:?} can't name a store: use 1 to 255 letters, digits, `_` and `-`")]
    BadNamespace(String),
    #[error("the manifest is invalid: {0}")]
    BadManifest(String),
    #[error("the pack is invalid: {0}")]
    BadPack(String),
    #[error("{what} is past the limit of {limit} {unit}")]
    Limit { what: String, limit: u64, unit: &'static str },
    #[error("{0:?} is a FIFO, socket or device, which can't be stored: delete it or leave it out")]
    Special(PathBuf),
    #[error("{0:?} changed while it was in use: wait for whatever writes to it, then try again")]
    Changed(PathBuf),
    #[error("{0:?} is a directory, where the artifact has a file or link: delete it or choose another path")]
    InTheWay(PathBuf),
    #[error("{what} arrived damaged {attempts} times ({cause}): check the network and the server's storage")]
    Damaged { what: String, attempts: usize, cause: String },
    #[error("the cache {0:?} is in use by another process: wait for it, or use another directory")]
    CacheInUse(PathBuf),
    #[error("can't {action} {path:?}: {cause}")]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
    #[error("zstd failed: {0}")]
    Zstd(io::Error),
    #[error("the server's storage failed: {0}")]
    Storage(object_store::Error),
    #[error(transparent)]
    Remote(RemoteError),
    #[error("the transfer was stopped")]
    Stopped,
}

impl Error {
    pub(crate) fn is_damage(&self) -> bool {
        matches!(*self.0, Fault::Damaged { .. })
    }

    /// True when the sender or the job is at fault, so that trying again with the same input can't help.
    pub fn is_bad_input(&self) -> bool {
        use Fault::*;
        match *self.0 {
            BadDigest | BadDigestList(_) | BadNamespace(_) | BadManifest(_) | BadPack(_) => true,
            Limit { .. } | Special(_) | Changed(_) | InTheWay(_) => true,
            Damaged { .. } | CacheInUse(_) | Io { .. } | Zstd(_) | Storage(_) | Remote(_) | Stopped => false,
        }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        Error(Box::new(fault))
    }
}

/// Refuses an `amount` past `limit`.
pub(crate) fn within(what: &str, amount: usize, limit: usize, unit: &'static str) -> Result<()> {
    if amount > limit {
        return Err(Fault::Limit { what: what.to_owned(), limit: limit as u64, unit }.into());
    }
    Ok(())
}

/// Puts the action and the path into an I/O error.
pub(crate) trait Doing<T> {
    fn doing(self, action: &'static str, path: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Into<io::Error>> Doing<T> for Result<T, E> {
    fn doing(self, action: &'static str, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|cause| Fault::Io { action, path: path.as_ref().to_owned(), cause: cause.into() }.into())
    }
}

//! Files that hold secrets: their owner's alone, and never written over.

use std::fs::{DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

pub fn prepare(directory: &Path, paths: &[PathBuf]) -> Result<()> {
    for path in paths {
        let is_free = path.symlink_metadata().is_err();
        ensure!(is_free, "{} exists already; move it away, or name another --directory", path.display());
    }
    let made = DirBuilder::new().recursive(true).mode(0o700).create(directory);
    let trial = made.and_then(|()| tempfile::tempfile_in(directory));
    trial.map(drop).with_context(|| format!("cannot write in {}; name another --directory", directory.display()))
}

pub fn create(path: &Path, text: &str) -> Result<()> {
    let write = || {
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
        file.write_all(text.as_bytes())?;
        file.sync_all()
    };
    write().with_context(|| format!("cannot create {}", path.display()))
}

use std::io;
use std::path::Path;

use anyhow::{Context, Result};

/// Deletes a directory in which no process is at work any more, whatever modes were left in it.
pub async fn remove_tree(directory: &Path) -> Result<()> {
    let mut removal = tokio::fs::remove_dir_all(directory).await;
    if removal.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied) {
        // Directories only: the files of an installed toolchain are the cache's.
        let mut find = tokio::process::Command::new("find");
        find.arg(directory).args(["-type", "d", "!", "-perm", "-u=rwx", "-exec", "chmod", "u+rwx", "{}", ";"]);
        find.output().await.context("cannot start find")?;
        removal = tokio::fs::remove_dir_all(directory).await;
    }
    match removal {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removal => removal.with_context(|| format!("cannot delete {}", directory.display())),
    }
}

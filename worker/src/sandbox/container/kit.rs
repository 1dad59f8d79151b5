//! This very program with its own loader and libraries, so that it starts in any image.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

pub(super) const INSIDE: &str = "/.lockstep/kit";

pub struct Kit {
    pub(super) directory: PathBuf,
    /// The words that start it inside a container.
    pub(super) program: Vec<String>,
}

impl Kit {
    pub async fn assemble(directory: PathBuf) -> Result<Self> {
        crate::job::remove_tree(&directory).await?;
        tokio::fs::create_dir(&directory).await?;
        let copy = async |file: &Path, name: &str| {
            tokio::fs::copy(file, directory.join(name))
                .await
                .with_context(|| format!("cannot copy {}", file.display()))?;
            tokio::fs::set_permissions(directory.join(name), PermissionsExt::from_mode(0o755)).await?;
            anyhow::Ok(format!("{INSIDE}/{name}"))
        };
        let this_program = Path::new("/proc/self/exe");
        let mut program = vec![copy(this_program, "lockstep").await?];
        // The loader lists "name => path (address)" for each library, and "path (address)" for itself.
        let listing = tokio::process::Command::new(this_program).env("LD_TRACE_LOADED_OBJECTS", "1").output().await?;
        for line in
            String::from_utf8_lossy(&listing.stdout).lines().filter_map(|line| Some(line.rsplit_once(" (")?.0.trim()))
        {
            match line.split_once(" => ") {
                Some((name, file)) if !name.starts_with('/') => _ = copy(Path::new(file), name).await?,
                other if line.starts_with('/') => {
                    let loader = copy(Path::new(other.map_or(line, |(_, file)| file)), "loader").await?;
                    program.splice(..0, [loader, "--library-path".to_owned(), INSIDE.to_owned()]);
                }
                _ => {}
            }
        }
        Ok(Self { directory, program })
    }
}

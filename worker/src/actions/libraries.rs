//! Reads the exports of the libraries that the policy watches.

use std::fs::File;
use std::io::{Read, Seek};
use std::path::Path;

use anyhow::Context;
use globset::{GlobBuilder, GlobSet};
use lockstep_abi::{Library, is_elf};
use lockstep_protocol::{Libraries, ToolchainModel, library_spellings};

use crate::job::{StepError, StepResult};
use crate::probe::library_files;

/// `root` is an installed toolchain, and `directories` are those of its libraries.
pub fn model_of(root: &Path, directories: &[String], patterns: &[String]) -> StepResult<ToolchainModel> {
    // A directory that is a link might lead anywhere on the host.
    let inside = |directory: &String| root.join(directory).canonicalize().ok().filter(|real| real.starts_with(root));
    let files = directories.iter().filter_map(inside).flat_map(|directory| library_files(&directory));
    let library_names = files.filter_map(|file| Some(file.file_name()?.to_str()?.to_owned())).collect();
    Ok(ToolchainModel { watched: read(root, patterns)?, library_names })
}

/// Links are not followed: each leads to a file that is read under its own name.
fn read(root: &Path, patterns: &[String]) -> StepResult<Libraries> {
    let globs =
        patterns.iter().map(|pattern| GlobBuilder::new(pattern).literal_separator(true).case_insensitive(true).build());
    let watched = globs
        .collect::<Result<Vec<_>, _>>()
        .and_then(GlobSet::new)
        .context("the policy's library patterns are invalid")?;
    let mut libraries = Libraries::new();
    for entry in walkdir::WalkDir::new(root) {
        let entry = entry.context("cannot list the installed toolchain")?;
        let name = entry.path().strip_prefix(root).unwrap_or(entry.path()).display().to_string();
        if !entry.file_type().is_file() || !library_spellings(&name).any(|spelling| watched.is_match(spelling)) {
            continue;
        }
        // Debuggers' scripts and split debug info are named after their library.
        if let Some(file) =
            open_elf(entry.path()).with_context(|| format!("cannot read {name}"))?.filter(|_| !name.ends_with(".debug"))
        {
            let unreadable = |error| StepError::Failed(format!("the ABI of {name} can't be checked: {error}"));
            libraries.insert(name.clone(), Library::read(file).map_err(unreadable)?);
        }
    }
    Ok(libraries)
}

fn open_elf(path: &Path) -> std::io::Result<Option<File>> {
    let (mut file, mut start) = (File::open(path)?, Vec::new());
    (&file).take(4).read_to_end(&mut start)?;
    file.rewind()?;
    Ok(is_elf(&start).then_some(file))
}

//! `lockstep check`

use std::collections::{HashMap, HashSet};
use std::io::{BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use lockstep_workflow::{Diagnostic, Library, Reference, Severity};

use crate::Answer;

/// More than a workflow may have, so that the parser gets to name the limit.
const MAX_READ_BYTES: u64 = 2 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    /// Workflows, or an action.yml. The local workflows and actions that they use are checked with them
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub fn main(arguments: &Arguments) -> Result<Answer> {
    let here = std::env::current_dir().context("cannot tell the current directory")?;
    let mut out = BufWriter::new(std::io::stdout().lock());
    let (mut libraries, mut shown, mut invalid) = (HashMap::<PathBuf, Library>::new(), HashSet::new(), 0);
    for file in &arguments.files {
        let bytes = read(file).with_context(|| format!("cannot read {}", file.display()))?;
        let absolute = path_clean::clean(here.join(file));
        let root = root_of(&absolute, &here);
        let reference = Reference::local(&absolute.strip_prefix(root)?.to_string_lossy());
        let library = libraries.entry(root.to_owned()).or_default();
        if !library.has(&reference) {
            library.add(&reference, Ok(&bytes));
        }
        complete(library, root, &reference);

        let diagnostics = library.diagnostics(&reference);
        invalid += usize::from(diagnostics.iter().any(|diagnostic| diagnostic.severity == Severity::Error));
        for diagnostic in diagnostics {
            let place = root.join(&diagnostic.path);
            let path = if place == absolute { file } else { place.strip_prefix(&here).unwrap_or(&place) };
            // Several of the files may use the same one.
            if shown.insert(Diagnostic { path: place.display().to_string(), ..diagnostic.clone() }) {
                let diagnostic = Diagnostic { path: path.display().to_string(), ..diagnostic };
                writeln!(out, "{diagnostic}\n{}", diagnostic.excerpt())?;
            }
        }
    }
    out.flush()?;
    eprintln!("{} valid, {invalid} invalid", arguments.files.len() - invalid);
    Ok((invalid == 0).into())
}

/// The directory that `./` stands for in the file.
fn root_of<'a>(file: &'a Path, here: &'a Path) -> &'a Path {
    let is_root = |directory: &&Path| [".git", ".github", ".lockstep"].iter().any(|name| directory.join(name).exists());
    let otherwise = if file.starts_with(here) { here } else { file.parent().unwrap_or(file) };
    file.ancestors().skip(1).find(is_root).unwrap_or(otherwise)
}

/// Other repositories are not fetched.
fn complete(library: &mut Library, root: &Path, workflow: &Reference) {
    loop {
        let mut wanted = library.uses(workflow).wanted;
        wanted.retain(|file| file.revision.is_none());
        if wanted.is_empty() {
            return;
        }
        for file in wanted {
            let bytes = read(&root.join(&file.path));
            library.add(&file, bytes.as_deref().map_err(ToString::to_string));
        }
    }
}

fn read(file: &Path) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(32 << 10);
    std::fs::File::open(file)?.take(MAX_READ_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

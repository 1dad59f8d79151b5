//! `lockstep check`

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::{BufWriter, Read, Write};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use lockstep_workflow::{Diagnostic, Library, Reference, Severity};
use rayon::prelude::*;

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
    // A few files take less time than threads take to start, so this one works too, and does not only wait.
    rayon::ThreadPoolBuilder::new().use_current_thread().build_global().context("cannot start threads")?;
    let here = std::env::current_dir().context("cannot tell the current directory")?;
    let mut out = BufWriter::new(std::io::stdout().lock());
    let (mut files, mut unread) = (Vec::new(), HashMap::<PathBuf, Vec<_>>::new());
    for file in &arguments.files {
        let bytes = read(file).with_context(|| format!("cannot read {}", file.display()))?;
        let absolute = path_clean::clean(here.join(file));
        let root = root_of(&absolute, &here).to_owned();
        let reference = Reference::local(&absolute.strip_prefix(&root)?.to_string_lossy());
        unread.entry(root.clone()).or_default().push((reference.clone(), Ok(bytes)));
        files.push((file, absolute, root, reference));
    }
    // The process ends next, which frees them faster.
    let libraries = unread.into_iter().map(|(root, files)| (root.clone(), load(&root, files)));
    let libraries = ManuallyDrop::new(HashMap::<_, _>::from_iter(libraries));

    let (mut shown, mut invalid) = (HashSet::new(), 0);
    let found: Vec<_> =
        files.par_iter().map(|(_, _, root, reference)| libraries[root].diagnostics(reference)).collect();
    for ((file, absolute, root, _), diagnostics) in files.into_iter().zip(found) {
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

/// Those files, and all that they use of their own repository. Other repositories are not fetched.
fn load(root: &Path, mut files: Vec<(Reference, Result<Vec<u8>, String>)>) -> Library {
    let (mut library, given) = (Library::default(), Vec::from_iter(files.iter().map(|(file, _)| file.clone())));
    while !files.is_empty() {
        library.add_all(files);
        let wanted: BTreeSet<_> = given.iter().flat_map(|file| library.uses(file).wanted).collect();
        let with_bytes =
            |file: Reference| (file.clone(), read(&root.join(file.path)).map_err(|error| error.to_string()));
        files = wanted.into_iter().filter(|file| file.revision.is_none()).map(with_bytes).collect();
    }
    library
}

fn read(file: &Path) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(32 << 10);
    std::fs::File::open(file)?.take(MAX_READ_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

//! The files that a list of paths and patterns names, by the rules of `actions/upload-artifact`.

use std::io;
use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use lockstep_store::Pick;

use super::fail;
use crate::job::{Space, StepError, StepResult};

const WILDCARDS: [char; 3] = ['*', '?', '['];

pub struct Selection {
    /// The deepest directory that holds all that is named. An artifact's paths are relative to it.
    pub root: PathBuf,
    include: GlobSet,
    exclude: GlobSet,
    /// What each included pattern has before its first wildcard, and whether it has one.
    stems: Vec<(PathBuf, bool)>,
    takes_hidden: bool,
}

/// An absolute pattern, cut before its first component that has a wildcard.
struct Pattern {
    stem: PathBuf,
    rest: String,
}

impl Pattern {
    fn new(space: &Space, text: &str) -> Self {
        let cut = text.find(WILDCARDS).map_or(text.len(), |at| text[..at].rfind('/').map_or(0, |slash| slash + 1));
        Self { stem: space.resolve(&text[..cut]), rest: text[cut..].trim_end_matches('/').to_owned() }
    }
}

impl Selection {
    pub fn new<'a>(space: &Space, lines: impl Iterator<Item = &'a str>, takes_hidden: bool) -> StepResult<Self> {
        let (excluded, included): (Vec<_>, Vec<_>) = lines.partition(|line| line.starts_with('!'));
        let included: Vec<_> = included.iter().map(|line| Pattern::new(space, line)).collect();
        let excluded: Vec<_> = excluded.iter().map(|line| Pattern::new(space, line[1..].trim_start())).collect();
        let Some(first) = included.first() else { return fail("no path is given, only exclusions".to_owned()) };
        let holds_all = |directory: &&Path| included.iter().all(|pattern| pattern.stem.starts_with(directory));
        let common = first.stem.ancestors().find(holds_all).unwrap_or(&first.stem);
        let root = match space.open_directory(common) {
            Ok(_) => common,
            Err(_) => common.parent().unwrap_or(common),
        };
        Ok(Self {
            include: globs(&included)?,
            exclude: globs(&excluded)?,
            stems: included.iter().map(|pattern| (pattern.stem.clone(), !pattern.rest.is_empty())).collect(),
            root: root.to_owned(),
            takes_hidden,
        })
    }

    /// `root` holds all that is named.
    pub fn rooted_at(self, root: &Path) -> Self {
        Self { root: root.to_owned(), ..self }
    }

    /// `relative` is below the root.
    pub fn pick(&self, relative: &Path, is_directory: bool) -> Pick {
        let path = self.root.join(relative);
        let leads_to_stem = self.stems.iter().any(|(stem, _)| stem.starts_with(&path));
        // Hidden files hold credentials too often to be swept up. One that is named outright is meant.
        let is_hidden = relative.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        let matches = |set: &GlobSet| path.ancestors().any(|ancestor| set.is_match(ancestor));
        if matches(&self.exclude) || (is_hidden && !self.takes_hidden && !leads_to_stem) {
            Pick::Skip
        } else if matches(&self.include) {
            Pick::Take
        } else if is_directory
            && (leads_to_stem || self.stems.iter().any(|(stem, is_open)| *is_open && path.starts_with(stem)))
        {
            Pick::Descend
        } else {
            Pick::Skip
        }
    }

    /// All that it takes but directories, in order.
    pub fn files(&self, space: &Space) -> StepResult<Vec<PathBuf>> {
        let (mut files, mut pending) = (Vec::new(), vec![PathBuf::new()]);
        while let Some(relative) = pending.pop() {
            let directory = self.root.join(&relative);
            let mut list = || -> io::Result<()> {
                for entry in space.open_directory(&directory)?.entries()? {
                    let entry = entry?;
                    let (path, is_directory) = (relative.join(entry.file_name()), entry.file_type()?.is_dir());
                    match self.pick(&path, is_directory) {
                        Pick::Skip => {}
                        _ if is_directory => pending.push(path),
                        _ => files.push(self.root.join(path)),
                    }
                }
                Ok(())
            };
            match list() {
                Err(error) if error.kind() != io::ErrorKind::NotFound => {
                    return Err(StepError::of_file("list", &directory, error));
                }
                _ => {}
            }
        }
        files.sort();
        Ok(files)
    }
}

fn globs(patterns: &[Pattern]) -> StepResult<GlobSet> {
    let invalid = |error: globset::Error| StepError::Failed(format!("a path pattern is invalid: {error}"));
    let mut set = GlobSetBuilder::new();
    for Pattern { stem, rest } in patterns {
        // Braces are ordinary characters in Actions.
        let text =
            format!("{}/{}", globset::escape(&stem.to_string_lossy()), rest.replace('{', "[{]").replace('}', "[}]"));
        set.add(
            GlobBuilder::new(text.trim_end_matches('/'))
                .literal_separator(true)
                .backslash_escape(false)
                .build()
                .map_err(invalid)?,
        );
    }
    set.build().map_err(invalid)
}

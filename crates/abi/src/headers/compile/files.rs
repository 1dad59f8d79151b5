//! Which files the headers may draw on.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use super::HeaderError;
use crate::headers::Name;

pub struct Files {
    /// The include directory, then the extra ones.
    directories: Vec<PathBuf>,
    system: Vec<PathBuf>,
    known: HashMap<String, Option<Name>>,
}

impl Files {
    pub fn new(include_directory: &Path, extra: &[PathBuf]) -> Result<Self, HeaderError> {
        let resolve = |path: &Path| path.canonicalize().map_err(|error| HeaderError::Directory(path.into(), error));
        let all = [include_directory].into_iter().chain(extra.iter().map(PathBuf::as_path));
        Ok(Self { directories: all.map(resolve).collect::<Result<_, _>>()?, system: Vec::new(), known: HashMap::new() })
    }

    pub fn directories(&self) -> &[PathBuf] {
        &self.directories
    }

    pub fn allow_system(&mut self, directories: &[PathBuf]) {
        self.system.extend(directories.iter().flat_map(|directory| directory.canonicalize()));
    }

    pub fn expect_header(&mut self, header: &str) -> Result<(), HeaderError> {
        let is_there = self.own_name(header)?.is_some() && self.directories[0].join(header).is_file();
        if is_there { Ok(()) } else { Err(HeaderError::Missing(header.to_owned())) }
    }

    /// The path from the include directory of a file that the compiler names. `None` for a file of the system or of
    /// an extra directory, and an error for any other.
    pub fn own_name(&mut self, file: &str) -> Result<Option<Name>, HeaderError> {
        if !self.known.contains_key(file) {
            self.known.insert(file.to_owned(), self.look_up(file)?);
        }
        Ok(self.known[file].clone())
    }

    fn look_up(&self, file: &str) -> Result<Option<Name>, HeaderError> {
        let (root, shown) = (&self.directories[0], Name::try_from(file.to_owned())?);
        let Ok(path) = root.join(file).canonicalize() else {
            // `#line` may name the source of a generated header. A name that the compiler had to escape is not
            // the name of the file that it read.
            let stays_inside = Path::new(file).components().all(|part| matches!(part, Component::Normal(_)));
            if !stays_inside || file.contains(['\\', char::REPLACEMENT_CHARACTER]) {
                return Err(HeaderError::HostFile(shown.0));
            }
            return Ok((!file.starts_with('<')).then_some(shown));
        };
        if let Ok(own) = path.strip_prefix(root) {
            Name::try_from(own.to_string_lossy().into_owned()).map(Some)
        } else if self.directories.iter().chain(&self.system).any(|directory| path.starts_with(directory)) {
            Ok(None)
        } else {
            Err(HeaderError::HostFile(shown.0))
        }
    }
}

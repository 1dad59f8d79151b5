//! The expression function `hashFiles`, which gives the same hash as on GitHub's runners.

use lockstep_workflow::Workspace;
use sha2::{Digest, Sha256};

use super::selection::Selection;
use crate::job::Space;

impl Workspace for Space {
    fn hash_files(&self, patterns: &[String]) -> Result<String, String> {
        let lines = patterns.iter().flat_map(|pattern| pattern.lines()).map(str::trim).filter(|line| !line.is_empty());
        let files = Selection::new(self, lines, true).and_then(|selection| selection.files(self));
        let (mut all, mut is_empty) = (Sha256::new(), true);
        for path in files.map_err(|error| error.to_string())?.iter().filter(|path| path.starts_with(&self.workspace)) {
            // A link that leads to a directory, nowhere or out of the job's files is passed over.
            let Ok(mut file) = self.open_file(path) else { continue };
            let mut one = Sha256::new();
            std::io::copy(&mut file, &mut one).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
            all.update(one.finalize());
            is_empty = false;
        }
        Ok(if is_empty { String::new() } else { format!("{:x}", all.finalize()) })
    }
}

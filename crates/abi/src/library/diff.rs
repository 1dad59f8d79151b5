use std::collections::BTreeSet;

use super::{ExportKind, Library};
use crate::{Change, ChangeKind};

/// The changes from `old` to `new`, breaking ones first.
///
/// A version node that is gone is one change, which stands for all the symbols that moved out of it. A name that
/// is gone from the library altogether is a change of its own, so accepting a new node never hides a removal.
pub fn diff(old: &Library, new: &Library) -> Vec<Change> {
    let (old_names, new_names) = (names(old), names(new));
    let mut changes: BTreeSet<Change> =
        old.versions.difference(&new.versions).map(|node| Change::new(ChangeKind::VersionRemoved, node)).collect();

    for export in old.exports.difference(&new.exports) {
        // Without this check a symbol would count as removed for gaining its first version, which old programs
        // don't ask for, or for leaving a node whose removal is already a change.
        let left_a_living_node = export.version.as_ref().is_some_and(|node| new.versions.contains(node));
        if left_a_living_node || !new_names.contains(&(&export.name, export.kind)) {
            let kind = match export.kind {
                ExportKind::Function => ChangeKind::FunctionRemoved,
                ExportKind::Data => ChangeKind::DataRemoved,
            };
            changes.insert(Change::new(kind, &export.name));
        }
    }

    changes.extend(new_names.difference(&old_names).map(|(name, kind)| match kind {
        ExportKind::Function => Change::new(ChangeKind::FunctionAdded, name),
        ExportKind::Data => Change::new(ChangeKind::DataAdded, name),
    }));
    changes.into_iter().collect()
}

fn names(library: &Library) -> BTreeSet<(&String, ExportKind)> {
    library.exports.iter().map(|export| (&export.name, export.kind)).collect()
}

//! A new revision stamp changes a few bytes in gigabytes of binaries. Copying what stayed the same would take several
//! times as long as all the rest, so such a file takes over its older version, and only the difference is written. If
//! that version is wanted again, it comes back the same way.

use std::collections::HashMap;
use std::sync::Arc;

use super::index::Item;
use super::shelf::Shelf;
use crate::namespace::Namespace;
use crate::tree::File;

/// For each file, an idle cached one that has at least half of the same chunks in the same places, if there is one.
pub(super) fn forebears<'a>(
    shelf: &Shelf,
    namespace: &Namespace,
    files: impl Iterator<Item = &'a File>,
) -> Vec<Option<Arc<Item>>> {
    let files: Vec<_> = files.collect();
    let mut best: Vec<Option<(usize, Arc<Item>)>> = vec![None; files.len()];
    let large = files.iter().enumerate().filter(|(_, file)| file.chunks.len() > 1);
    let places: HashMap<_, _> =
        large.flat_map(|(number, file)| file.chunks.iter().enumerate().map(move |place| (place, number))).collect();
    let idle = if places.is_empty() { Vec::new() } else { shelf.index().idle() };
    for item in idle.into_iter().filter(|item| item.key.namespace == *namespace) {
        let mut shared = HashMap::<usize, usize>::new();
        for number in item.file.chunks.iter().enumerate().filter_map(|place| places.get(&place)) {
            *shared.entry(*number).or_default() += 1;
        }
        let Some((count, number)) = shared.into_iter().map(|(number, count)| (count, number)).max() else { continue };
        let is_close = 2 * count >= files[number].chunks.len().max(item.file.chunks.len());
        if is_close && best[number].as_ref().is_none_or(|(other, _)| count > *other) && shelf.is_spare(&item) {
            best[number] = Some((count, item));
        }
    }
    best.into_iter().map(|found| found.map(|(_, item)| item)).collect()
}

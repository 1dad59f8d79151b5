use std::collections::{BTreeMap, BTreeSet};

use super::demangle::{qualified_name, readable, surface};
use super::{Export, ExportKind, Library};
use crate::ChangeKind::*;
use crate::change::finish;
use crate::{Change, ChangeKind, Rules, Surface, renames};

/// A C symbol has no signature to go by, so its new name must have the same words. One word more or less makes
/// too many false pairs among real exports.
const RENAME_LIKENESS: usize = 100;

/// Each name's exports, one for each version node that has it.
type Names<'a> = BTreeMap<(&'a str, ExportKind), BTreeMap<Option<&'a str>, &'a Export>>;

/// The changes from `old` to `new`, breaking ones first.
///
/// A version node that is gone is one change, which stands for all the symbols that moved out of it. A name that
/// is gone from the library altogether is a change of its own, so accepting a new node never hides a removal.
pub fn diff(old: &Library, new: &Library, rules: &Rules) -> Vec<Change> {
    let (old_names, new_names) = (names(old, rules), names(new, rules));
    let mut changes = lost_nodes(old, new);
    changes.extend(soname(old, new));

    let mut symbols = Vec::new();
    for (&(name, kind), nodes) in &old_names {
        let Some(new_nodes) = new_names.get(&(name, kind)) else { continue };
        for (node, export) in nodes {
            // A symbol is not removed by gaining its first version, which old programs don't ask for, nor by
            // leaving a node whose loss is already a change.
            if let Some(node) = node.filter(|name| new.versions.contains(*name) && !new_nodes.contains_key(node)) {
                let change =
                    about(name, by_kind(kind, FunctionRemoved, DataRemoved), &format!("has left {node}"), rules);
                symbols.push(Change { old: Some(format!("{name}@{node}")), ..change.with_detail(node) });
            } else if let Some(successor) = new_nodes.get(node).or(new_nodes.values().next_back())
                && let (Some(before), Some(after)) = (export.size, successor.size)
                && before != after
            {
                let change = about(name, DataChanged, &format!("goes from {before} to {after} bytes"), rules);
                symbols.push(change.with_detail(i128::from(after) - i128::from(before)));
            }
        }
    }

    let (gone, fresh) = (only_in(&old_names, &new_names), only_in(&new_names, &old_names));
    let renamed = renames(&gone, &fresh);
    for &(name, kind) in &gone {
        let change = match renamed.get(name) {
            Some(successor) => {
                let predicate = format!("is now {}", readable(successor));
                let kind = if name.starts_with("_Z") {
                    by_kind(kind, FunctionChanged, DataChanged)
                } else {
                    by_kind(kind, FunctionRenamed, DataRenamed)
                };
                let change = about(name, kind, &predicate, rules).with_detail(readable(successor));
                Change { new: Some(successor.to_string()), ..change }
            }
            None => about(name, by_kind(kind, FunctionRemoved, DataRemoved), "is no longer exported", rules),
        };
        symbols.push(Change { old: Some(name.to_owned()), ..change });
    }
    let successors: BTreeSet<_> = renamed.values().collect();
    for (name, kind) in fresh.iter().filter(|(name, _)| !successors.contains(name)) {
        let change = about(name, by_kind(*kind, FunctionAdded, DataAdded), "is new", rules);
        symbols.push(Change { new: Some(name.to_string()), ..change });
    }
    changes.extend(merge_variants(symbols));
    finish(changes)
}

fn about(symbol: &str, kind: ChangeKind, predicate: &str, rules: &Rules) -> Change {
    Change::new(kind, &readable(symbol), surface(symbol, rules), predicate)
}

fn by_kind(kind: ExportKind, function: ChangeKind, data: ChangeKind) -> ChangeKind {
    if kind == ExportKind::Function { function } else { data }
}

fn names<'a>(library: &'a Library, rules: &Rules) -> Names<'a> {
    let mut names = Names::new();
    for export in library.exports.iter().filter(|export| !rules.ignores(&export.name)) {
        names.entry((&export.name, export.kind)).or_default().insert(export.version.as_deref(), export);
    }
    names
}

fn only_in<'a>(these: &Names<'a>, others: &Names<'a>) -> Vec<(&'a str, ExportKind)> {
    these.keys().filter(|key| !others.contains_key(key)).copied().collect()
}

/// C names whose words are reordered, and C++ names that differ only in their parameters.
fn renames<'a>(gone: &[(&'a str, ExportKind)], fresh: &[(&'a str, ExportKind)]) -> BTreeMap<&'a str, &'a str> {
    let plain = |&(name, kind): &(&'a str, ExportKind)| (!name.starts_with("_Z")).then_some((kind, name));
    let scoped = |&(name, kind): &(&'a str, ExportKind)| Some(((kind, qualified_name(name)?), name));
    let mut pairs = renames::pair(gone.iter().filter_map(plain), fresh.iter().filter_map(plain), RENAME_LIKENESS);
    pairs.extend(renames::pair(gone.iter().filter_map(scoped), fresh.iter().filter_map(scoped), 0));
    pairs
}

/// One constructor or destructor is several symbols, and one change.
fn merge_variants(changes: Vec<Change>) -> impl Iterator<Item = Change> {
    let mut merged: BTreeMap<String, Change> = BTreeMap::new();
    for change in changes {
        let variant = [change.old.clone(), change.new.clone()];
        let join = |first: &mut Change| {
            for (all, one) in [&mut first.old, &mut first.new].into_iter().zip(variant) {
                if let (Some(all), Some(one)) = (all, one) {
                    all.extend([" ", &one]);
                }
            }
        };
        merged.entry(change.identity()).and_modify(join).or_insert(change);
    }
    merged.into_values()
}

fn soname(old: &Library, new: &Library) -> Option<Change> {
    let before = old.soname.as_ref().filter(|_| old.soname != new.soname)?;
    let predicate = new.soname.as_ref().map_or("is no longer the soname".to_owned(), |after| format!("is now {after}"));
    let change = Change::new(SonameChanged, before, Surface::Stable, &predicate).with_detail(&predicate);
    Some(Change { old: old.soname.clone(), new: new.soname.clone(), ..change })
}

fn lost_nodes(old: &Library, new: &Library) -> Vec<Change> {
    let mut members: BTreeMap<&str, BTreeSet<String>> =
        old.versions.difference(&new.versions).map(|node| (node.as_str(), BTreeSet::new())).collect();
    for export in &old.exports {
        if let Some(symbols) = export.version.as_deref().and_then(|node| members.get_mut(node)) {
            symbols.insert(readable(&export.name));
        }
    }
    let fresh = new.versions.difference(&old.versions).map(|node| ((), node.as_str()));
    let renamed = renames::pair(members.keys().map(|node| ((), *node)), fresh, 0);
    let change = |(node, symbols): (&str, BTreeSet<String>)| {
        let successor = renamed.get(node).map(|node| node.to_string());
        let (kind, fate) = match &successor {
            Some(successor) => (VersionRenamed, format!("is now {successor}")),
            None => (VersionRemoved, "is gone".to_owned()),
        };
        let predicate = format!("{fate}, which breaks every symbol of that version ({})", symbols.len());
        let mut change = Change::new(kind, node, Surface::Stable, &predicate).with_detail(fate);
        change.affected.extend(symbols);
        Change { old: Some(node.to_owned()), new: successor, ..change }
    };
    members.into_iter().map(change).collect()
}

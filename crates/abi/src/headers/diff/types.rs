//! Compares structs, unions and enums as wholes, and finds their new names.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::mem::discriminant;

use super::{Comparison, RENAME_LIKENESS, distinct, in_both, only_in, words};
use crate::ChangeKind::*;
use crate::headers::{Declared, Headers, Layout, Record};
use crate::{Change, renames};

impl Comparison<'_> {
    pub fn types(&self) -> Vec<Change> {
        let mut changes = Vec::new();
        let surviving = LazyCell::new(|| self.new.enumerator_values());
        for (name, old) in self.old.types.iter().filter(|(name, _)| !name.is_empty()) {
            let new_name = self.new_name(name);
            let Some(new) = self.new.types.get(new_name) else {
                let mut change = self.removed(TypeRemoved, name, old);
                match &old.is {
                    // Programs know nothing of it but its name.
                    Layout::Opaque => change.verdict = crate::Verdict::SourceOnly,
                    Layout::Record(record) => {
                        change
                            .affected
                            .extend(record.members.iter().map(|(member, _)| format!("{}.{}", &**name, &**member)));
                    }
                    Layout::Enum { enumerators, .. } => {
                        let lost = enumerators.iter().filter(|(name, _)| !surviving.contains_key(&**name));
                        change
                            .affected
                            .extend(lost.map(|(name, _)| name.to_string()).filter(|name| !self.rules.ignores(name)));
                    }
                }
                changes.push(change);
                continue;
            };
            if new_name != &**name {
                changes.push(self.renamed(TypeRenamed, name, new_name, old, new));
            }
            let changed = |predicate: String| {
                self.change(TypeChanged, name, &predicate, Some(old), Some(new)).with_detail(predicate)
            };
            match (&old.is, &new.is) {
                _ if self.rules.ignores(name) => {}
                (Layout::Opaque, _) => {}
                (Layout::Record(before), Layout::Record(after))
                    if self.renamed.is_empty() && is_alike(before, after) => {}
                (Layout::Record(before), Layout::Record(after)) if before.is_union == after.is_union => {
                    let members = self.members(name, before, after);
                    if before.bytes != after.bytes && !members.explain_the_size {
                        changes.push(changed(format!("goes from {} to {} bytes", before.bytes, after.bytes)));
                    } else if before.alignment != after.alignment {
                        let alignment = after
                            .alignment
                            .map_or("its natural alignment".to_owned(), |bytes| format!("an alignment of {bytes}"));
                        changes.push(changed(format!("now has {alignment}")));
                    }
                    changes.extend(members.changes);
                }
                (Layout::Enum { bytes: before, .. }, Layout::Enum { bytes: after, .. }) => {
                    changes.extend((before != after).then(|| changed(format!("goes from {before} to {after} bytes"))));
                }
                (_, Layout::Opaque) => changes.push(changed("is now opaque".to_owned())),
                _ => changes.push(changed(format!("is now {}", new.text))),
            }
        }
        let successors: BTreeSet<_> = self.renamed.values().collect();
        let fresh = only_in(&self.new.types, &self.old.types)
            .filter(|(name, _)| !name.is_empty() && !successors.contains(name));
        changes.extend(fresh.map(|(name, new)| self.added(TypeAdded, name, new)));
        changes
    }
}

/// Whether two records differ in nothing but their text and places.
fn is_alike(old: &Record, new: &Record) -> bool {
    let [before, after] = [old, new].map(|record| record.members.iter().map(|(name, member)| (name, &member.is)));
    (old.is_union, old.bytes, old.alignment) == (new.is_union, new.bytes, new.alignment) && before.eq(after)
}

/// A type without the names that only one side has, which may be renames.
pub fn shape(of: &str, old: &Headers, new: &Headers) -> String {
    words(of)
        .map(|word| if old.types.contains_key(word) == new.types.contains_key(word) { word } else { "?" })
        .collect()
}

/// A type that is gone has a new name if a new type is used in its place, or has its layout and a similar name.
pub fn renames<'a>(old: &'a Headers, new: &'a Headers) -> BTreeMap<&'a str, &'a str> {
    let named = |(name, _): &(&str, &Declared<Layout>)| !name.is_empty();
    let mut gone: BTreeMap<_, _> = only_in(&old.types, &new.types).filter(named).collect();
    let mut fresh: BTreeMap<_, _> = only_in(&new.types, &old.types).filter(named).collect();
    let mut renamed = BTreeMap::new();
    if gone.is_empty() || fresh.is_empty() {
        return renamed;
    }
    for [before, after] in uses(old, new).filter(|[before, after]| before != after) {
        if shape(before, old, new) != shape(after, old, new) {
            continue;
        }
        for (was, now) in words(before).zip(words(after)) {
            if gone.get(was).zip(fresh.get(now)).is_some_and(|(a, b)| discriminant(&a.is) == discriminant(&b.is)) {
                gone.remove(was);
                fresh.remove(now);
                renamed.insert(was, now);
            }
        }
    }
    let keyed = |(name, layout): (&'a str, &Declared<Layout>)| {
        let key = match &layout.is {
            Layout::Opaque => Vec::new(),
            Layout::Record(record) => {
                let members = record
                    .members
                    .iter()
                    .map(|(_, member)| format!("{} {}", member.is.bit_offset, shape(&member.is.of.bare, old, new)));
                members.chain([format!("record {} {}", record.is_union, record.bytes)]).collect()
            }
            Layout::Enum { bytes, enumerators } => {
                let values: BTreeSet<_> = enumerators.iter().map(|(_, value)| value.is.clone()).collect();
                values.into_iter().chain([format!("enum {bytes}")]).collect()
            }
        };
        (key, name)
    };
    renamed.extend(renames::pair(gone.into_iter().map(keyed), fresh.into_iter().map(keyed), RENAME_LIKENESS));
    renamed
}

/// The old and new type of everything that both sides have.
fn uses<'a>(old: &'a Headers, new: &'a Headers) -> impl Iterator<Item = [&'a str; 2]> {
    let members = in_both(&old.types, &new.types).flat_map(|(_, both)| {
        let [Layout::Record(before), Layout::Record(after)] = both.map(|layout| &layout.is) else { return Vec::new() };
        let after: BTreeMap<_, _> = distinct(&after.members).into_iter().collect();
        let pairs =
            distinct(&before.members).into_iter().filter_map(|(name, member)| Some([member, *after.get(name)?]));
        pairs.map(|both| both.map(|member| &*member.is.of.bare)).collect()
    });
    (in_both(&old.typedefs, &new.typedefs).map(|(_, both)| both.map(|typedef| &*typedef.is.bare)))
        .chain(in_both(&old.symbols, &new.symbols).map(|(_, both)| both.map(|symbol| &*symbol.is.of.bare)))
        .chain(members)
}

//! Compares two models of C headers.

mod declarations;
mod enumerators;
mod members;
mod types;

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use super::{Declared, Headers, Layout, Name, Place, Table, Type};
use crate::change::finish;
use crate::{Change, ChangeKind, Rules};

/// The percentage of their words that two names share, if one is to pass for the other's new name.
const RENAME_LIKENESS: usize = 70;

/// The changes from `old` to `new`, breaking ones first.
pub fn diff_headers(old: &Headers, new: &Headers, rules: &Rules) -> Vec<Change> {
    let comparison = Comparison { old, new, rules, renamed: types::renames(old, new), survivors: OnceCell::new() };
    let parts = [
        comparison.symbols(),
        comparison.typedefs(),
        comparison.macros(),
        comparison.types(),
        comparison.enumerators(),
    ];
    finish(parts.into_iter().flatten().filter(|change| !rules.ignores(&change.subject)).collect())
}

struct Comparison<'a> {
    old: &'a Headers,
    new: &'a Headers,
    rules: &'a Rules,
    /// The new names of structs, unions and enums.
    renamed: BTreeMap<&'a str, &'a str>,
    /// Where the declaration at each old place now is. Only a removal needs it.
    survivors: OnceCell<BTreeMap<&'a Place, &'a Place>>,
}

impl<'a> Comparison<'a> {
    fn change<T>(
        &self,
        kind: ChangeKind,
        subject: &str,
        predicate: &str,
        old: Option<&Declared<T>>,
        new: Option<&Declared<T>>,
    ) -> Change {
        let place = new.map(|new| &new.place).or_else(|| self.nearest_survivor(&old?.place));
        Change {
            old: old.map(|old| old.text.clone()),
            new: new.map(|new| new.text.clone()),
            file: place.map(|place| place.file.to_string()),
            line: place.map(|place| place.line),
            ..Change::new(kind, subject, self.rules.surface(subject), predicate)
        }
    }

    fn removed<T>(&self, kind: ChangeKind, subject: &str, old: &Declared<T>) -> Change {
        self.change(kind, subject, "is removed", Some(old), None)
    }

    fn added<T>(&self, kind: ChangeKind, subject: &str, new: &Declared<T>) -> Change {
        self.change(kind, subject, "is new", None, Some(new))
    }

    fn renamed<T>(&self, kind: ChangeKind, subject: &str, name: &str, old: &Declared<T>, new: &Declared<T>) -> Change {
        self.change(kind, subject, &format!("is now {name}"), Some(old), Some(new)).with_detail(name)
    }

    /// The change of a declaration whose type may differ, if it does.
    fn retyped<T>(
        &self,
        kind: ChangeKind,
        subject: &str,
        [old, new]: [&Declared<T>; 2],
        of: fn(&T) -> &Type,
    ) -> Option<Change> {
        let (before, after) = (of(&old.is), of(&new.is));
        if before == after && self.renamed.is_empty() {
            return None;
        }
        let qualified = [before, after].map(|of| of.qualified.as_ref().unwrap_or(&of.bare));
        let (kind, predicate, detail) = if !self.in_new_names(&before.bare).eq(words(&after.bare)) {
            (kind, difference(&before.bare, &after.bare), &after.bare)
        } else if !self.in_new_names(qualified[0]).eq(words(qualified[1])) {
            (ChangeKind::QualifierChanged, "changes only in its qualifiers".to_owned(), qualified[1])
        } else {
            return None;
        };
        Some(self.change(kind, subject, &predicate, Some(old), Some(new)).with_detail(detail))
    }

    /// The change of an enumerator or a macro whose value differs.
    fn revalued<T>(
        &self,
        kind: ChangeKind,
        subject: &str,
        [old, new]: [&Declared<T>; 2],
        [before, after]: [&str; 2],
    ) -> Change {
        let change = self.change(kind, subject, &format!("goes from {before} to {after}"), Some(old), Some(new));
        if self.rules.is_api_version(subject) {
            let (kind, verdict) = (ChangeKind::ApiVersionChanged, self.rules.api_version_change);
            return Change { kind, verdict, ..change.with_detail(after) };
        }
        change.with_detail(after)
    }

    fn new_name<'s>(&'s self, name: &'s str) -> &'s str {
        self.renamed.get(name).copied().unwrap_or(name)
    }

    fn in_new_names<'s>(&'s self, old_type: &'s str) -> impl Iterator<Item = &'s str> {
        words(old_type).map(|word| self.new_name(word))
    }

    fn nearest_survivor(&self, place: &Place) -> Option<&'a Place> {
        let survivors = self.survivors.get_or_init(|| survivors(self.old, self.new));
        let (after, before) =
            (survivors.range::<&Place, _>(place..).next(), survivors.range::<&Place, _>(..place).next_back());
        let distance = |(old, _): &(&&Place, _)| (old.file != place.file, old.line.abs_diff(place.line));
        after.into_iter().chain(before).min_by_key(distance).map(|(_, new)| *new)
    }
}

/// The names in a type, and each character between them.
fn words(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let end = text.find([' ', '*', '(', ')', '[', ']', ',']).map_or(text.len(), |end| end.max(1));
        let word;
        (word, text) = text.split_at(end);
        Some(word).filter(|word| !word.is_empty())
    })
}

/// Signatures are too long for a sentence, and the declarations show them.
fn difference(before: &str, after: &str) -> String {
    if before.contains('(') && after.contains('(') {
        "has another signature".to_owned()
    } else {
        format!("goes from {before} to {after}")
    }
}

fn only_in<'a, T>(these: &'a Table<T>, others: &'a Table<T>) -> impl Iterator<Item = (&'a str, &'a Declared<T>)> {
    these.iter().filter(|(name, _)| !others.contains_key(*name)).map(|(name, declared)| (&**name, declared))
}

fn in_both<'a, T>(old: &'a Table<T>, new: &'a Table<T>) -> impl Iterator<Item = (&'a str, [&'a Declared<T>; 2])> {
    old.iter().filter_map(|(name, before)| Some((&**name, [before, new.get(name)?])))
}

/// Without any that repeat a name, which no compiler allows.
fn distinct<T>(parts: &[(Name, Declared<T>)]) -> Vec<(&str, &Declared<T>)> {
    let mut seen = BTreeSet::new();
    parts.iter().filter(|(name, _)| seen.insert(name)).map(|(name, part)| (&**name, part)).collect()
}

fn survivors<'a>(old: &'a Headers, new: &'a Headers) -> BTreeMap<&'a Place, &'a Place> {
    let now: BTreeMap<_, _> = places(new).collect();
    places(old).filter_map(|(name, place)| Some((place, *now.get(&name)?))).collect()
}

/// The place of everything, by its holder and its name.
fn places(headers: &Headers) -> impl Iterator<Item = ((&str, &str), &Place)> {
    fn of<'a, T>(holder: &'a str, name: &'a Name, declared: &'a Declared<T>) -> ((&'a str, &'a str), &'a Place) {
        ((holder, name), &declared.place)
    }
    let parts = headers.types.iter().flat_map(|(holder, layout)| match &layout.is {
        Layout::Opaque => Vec::new(),
        Layout::Record(record) => record.members.iter().map(|(name, member)| of(holder, name, member)).collect(),
        Layout::Enum { enumerators, .. } => enumerators.iter().map(|(name, value)| of("", name, value)).collect(),
    });
    (headers.symbols.iter().map(|(name, symbol)| of("", name, symbol)))
        .chain(headers.typedefs.iter().map(|(name, typedef)| of("typedef", name, typedef)))
        .chain(headers.macros.iter().map(|(name, definition)| of("#define", name, definition)))
        .chain(headers.types.iter().map(|(name, layout)| of("struct", name, layout)))
        .chain(parts)
}

//! Compares enumerators. They share one namespace, so one that moves to another enum with its value is no change.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use super::Comparison;
use crate::ChangeKind::*;
use crate::headers::{Declared, Headers, Layout, Macro};
use crate::{Change, renames};

#[derive(Clone, Copy)]
struct Enumerator<'a> {
    holder: &'a str,
    name: &'a str,
    value: &'a Declared<String>,
}

impl Headers {
    fn enumerators(&self) -> Vec<Enumerator<'_>> {
        let mut seen = HashSet::default();
        let all = self.types.iter().flat_map(|(holder, layout)| {
            let enumerators = if let Layout::Enum { enumerators, .. } = &layout.is { &enumerators[..] } else { &[] };
            enumerators.iter().map(move |(name, value)| Enumerator { holder, name, value })
        });
        all.filter(|enumerator| seen.insert(enumerator.name)).collect()
    }

    pub(super) fn enumerator_values(&self) -> HashMap<&str, &String> {
        self.enumerators().into_iter().map(|enumerator| (enumerator.name, &enumerator.value.is)).collect()
    }
}

impl<'a> Comparison<'a> {
    pub fn enumerators(&self) -> Vec<Change> {
        let [old, new] = [self.old, self.new].map(|headers| {
            let counts = |it: &Enumerator| !self.rules.ignores(it.name) && !self.rules.ignores(it.holder);
            headers.enumerators().into_iter().filter(counts).collect::<Vec<_>>()
        });
        let [was, now] = [&old, &new].map(|all| all.iter().map(|it| (it.name, *it)).collect::<HashMap<_, _>>());
        let gone: Vec<_> = old.iter().filter(|it| !now.contains_key(it.name)).collect();
        let fresh: Vec<_> = new.iter().filter(|it| !was.contains_key(it.name)).collect();
        let renamed = renames::pair(
            gone.iter().map(|it| ((self.new_name(it.holder), &it.value.is), it.name)),
            fresh.iter().map(|it| ((it.holder, &it.value.is), it.name)),
            0,
        );

        let mut changes = Vec::new();
        for it in gone {
            let as_macro = self.new.macros.get(it.name).map(|definition| &definition.is);
            if let Some(successor) = renamed.get(it.name) {
                changes.push(
                    self.held(it, self.renamed(EnumeratorRenamed, it.name, successor, it.value, now[successor].value)),
                );
            } else if (it.holder.is_empty() || self.new.types.contains_key(self.new_name(it.holder)))
                && !matches!(as_macro, Some(Macro::Constant(value)) if *value == it.value.is)
            {
                changes.push(self.held(it, self.removed(EnumeratorRemoved, it.name, it.value)));
            }
        }
        // The enumerators of a new enum are part of that one change.
        let old_enums: BTreeSet<_> = self.old.types.keys().map(|name| self.new_name(name)).chain([""]).collect();
        let successors: BTreeSet<_> = renamed.values().collect();
        for it in fresh.iter().filter(|it| old_enums.contains(it.holder) && !successors.contains(&it.name)) {
            changes.push(self.held(it, self.added(EnumeratorAdded, it.name, it.value)));
        }

        let kept: Vec<_> = old.iter().filter_map(|it| Some([*it, *now.get(it.name)?])).collect();
        for of_one_enum in kept.chunk_by(|[a, _], [b, _]| a.holder == b.holder) {
            let is_version = |[it, _]: &[Enumerator; 2]| self.rules.is_api_version(it.name);
            let mut runs =
                of_one_enum.chunk_by(|a, b| shift(a) == shift(b) && !is_version(a) && !is_version(b)).peekable();
            while let Some(run) = runs.next() {
                if shift(&run[0]) != Some(0) {
                    changes.push(self.renumbered(run, runs.peek().is_none()));
                }
            }
        }
        changes
    }

    /// One change for neighbours whose values all shifted by as much.
    fn renumbered(&self, run: &[[Enumerator; 2]], reaches_the_end: bool) -> Change {
        let [old, new] = run[0];
        let change = self.revalued(EnumeratorChanged, old.name, [old.value, new.value], [&old.value.is, &new.value.is]);
        let mut change = self.held(&old, change);
        for [it, _] in &run[1..] {
            change.affected.push(it.name.to_owned());
            change.surface = change.surface.min(self.rules.surface(it.name).max(self.rules.surface(it.holder)));
        }
        if run.len() > 1 {
            change.message += &format!(", and those after it shift by as much ({} of them)", run.len() - 1);
        }
        if let Some(shift) = shift(&run[0]).filter(|_| change.kind == EnumeratorChanged) {
            // Unrelated additions move the values, and lengthen a run that reaches the end.
            let last = if reaches_the_end && run.len() > 1 { "the end" } else { run[run.len() - 1][0].name };
            change.detail = format!("{shift:+} up to {last}");
        }
        change
    }

    fn held(&self, enumerator: &Enumerator, change: Change) -> Change {
        Change { surface: change.surface.max(self.rules.surface(enumerator.holder)), ..change }
    }
}

fn shift([old, new]: &[Enumerator; 2]) -> Option<i128> {
    if old.value.is == new.value.is {
        return Some(0);
    }
    new.value.is.parse::<i128>().ok()?.checked_sub(old.value.is.parse().ok()?)
}

//! Compares functions, variables, typedefs and macros.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use super::types::shape;
use super::{Comparison, RENAME_LIKENESS, in_both, only_in, words};
use crate::ChangeKind::*;
use crate::headers::{Declared, Headers, Macro, Symbol, Table, Type};
use crate::{Change, ChangeKind, Verdict, renames};

impl<'a> Comparison<'a> {
    pub fn symbols(&self) -> Vec<Change> {
        let (old, new) = (&self.old.symbols, &self.new.symbols);
        let kinds = |symbol: &Symbol| match symbol.is_function {
            true => [FunctionRemoved, FunctionRenamed, FunctionAdded],
            false => [DataRemoved, DataRenamed, DataAdded],
        };
        let mut changes = self.comings_and_goings([old, new], kinds, |_, symbol| Some(self.shape(&symbol.of)));
        for (name, [before, after]) in in_both(old, new) {
            let kind = if before.is.is_function { FunctionChanged } else { DataChanged };
            changes.extend(self.retyped(kind, name, [before, after], |symbol| &symbol.of));
            if before.is.link_name.is_some() && before.is.link_name != after.is.link_name {
                let predicate = after
                    .is
                    .link_name
                    .as_ref()
                    .map_or("is now static".to_owned(), |label| format!("now links as {label}"));
                changes.push(self.change(kind, name, &predicate, Some(before), Some(after)).with_detail(predicate));
            }
        }
        for change in &mut changes {
            // Programs have their own copy of what is static.
            if old.get(&*change.subject).is_some_and(|symbol| symbol.is.link_name.is_none()) {
                change.verdict = change.verdict.min(Verdict::SourceOnly);
            }
        }
        changes
    }

    pub fn typedefs(&self) -> Vec<Change> {
        let (old, new) = (&self.old.typedefs, &self.new.typedefs);
        let kinds = |_: &Type| [TypedefRemoved, TypedefRenamed, TypedefAdded];
        let mut changes = self.comings_and_goings([old, new], kinds, |_, of| Some(self.shape(of)));
        // `typedef struct x x` comes and goes with its struct, which is the change.
        let follows_its_type = |name: &str, here: &Headers, there: &Headers| {
            here.types.contains_key(name)
                && !there.types.contains_key(name)
                && here.typedefs.get(name).is_some_and(|typedef| words(&typedef.is.bare).last() == Some(name))
        };
        changes.retain(|change| match change.kind {
            TypedefAdded => !follows_its_type(&change.subject, self.new, self.old),
            _ => !follows_its_type(&change.subject, self.old, self.new),
        });
        changes.extend(in_both(old, new).filter_map(|(name, both)| self.retyped(TypedefChanged, name, both, |of| of)));
        changes
    }

    pub fn macros(&self) -> Vec<Change> {
        let (old, new) = (&self.old.macros, &self.new.macros);
        let value = |name: &str, definition: &Macro| match definition {
            Macro::Constant(value) if !self.rules.ignores(name) => Some(value.clone()),
            _ => None,
        };
        let mut changes = self.comings_and_goings([old, new], |_| [MacroRemoved, MacroRenamed, MacroAdded], value);
        // A constant may become an enumerator, and keep its name.
        let enumerators = LazyCell::new(|| self.new.enumerator_values());
        for (name, before) in old {
            let Macro::Constant(was) = &before.is else { continue };
            let is_alias = new.get(name).is_none_or(|after| after.is == Macro::Other);
            if is_alias && let Some(now) = enumerators.get(&**name).filter(|now| **now != was) {
                let change = self.revalued(MacroChanged, name, [before, before], [was, now]);
                changes.push(Change { new: Some(format!("{} = {now}", &**name)), ..change });
            }
        }
        for (name, [before, after]) in in_both(old, new) {
            let redefined = || self.change(MacroChanged, name, "has another definition", Some(before), Some(after));
            let tokens = |definition: &'a Declared<Macro>| definition.text.split_whitespace().flat_map(str::chars);
            changes.push(match (&before.is, &after.is) {
                (Macro::Constant(was), Macro::Constant(now)) if was != now => {
                    self.revalued(MacroChanged, name, [before, after], [was, now])
                }
                (Macro::Constant(_), Macro::Constant(_)) | (Macro::Other, _) => continue,
                (Macro::Constant(_), Macro::Other) if enumerators.contains_key(name) => continue,
                (Macro::Constant(_), _) => redefined().with_detail(&after.text),
                (Macro::WithParameters, _) if tokens(before).eq(tokens(after)) => continue,
                (Macro::WithParameters, _) => {
                    Change { verdict: Verdict::SourceOnly, ..redefined().with_detail(&after.text) }
                }
            });
        }
        changes
    }

    fn shape(&self, of: &Type) -> String {
        shape(&of.bare, self.old, self.new)
    }

    /// Removals, renames and additions, whose `kinds` come in that order. A rename keeps its `key`.
    fn comings_and_goings<T>(
        &self,
        [old, new]: [&'a Table<T>; 2],
        kinds: impl Fn(&T) -> [ChangeKind; 3],
        key: impl Fn(&str, &T) -> Option<String>,
    ) -> Vec<Change> {
        let keyed = |(name, declared): (&'a str, &Declared<T>)| Some((key(name, &declared.is)?, name));
        let renamed =
            renames::pair(only_in(old, new).filter_map(keyed), only_in(new, old).filter_map(keyed), RENAME_LIKENESS);
        let gone = only_in(old, new).map(|(name, before)| match renamed.get(name) {
            Some(successor) => self.renamed(kinds(&before.is)[1], name, successor, before, &new[*successor]),
            None => self.removed(kinds(&before.is)[0], name, before),
        });
        let successors: BTreeSet<_> = renamed.values().collect();
        let fresh = only_in(new, old).filter(|(name, _)| !successors.contains(name));
        gone.chain(fresh.map(|(name, after)| self.added(kinds(&after.is)[2], name, after))).collect()
    }
}

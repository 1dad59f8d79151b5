//! Compares the members of a struct or a union. Those that only shift are part of the change that pushed them.

use std::collections::{BTreeMap, BTreeSet};

use super::types::shape;
use super::{Comparison, distinct};
use crate::ChangeKind::*;
use crate::headers::{Declared, Member, Record};
use crate::{Change, Verdict, renames};

pub struct MemberChanges {
    pub changes: Vec<Change>,
    pub explain_the_size: bool,
}

type Named<'a> = (&'a str, &'a Declared<Member>);

/// A change that may push the members after it.
struct Cause {
    change: Change,
    pushed: Vec<String>,
}

impl From<Change> for Cause {
    fn from(change: Change) -> Self {
        Self { change, pushed: Vec::new() }
    }
}

impl Comparison<'_> {
    pub fn members(&self, holder: &str, before: &Record, after: &Record) -> MemberChanges {
        let (old, new) = (distinct(&before.members), distinct(&after.members));
        let path = |member: &str| format!("{holder}.{member}");
        let origins = self.origins(&old, &new);
        let kept: BTreeSet<usize> = origins.iter().flatten().copied().collect();
        let last_kept = origins.iter().rposition(Option::is_some);
        let may_grow = self.rules.may_grow(holder);
        let old_end = old.iter().map(|(_, it)| it.is.bit_offset.saturating_add(it.is.bits)).max().unwrap_or(0);

        let (mut changes, mut causes) = (Vec::new(), Vec::<Cause>::new());
        let mut removed = (0..old.len()).filter(|index| !kept.contains(index)).peekable();
        let removal = |index: usize| Cause::from(self.removed(MemberRemoved, &path(old[index].0), old[index].1));
        let mut previous = None;
        for (index, (&(name, member), origin)) in new.iter().zip(&origins).enumerate() {
            let Some(origin) = *origin else {
                let is_last = last_kept.is_none_or(|last| index > last);
                let is_appended = may_grow && is_last && (member.is.bit_offset >= old_end || kept.len() < old.len());
                // Programs that know only the other members of a union are unharmed while it keeps its size.
                if is_appended || (before.is_union && before.bytes == after.bytes) {
                    changes.push(self.added(MemberAdded, &path(name), member));
                } else {
                    let next = kept.range(previous.map_or(0, |previous| previous + 1)..).next();
                    let place = next.map_or("at the end".to_owned(), |next| format!("before {}", old[*next].0));
                    let mut change =
                        self.change(MemberInserted, &path(name), &format!("is inserted {place}"), None, Some(member));
                    change.affected.clear();
                    causes.push(change.with_detail(format!("{} {place}", member.is.of.bare)).into());
                }
                continue;
            };
            causes.extend(std::iter::from_fn(|| removed.next_if(|index| *index < origin)).map(removal));
            let (old_name, was) = old[origin];
            let subject = path(old_name);
            if old_name != name {
                changes.push(self.renamed(MemberRenamed, &subject, name, was, member));
            }
            let retyped = self.retyped(MemberChanged, &subject, [was, member], |member| &member.of);
            let is_retyped = retyped.as_ref().is_some_and(|change| change.kind == MemberChanged);
            if was.is.bit_offset != member.is.bit_offset {
                let keeps_its_order = kept.range(..origin).next_back().copied() == previous;
                match causes.last_mut().filter(|_| keeps_its_order) {
                    Some(cause) => cause.pushed.push(subject.clone()),
                    None if is_retyped && keeps_its_order => {}
                    None => causes.push(self.moved(&subject, was, member).into()),
                }
            }
            if is_retyped {
                causes.extend(retyped.map(Cause::from));
            } else {
                changes.extend(retyped);
                if was.is.bits != member.is.bits {
                    let predicate = format!("goes from {} to {} bytes", was.is.bits / 8, member.is.bits / 8);
                    let change = self.change(MemberResized, &subject, &predicate, Some(was), Some(member));
                    causes.push(change.with_detail(i128::from(member.is.bits) - i128::from(was.is.bits)).into());
                }
            }
            previous = Some(origin);
        }
        causes.extend(removed.map(removal));

        let explain_the_size =
            !causes.is_empty() || (may_grow && changes.iter().any(|it| it.verdict == Verdict::Compatible));
        let is_resized = before.bytes != after.bytes && !may_grow;
        changes.extend(causes.into_iter().filter_map(|cause| self.with_effects(cause, holder, is_resized)));
        MemberChanges { changes, explain_the_size }
    }

    /// For each new member, the index of the old one that it was.
    fn origins(&self, old: &[Named], new: &[Named]) -> Vec<Option<usize>> {
        let indices: BTreeMap<_, _> = old.iter().enumerate().map(|(index, (name, _))| (*name, index)).collect();
        let new_names: BTreeSet<_> = new.iter().map(|(name, _)| *name).collect();
        let key = |member: &Member| (member.bit_offset, member.bits, shape(&member.of.bare, self.old, self.new));
        let gone = old.iter().filter(|(name, _)| !new_names.contains(name)).map(|(name, it)| (key(&it.is), *name));
        let fresh = new.iter().filter(|(name, _)| !indices.contains_key(name)).map(|(name, it)| (key(&it.is), *name));
        let old_names: BTreeMap<_, _> =
            renames::pair(gone, fresh, 0).into_iter().map(|(was, now)| (now, was)).collect();
        new.iter().map(|(name, _)| indices.get(old_names.get(name).unwrap_or(name)).copied()).collect()
    }

    fn moved(&self, subject: &str, old: &Declared<Member>, new: &Declared<Member>) -> Change {
        let (from, to) = (old.is.bit_offset, new.is.bit_offset);
        let (unit, bits) = if from % 8 == 0 && to % 8 == 0 { ("byte", 8) } else { ("bit", 1) };
        let predicate = format!("moves from {unit} {} to {unit} {}", from / bits, to / bits);
        self.change(MemberMoved, subject, &predicate, Some(old), Some(new))
            .with_detail(i128::from(to) - i128::from(from))
    }

    fn with_effects(&self, Cause { mut change, pushed }: Cause, holder: &str, is_resized: bool) -> Option<Change> {
        if change.kind == MemberResized && pushed.is_empty() && !is_resized {
            // The change of the member's own type says it all.
            return None;
        }
        match &pushed[..] {
            [] => {}
            [only] => change.message += &format!(", which moves {only}"),
            all => change.message += &format!(", which moves the {} members after it", all.len()),
        }
        change.affected.extend(pushed);
        if is_resized || change.affected.is_empty() {
            change.affected.push(holder.to_owned());
        }
        let surfaces = change.affected.iter().map(|name| self.rules.surface(name));
        change.surface = surfaces.min().unwrap_or(change.surface);
        Some(change)
    }
}

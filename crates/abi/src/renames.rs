//! Tells which new name took the place of an old one.

use std::collections::{BTreeMap, BTreeSet};

use crate::rules::is_word_boundary;

/// Every pair of candidates is compared. Among more than this, no rename is evident anyway.
const MAX_PAIRS: usize = 1 << 16;
const MAX_WORDS: usize = 32;

/// Pairs names that are `gone` with `fresh` ones that have the same key, most alike first.
/// `likeness` is the percentage of their words that two names must share.
pub fn pair<'a, Key: Ord>(
    gone: impl IntoIterator<Item = (Key, &'a str)>,
    fresh: impl IntoIterator<Item = (Key, &'a str)>,
    likeness: usize,
) -> BTreeMap<&'a str, &'a str> {
    let mut groups: BTreeMap<Key, (Vec<_>, Vec<_>)> = BTreeMap::new();
    for (key, name) in gone {
        groups.entry(key).or_default().0.push((name, words(name)));
    }
    for (key, name) in fresh {
        groups.entry(key).or_default().1.push((name, words(name)));
    }
    let mut candidates = Vec::new();
    for (gone, fresh) in groups.values().filter(|(gone, fresh)| gone.len().saturating_mul(fresh.len()) <= MAX_PAIRS) {
        for (old, old_words) in gone {
            for (new, new_words) in fresh {
                let shared =
                    200 * old_words.intersection(new_words).count() / (old_words.len() + new_words.len()).max(1);
                if shared >= likeness {
                    candidates.push((100 - shared, *old, *new));
                }
            }
        }
    }
    candidates.sort_unstable();
    let (mut pairs, mut taken) = (BTreeMap::new(), BTreeSet::new());
    for (_, old, new) in candidates {
        if !pairs.contains_key(old) && taken.insert(new) {
            pairs.insert(old, new);
        }
    }
    pairs
}

fn words(name: &str) -> BTreeSet<&str> {
    let mut start = 0;
    let ends = name.char_indices().map(|(index, _)| index).chain([name.len()]);
    let words =
        ends.filter(|end| is_word_boundary(name, *end)).map(|end| &name[std::mem::replace(&mut start, end)..end]);
    words.filter(|word| !["", "_"].contains(word)).take(MAX_WORDS).collect()
}

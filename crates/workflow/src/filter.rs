//! Branch, tag and path filters. They look like globs, but `?` and `+` repeat what precedes them.

use std::sync::OnceLock;

use regex::{RegexSet, RegexSetBuilder};

use crate::diagnostic::quote;

const MAX_REGEX_BYTES: usize = 256 << 10;

pub(crate) struct Pattern {
    negated: bool,
    regex: String,
}

impl Pattern {
    pub fn parse(pattern: &str) -> Result<Self, String> {
        let body = pattern.strip_prefix('!').unwrap_or(pattern);
        let regex = translate(body).map_err(|cause| format!("the pattern {} is invalid: {cause}", quote(pattern)))?;
        Ok(Self { negated: body.len() < pattern.len(), regex: format!("(?s)^{regex}$") })
    }
}

fn translate(mut rest: &str) -> Result<String, &'static str> {
    let mut regex = String::new();
    let mut repeatable = false;
    while let Some(first) = rest.chars().next() {
        let (piece, length) = match first {
            '*' if rest.starts_with("**/") => ("(?:.*/)?".to_owned(), 3),
            '*' if rest.starts_with("**") => (".*".to_owned(), 2),
            '*' => ("[^/]*".to_owned(), 1),
            '?' | '+' if repeatable => (first.to_string(), 1),
            '?' | '+' => return Err("`?` and `+` repeat the character before them; escape them with `\\`"),
            '[' => {
                let class = &rest[..=rest.find(']').ok_or("`[` has no `]`")?];
                check_class(&class[1..class.len() - 1])?;
                (class.to_owned(), class.len())
            }
            '\\' => {
                let escaped = rest.chars().nth(1).ok_or("it ends in `\\`")?;
                (regex::escape(&escaped.to_string()), 1 + escaped.len_utf8())
            }
            _ => (regex::escape(&first.to_string()), first.len_utf8()),
        };
        regex.push_str(&piece);
        repeatable = !"*?+".contains(first);
        rest = &rest[length..];
    }
    if regex.is_empty() { Err("it is empty") } else { Ok(regex) }
}

fn check_class(class: &str) -> Result<(), &'static str> {
    let mut rest = class.as_bytes();
    loop {
        rest = match rest {
            [] if !class.is_empty() => return Ok(()),
            [low, b'-', high, tail @ ..]
                if low.is_ascii_alphanumeric() && high.is_ascii_alphanumeric() && low <= high =>
            {
                tail
            }
            [single, tail @ ..] if single.is_ascii_alphanumeric() || b"._".contains(single) => tail,
            _ => return Err("`[]` takes letters, digits and ranges such as `a-z`"),
        };
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Filter {
    regexes: Vec<String>,
    /// Compiling takes longer than reading a whole workflow, and most readers never match anything.
    compiled: OnceLock<Option<RegexSet>>,
    negated: Vec<bool>,
    /// The `-ignore` form, which admits what its patterns don't select.
    ignores: bool,
}

impl Filter {
    pub fn new(patterns: &[Pattern], ignores: bool) -> Result<Self, String> {
        let negated: Vec<bool> = patterns.iter().map(|pattern| pattern.negated).collect();
        if !ignores && !negated.contains(&false) {
            return Err("this filter matches nothing; add a pattern without `!`, or use its `-ignore` form".into());
        }
        let regexes: Vec<String> = patterns.iter().map(|pattern| pattern.regex.clone()).collect();
        if regexes.iter().map(String::len).sum::<usize>() > MAX_REGEX_BYTES {
            return Err("this filter is too large; use fewer patterns".into());
        }
        Ok(Self { regexes, compiled: OnceLock::new(), negated, ignores })
    }

    /// The last pattern that matches decides.
    pub fn admits(&self, name: &str) -> bool {
        let compiled =
            self.compiled.get_or_init(|| RegexSetBuilder::new(&self.regexes).size_limit(usize::MAX).build().ok());
        // Pattern::parse makes only valid ones. Were it otherwise, running is the safe answer.
        compiled.as_ref().is_none_or(|patterns| {
            patterns.matches(name).iter().next_back().is_some_and(|index| !self.negated[index]) != self.ignores
        })
    }
}

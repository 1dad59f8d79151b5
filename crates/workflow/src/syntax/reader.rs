//! Takes values out of the YAML tree, and collects what there is to say about them.

use std::collections::{BTreeSet, HashSet};

use super::strays::Names;
use crate::diagnostic::{Diagnostic, Position, Problem, Severity, describe, quote, unknown};
use crate::expression::Value;
use crate::template::OPENING;
use crate::yaml::{Content, Node};
use crate::{Outline, Revision};

pub(super) struct Reader<'a> {
    pub path: &'a str,
    source: &'a str,
    /// Where each `${{` of the file is.
    pub openings: Vec<Position>,
    /// A set, because an anchored value is read once for each alias.
    pub errors: BTreeSet<Problem>,
    warnings: BTreeSet<Problem>,
    /// The first unsupported thing in the step, job or workflow being read.
    pub first_unsupported: Option<Problem>,
    pub is_action: bool,
    /// Where the file is, if not in the run's own commit.
    pub revision: Option<Revision>,
    pub names: Names,
    pub outline: Outline,
}

pub(super) struct Entry<'n> {
    pub key: String,
    /// Of the key.
    pub at: Position,
    pub key_node: &'n Node,
    pub value: &'n Node,
}

pub(super) struct Fields<'n> {
    at: Position,
    pub entries: Vec<Entry<'n>>,
    /// False after a problem that may explain a missing key, which is then not reported as well.
    pub complete: bool,
}

impl<'n> Fields<'n> {
    pub fn entry(&self, key: &str) -> Option<&Entry<'n>> {
        self.entries.iter().find(|entry| entry.key == key)
    }

    /// A key without a value counts as absent.
    pub fn get(&self, key: &str) -> Option<&'n Node> {
        self.entry(key).map(|entry| entry.value).filter(|value| !value.is_null())
    }
}

impl<'a> Reader<'a> {
    pub fn new(path: &'a str, source: &'a str) -> Self {
        let mut reader = Self {
            path,
            source,
            openings: Vec::new(),
            errors: BTreeSet::new(),
            warnings: BTreeSet::new(),
            first_unsupported: None,
            is_action: false,
            revision: None,
            names: Names::default(),
            outline: Outline { path: path.to_owned(), source: source.into(), ..Outline::default() },
        };
        reader.openings = reader.positions_of(OPENING);
        reader
    }

    pub fn positions_of(&self, needle: &str) -> Vec<Position> {
        let (mut at, mut done) = (Position::START, 0);
        let position = |(offset, _): (usize, &str)| {
            let passed = &self.source[std::mem::replace(&mut done, offset)..offset];
            at = match passed.rsplit_once('\n') {
                Some((lines, last)) => {
                    Position { line: at.line + 1 + lines.matches('\n').count(), column: 1 + last.chars().count() }
                }
                None => Position { column: at.column + passed.chars().count(), ..at },
            };
            at
        };
        self.source.match_indices(needle).map(position).collect()
    }

    /// The warnings, after the errors if there are any.
    pub fn finish(&self) -> Result<Vec<Diagnostic>, Vec<Diagnostic>> {
        let describe = |severity, problems| describe(severity, self.path, self.source, problems);
        if self.errors.is_empty() {
            Ok(describe(Severity::Warning, &self.warnings))
        } else {
            Err([describe(Severity::Error, &self.errors), describe(Severity::Warning, &self.warnings)].concat())
        }
    }

    pub fn error(&mut self, at: Position, message: impl ToString) {
        self.errors.insert(Problem::new(at, message));
    }

    pub fn warn(&mut self, at: Position, message: impl ToString) {
        self.warnings.insert(Problem::new(at, message));
    }

    /// Warns of valid syntax that will fail whatever reaches it.
    pub fn unsupported(&mut self, at: Position, message: impl ToString) {
        let problem = Problem::new(at, message);
        self.warnings.insert(problem.clone());
        self.first_unsupported.get_or_insert(problem);
    }

    /// Reads a part whose unsupported syntax fails that part alone.
    pub fn isolated<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> (T, Option<Problem>) {
        let outer = self.first_unsupported.take();
        let value = read(self);
        (value, std::mem::replace(&mut self.first_unsupported, outer))
    }

    pub fn accept<T>(&mut self, result: Result<T, Problem>) -> Option<T> {
        result.map_err(|problem| self.errors.insert(problem)).ok()
    }

    pub fn mismatch(&mut self, node: &Node, wanted: &str) {
        self.error(node.at, format!("expected {wanted}, but found {}", node.kind()));
    }

    /// Any scalar, as text.
    pub fn scalar(&mut self, node: &Node) -> Option<String> {
        let Content::Scalar(json) = node.content() else {
            self.mismatch(node, "a single value");
            return None;
        };
        Some(Value::from(json).text().into_owned())
    }

    /// A scalar in a place that allows no expressions.
    pub fn text(&mut self, node: &Node) -> Option<String> {
        let text = self.scalar(node)?;
        if text.contains(OPENING) {
            self.error(node.at, "expressions are not allowed here");
            return None;
        }
        Some(text)
    }

    pub fn choice(&mut self, node: &Node, kind: &str, choices: &[&str]) -> Option<String> {
        let word = self.text(node)?;
        self.is_known(node.at, kind, &word, choices).then_some(word)
    }

    pub fn is_known(&mut self, at: Position, kind: &str, word: &str, choices: &[&str]) -> bool {
        let known = choices.contains(&word);
        if !known {
            self.error(at, unknown(kind, word, choices));
        }
        known
    }

    /// A mapping with any keys.
    pub fn mapping<'n>(&mut self, node: &'n Node) -> Fields<'n> {
        let mut fields = Fields { at: node.at, entries: Vec::new(), complete: true };
        let Content::Mapping(pairs) = node.content() else {
            if !node.is_null() {
                self.mismatch(node, "a mapping");
                fields.complete = false;
            }
            return fields;
        };
        let mut seen = HashSet::new();
        for (key_node, value) in pairs {
            let at = key_node.at;
            let Some(key) = self.scalar(key_node) else { continue };
            if key == "<<" {
                self.unsupported(at, "Lockstep does not support the merge key `<<`; use an alias for each value");
                fields.complete = false;
            } else if seen.insert(key.to_lowercase()) {
                fields.entries.push(Entry { key, at, key_node, value });
            } else {
                self.error(at, format!("the key {} is repeated; keys must differ by more than case", quote(&key)));
            }
        }
        fields
    }

    /// Those of the mapping under `key`, if there is one.
    pub fn entries<'n>(&mut self, fields: &Fields<'n>, key: &str) -> Vec<Entry<'n>> {
        fields.get(key).map(|node| self.mapping(node).entries).unwrap_or_default()
    }

    /// A mapping with only the given keys.
    pub fn fields<'n>(&mut self, node: &'n Node, keys: &[&str]) -> Fields<'n> {
        let mut fields = self.mapping(node);
        let written = fields.entries.len();
        fields.entries.retain(|entry| self.is_known(entry.at, "key", &entry.key, keys));
        fields.complete &= fields.entries.len() == written;
        fields
    }

    pub fn require<'n>(&mut self, fields: &Fields<'n>, key: &str) -> Option<&'n Node> {
        match fields.entry(key) {
            Some(entry) if entry.value.is_null() => self.error(entry.at, format!("`{key}` needs a value")),
            None if fields.complete => self.error(fields.at, format!("the required key `{key}` is missing")),
            _ => {}
        }
        fields.get(key)
    }

    /// Reports those of `keys` that can't stand beside `other`.
    pub fn forbid(&mut self, fields: &Fields, keys: &[&str], other: &str) {
        for entry in keys.iter().filter_map(|key| fields.entry(key)) {
            self.error(entry.at, format!("`{}` cannot be used together with `{other}`", entry.key));
        }
    }

    pub fn check_id(&mut self, at: Position, id: &str) {
        if !crate::is_identifier(id) || id.starts_with("__") || id.len() > 100 {
            let rule = "use up to 100 letters, digits, `-` and `_`, starting with a letter or a single `_`";
            self.error(at, format!("{} is not a valid id; {rule}", quote(id)));
        }
    }
}

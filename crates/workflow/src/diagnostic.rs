//! What is said about a place in a workflow file.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The longest piece of the user's text that a message repeats.
const MAX_QUOTED_CHARS: usize = 120;
/// With these, a file of one long line full of mistakes can't fill the memory with copies of that line.
const MAX_DIAGNOSTICS: usize = 1000;
const MAX_SOURCE_LINE_CHARS: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    Note,
}

/// A message about one place in a workflow. Lines and columns count characters from 1.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Diagnostic {
    pub severity: Severity,
    pub path: String,
    pub line: usize,
    pub column: usize,
    pub message: String,
    pub source_line: String,
}

impl Diagnostic {
    /// The source line, and under it a caret at the column.
    pub fn excerpt(&self) -> String {
        let before = self.source_line.chars().take(self.column.saturating_sub(1));
        let indent: String = before.map(|c| if c == '\t' { c } else { ' ' }).collect();
        format!("{}\n{indent}^", self.source_line)
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}: {}: {}", self.path, self.line, self.column, self.severity, self.message)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position {
    pub line: usize,
    pub column: usize,
}

impl Position {
    pub const START: Self = Self { line: 1, column: 1 };
}

/// A value and where it was written, for errors that only show once it is evaluated.
#[derive(Clone, Debug)]
pub(crate) struct Located<T> {
    pub at: Position,
    pub value: T,
}

impl<T> Located<T> {
    pub fn try_with<U, E: ToString>(&self, action: impl FnOnce(&T) -> Result<U, E>) -> Result<U, Problem> {
        action(&self.value).map_err(|error| Problem::new(self.at, error))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Problem {
    pub at: Position,
    pub message: String,
}

impl Problem {
    pub fn new(at: Position, message: impl ToString) -> Self {
        Self { at, message: message.to_string() }
    }

    pub fn in_file(&self, path: &str) -> String {
        format!("{path}:{}:{}: {}", self.at.line, self.at.column, self.message)
    }
}

pub(crate) fn describe<'a>(
    severity: Severity,
    path: &str,
    source: &str,
    problems: impl IntoIterator<Item = &'a Problem>,
) -> Vec<Diagnostic> {
    let lines = std::cell::LazyCell::new(|| Vec::from_iter(source.lines()));
    let diagnostic = |Problem { at, message }: &Problem| Diagnostic {
        severity,
        path: path.to_owned(),
        line: at.line,
        column: at.column,
        message: message.clone(),
        source_line: shorten(lines.get(at.line.saturating_sub(1)).unwrap_or(&""), MAX_SOURCE_LINE_CHARS),
    };
    problems.into_iter().take(MAX_DIAGNOSTICS).map(diagnostic).collect()
}

/// Cuts `text` to `limit` characters, the last three of them dots.
pub(crate) fn shorten(text: &str, limit: usize) -> String {
    match text.chars().nth(limit) {
        None => text.to_owned(),
        Some(_) => text.chars().take(limit - 3).chain("...".chars()).collect(),
    }
}

/// The user's text as a message repeats it: in backticks, on one line, and short.
pub(crate) fn quote(text: &str) -> String {
    format!("`{}`", shorten(text, MAX_QUOTED_CHARS).replace(char::is_control, " "))
}

/// The choice that `word` is a likely typo of.
pub(crate) fn nearest<'a>(word: &str, choices: &[&'a str]) -> Option<&'a str> {
    let typed = shorten(word, MAX_QUOTED_CHARS).to_lowercase();
    let near = choices
        .iter()
        .filter(|choice| choice.len().abs_diff(typed.len()) <= 2)
        .map(|choice| (strsim::osa_distance(&typed, &choice.to_lowercase()), *choice))
        .filter(|(distance, choice)| *distance <= choice.len().div_ceil(3).min(3));
    near.min().map(|(_, choice)| choice)
}

/// Says that `word` is no known `kind` of thing, and offers the near miss or else all the choices.
pub(crate) fn unknown(kind: &str, word: &str, choices: &[&str]) -> String {
    let remedy = match nearest(word, choices) {
        Some(choice) => format!("; did you mean {}?", quote(choice)),
        None if choices.is_empty() => String::new(),
        None => format!("; expected one of: {}", shorten(&choices.join(", "), 3 * MAX_QUOTED_CHARS)),
    };
    format!("unknown {kind} {}{remedy}", quote(word))
}

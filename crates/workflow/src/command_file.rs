//! The files through which a step sets variables and outputs.

use indexmap::IndexMap;

use crate::diagnostic::quote;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CommandFileError {
    #[error("line {line} is neither `NAME=value` nor `NAME<<DELIMITER`: {}", quote(text))]
    Malformed { line: usize, text: String },
    #[error("the value that starts on line {line} never ends; write {} on a line of its own", quote(delimiter))]
    Unclosed { line: usize, delimiter: String },
}

/// Reads `GITHUB_ENV` or `GITHUB_OUTPUT`. The last value of a name wins.
pub fn parse_command_file(text: &str) -> Result<IndexMap<String, String>, CommandFileError> {
    let mut values = IndexMap::new();
    let mut lines = (1..).zip(crate::without_bom(text).lines());
    while let Some((line, text)) = lines.next() {
        if text.trim().is_empty() {
            continue;
        }
        let heredoc = text.split_once("<<").filter(|(name, _)| !name.contains('='));
        let (name, value) = match (heredoc, text.split_once('=')) {
            (Some((name, delimiter)), _) if !name.is_empty() && !delimiter.is_empty() => {
                let unclosed = || CommandFileError::Unclosed { line, delimiter: delimiter.to_owned() };
                (name, read_until(delimiter, lines.by_ref().map(|(_, text)| text)).ok_or_else(unclosed)?)
            }
            (None, Some((name, value))) if !name.is_empty() => (name, value.to_owned()),
            _ => return Err(CommandFileError::Malformed { line, text: text.to_owned() }),
        };
        values.insert(name.to_owned(), value);
    }
    Ok(values)
}

fn read_until<'a>(delimiter: &str, lines: impl Iterator<Item = &'a str>) -> Option<String> {
    let mut body = Vec::new();
    for line in lines {
        if line == delimiter {
            return Some(body.join("\n"));
        }
        body.push(line);
    }
    None
}

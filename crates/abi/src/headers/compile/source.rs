//! The preprocessor's output, with the origin of each line.

use std::rc::Rc;

use super::compiler::UNIT;
use super::files::Files;
use super::{HeaderError, tokens};
use crate::headers::{Name, Place};

#[derive(Default)]
pub struct Source<'a> {
    /// The lines of C and the pragmas, which are also the lines of the harmless copy.
    pub lines: Vec<Line<'a>>,
    /// The `#define` and `#undef` lines.
    pub definitions: Vec<Line<'a>>,
}

pub struct Line<'a> {
    pub text: &'a str,
    file: &'a str,
    own_file: Option<Rc<Name>>,
    number: u32,
}

impl Line<'_> {
    /// `None` outside the include directory.
    pub fn place(&self) -> Option<Place> {
        self.own_file.as_deref().map(|file| Place { file: file.clone(), line: self.number })
    }

    pub fn is_pragma(&self) -> bool {
        self.text.starts_with('#')
    }

    fn origin(&self) -> String {
        format!("{}:{}", self.own_file.as_deref().map_or(self.file, |file| file), self.number)
    }
}

impl<'a> Source<'a> {
    /// Fails if a line comes, or claims to come, from a host file.
    pub fn read(text: &'a str, files: &mut Files) -> Result<Self, HeaderError> {
        let mut source = Self::default();
        let (mut file, mut own_file, mut number) = ("", None, 0);
        for text in text.lines() {
            if let Some(marked) = marker(text) {
                (number, file) = marked;
                own_file = files.own_name(file)?.map(Rc::new);
                continue;
            }
            let line = Line { text, file, own_file: own_file.clone(), number };
            number = number.saturating_add(1);
            if text.starts_with("#define ") || text.starts_with("#undef ") {
                source.definitions.push(line);
            } else if line.is_pragma() {
                let is_plain = text[1..].chars().all(|character| is_plain(character) || "()\"".contains(character));
                source.lines.extend((text.starts_with("#pragma ") && is_plain).then_some(line));
            } else if !text.trim().is_empty() {
                source.lines.push(line);
            }
        }
        Ok(source)
    }

    /// The same declarations, with no way to address the assembler: `asm` is left out, and strings, which attributes
    /// such as `section` pass on unescaped, keep only their length and their plain characters.
    pub fn harmless_copy(&self) -> Result<String, HeaderError> {
        let mut copy = String::with_capacity(self.lines.iter().map(|line| line.text.len() + 1).sum());
        // The depth of brackets in the `asm` that is being left out, and its strings so far.
        let mut assembly: Option<(i32, String)> = None;
        for line in &self.lines {
            let mut copied = if line.is_pragma() { line.text.len() } else { 0 };
            copy += &line.text[..copied];
            for token in tokens::split(&line.text[copied..]) {
                let start = token.as_ptr().addr() - line.text.as_ptr().addr();
                if is_ambiguous(&line.text[..start], token) {
                    let problem = "error: a raw string, an unclosed quote or a stray character";
                    return Err(HeaderError::invalid(&format!("{}: {problem}", line.origin())));
                }
                copy += &line.text[copied..start];
                copied = start + token.len();
                let string = token.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
                let mut names_a_file = string.is_some_and(|string| string.contains(".incbin"));
                if let Some((depth, strings)) = &mut assembly {
                    *depth += tokens::nesting(token);
                    strings.extend(string.map(str::to_ascii_lowercase));
                    if *depth <= 0 && !tokens::is_identifier(token) {
                        names_a_file |= strings.contains(".incbin") || strings.contains(".include");
                        assembly = None;
                    }
                    copy.push(' ');
                } else if tokens::is_asm(token) {
                    assembly = Some((0, String::new()));
                } else if let Some(string) = string {
                    copy.extend(["\"", &plain(string), "\""]);
                } else {
                    copy += token;
                }
                if names_a_file {
                    return Err(HeaderError::AssemblerFile(line.origin()));
                }
            }
            copy.push('\n');
        }
        Ok(copy)
    }

    /// The line that the compiler numbers so in the harmless copy.
    pub fn line(&self, number: u64) -> Option<&Line<'a>> {
        self.lines.get(usize::try_from(number).ok()?.checked_sub(1)?)
    }

    /// Turns a message about the harmless copy into one about the headers.
    pub fn relocate(&self, message: &str) -> String {
        let relocated = message.lines().filter_map(|text| {
            let (number, rest) = text.strip_prefix(UNIT)?.strip_prefix(':')?.split_once(':')?;
            let line = self.line(number.parse().ok()?).or(self.lines.last())?;
            let rest = rest.trim_start_matches(|character: char| character.is_ascii_digit() || character == ':');
            Some(format!("{}:{rest}\n    {}\n", line.origin(), line.text.trim()))
        });
        Some(relocated.take(3).collect::<String>()).filter(|text| !text.is_empty()).unwrap_or(message.to_owned())
    }
}

/// The number and file of `# 12 "file.h" 1`.
fn marker(line: &str) -> Option<(u32, &str)> {
    let (number, rest) = line.strip_prefix("# ")?.split_once(" \"")?;
    Some((number.parse().unwrap_or(0), rest.rsplit_once('"')?.0))
}

/// Whether the compiler would split a line in its own way here, and might see code in what is taken for a string.
fn is_ambiguous(before: &str, token: &str) -> bool {
    match token {
        "\"" | "'" | "#" => true,
        "*" | "/" => before.ends_with('/'),
        ":" => before.ends_with('%'),
        _ => token.ends_with('\\') || (token.starts_with('"') && before.ends_with('R')),
    }
}

fn is_plain(character: char) -> bool {
    character.is_ascii_alphanumeric() || " _.,=+-".contains(character)
}

fn plain(string: &str) -> String {
    let mut bytes = string.bytes().map(char::from);
    let next = || match bytes.next()? {
        '\\' => bytes.next().map(|_| '_'),
        character => Some(if is_plain(character) { character } else { '_' }),
    };
    std::iter::from_fn(next).collect()
}

//! Finds workflow commands, such as `::error file=a.c::message`, in output that arrives in pieces of any size.

use std::collections::HashMap;

/// A longer line is cut here.
const MAX_COMMAND_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub enum Verb {
    AddMask,
    AddMatcher,
    AddPath,
    Debug,
    Echo,
    Endgroup,
    Error,
    Group,
    Notice,
    RemoveMatcher,
    SaveState,
    SetEnv,
    SetOutput,
    StopCommands,
    Warning,
}

#[derive(Debug, PartialEq)]
pub struct Command {
    pub verb: Verb,
    /// By name, in lower case.
    pub properties: HashMap<String, String>,
    pub value: String,
}

pub enum Piece<'a> {
    Text(&'a [u8]),
    Command(Command),
}

#[derive(Default)]
pub struct Scanner {
    /// The start of a line that may turn out to be a command.
    held: Vec<u8>,
    is_mid_line: bool,
    /// A command has ended in CR, so an LF that follows is its own.
    owes_line_feed: bool,
    /// After `stop-commands`, the line that lets them be heard again.
    resumption: Option<String>,
}

impl Scanner {
    pub fn feed(&mut self, input: &[u8], take: &mut impl FnMut(Piece)) {
        let (mut plain_from, mut start) = (0, 0);
        while start < input.len() {
            let end = memchr::memchr2(b'\n', b'\r', &input[start..]).map_or(input.len(), |offset| start + offset + 1);
            let line = &input[start..end];
            // A progress bar ends its lines with a lone CR.
            let is_whole = line.ends_with(b"\n") || line.ends_with(b"\r");
            if std::mem::take(&mut self.owes_line_feed) && line == b"\n" {
                plain_from = end;
            } else if !self.held.is_empty() || (!self.is_mid_line && may_be_command(line)) {
                take(Piece::Text(&input[std::mem::replace(&mut plain_from, end)..start]));
                self.held.extend(line);
                if is_whole || !may_be_command(&self.held) || self.held.len() > MAX_COMMAND_BYTES {
                    self.release(take);
                }
            }
            (self.is_mid_line, start) = (!is_whole, end);
        }
        take(Piece::Text(&input[plain_from..]));
    }

    /// Takes what has come so far for a whole line.
    pub fn end_line(&mut self, take: &mut impl FnMut(Piece)) {
        self.release(take);
        self.is_mid_line = false;
    }

    pub fn resume(&mut self) {
        self.resumption = None;
    }

    fn release(&mut self, take: &mut impl FnMut(Piece)) {
        let line = String::from_utf8_lossy(&self.held);
        self.owes_line_feed = line.ends_with('\r');
        match (&self.resumption, parse(line.trim_start().trim_end_matches(['\r', '\n']))) {
            (Some(token), _) if line.trim() == token => self.resume(),
            (None, Some(Command { verb: Verb::StopCommands, value, .. })) => {
                self.resumption = Some(format!("::{}::", value.trim()));
            }
            (None, Some(command)) => take(Piece::Command(command)),
            _ => {
                self.owes_line_feed = false;
                take(Piece::Text(&self.held));
            }
        }
        self.held.clear();
    }
}

fn may_be_command(line: &[u8]) -> bool {
    let text = &line[line.iter().take_while(|byte| b" \t".contains(byte)).count()..];
    [&b"::"[..], b"##["].iter().any(|start| text.starts_with(start) || start.starts_with(text))
}

fn parse(line: &str) -> Option<Command> {
    // GitHub still reads the older spelling, `##[verb name=value;]value`.
    let older = || Some((line.strip_prefix("##[")?.split_once(']')?, ';'));
    let ((head, value), separator) =
        line.strip_prefix("::").and_then(|it| Some((it.split_once("::")?, ','))).or_else(older)?;
    let (verb, properties) = head.split_once(' ').unwrap_or((head, ""));
    let property = |(name, value): (&str, &str)| {
        (name.trim().to_lowercase(), unescape(&value.replace("%3A", ":").replace("%2C", ",")))
    };
    let properties = properties.split(separator).filter_map(|pair| pair.split_once('=')).map(property).collect();
    Some(Command { verb: verb.parse().ok()?, properties, value: unescape(value) })
}

pub fn unescape(text: &str) -> String {
    text.replace("%0D", "\r").replace("%0A", "\n").replace("%25", "%")
}

//! Shortens a test's output without losing what explains its failure.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::command::{Announcement, announcement};
use super::pattern;

const OUTPUT_BYTES: usize = 4096;
const COMMAND_BYTES: usize = 1800;
const LINE_BYTES: usize = 250;
const FIRST_ERRORS: usize = 3;

/// The line that stands for what was left out.
pub const GAP: &str = "[...]";

static ERROR: LazyLock<Regex> = LazyLock::new(|| pattern("(?i)error|assert|fail|exception|not found|no such file"));

pub fn tells_of_error(line: &str) -> bool {
    ERROR.is_match(line.as_bytes())
}

/// Takes an output line by line, in constant memory.
#[derive(Default)]
pub struct Excerpt {
    /// Lines to keep even if they fall out of `tail`, each with its offset in the whole output.
    exit_code: Option<(usize, String)>,
    command: Option<(usize, String)>,
    errors: Vec<(usize, String)>,
    command_is_next: bool,
    tail: String,
    length: usize,
}

impl Excerpt {
    pub fn of(output: &str) -> String {
        if output.len() <= OUTPUT_BYTES {
            return output.to_owned();
        }
        let mut excerpt = Self::default();
        output.lines().for_each(|line| excerpt.push(line));
        excerpt.finish()
    }

    pub fn push(&mut self, line: &str) {
        let kept = |bytes| format!("{}\n", &line[..line.floor_char_boundary(bytes)]);
        if let Some(announcement) = announcement(line) {
            self.command_is_next = !matches!(announcement, Announcement::Inline(_));
            // An external shell's trace follows the standard output of all commands, the failing one's too.
            if matches!(announcement, Announcement::Internal) {
                self.errors.clear();
            }
            let text = match announcement {
                // Shortening the line must not take the announcement off its end.
                Announcement::Inline(command) if line.len() > COMMAND_BYTES => {
                    format!("RUN: at line 0: {}\n", &command[..command.floor_char_boundary(COMMAND_BYTES)])
                }
                Announcement::Inline(_) => kept(COMMAND_BYTES),
                _ => kept(LINE_BYTES),
            };
            self.command = Some((self.length, text));
        } else if let (true, Some((_, text))) = (std::mem::take(&mut self.command_is_next), &mut self.command) {
            text.push_str(&kept(COMMAND_BYTES));
        } else if self.exit_code.is_none() && line.starts_with("Exit Code: ") {
            self.exit_code = Some((self.length, kept(LINE_BYTES)));
        } else if self.errors.len() < FIRST_ERRORS && !line.starts_with("# executed ") && tells_of_error(line) {
            self.errors.push((self.length, kept(LINE_BYTES)));
        }

        if self.tail.len() > 8 * OUTPUT_BYTES {
            self.tail.drain(..self.tail.len() - end_of(&self.tail, 2 * OUTPUT_BYTES).len());
        }
        self.tail.push_str(end_of(line, 2 * OUTPUT_BYTES));
        self.tail.push('\n');
        self.length += line.len() + 1;
    }

    pub fn finish(self) -> String {
        if self.length <= OUTPUT_BYTES {
            return self.tail;
        }
        let mut key_lines: Vec<_> = self.exit_code.into_iter().chain(self.command).chain(self.errors).collect();
        key_lines.sort();
        let reserved = key_lines.iter().map(|(_, text)| text.len()).sum::<usize>() + GAP.len() + 1;
        let tail = end_of(&self.tail, OUTPUT_BYTES - reserved);
        // Half a line is dropped, unless it is a good part of what there is.
        let tail = tail.split_once('\n').filter(|(half, _)| half.len() < LINE_BYTES).map_or(tail, |(_, whole)| whole);
        let start = self.length - tail.len();
        let lost = key_lines.iter().filter(|(offset, _)| *offset < start).map(|(_, text)| text.as_str());
        lost.chain([GAP, "\n", tail]).collect()
    }
}

fn end_of(text: &str, bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..]
}

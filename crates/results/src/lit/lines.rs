//! Turns a log, as a terminal or a CI system saved it, back into the lines that the program wrote.

use std::io::{self, BufRead, Read};

use super::BYTE_ORDER_MARK;

/// The rest of a longer line is dropped.
pub const MAX_LINE_BYTES: usize = 1 << 20;

pub struct Line<'a> {
    /// Without timestamp, colour or trailing space. Never empty.
    pub text: &'a str,
    pub is_cut: bool,
}

pub fn for_each(mut reader: impl BufRead, mut visit: impl FnMut(Line) -> io::Result<()>) -> io::Result<()> {
    let mut bytes = Vec::new();
    while reader.by_ref().take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut bytes)? > 0 {
        let is_cut = bytes.len() == MAX_LINE_BYTES && !bytes.ends_with(b"\n") && reader.skip_until(b'\n')? > 0;
        // A progress bar ends its line with a bare carriage return.
        for piece in String::from_utf8_lossy(&bytes).split('\r') {
            let plain = anstream::adapter::strip_str(piece).to_string();
            let text = without_timestamp(plain.trim_start_matches(BYTE_ORDER_MARK)).trim_end();
            if !text.is_empty() {
                visit(Line { text, is_cut })?;
            }
        }
        bytes.clear();
    }
    Ok(())
}

fn without_timestamp(line: &str) -> &str {
    let (first, rest) = line.split_once(' ').unwrap_or((line, ""));
    let is_timestamp = first.trim_end().trim_matches(['[', ']']).parse::<jiff::Timestamp>().is_ok();
    if is_timestamp { rest } else { line }
}

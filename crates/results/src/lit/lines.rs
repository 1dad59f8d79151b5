//! Turns a log, as a terminal or a CI system saved it, back into the lines that the program wrote.

use std::borrow::Cow;
use std::io::{self, BufRead};

use memchr::{memchr, memchr2, memchr2_iter, memrchr2};

use crate::BYTE_ORDER_MARK;

/// The rest of a longer line is dropped.
pub const MAX_LINE_BYTES: usize = 1 << 20;

/// How much is decoded at once, however much the reader offers.
const BLOCK_BYTES: usize = 64 << 10;

pub struct Line<'a> {
    /// Without timestamp, colour or trailing space. Never empty.
    pub text: &'a str,
    pub is_cut: bool,
}

/// A progress bar ends its line with a bare carriage return, so that ends a line too.
pub fn for_each(mut reader: impl BufRead, mut visit: impl FnMut(Line) -> io::Result<()>) -> io::Result<()> {
    // The line that the previous block left unfinished. Only such lines are copied.
    let mut started = Vec::new();
    loop {
        let block = reader.fill_buf()?;
        let block = &block[..block.len().min(BLOCK_BYTES)];
        let first_end = memchr2(b'\n', b'\r', block);
        let (head, rest) = block.split_at(first_end.unwrap_or(block.len()));
        started.extend_from_slice(&head[..head.len().min(MAX_LINE_BYTES + 1 - started.len())]);
        if first_end.is_some() || block.is_empty() {
            visit_lines(&started, started.len() > MAX_LINE_BYTES, &mut visit)?;
            let (whole, unfinished) = rest.split_at(memrchr2(b'\n', b'\r', rest).map_or(0, |end| end + 1));
            visit_lines(whole, false, &mut visit)?;
            started.clear();
            started.extend_from_slice(unfinished);
        }
        match block.len() {
            0 => return Ok(()),
            length => reader.consume(length),
        }
    }
}

fn visit_lines(bytes: &[u8], is_cut: bool, visit: &mut impl FnMut(Line) -> io::Result<()>) -> io::Result<()> {
    // The strict check is many times faster than the lossy one.
    let text = str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed);
    let has_colour = memchr(0x1b, bytes).is_some();
    let (mut start, mut plain) = (0, String::new());
    for end in memchr2_iter(b'\n', b'\r', text.as_bytes()).chain([text.len()]) {
        let mut line = &text[start..end];
        start = end + 1;
        if has_colour && memchr(0x1b, line.as_bytes()).is_some() {
            plain.clear();
            plain.extend(anstream::adapter::strip_str(line));
            line = &plain;
        }
        let text = without_timestamp(line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line)).trim_ascii_end();
        if !text.is_empty() {
            visit(Line { text, is_cut })?;
        }
    }
    Ok(())
}

/// Goes by the shape of `2025-03-04T05:06:07`: parsing each line's date would take most of the scan's time.
pub fn without_timestamp(line: &str) -> &str {
    match line.strip_prefix('[').unwrap_or(line).as_bytes() {
        [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, _, b'T', _, _, b':', _, _, b':', rest @ ..] => {
            rest.iter().position(|byte| *byte == b' ').map_or("", |space| &line[line.len() - rest.len() + space + 1..])
        }
        _ => line,
    }
}

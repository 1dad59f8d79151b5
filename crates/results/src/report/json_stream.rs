//! Walks the outer levels of a JSON document, and hands out each inner value as a slice. serde_json is several
//! times faster on a slice than on a reader, and only there can it pass over a string without decoding it.

use std::io::Read;

use rayon::prelude::*;
use serde::Deserialize;

use super::ReportError;

const CHUNK_BYTES: usize = 1 << 20;
/// What one core parses at a time.
const PIECE_BYTES: usize = 64 << 10;
const MAX_VALUE_BYTES: usize = 256 << 20;

/// A value and the number of bytes that it took up.
pub type Parsed<T> = serde_json::Result<(T, usize)>;

pub fn parse<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Parsed<T> {
    let mut values = serde_json::Deserializer::from_slice(bytes).into_iter();
    let value = values.next().unwrap_or_else(|| serde_json::from_slice(bytes))?;
    Ok((value, values.byte_offset()))
}

pub struct JsonStream<R> {
    reader: R,
    buffer: Vec<u8>,
    /// Of the next byte, in `buffer`.
    position: usize,
    /// Of `buffer`, in the document.
    offset: usize,
    /// Whether `buffer` has been parsed in pieces since it was last filled.
    was_divided: bool,
}

impl<R: Read> JsonStream<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, buffer: Vec::new(), position: 0, offset: 0, was_divided: false }
    }

    /// Calls `item` at each element or member between the two brackets.
    pub fn each(
        &mut self,
        [open, close]: [u8; 2],
        mut item: impl FnMut(&mut Self) -> Result<(), ReportError>,
    ) -> Result<(), ReportError> {
        self.expect(open)?;
        if self.peek()? != Some(close) {
            item(self)?;
            while self.peek()? != Some(close) {
                self.expect(b',')?;
                item(self)?;
            }
        }
        self.expect(close)
    }

    pub fn expect(&mut self, wanted: u8) -> Result<(), ReportError> {
        match self.peek()? {
            Some(byte) if byte == wanted => self.position += 1,
            Some(_) => return Err(self.malformed(&format!("expected `{}`", char::from(wanted)))),
            None => return Err(self.truncated()),
        }
        Ok(())
    }

    /// The next byte that is not white space.
    pub fn peek(&mut self) -> Result<Option<u8>, ReportError> {
        loop {
            let rest = self.buffer[self.position..].trim_ascii_start();
            let next = rest.first().copied();
            self.position = self.buffer.len() - rest.len();
            if next.is_some() || !self.read_more()? {
                return Ok(next);
            }
        }
    }

    pub fn value<T>(&mut self, parse: impl Fn(&[u8]) -> Parsed<T>) -> Result<T, ReportError> {
        self.peek()?;
        loop {
            let rest = &self.buffer[self.position..];
            match parse(rest) {
                // Something follows every inner value, and a number at the end of the buffer may go on.
                Ok((value, length)) if length < rest.len() => {
                    self.position += length;
                    return Ok(value);
                }
                Err(error) if !is_at_end(&error, rest) => {
                    // Its line and column count from the start of the value.
                    let error = error.to_string();
                    return Err(self.malformed(error.rsplit_once(" at line ").map_or(&*error, |(cause, _)| cause)));
                }
                _ if !self.read_more()? => return Err(self.truncated()),
                _ => {}
            }
        }
    }

    /// At an element of a list of objects: takes, on all cores, the elements that are in the buffer with a comma after
    /// them. It stops at an element, and leaves whatever is amiss for [`Self::value`] to come upon.
    ///
    /// Where a piece starts is a guess. It counts only if the piece before it has ended just there.
    pub fn objects_ahead<T: Send>(&mut self, parse: impl Fn(&[u8]) -> Parsed<T> + Sync, found: &mut Vec<T>) {
        if std::mem::replace(&mut self.was_divided, true) {
            return;
        }
        let rest = self.buffer[self.position..].trim_ascii_start();
        let guess = |(index, piece): (usize, &[u8])| {
            let follows_object = |brace: &usize| {
                let before = piece[..*brace].trim_ascii_end().strip_suffix(b",");
                before.is_some_and(|before| before.trim_ascii_end().ends_with(b"}"))
            };
            Some(index * PIECE_BYTES + memchr::memchr_iter(b'{', piece).find(follows_object)?)
        };
        let guesses = rest.chunks(PIECE_BYTES).enumerate().skip(1).filter_map(guess);
        let bounds: Vec<_> = [0].into_iter().chain(guesses).chain([rest.len()]).collect();
        let pieces: Vec<_> = bounds.par_windows(2).map(|ends| elements(&rest[ends[0]..ends[1]], &parse)).collect();
        self.position = self.buffer.len() - rest.len();
        for (values, taken, is_whole) in pieces {
            found.extend(values);
            self.position += taken;
            if !is_whole {
                break;
            }
        }
    }

    /// At least doubles what is unread, so that parsing a long value again and again takes linear time in all.
    fn read_more(&mut self) -> Result<bool, ReportError> {
        self.was_divided = false;
        self.buffer.drain(..self.position);
        self.offset += std::mem::take(&mut self.position);
        if self.buffer.len() >= MAX_VALUE_BYTES {
            return Err(self.malformed(&format!("an entry exceeds the limit of {} MiB", MAX_VALUE_BYTES >> 20)));
        }
        let wanted = self.buffer.len().max(CHUNK_BYTES);
        self.buffer.reserve(wanted);
        Ok(self.reader.by_ref().take(wanted as u64).read_to_end(&mut self.buffer)? > 0)
    }

    pub fn malformed(&self, cause: &str) -> ReportError {
        ReportError::Malformed(format!("{cause}, at byte {}", self.offset + self.position))
    }

    fn truncated(&self) -> ReportError {
        ReportError::Truncated(format!("the JSON breaks off after {} bytes", self.offset + self.buffer.len()))
    }
}

/// The values with a comma after them that `piece` starts with, their bytes, and whether those are all of it.
fn elements<T>(piece: &[u8], parse: impl Fn(&[u8]) -> Parsed<T>) -> (Vec<T>, usize, bool) {
    let (mut values, mut rest) = (Vec::new(), piece);
    while let Ok((value, length)) = parse(rest)
        && let Some(next) = rest[length..].trim_ascii_start().strip_prefix(b",")
    {
        values.push(value);
        rest = next.trim_ascii_start();
    }
    (values, piece.len() - rest.len(), rest.is_empty())
}

/// A number that breaks off at its point or in its exponent is a syntax error to serde_json.
fn is_at_end(error: &serde_json::Error, bytes: &[u8]) -> bool {
    let last_line = || memchr::memrchr(b'\n', bytes).map_or(bytes, |newline| &bytes[newline + 1..]);
    error.is_eof() || (error.line() > memchr::memchr_iter(b'\n', bytes).count() && error.column() >= last_line().len())
}

//! Hides secrets in output that arrives in pieces of any size. Line breaks count for nothing in the search, so a
//! secret is found though `base64` has wrapped it, or a tool has changed its line endings.

use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;

use aho_corasick::Anchored;
use aho_corasick::automaton::{Automaton, StateID};
use aho_corasick::nfa::contiguous::NFA;

use super::spellings::spellings;

const STARS: &[u8] = b"***";
const MAX_SECRETS: usize = 1000;
const MAX_SECRET_BYTES: usize = 512 << 10;
/// A piece of a secret that is this long is no coincidence.
const PIECE_BYTES: usize = 12;
/// No secret goes on after this many line breaks in a row, so they can't pile up unsent.
const MAX_BREAKS: usize = 8;

#[derive(Default)]
pub struct Masks {
    secrets: BTreeSet<String>,
    /// Built when it is first needed, since secrets tend to come several at a time.
    search: Option<Search>,
    search_for_pieces: Option<Search>,
}

#[derive(Debug, thiserror::Error)]
#[error("It has more than {MAX_SECRETS} values to mask, or more than 512 KiB of them.")]
pub struct TooMany;

impl Masks {
    pub fn is_empty(&self) -> bool {
        self.secrets.is_empty()
    }

    /// Flush first.
    pub fn add(&mut self, secret: &str) -> Result<(), TooMany> {
        if secret.trim().is_empty() || self.secrets.contains(secret) {
            return Ok(());
        }
        if self.secrets.len() >= MAX_SECRETS
            || self.secrets.iter().map(String::len).sum::<usize>() + secret.len() > MAX_SECRET_BYTES
        {
            return Err(TooMany);
        }
        self.secrets.insert(secret.to_owned());
        (self.search, self.search_for_pieces) = (None, None);
        Ok(())
    }

    /// Holds back what may be the start of a secret.
    pub fn feed(&mut self, input: &[u8], out: &mut Vec<u8>) {
        if self.secrets.is_empty() || input.is_empty() {
            return out.extend(input);
        }
        if self.search.is_none() {
            self.search = Search::new(self.secrets.iter().flat_map(|secret| spellings(secret)).collect());
        }
        match &mut self.search {
            Some(search) => search.feed(input, out),
            // The limits are far below the automaton's. Were it otherwise, nothing would be safe to show.
            None => out.extend(STARS),
        }
    }

    pub fn flush(&mut self, out: &mut Vec<u8>) {
        self.search.iter_mut().for_each(|search| search.flush(out));
    }

    /// Masks a whole text, and says whether it had a secret. Flush first.
    pub fn hide(&mut self, text: &mut String) -> bool {
        let mut out = Vec::with_capacity(text.len());
        self.feed(text.as_bytes(), &mut out);
        self.flush(&mut out);
        let had_one = out != text.as_bytes();
        if had_one {
            *text = String::from_utf8_lossy(&out).into_owned();
        }
        had_one
    }

    /// For a text that has been shortened, perhaps in the middle of a secret.
    pub fn hide_pieces(&mut self, text: &mut String) {
        self.hide(text);
        if self.search_for_pieces.is_none() {
            let lines = self.secrets.iter().flat_map(|secret| secret.lines());
            self.search_for_pieces = Search::new(lines.flat_map(|line| line.as_bytes().windows(PIECE_BYTES)).collect());
        }
        if let Some(search) = &mut self.search_for_pieces {
            let mut out = Vec::with_capacity(text.len());
            search.feed(text.as_bytes(), &mut out);
            search.flush(&mut out);
            *text = String::from_utf8_lossy(&out).into_owned();
        }
    }
}

/// Places are counted in bytes other than line breaks.
struct Search {
    automaton: NFA,
    start: StateID,
    state: StateID,
    held: Vec<u8>,
    seen: usize,
    emitted: usize,
    breaks: usize,
    hidden: VecDeque<Range<usize>>,
    is_hiding: bool,
}

impl Search {
    fn new<Pattern: AsRef<[u8]>>(patterns: BTreeSet<Pattern>) -> Option<Self> {
        let automaton = NFA::builder().prefilter(false).build(patterns).ok()?;
        let start = automaton.start_state(Anchored::No).ok()?;
        let (held, seen, emitted, breaks, hidden, is_hiding) = Default::default();
        Some(Self { automaton, start, state: start, held, seen, emitted, breaks, hidden, is_hiding })
    }

    fn feed(&mut self, input: &[u8], out: &mut Vec<u8>) {
        let mut settled = self.emitted;
        for &byte in input {
            if !is_break(byte) {
                (self.breaks, self.seen) = (0, self.seen + 1);
                self.state = self.automaton.next_state(Anchored::No, self.state, byte);
                if self.automaton.is_match(self.state) {
                    self.hide_match();
                }
            } else if self.breaks == MAX_BREAKS {
                self.state = self.start;
            } else {
                self.breaks += 1;
            }
            if self.state == self.start {
                settled = self.seen;
            }
        }
        self.held.extend(input);
        self.emit(settled.max(self.seen.saturating_sub(self.automaton.max_pattern_len())), out);
    }

    fn flush(&mut self, out: &mut Vec<u8>) {
        self.emit(self.seen, out);
        (self.state, self.is_hiding) = (self.start, false);
    }

    fn hide_match(&mut self) {
        let (automaton, state) = (&self.automaton, self.state);
        let lengths =
            (0..automaton.match_len(state)).map(|it| automaton.pattern_len(automaton.match_pattern(state, it)));
        let mut start = self.seen - lengths.max().unwrap_or(0);
        while let Some(earlier) = self.hidden.pop_back_if(|earlier| earlier.end >= start) {
            start = start.min(earlier.start);
        }
        self.hidden.push_back(start..self.seen);
    }

    fn emit(&mut self, until: usize, out: &mut Vec<u8>) {
        let mut done = 0;
        for &byte in &self.held {
            let mut is_hidden = false;
            if !is_break(byte) {
                if self.emitted >= until {
                    break;
                }
                is_hidden = self.hidden.front().is_some_and(|range| range.contains(&self.emitted));
                self.emitted += 1;
                self.hidden.pop_front_if(|range| range.end <= self.emitted);
            }
            match (is_hidden, std::mem::replace(&mut self.is_hiding, is_hidden)) {
                (true, true) => {}
                (true, false) => out.extend(STARS),
                (false, _) => out.push(byte),
            }
            done += 1;
        }
        self.held.drain(..done);
    }
}

fn is_break(byte: u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

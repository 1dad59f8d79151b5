//! The tests that lit names: in progress lines, with the output below them, and in the lists before its summary.

use std::collections::{BTreeMap, HashMap};

use strum::VariantArray;

use super::quotes::is_frame;
use super::summary::Call;
use super::wording::{Said, row};
use crate::failure::Excerpt;
use crate::{Code, TestResult};

/// The limit on all names and outputs together: about a million tests that pass, or 30,000 that fail at length.
const MAX_BYTES: usize = 128 << 20;

#[derive(Default)]
pub struct Roll {
    pub tests: Vec<TestResult>,
    /// The first reason why `tests` and the summaries' counts are not the whole story.
    pub doubt: Option<String>,
    /// From the current call's progress lines.
    announced: Vec<TestResult>,
    listed: BTreeMap<Code, Vec<String>>,
    in_list: Option<Code>,
    /// Whether the previous line of lit's was the progress line of the last test in `announced`.
    after_progress: bool,
    excerpt: Option<Excerpt>,
    bytes: usize,
}

impl Roll {
    pub fn read_quoted(&mut self, line: &str) {
        if self.after_progress && self.announced.last().is_some_and(|test| test.code.is_failure()) && !is_frame(line) {
            self.excerpt.get_or_insert_default().push(line);
        }
    }

    #[inline]
    pub fn read(&mut self, line: &str, said: &Said) {
        if self.after_progress {
            self.end_output(line);
        }
        match (said, self.in_list) {
            (&Said::Progress { code: Some(code), name, .. }, _) => {
                self.in_list = None;
                if self.has_room_for(name) {
                    self.announced.push(TestResult::new(name.to_owned(), code, None, ""));
                    self.after_progress = true;
                }
            }
            (&Said::ListHeading(code), _) => self.in_list = code,
            (Said::Indented(name), Some(code)) if row(name).is_none() => {
                if self.has_room_for(name) {
                    self.listed.entry(code).or_default().push(name.trim_start().to_owned());
                }
            }
            _ => self.in_list = None,
        }
    }

    fn end_output(&mut self, next_line: &str) {
        self.after_progress = false;
        let Some(test) = self.announced.last_mut() else { return };
        if let Some(excerpt) = self.excerpt.take() {
            test.output = excerpt.finish();
            test.output.shrink_to_fit();
        } else if test.code == Code::Unsupported && next_line.starts_with("Test ") {
            test.output = Excerpt::of(next_line);
        }
        self.bytes += test.output.len();
    }

    fn has_room_for(&mut self, name: &str) -> bool {
        self.bytes = self.bytes.saturating_add(size_of::<TestResult>() + name.len());
        if self.bytes > MAX_BYTES {
            self.doubt.get_or_insert_with(|| format!("its names and failures exceed {} MiB", MAX_BYTES >> 20));
        }
        self.bytes <= MAX_BYTES
    }

    /// Keeps the tests of a call that has ended, as far as its summary bears them out.
    pub fn end_call(&mut self, call: &Call) {
        if self.after_progress {
            self.end_output("");
        }
        let (announced, mut listed) = (std::mem::take(&mut self.announced), std::mem::take(&mut self.listed));
        if !call.adds_up() {
            self.doubt.get_or_insert_with(|| {
                let cause = "its summary does not account for every test, as under --quiet";
                if call.has_summary() { cause } else { "a lit call ended without its summary" }.to_owned()
            });
        }
        let (shards, announced): (Vec<_>, Vec<_>) =
            announced.into_iter().partition(|test| call.has_summary() && is_shard(&test.name));
        // Under --no-gtest-sharding a whole binary is announced, and nothing in its name says so.
        let names_are_tests = !(call.adds_up() && call.regrouped() && shards.is_empty());
        let outputs = Outputs::of(shards.iter().chain(&announced));
        let mut from_lists = Vec::new();
        for &code in Code::VARIANTS {
            let count = announced.iter().filter(|test| names_are_tests && test.code == code).count();
            // A list may show paths in place of names, so the progress lines win where they are as complete.
            match listed.get(&code) {
                Some(names) if names.len() == count => drop(listed.remove(&code)),
                Some(names) => {
                    from_lists
                        .extend(names.iter().map(|name| TestResult::new(name.clone(), code, None, outputs.get(name))));
                }
                None => {}
            }
            let (named, counted) = (listed.get(&code).map_or(count, Vec::len) as u64, call.counts.get(code));
            if named > counted || (code.is_failure() && named < counted) {
                self.doubt.get_or_insert_with(|| format!("it names {named} tests as {code} and counts {counted}"));
            }
        }
        self.tests.extend(announced.into_iter().filter(|test| names_are_tests && !listed.contains_key(&test.code)));
        self.tests.extend(from_lists);
    }
}

/// lit runs a gtest binary in shards, named `binary/index/count`, and reports its cases in their place.
fn is_shard(name: &str) -> bool {
    name.rsplit('/').take(2).all(|part| part.parse::<u32>().is_ok())
}

/// Failures' outputs by the name of the test, and by `Suite/test` for the gtest cases in a shard's output.
struct Outputs<'a>(HashMap<String, &'a str>);

impl<'a> Outputs<'a> {
    fn of(tests: impl Iterator<Item = &'a TestResult>) -> Self {
        let mut outputs = HashMap::new();
        for test in tests.filter(|test| !test.output.is_empty()) {
            outputs.insert(test.name.clone(), test.output.as_str());
            let starts: Vec<_> = test.output.match_indices("Script:\n--\n").map(|(start, _)| start).collect();
            for (index, &start) in starts.iter().enumerate() {
                let part = &test.output[start..starts.get(index + 1).copied().unwrap_or(test.output.len())];
                if let Some((_, case)) = part.lines().nth(2).and_then(|line| line.rsplit_once(" --gtest_filter=")) {
                    outputs.insert(case.replace('.', "/"), part);
                }
            }
        }
        Self(outputs)
    }

    fn get(&self, name: &str) -> &'a str {
        let endings = name.match_indices('/').map(|(slash, _)| &name[slash + 1..]);
        [name].into_iter().chain(endings).find_map(|key| self.0.get(key).copied()).unwrap_or_default()
    }
}

//! Two failures with one signature may excuse each other, so what is in doubt stays in: a source line's number,
//! for one, is often all that tells two assertions apart.

use std::sync::LazyLock;

use rayon::prelude::*;
use regex::bytes::Regex;

use super::excerpt::{GAP, tells_of_error};
use super::pattern;
use crate::{Code, TestResult};

/// How much of the end of a shortened output counts. Where that output starts depends on the length of its paths.
const LAST_LINES: usize = 10;

/// A path's directories, and the character before them.
static DIRECTORIES: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"(^|[^\w.]|-[BIL])(?:[A-Za-z]:)?(?:[/\\]+[\w.+@~-]+)*[/\\]+"));

static VARYING: LazyLock<Regex> = LazyLock::new(|| {
    let parts = [
        // Colour.
        r"\x1b\[[0-9;]*[A-Za-z]",
        // Temporary files of Python, mktemp, clang, gcc and lit's gtest shards.
        r"/tmp(?:\w{8}|\.\w{10})\b|-[0-9a-f]{6}\b|/cc\w{6}\.|(?:-\d+)+\.json",
        // Addresses. Shorter numbers are error codes and values, but for those in a stack trace.
        r"\b0x[0-9a-fA-F]{9,}\b|#\d+ +0x[0-9a-f]+|\+ ?0x[0-9a-f]+|BuildId: \w+",
        // Processes and threads, the last as bash reports a signal.
        r"==\d+==|(?i:\b(?:pid|tid|lwp|process|thread)[ =:#]+T?\d+)|: line \d+:(?: +\d+ )?",
        // Dates, times of day and durations.
        r"\b\d{4}-\d\d-\d\dT?|\d\d:\d\d:\d\d(?:[.,]\d+)?|\b\d+(?:\.\d+)?(?:e-?\d+)? ?(?:[num]?s|m?secs?|(?:milli|micro|nano)?seconds?)\b",
        r"RUN: at line \d+|GTEST_(?:RANDOM_SEED|SHARD_INDEX|TOTAL_SHARDS)=\d+",
    ];
    pattern(&parts.join("|"))
});

impl TestResult {
    /// The [`Self::signature`] of each, worked out on all cores.
    pub fn signatures(tests: &[&Self]) -> Vec<String> {
        tests.par_iter().with_min_len(64).map(|test| test.signature()).collect()
    }

    /// A short digest of how the test failed, the same from run to run and from machine to machine.
    pub fn signature(&self) -> String {
        let lines = match self.code {
            // Whatever it printed, it passed.
            Code::Xpass => Vec::new(),
            // How far it got depends on the machine's load.
            Code::Timeout => self.failing_command().into_iter().collect(),
            _ => self.exit_code().into_iter().chain(telling_lines(self.failing_part())).collect(),
        };
        let mut digest = blake3::Hasher::new();
        digest.update(self.code.to_string().as_bytes());
        for line in lines {
            let line = DIRECTORIES.replace_all(line.as_bytes(), b"${1}/");
            let line = VARYING.replace_all(&line, b"");
            // Columns are padded to the width of what was just removed.
            for word in line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()) {
                digest.update(b" ").update(word);
            }
        }
        digest.finalize().to_hex()[..16].to_owned()
    }
}

fn telling_lines(output: &str) -> impl Iterator<Item = &str> {
    let lines: Vec<_> = output.lines().filter(|line| !line.trim().is_empty()).collect();
    let gap = lines.iter().position(|line| *line == GAP).unwrap_or(lines.len());
    // Where lit itself cut a command's output short, its end is as unsteady as its start.
    let cut_by_lit = lines.iter().rposition(|line| line.starts_with("# `---data was truncated"));
    let unsteady = gap..lines.len().saturating_sub(LAST_LINES).max(cut_by_lit.map_or(0, |index| index + 1));
    let lines = lines.into_iter().enumerate();
    lines.filter(move |(index, line)| !unsteady.contains(index) || tells_of_error(line)).map(|(_, line)| line)
}

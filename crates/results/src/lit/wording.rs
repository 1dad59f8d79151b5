//! Recognises lit's own lines, in today's wording and in that of versions before 11.

use crate::Code;

/// Each code's label, then the older labels of its summary row and of its list.
const LABELS: [(Code, &[&str]); 11] = [
    (Code::Pass, &["Passed", "Expected Passes"]),
    (Code::FlakyPass, &["Passed With Retry", "Passes With Retry"]),
    (Code::Fixed, &["Passed After Update"]),
    (Code::Xfail, &["Expectedly Failed", "Expected Failures", "Expected Failing"]),
    (Code::Unsupported, &["Unsupported"]),
    (Code::Skipped, &["Skipped"]),
    (Code::Excluded, &["Excluded"]),
    (Code::Fail, &["Failed", "Unexpected Failures", "Failing"]),
    (Code::Xpass, &["Unexpectedly Passed", "Unexpected Passes", "Unexpected Passing"]),
    (Code::Timeout, &["Timed Out", "Individual Timeouts"]),
    (Code::Unresolved, &["Unresolved"]),
];

/// A code is `None` where a suite has defined its own.
pub enum Said<'a> {
    /// `-- Testing: 2 of 6 tests, 4 workers --`
    Header {
        selected: u64,
    },
    /// `PASS: suite :: test.c (1 of 2)`, where a count of attempts may follow.
    Progress {
        code: Option<Code>,
        name: &'a str,
        is_last: bool,
    },
    /// `Testing:  0.. 10.. 20`, under `--succinct`.
    Bar {
        is_full: bool,
    },
    /// `warning: reached timeout, skipping remaining tests`, on standard error.
    CutShort,
    /// `Failed Tests (2):`
    ListHeading(Option<Code>),
    /// `Testing Time: 1.01s`
    Time,
    /// `Total Discovered Tests: 3`
    Discovered(u64),
    /// A list's entry or a summary's row, if it comes in one.
    Indented(&'a str),
    Other,
}

impl<'a> Said<'a> {
    pub fn parse(line: &'a str) -> Self {
        if line.ends_with(", skipping remaining tests") {
            return Self::CutShort;
        }
        let said = match line.as_bytes() {
            [b' ', b' ', ..] => Some(Self::Indented(line)),
            [b'-', ..] => header(line),
            [b'A'..=b'Z', .., b')'] => progress(line),
            [b'A'..=b'Z', .., b')', b':'] => list_heading(line),
            _ if line.starts_with("Testing Time: ") => Some(Self::Time),
            _ if line.starts_with("Testing:") => Some(Self::Bar { is_full: line.contains(" 90") }),
            _ => {
                line.strip_prefix("Total Discovered Tests: ").and_then(|count| count.parse().ok()).map(Self::Discovered)
            }
        };
        said.unwrap_or(Self::Other)
    }
}

fn header(line: &str) -> Option<Said<'_>> {
    let selected = line.strip_prefix("-- Testing: ")?.split(' ').next()?.parse().ok()?;
    line.ends_with(" --").then_some(Said::Header { selected })
}

fn list_heading(line: &str) -> Option<Said<'_>> {
    let (label, count) = line.strip_suffix("):")?.rsplit_once(" Tests (")?;
    count.parse::<u64>().is_ok().then(|| Said::ListHeading(code(label)))
}

fn progress(line: &str) -> Option<Said<'_>> {
    let (code, rest) = line.split_at(line.bytes().position(|byte| !byte.is_ascii_uppercase())?);
    let (name, counts) = rest.strip_prefix(": ")?.strip_suffix(')')?.rsplit_once('(')?;
    let mut words = counts.split([' ', ',']);
    let (done, of, total) = (words.next()?.parse::<u64>().ok()?, words.next()?, words.next()?.parse::<u64>().ok()?);
    (of == "of").then(|| Said::Progress { code: code.parse().ok(), name: name.trim_end(), is_last: done == total })
}

/// `  Failed : 1 (33.33%)`
pub fn row(line: &str) -> Option<(Option<Code>, u64)> {
    let (label, rest) = line.split_once(':')?;
    Some((code(label.trim()), rest.split_whitespace().next()?.parse().ok()?))
}

fn code(label: &str) -> Option<Code> {
    let label = label.strip_suffix(" Tests").unwrap_or(label);
    LABELS.iter().find(|(_, labels)| labels.contains(&label)).map(|(code, _)| *code)
}

//! Results that nobody watched being made: a log or a report as a person or a CI system saved it.

mod archive;
mod gtest;

use std::io::{BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

pub use archive::for_each_file;

use crate::lit::scan_lit_output_with;
use crate::{LitOutput, ReportError, StepResults, TestResult, read_report};

const BUFFER_BYTES: usize = 256 << 10;
const SNIFFED_BYTES: u64 = 1024;

pub enum Saved<R> {
    Report(Result<Vec<TestResult>, ReportError>),
    /// Its text, in UTF-8.
    Log(R),
}

/// Tells a report from a log by how it starts.
pub fn open_saved(reader: impl Read) -> std::io::Result<Saved<impl BufRead>> {
    let mut text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(reader);
    let mut start = Vec::new();
    text.by_ref().take(SNIFFED_BYTES).read_to_end(&mut start)?;
    let is_report = match start.trim_ascii_start() {
        [b'{', rest @ ..] => rest.trim_ascii_start().starts_with(b"\""),
        [b'<', rest @ ..] => [&b"?xml"[..], b"testsuite", b"!--"].iter().any(|tag| rest.starts_with(tag)),
        _ => false,
    };
    let whole = BufReader::with_capacity(BUFFER_BYTES, std::io::Cursor::new(start).chain(text));
    Ok(if is_report { Saved::Report(read_report(whole)) } else { Saved::Log(whole) })
}

/// What lit and gtest printed into a log, completed by the reports that they wrote. There is nothing if neither ran.
pub fn read_log(
    log: impl BufRead,
    reports: Vec<(String, Result<Vec<TestResult>, ReportError>)>,
) -> std::io::Result<Option<StepResults>> {
    let mut cases = gtest::Cases::default();
    let output = scan_lit_output_with(log, |line| cases.read(line))?;
    let printed = cases.finish().filter(|_| reports.is_empty());
    let has_lit =
        output.calls() > 0 || output.aborted.is_some() || output.features.is_some() || !output.tests.is_empty();
    if !has_lit && reports.is_empty() {
        return Ok(printed.map(|printed| StepResults { devices: output.devices, ..printed }));
    }
    let mut results = StepResults::assemble(LitOutput { may_run_nothing: true, ..output }, reports);
    printed.into_iter().for_each(|printed| results.merge(printed));
    Ok(Some(results))
}

impl StepResults {
    pub fn merge(&mut self, mut other: Self) {
        if let Some(features) = &other.features {
            self.features.get_or_insert_default().merge(features);
        }
        self.tests.append(&mut other.tests);
        self.tests.sort_by(|a, b| (&a.name, a.code).cmp(&(&b.name, b.code)));
        for (code, count) in other.unnamed {
            let sum = self.unnamed.entry(code).or_default();
            *sum = sum.saturating_add(count);
        }
        self.devices.append(&mut other.devices);
        self.devices.sort();
        self.devices.dedup();
        self.incomplete = self.incomplete.take().or(other.incomplete);
    }

    /// Whether a test that is not in `tests` was not there at all.
    pub fn names_every_test(&self) -> bool {
        self.unnamed.is_empty() && self.incomplete.is_none()
    }
}

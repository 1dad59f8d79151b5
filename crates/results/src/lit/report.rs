use std::io::{self, BufRead, BufReader, Read};

use serde::{Deserialize, Serialize};
use serde_json::error::Category;

use super::BYTE_ORDER_MARK;
use crate::{Code, TestResult};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "kebab-case")]
pub enum ReportError {
    #[error("reading it failed ({0})")]
    Unreadable(String),
    #[error("it is truncated ({0}); check that lit was not killed and that the disk is not full")]
    Truncated(String),
    #[error("it is not a lit JSON report ({0}); write it with lit's --output option")]
    Malformed(String),
}

impl From<serde_json::Error> for ReportError {
    fn from(error: serde_json::Error) -> Self {
        let cause = error.to_string();
        match error.classify() {
            Category::Io => Self::Unreadable(cause),
            Category::Eof => Self::Truncated(cause),
            Category::Syntax | Category::Data => Self::Malformed(cause),
        }
    }
}

#[derive(Deserialize)]
#[serde(expecting = "an object with a list of `tests`")]
struct Report {
    tests: Vec<Trimmed>,
}

#[derive(Deserialize)]
#[serde(expecting = "a test with a `name` and a `code`")]
struct Entry {
    name: String,
    code: Code,
    elapsed: Option<f64>,
    output: Option<String>,
}

/// Trims each entry as it is parsed, so that only one test's whole output is in memory at a time.
#[derive(Deserialize)]
#[serde(from = "Entry")]
struct Trimmed(TestResult);

impl From<Entry> for Trimmed {
    fn from(entry: Entry) -> Self {
        Self(TestResult::new(entry.name, entry.code, entry.elapsed, &entry.output.unwrap_or_default()))
    }
}

/// Reads the file that `lit --output` writes.
pub fn read_lit_report(reader: impl BufRead) -> Result<Vec<TestResult>, ReportError> {
    let json = skip_byte_order_mark(reader).map_err(serde_json::Error::io)?;
    let report: Report = serde_json::from_reader(json)?;
    Ok(report.tests.into_iter().map(|Trimmed(test)| test).collect())
}

fn skip_byte_order_mark(mut reader: impl Read) -> io::Result<impl BufRead> {
    let mut start = Vec::new();
    reader.by_ref().take(BYTE_ORDER_MARK.len() as u64).read_to_end(&mut start)?;
    if start == BYTE_ORDER_MARK.as_bytes() {
        start.clear();
    }
    Ok(BufReader::new(io::Cursor::new(start).chain(reader)))
}

//! Reads a report file, in whichever format it is.

mod json;
mod json_stream;
mod xml;

use std::io::{self, BufRead, Read};

use serde::{Deserialize, Serialize};

use crate::{BYTE_ORDER_MARK, TestResult};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "kebab-case")]
pub enum ReportError {
    #[error("reading it failed ({0})")]
    Unreadable(String),
    #[error("it is truncated ({0}); check that the tests were not killed and that the disk is not full")]
    Truncated(String),
    #[error("it is malformed ({0}); a report is lit's JSON, gtest's JSON or XML, or JUnit XML, in UTF-8")]
    Malformed(String),
}

impl From<io::Error> for ReportError {
    fn from(error: io::Error) -> Self {
        Self::Unreadable(error.to_string())
    }
}

const ONLY_A_LIST: &str = "it lists tests without results, as --gtest_list_tests does";

/// Reads lit's JSON, gtest's JSON or XML, or JUnit XML. No more is in memory at a time than a megabyte or so, or
/// one test's whole output, or for gtest's JSON one suite's.
pub fn read_report(mut reader: impl BufRead) -> Result<Vec<TestResult>, ReportError> {
    let mut start = Vec::new();
    reader.by_ref().take(BYTE_ORDER_MARK.len() as u64).read_to_end(&mut start)?;
    let mut reader = start.strip_prefix(BYTE_ORDER_MARK.as_bytes()).unwrap_or(&start).chain(reader);
    loop {
        match reader.fill_buf()?.first() {
            Some(b'{') => return json::read(reader),
            Some(b'<') => return xml::read(reader),
            Some(byte) if byte.is_ascii_whitespace() => reader.consume(1),
            Some(0xfe | 0xff) => return Err(ReportError::Malformed("it is in UTF-16".to_owned())),
            Some(_) => return Err(ReportError::Malformed("it starts with neither `{` nor `<`".to_owned())),
            None => return Err(ReportError::Truncated("it is empty".to_owned())),
        }
    }
}

/// gtest reports a failure outside any test, as in `SetUpTestSuite`, as a test without a name.
fn case_name(suite: &str, test: &str) -> String {
    if suite.is_empty() || test.is_empty() { [suite, test].concat() } else { format!("{suite}.{test}") }
}

fn seconds(text: &str) -> Option<f64> {
    text.trim().trim_end_matches('s').parse().ok().filter(|seconds: &f64| seconds.is_finite() && *seconds >= 0.0)
}

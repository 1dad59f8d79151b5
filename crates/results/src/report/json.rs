//! lit's JSON has a list of `tests`. In gtest's, `tests` is a number and the list is `testsuites`.

use std::io::Read;

use serde::Deserialize;
use serde::de::{Error, IgnoredAny};
use serde_json::value::RawValue;

use super::json_stream::{JsonStream, Parsed, parse};
use super::{ONLY_A_LIST, ReportError, case_name, seconds};
use crate::{Code, TestResult};

#[derive(Deserialize)]
#[serde(expecting = "a test with a `name` and a `code`")]
struct LitTest<'a> {
    name: String,
    code: Code,
    elapsed: Option<f64>,
    /// Most of a report is the output of tests that passed, which is never decoded.
    #[serde(borrow)]
    output: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(expecting = "a gtest suite with a `name` and a `testsuite`")]
struct GtestSuite {
    name: String,
    testsuite: Vec<GtestCase>,
}

#[derive(Deserialize)]
struct GtestCase {
    name: String,
    status: Option<GtestOutcome>,
    /// Absent before gtest 1.10.
    result: Option<GtestOutcome>,
    time: Option<String>,
    #[serde(default)]
    failures: Vec<GtestMessage>,
    #[serde(default)]
    skipped: Vec<GtestMessage>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum GtestOutcome {
    #[serde(alias = "RUN")]
    Completed,
    Skipped,
    #[serde(alias = "NOTRUN")]
    Suppressed,
}

#[derive(Deserialize)]
struct GtestMessage {
    #[serde(alias = "failure")]
    message: String,
}

pub fn read(reader: impl Read) -> Result<Vec<TestResult>, ReportError> {
    let mut json = JsonStream::new(reader);
    let mut found: Option<Vec<TestResult>> = None;
    json.each(*b"{}", |json| {
        let key = json.value(|bytes| parse::<String>(bytes))?;
        json.expect(b':')?;
        match (key.as_str(), json.peek()?) {
            ("tests", Some(b'[')) => {
                let tests = found.get_or_insert_default();
                json.each(*b"[]", |json| {
                    json.objects_ahead(lit_test, tests);
                    json.value(lit_test).map(|test| tests.push(test))
                })
            }
            ("testsuites", _) => {
                let tests = found.get_or_insert_default();
                json.each(*b"[]", |json| json.value(gtest_suite).map(|suite| tests.extend(suite)))
            }
            _ => json.value(|bytes| parse::<IgnoredAny>(bytes)).map(drop),
        }
    })?;
    if json.peek()?.is_some() {
        return Err(json.malformed("trailing characters"));
    }
    found.ok_or_else(|| ReportError::Malformed("it has no list of `tests` or `testsuites`".to_owned()))
}

fn lit_test(bytes: &[u8]) -> Parsed<TestResult> {
    let (test, length) = parse::<LitTest>(bytes)?;
    let output: String = match test.output {
        Some(output) if test.code.keeps_output() => serde_json::from_str(output.get())?,
        _ => String::new(),
    };
    Ok((TestResult::new(test.name, test.code, test.elapsed, &output), length))
}

fn gtest_suite(bytes: &[u8]) -> Parsed<Vec<TestResult>> {
    let (suite, length) = parse::<GtestSuite>(bytes)?;
    let tests = suite.testsuite.into_iter().map(|case| {
        let (code, messages) = match case.result.or(case.status) {
            _ if !case.failures.is_empty() => (Code::Fail, case.failures),
            Some(GtestOutcome::Completed) => (Code::Pass, Vec::new()),
            Some(GtestOutcome::Skipped) => (Code::Unsupported, case.skipped),
            Some(GtestOutcome::Suppressed) => (Code::Excluded, Vec::new()),
            None => return Err(serde_json::Error::custom(ONLY_A_LIST)),
        };
        let output = messages.into_iter().map(|entry| entry.message).collect::<Vec<_>>().join("\n");
        Ok(TestResult::new(case_name(&suite.name, &case.name), code, case.time.as_deref().and_then(seconds), &output))
    });
    Ok((tests.collect::<Result<_, _>>()?, length))
}

use serde::{Deserialize, Serialize};

/// How much of the end of a test's output is kept.
const OUTPUT_BYTES: usize = 4096;

/// How a test ended, in lit's terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub enum Code {
    Pass,
    /// Passed on a retry.
    FlakyPass,
    /// Passed after lit updated the test.
    Fixed,
    /// Failed, as the test says it should.
    Xfail,
    /// Needs a feature that is absent.
    Unsupported,
    /// Selected, but not run.
    Skipped,
    /// Left out by a filter or a shard.
    Excluded,
    Fail,
    /// Passed, though the test says it should fail.
    Xpass,
    Timeout,
    /// lit tried the test and could not tell its result.
    Unresolved,
}

impl Code {
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Fail | Self::Xpass | Self::Timeout | Self::Unresolved)
    }

    pub fn was_executed(self) -> bool {
        !matches!(self, Self::Unsupported | Self::Skipped | Self::Excluded)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TestResult {
    /// lit's full name, `suite :: path`.
    pub name: String,
    pub code: Code,
    pub seconds: Option<f64>,
    /// The last 4 KiB of a failure's output, or why a test is unsupported. Empty for the other codes.
    pub output: String,
}

impl TestResult {
    pub(crate) fn new(name: String, code: Code, seconds: Option<f64>, output: &str) -> Self {
        let kept = if code.is_failure() || code == Code::Unsupported { OUTPUT_BYTES } else { 0 };
        let start = output.ceil_char_boundary(output.len().saturating_sub(kept));
        Self { name, code, seconds, output: output[start..].to_owned() }
    }
}

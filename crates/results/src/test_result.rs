use serde::{Deserialize, Serialize};

use crate::backend;
use crate::failure::Excerpt;

/// How lit's JSON and its JUnit XML begin the list of a test's unmet `REQUIRES` expressions.
const MISSING_FEATURES: [&str; 2] =
    ["Test requires the following unavailable features: ", "Missing required feature(s): "];

/// How a test ended, in lit's terms.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantArray,
    schemars::JsonSchema,
)]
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
    /// Needs a feature that is absent, or skipped itself.
    Unsupported,
    /// Selected, but the run was cut short before it.
    Skipped,
    /// Left out by a filter or a shard, or disabled.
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

    pub(crate) fn keeps_output(self) -> bool {
        self.is_failure() || self == Self::Unsupported
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct TestResult {
    /// lit's full name, `suite :: path`, or gtest's, `Suite.test/parameter`.
    pub name: String,
    pub code: Code,
    pub seconds: Option<f64>,
    /// A failure's output, or why a test is unsupported. Empty for the other codes. At most 4 KiB: of a longer
    /// output, the exit code, the failing command, its first errors and the end are kept.
    pub output: String,
}

impl TestResult {
    pub(crate) fn new(name: String, code: Code, seconds: Option<f64>, output: &str) -> Self {
        let output = if code.keeps_output() { Excerpt::of(output) } else { String::new() };
        Self { name, code, seconds, output }
    }

    /// The path of a lit test within its suite.
    pub fn lit_path(&self) -> Option<&str> {
        Some(self.name.split_once(" :: ")?.1)
    }

    /// The backend in a gtest case's parameter, spelled as in `ONEAPI_DEVICE_SELECTOR`.
    pub fn backend(&self) -> Option<&str> {
        // lit joins directories, suite, test and parameter with slashes, so the last part may be a file or a test.
        let last = self.name.bytes().rposition(|byte| matches!(byte, b'/' | b'.'))?;
        let (case, parameter) = (&self.name[..last], self.name[last..].strip_prefix('/')?);
        match self.lit_path() {
            None if case.contains('.') => backend::named_in(parameter),
            None => None,
            Some(_) if parameter.contains("__") || parameter.starts_with("UR_") => backend::named_in(parameter),
            Some(_) => backend::named_exactly(parameter),
        }
    }

    /// The features in an unsupported test's unmet requirements, but for negated ones and patterns. lit names
    /// whole expressions, so of `a && b` one may be available.
    pub fn missing_features(&self) -> Vec<&str> {
        let reason = MISSING_FEATURES.iter().find_map(|start| self.output.strip_prefix(start));
        reason.filter(|_| self.code == Code::Unsupported).map(required_features).unwrap_or_default()
    }

    pub(crate) fn is_gtest_case_under_lit(&self) -> bool {
        // lit puts the binary's subdirectory, usually `.` or nothing, into the name.
        self.lit_path().is_some_and(|path| path.starts_with("./") || path.contains("/./") || path.contains("//"))
    }
}

fn required_features(expressions: &str) -> Vec<&str> {
    let mut features = Vec::new();
    // Whether each open parenthesis is negated, and whether the next operand is.
    let (mut groups, mut negated) = (Vec::new(), false);
    let mut in_pattern = false;
    for piece in expressions.split_inclusive([' ', '\n', '\r', ',', '&', '|', '!', '(', ')']) {
        let name = piece.trim_end_matches([' ', '\n', '\r', ',', '&', '|', '!', '(', ')']);
        let is_pattern = in_pattern || name.contains("{{");
        in_pattern = is_pattern && !name.contains("}}");
        if in_pattern {
            continue;
        }
        if !(name.is_empty() || is_pattern || negated || features.contains(&name)) {
            features.push(name);
        }
        match &piece[name.len()..] {
            "!" => negated = !negated,
            "(" => groups.push(negated),
            ")" => drop(groups.pop()),
            "," | "&" | "|" => negated = groups.last().copied().unwrap_or(false),
            _ => {}
        }
    }
    features
}

/// A regular expression, as lit's filters take it, that matches exactly these names.
pub fn name_pattern<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let escape = |mut pattern: String, character: char| {
        match character {
            _ if r"\.^$*+?{}[]|()".contains(character) => pattern.extend(['\\', character]),
            // Python ends a line of an options file at any of these.
            _ if character.is_control() || matches!(character, '\u{2028}' | '\u{2029}') => {
                pattern += &format!("\\u{:04x}", u32::from(character));
            }
            _ => pattern.push(character),
        }
        pattern
    };
    let names: Vec<String> = names.into_iter().map(|name| name.chars().fold(String::new(), escape)).collect();
    format!("^({})$", names.join("|"))
}

/// As `GTEST_FILTER` takes it. A failure of a suite's set-up has the suite's name, and stands for all its tests.
pub fn gtest_filter<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let pattern = |name: &str| if name.contains('.') { name.to_owned() } else { format!("{name}.*") };
    names.into_iter().map(pattern).collect::<Vec<_>>().join(":")
}

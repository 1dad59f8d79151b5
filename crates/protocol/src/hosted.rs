//! What a step in a job that GitHub Actions runs tells the server.

use serde::{Deserialize, Serialize};

use crate::{Publication, Secret, StepEnvironment, TestReport, ToolchainModel};

/// The start of the names of the artifacts that hold records.
pub const RECORD_ARTIFACTS: &str = "lockstep-record";
const MARK: &str = "lockstep ";
const OUTPUTS_KEPT: usize = 200;

/// What a job gets for its OIDC token, which is too short-lived for a large toolchain.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pass {
    pub token: Secret,
    pub abi_libraries: Vec<String>,
    pub drop_directories: Vec<String>,
}

/// A step's facts. It names their id in its job's log, which is what ties them to that job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    pub id: RecordId,
    pub facts: Facts,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Facts {
    Tests { report: Box<TestReport>, environment: StepEnvironment, has_failed: bool },
    Toolchain { publication: Publication, model: ToolchainModel },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct RecordId(String);

impl RecordId {
    const DIGITS: usize = 32;

    pub fn random() -> Self {
        Self(Secret::random().expose()[..Self::DIGITS].to_owned())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for RecordId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_valid = text.len() == Self::DIGITS && text.bytes().all(|digit| digit.is_ascii_hexdigit());
        if is_valid { Ok(Self(text)) } else { Err("a record's id is 32 hexadecimal digits") }
    }
}

impl Record {
    /// Its free text, in a fixed order. Any of it may hold a secret, and only GitHub knows those. So it travels by way
    /// of the job's log, where GitHub masks them.
    pub fn texts(&mut self) -> Vec<&mut String> {
        let Facts::Tests { report, environment, .. } = &mut self.facts else { return Vec::new() };
        let TestReport { command, results, retried, .. } = &mut **report;
        let tests = results.tests.iter_mut().chain(retried);
        let (failed, others): (Vec<_>, Vec<_>) = tests.partition(|test| test.code.is_failure());
        let mut texts = vec![command, &mut environment.path, &mut environment.ld_library_path];
        texts.extend(&mut results.incomplete);
        for (index, test) in failed.into_iter().enumerate() {
            if index < OUTPUTS_KEPT { texts.push(&mut test.output) } else { test.output.clear() }
        }
        others.into_iter().filter(|test| test.missing_features().is_empty()).for_each(|test| test.output.clear());
        texts
    }

    /// Takes its texts out, and returns the lines for the log.
    pub fn detach_texts(&mut self) -> String {
        let id = self.id.0.clone();
        let mut lines = format!("::group::Lockstep's record\n{MARK}{id} -|\n");
        for (index, text) in self.texts().into_iter().enumerate() {
            // The runner ends a line at either, and obeys the old form of a command anywhere in one.
            for line in std::mem::take(text).replace("##[", "## [").lines().flat_map(|line| line.split('\r')) {
                lines += &format!("{MARK}{id} {index}|{line}\n");
            }
        }
        lines + "::endgroup::\n"
    }

    /// The record that such a line is of, the index of its text, and its part of that text.
    pub fn read_line(line: &str) -> Option<(RecordId, Option<usize>, &str)> {
        let (label, text) = line.strip_prefix(MARK)?.split_once('|')?;
        let (id, index) = label.split_once(' ')?;
        Some((id.to_owned().try_into().ok()?, index.parse().ok(), text))
    }
}

//! What the log of a job on GitHub's runners says besides its tests. No I/O.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use lockstep_protocol::{Record, RecordId};

const STEP_FAILED: &str = "##[error]Process completed with exit code";
const MAX_RECORDS: usize = 200;
const MAX_TEXT_BYTES: usize = 16 << 20;

#[derive(Default)]
pub struct Named {
    pub texts: BTreeMap<usize, Vec<String>>,
    /// Its step failed right after it.
    pub has_failed_step: bool,
}

#[derive(Default)]
pub struct Marks {
    pub records: IndexMap<RecordId, Named>,
    /// Those that the job has uploaded. GitHub's API tells only which run did.
    pub artifacts: Vec<i64>,
    /// The commands that failed, but for those that a record accounts for.
    pub other_failures: usize,
    last_record: Option<RecordId>,
    text_bytes: usize,
}

impl Marks {
    pub fn read(&mut self, line: &str) {
        if let Some((id, index, text)) = Record::read_line(line) {
            if self.records.len() < MAX_RECORDS || self.records.contains_key(&id) {
                let named = self.records.entry(id.clone()).or_default();
                self.text_bytes += line.len();
                if let Some(index) = index.filter(|_| self.text_bytes <= MAX_TEXT_BYTES) {
                    named.texts.entry(index).or_default().push(text.to_owned());
                }
            }
            self.last_record = Some(id);
        } else if line.starts_with(STEP_FAILED) {
            match self.last_record.take().and_then(|id| self.records.get_mut(&id)) {
                Some(named) => named.has_failed_step = true,
                None => self.other_failures += 1,
            }
        } else if !line.ends_with("endgroup]") {
            self.last_record = None;
            if line.starts_with("Artifact ") && self.artifacts.len() < MAX_RECORDS {
                self.artifacts
                    .extend(line.rsplit_once("Artifact ID is ").and_then(|(_, id)| id.trim().parse::<i64>().ok()));
            }
        }
    }
}

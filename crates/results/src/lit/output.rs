use std::io::{self, BufRead};

use serde::{Deserialize, Serialize};

use super::lines;
use super::notes::FeatureNotes;
use super::quotes::Quotes;
use super::summary::{Summaries, Totals};
use crate::Features;

/// What the printed output of any number of lit calls says.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LitOutput {
    /// The union of all feature notes, or `None` if there were none.
    pub features: Option<Features>,
    /// How many lit calls printed their closing summary.
    pub summaries: usize,
    /// Tests that never ran because a call was cut short. A call under `--quiet` gives no number, and counts one.
    pub skipped: u64,
    /// Tests with any failing code.
    pub failed: u64,
}

/// Reads a command's standard output and standard error, as one stream, in bounded memory.
///
/// Fails if `reader` does, or if the feature notes exceed 1 MiB.
pub fn scan_lit_output(reader: impl BufRead) -> io::Result<LitOutput> {
    let mut quotes = Quotes::default();
    let mut notes = FeatureNotes::default();
    let mut summaries = Summaries::default();
    // A test that prints half of another lit's output opens a quote that never ends. That must not hide the
    // real summary, so an open quote is read on the side, and believed if the log ends inside it.
    let mut with_open_quote = None;
    lines::for_each(reader, |line| {
        if quotes.is_quoted(line.text) {
            with_open_quote.get_or_insert(summaries).read(line.text);
            return Ok(());
        }
        with_open_quote = None;
        summaries.read(line.text);
        notes.read(&line)
    })?;
    let Totals { summaries, skipped, failed } = with_open_quote.unwrap_or(summaries).totals;
    Ok(LitOutput { features: notes.finish(), summaries, skipped, failed })
}

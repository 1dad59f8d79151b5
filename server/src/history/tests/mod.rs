//! Tests over many runs. These views read only the sheets' columns that they show, and work on names as numbers.

mod grid;
mod lists;
mod one;

use lockstep_results::{Catalogue, Code};

/// Which of a catalogue's names hold a text, in any letter case. It keeps up with names that are adopted.
pub struct Names {
    text: String,
    matches: Vec<bool>,
}

impl Names {
    pub fn with(text: Option<&str>) -> Self {
        Self { text: text.unwrap_or_default().to_lowercase(), matches: Vec::new() }
    }

    pub fn matches(&mut self, catalogue: &Catalogue) -> &[bool] {
        let new = catalogue.names().skip(self.matches.len());
        self.matches.extend(new.map(|name| self.text.is_empty() || name.to_lowercase().contains(&self.text)));
        &self.matches
    }
}

/// Of several results of one test, a failure counts, and then one that ran.
pub fn worse(known: &mut Option<Code>, code: Code) {
    let weight = |code: Code| (code.is_failure(), code == Code::FlakyPass, code.was_executed(), code != Code::Excluded);
    if known.is_none_or(|known| weight(code) > weight(known)) {
        *known = Some(code);
    }
}

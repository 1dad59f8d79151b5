//! The notes that a suite prints under `--param print_features=True`:
//!
//! ```text
//! lit: /suite/lit.cfg.py:80: note: Global features: cuda_dev_kit linux
//! lit: /suite/lit.cfg.py:81: note: Per-device features:
//! lit: /suite/lit.cfg.py:83: note: <TAB>cuda:gpu: aspect-fp64 cuda_dev_kit linux
//! ```

use std::collections::BTreeSet;
use std::io;
use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::lines::{Line, MAX_LINE_BYTES};
use crate::Features;

/// The limit on all distinct feature and device names together. A real suite has a few KiB.
const MAX_NAME_BYTES: usize = 1 << 20;

static NOTE: LazyLock<Finder> = LazyLock::new(|| Finder::new(": note: "));

#[derive(Default)]
pub struct FeatureNotes {
    features: Option<Features>,
    in_device_rows: bool,
    name_bytes: usize,
}

impl FeatureNotes {
    pub fn read(&mut self, line: &Line) -> io::Result<()> {
        let Some(note) = note_in(line.text) else { return Ok(()) };
        let device_row = device_row(note).filter(|_| self.in_device_rows);
        self.in_device_rows = device_row.is_some() || note == "Per-device features:";

        if let Some(names) = note.strip_prefix("Global features:") {
            self.name_bytes += add(&mut self.features.get_or_insert_default().global, names);
        } else if let Some((device, names)) = device_row {
            let devices = &mut self.features.get_or_insert_default().devices;
            if !devices.contains_key(device) {
                self.name_bytes += device.len();
            }
            self.name_bytes += add(devices.entry(device.to_owned()).or_default(), names);
        } else {
            return Ok(());
        }

        // Keeping only some of the features would report the others as lost.
        if line.is_cut || self.name_bytes > MAX_NAME_BYTES {
            let message = format!(
                "lit's feature notes are too large (the limits are {MAX_LINE_BYTES} bytes a line and \
                 {MAX_NAME_BYTES} bytes of names): check what the suite adds to its available features"
            );
            return Err(io::Error::new(io::ErrorKind::InvalidData, message));
        }
        Ok(())
    }

    pub fn finish(self) -> Option<Features> {
        let mut features = self.features?;
        features.drop_global_from_devices();
        Some(features)
    }
}

/// The message of `program: path:line: note: message`. Anything in front, such as the `# | ` with which lit
/// quotes a command's output, means that the line only mentions a note.
fn note_in(line: &str) -> Option<&str> {
    // Most lines of a log end here, at their first word.
    let (program, rest) = line.split_at(line.bytes().position(|byte| byte == b' ')?);
    let program = program.strip_suffix(':')?;
    let (place, message) = rest.split_at(NOTE.find(rest.as_bytes())?);
    let message = &message[NOTE.needle().len()..];
    let (_, line_number) = place.rsplit_once(':')?;
    (!program.contains(char::is_whitespace) && line_number.parse::<u32>().is_ok()).then_some(message)
}

/// A device and its features. The device's own name holds a colon too.
fn device_row(note: &str) -> Option<(&str, &str)> {
    let row = note.strip_prefix(['\t', ' '])?.trim_start();
    let (label, names) = row.split_once(' ').unwrap_or((row, ""));
    Some((label.strip_suffix(':')?, names))
}

/// Returns the size of the names that were new.
fn add(features: &mut BTreeSet<String>, names: &str) -> usize {
    names.split_whitespace().filter(|name| features.insert((*name).to_owned())).map(str::len).sum()
}

//! What the devices hook printed: the output of `sycl-ls --verbose`, or lines that start with `Features:`.

use std::collections::BTreeSet;

use lockstep_results::{Device, scan_lit_output};

#[derive(Clone, Default)]
pub struct Listing {
    pub devices: Vec<Device>,
    /// Named as lit names them.
    pub features: BTreeSet<String>,
}

impl Listing {
    pub fn read(output: &str) -> Self {
        let devices = scan_lit_output(output.as_bytes()).map(|it| it.devices).unwrap_or_default();
        let mut features = Vec::new();
        for device in &devices {
            features.extend(device.selector.split(':').map(str::to_owned));
            features.extend(device.architecture.iter().map(|name| format!("arch-{name}")));
            features.extend(device.sub_group_sizes.iter().map(|size| format!("sg-{size}")));
        }
        for (key, words) in output.lines().filter_map(|line| line.split_once(':')) {
            let prefix = match key.trim().to_lowercase().as_str() {
                "aspects" => "aspect-",
                "features" => "",
                _ => continue,
            };
            let words = words.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty());
            features.extend(words.map(|word| format!("{prefix}{word}")));
        }
        Self { devices, features: features.iter().map(|name| name.to_lowercase()).collect() }
    }

    /// What it had `earlier`, and has no more. A lister exits with 0 when a GPU has dropped off the bus.
    pub fn lacks(&self, earlier: &Self) -> Option<String> {
        let is_listed =
            |old: &&Device| self.devices.iter().any(|new| (&new.selector, &new.name) == (&old.selector, &old.name));
        let device =
            earlier.devices.iter().find(|old| !is_listed(old)).map(|it| format!("{} {}", it.selector, it.name));
        device.or_else(|| earlier.features.difference(&self.features).next().cloned())
    }
}

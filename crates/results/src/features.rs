use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

/// What a test suite found out about the machine and the toolchain before it ran any test.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Features {
    pub global: BTreeSet<String>,
    /// By device name, such as `level_zero:gpu`. Global features are left out.
    pub devices: BTreeMap<String, BTreeSet<String>>,
}

impl Features {
    /// Adds the features and devices of `other`.
    pub fn merge(&mut self, other: &Features) {
        self.global.extend(other.global.iter().cloned());
        for (device, features) in &other.devices {
            self.devices.entry(device.clone()).or_default().extend(features.iter().cloned());
        }
        self.drop_global_from_devices();
    }

    /// The global ones, and those of any device.
    pub fn all(&self) -> BTreeSet<&str> {
        self.global.iter().chain(self.devices.values().flatten()).map(String::as_str).collect()
    }

    pub(crate) fn drop_global_from_devices(&mut self) {
        for features in self.devices.values_mut() {
            features.retain(|feature| !self.global.contains(feature));
        }
    }
}

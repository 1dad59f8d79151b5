//! The devices that `sycl-ls` lists. `--verbose` adds a block for each platform below the rows:
//!
//! ```text
//! [cuda:gpu][cuda:0] NVIDIA CUDA BACKEND, NVIDIA A10 8.6 [CUDA 12.6]
//!
//! Platform [#1]:
//!     Name     : NVIDIA CUDA BACKEND
//!         Type              : gpu
//!         Name              : NVIDIA A10
//!         Driver            : CUDA 12.6
//!         info::device::sub_group_sizes: 32
//!         Architecture: nvidia_gpu_sm_86
//! ```

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{Features, backend};

/// Far above any machine. They keep a log of lookalike lines from filling memory.
const MAX_DEVICES: usize = 256;
const MAX_LINE_BYTES: usize = 1024;

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Device {
    /// Backend and type, such as `opencl:cpu`.
    pub selector: String,
    /// Empty, like `driver`, for a device that is known only from lit's features.
    pub name: String,
    pub driver: String,
    pub architecture: Option<String>,
    /// Ascending.
    pub sub_group_sizes: Vec<u32>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Row {
    selector: String,
    platform: String,
    /// The device's name and version, with only a space between them.
    title: String,
    driver: String,
}

#[derive(Default)]
struct Platform {
    name: String,
    version: String,
    /// The one being read. Its `selector` holds only the type so far.
    device: Option<Device>,
}

#[derive(Default)]
pub(crate) struct DeviceListing {
    rows: BTreeSet<Row>,
    platform: Option<Platform>,
    described: BTreeSet<Device>,
}

impl DeviceListing {
    pub fn read(&mut self, line: &str) {
        if line.len() > MAX_LINE_BYTES {
            return;
        }
        if line.starts_with("Platform [#") || line.starts_with("default_selector()") {
            self.end_device();
            self.platform = line.starts_with('P').then(Platform::default);
        } else if let Some(row) = Row::parse(line) {
            if self.rows.len() < MAX_DEVICES {
                self.rows.insert(row);
            }
        } else if self.platform.is_some()
            && line.starts_with([' ', '\t'])
            && let Some((key, value)) = line.split_once(": ")
        {
            self.read_field(key.trim(), value.trim());
        }
    }

    fn read_field(&mut self, key: &str, value: &str) {
        if key == "Type" {
            self.end_device();
        }
        let Some(platform) = &mut self.platform else { return };
        match (key, &mut platform.device) {
            ("Type", device) => *device = Some(Device { selector: value.to_owned(), ..Device::default() }),
            ("Name", None) => platform.name = value.to_owned(),
            ("Version", None) => platform.version = value.to_owned(),
            ("Name", Some(device)) => device.name = value.to_owned(),
            ("Driver", Some(device)) => device.driver = value.to_owned(),
            ("Architecture", Some(device)) if value != "unknown" => device.architecture = Some(value.to_owned()),
            ("info::device::sub_group_sizes", Some(device)) => device.sub_group_sizes = sizes(value.split_whitespace()),
            _ => {}
        }
    }

    fn end_device(&mut self) {
        let Some(platform) = &mut self.platform else { return };
        let Some(mut device) = platform.device.take() else { return };
        // A block doesn't name its backend. Its row does, and failing that the platform's name may.
        let row = self.rows.iter().find(|row| row.platform == platform.name && row.describes(&device));
        device.selector = match (row, backend::named_in(&format!("{} {}", platform.version, platform.name))) {
            (Some(row), _) => row.selector.clone(),
            (None, backend) => format!("{}:{}", backend.unwrap_or("unknown"), device.selector),
        };
        if self.described.len() < MAX_DEVICES {
            self.described.insert(device);
        }
    }

    pub fn finish(mut self) -> Vec<Device> {
        self.end_device();
        let described = &self.described;
        self.rows
            .retain(|row| !described.iter().any(|device| device.selector == row.selector && row.describes(device)));
        self.described.extend(self.rows.into_iter().map(Row::into_device));
        self.described.into_iter().collect()
    }
}

impl Row {
    /// A row starts with `[opencl:cpu][opencl:0]`, `[opencl:cpu]` or, from older versions, `[opencl:cpu:0]`.
    fn parse(line: &str) -> Option<Self> {
        let (label, rest) = line.strip_prefix('[')?.strip_suffix(']')?.split_once("] ")?;
        let mut parts = label.split([':', ']']);
        let (backend, kind) = (parts.next()?, parts.next()?);
        if !["cpu", "gpu", "fpga", "acc", "custom"].contains(&kind) {
            return None;
        }
        let (platform, rest) = rest.split_once(", ")?;
        let (title, driver) = rest.rsplit_once(" [")?;
        Some(Self {
            selector: selector(backend, kind),
            platform: platform.trim().to_owned(),
            title: title.trim().to_owned(),
            driver: driver.trim().to_owned(),
        })
    }

    fn describes(&self, device: &Device) -> bool {
        self.title.starts_with(&device.name) && self.driver == device.driver
    }

    fn into_device(self) -> Device {
        // OpenCL's versions are several words, as in `OpenCL 3.0 NEO`. Those of other backends are one.
        let split = self.title.rsplit_once(" OpenCL ").or_else(|| self.title.rsplit_once(' '));
        let name = split.map_or(&*self.title, |(name, _)| name).trim_end().to_owned();
        Device { selector: self.selector, name, driver: self.driver, ..Device::default() }
    }
}

/// Fills the gaps in `devices` from each device's features, and adds the devices that only the features know.
pub(crate) fn complete(mut devices: Vec<Device>, features: Option<&Features>) -> Vec<Device> {
    for (name, features) in features.iter().flat_map(|features| &features.devices) {
        let with_prefix = |prefix| features.iter().filter_map(move |feature| feature.strip_prefix(prefix));
        let architecture = with_prefix("arch-").find(|name| *name != "unknown").map(str::to_owned);
        let sub_group_sizes = sizes(with_prefix("sg-"));
        let selector = name.split_once(':').map_or_else(|| name.clone(), |(backend, kind)| selector(backend, kind));
        let mut listed = devices.iter_mut().filter(|device| device.selector == selector);
        match (listed.next(), listed.next()) {
            (None, _) => devices.push(Device { selector, architecture, sub_group_sizes, ..Device::default() }),
            (Some(device), None) => {
                device.architecture = device.architecture.take().or(architecture);
                if device.sub_group_sizes.is_empty() {
                    device.sub_group_sizes = sub_group_sizes;
                }
            }
            // Nothing says which of them the suite used.
            (Some(_), Some(_)) => {}
        }
    }
    devices.sort();
    devices
}

fn selector(backend: &str, kind: &str) -> String {
    format!("{}:{kind}", backend::named_exactly(backend).unwrap_or(backend))
}

fn sizes<'a>(numbers: impl Iterator<Item = &'a str>) -> Vec<u32> {
    numbers.filter_map(|number| number.parse().ok()).collect::<BTreeSet<_>>().into_iter().collect()
}

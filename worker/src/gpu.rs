//! What a job needs of the host to use a GPU. Drivers that are installed under /usr and /etc it sees anyway.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde::Deserialize;

#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
enum Vendor {
    Nvidia,
    Amd,
    Intel,
}

/// `vendor` for all of that vendor's, or `vendor:number` for one, counted from 0.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Gpu {
    vendor: Vendor,
    number: Option<usize>,
}

impl TryFrom<String> for Gpu {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let (vendor, number) = text.split_once(':').map_or((&*text, None), |(vendor, it)| (vendor, Some(it.trim())));
        let read = vendor.trim().parse().ok().zip(number.map(str::parse).transpose().ok());
        read.map(|(vendor, number)| Self { vendor, number })
            .ok_or("write nvidia, amd or intel, or one of them as in nvidia:0")
    }
}

#[derive(Debug, PartialEq)]
pub struct Needs {
    pub devices: Vec<PathBuf>,
    /// Directories of drivers.
    pub drivers: Vec<PathBuf>,
}

impl Gpu {
    /// `root` is the host's.
    pub fn needs(self, root: &Path) -> Result<Needs> {
        let numbered = |directory: &str, prefix: &str| {
            let number =
                |path: PathBuf| Some((path.file_name()?.to_str()?.strip_prefix(prefix)?.parse::<u32>().ok()?, path));
            let mut found = Vec::from_iter(children(&root.join(directory)).filter_map(number));
            found.sort();
            found.into_iter().map(|(_, path)| path)
        };
        let rendering = |id: &'static str| {
            numbered("dev/dri", "renderD").filter(move |node| {
                let file = root.join("sys/class/drm").join(node.file_name().unwrap_or_default()).join("device/vendor");
                std::fs::read_to_string(file).is_ok_and(|vendor| vendor.trim() == id)
            })
        };
        let (cards, shared, drivers): (Vec<_>, &[&str], &[&str]) = match self.vendor {
            Vendor::Nvidia => (
                numbered("dev", "nvidia").collect(),
                &["nvidiactl", "nvidia-uvm", "nvidia-uvm-tools", "nvidia-caps"],
                &["cuda"],
            ),
            Vendor::Amd => (rendering("0x1002").collect(), &["kfd"], &["rocm", "amdgpu"]),
            // Not /opt/intel: it has a loader and a runtime of its own, which no job should find.
            Vendor::Intel => (rendering("0x8086").collect(), &[], &[]),
        };
        let (vendor, count) = (self.vendor, cards.len());
        let chosen = cards.into_iter().enumerate().filter(|(number, _)| self.number.is_none_or(|it| it == *number));
        let mut devices = Vec::from_iter(chosen.map(|(_, node)| node));
        match (devices.is_empty(), count) {
            (true, 0) => bail!("/dev has no {vendor} GPU; load its driver, or correct `gpus`"),
            (true, _) => bail!("/dev has {count} of {vendor}'s GPUs, and they are counted from 0; correct `gpus`"),
            (false, _) => {
                devices.extend(shared.iter().map(|name| root.join("dev").join(name)).filter(|path| path.exists()))
            }
        }
        let is_driver = |path: &PathBuf| {
            drivers
                .iter()
                .any(|start| path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(start.as_bytes())))
        };
        let mut drivers = Vec::from_iter(children(&root.join("opt")).filter(is_driver).filter(|path| path.exists()));
        drivers.sort();
        Ok(Needs { devices, drivers })
    }

    /// The engine's option that brings the host's driver libraries into a container. Other vendors' are in the image.
    pub fn container_option(self) -> Option<String> {
        let which = self.number.map_or("all".to_owned(), |number| number.to_string());
        (self.vendor == Vendor::Nvidia).then(|| format!("--device=nvidia.com/gpu={which}"))
    }

    pub fn feature(self) -> String {
        self.vendor.to_string()
    }
}

impl Needs {
    /// The group that it takes to open them, unless anyone can.
    pub fn group(&self) -> Option<u32> {
        let nodes = self.devices.iter().filter_map(|path| path.metadata().ok());
        nodes
            .filter(|node| !node.is_dir() && node.mode() & 0o006 != 0o006)
            .map(|node| node.gid())
            .find(|group| *group != 0)
    }
}

fn children(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    std::fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_of_config_picks_one_vendors_nodes_and_drivers_on_a_mixed_machine() {
        let root = tempfile::tempdir().unwrap();
        let nodes =
            "dev/nvidia0 dev/nvidia2 dev/nvidia10 dev/nvidiactl dev/nvidia-uvm dev/kfd dev/dri/card0 dev/dri/renderD128
            dev/dri/renderD129 dev/dri/renderD130 opt/rocm/x opt/rocm-6.1/x opt/intel/x";
        let vendors = [(128, "0x8086\n"), (129, "0x1002\n"), (130, "0x8086\n")];
        let vendors = vendors.map(|(number, id)| (format!("sys/class/drm/renderD{number}/device/vendor"), id));
        for (path, text) in nodes.split_whitespace().map(|path| (path.to_owned(), "")).chain(vendors) {
            std::fs::create_dir_all(root.path().join(&path).parent().unwrap()).unwrap();
            std::fs::write(root.path().join(path), text).unwrap();
        }
        let shown = |line: &str| {
            let Needs { devices, drivers } = Gpu::try_from(line.to_owned()).unwrap().needs(root.path())?;
            let names = devices.iter().chain(&drivers).map(|path| path.file_name().unwrap().to_str().unwrap());
            anyhow::Ok(Vec::from_iter(names).join(" "))
        };
        assert_eq!(shown("NVIDIA:2").unwrap(), "nvidia10 nvidiactl nvidia-uvm");
        assert_eq!(shown("amd").unwrap(), "renderD129 kfd rocm rocm-6.1");
        assert_eq!(shown("intel").unwrap(), "renderD128 renderD130");
        assert!(shown("intel:2").unwrap_err().to_string().contains("has 2 of intel's GPUs"));
        assert!(Gpu::try_from("cuda".to_owned()).is_err());
    }
}

//! Limits a job's memory and processes, in a cgroup of its own below the worker's.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use lockstep_protocol::Secret;

use crate::Config;

const ROOT: &str = "/sys/fs/cgroup";
const JOB_PREFIX: &str = "lockstep-job-";

/// A limit: the cgroup below which it is set, the file that sets it, and its value.
pub struct Cgroups(Vec<(PathBuf, &'static str, u64)>);

/// One job's, in each hierarchy. Dropping it deletes them.
pub struct Group(Vec<PathBuf>);

impl Cgroups {
    /// There are none if the config sets no limit.
    pub fn open(config: &Config) -> Result<Option<Self>> {
        let memory = config.memory_limit.map(|limit| ("memory", limit.as_u64()));
        let limits = Vec::from_iter(memory.into_iter().chain(config.process_limit.map(|it| ("pids", it.get() as u64))));
        if limits.is_empty() {
            return Ok(None);
        }
        let opened = Self::find(&limits).and_then(|cgroups| cgroups.confine([]).map(|_| Some(cgroups)));
        opened.context(
            "cannot make cgroups for `memory_limit` and `process_limit`; run the worker with systemd's `Delegate=yes`, or leave them out",
        )
    }

    fn find(limits: &[(&str, u64)]) -> io::Result<Self> {
        let (own, is_unified) =
            (fs::read_to_string("/proc/self/cgroup")?, Path::new(ROOT).join("cgroup.controllers").exists());
        let mut found = Vec::new();
        for &(controller, value) in limits {
            let hierarchy = if is_unified { "" } else { controller };
            let path = own.lines().find_map(|line| line.split_once(':')?.1.strip_prefix(hierarchy)?.strip_prefix(":/"));
            let parent = Path::new(ROOT).join(hierarchy).join(path.ok_or(ErrorKind::Unsupported)?);
            if is_unified {
                // A cgroup can hand a controller down only if it has no process of its own.
                fs::create_dir_all(parent.join("worker"))?;
                fs::write(parent.join("worker/cgroup.procs"), std::process::id().to_string())?;
                fs::write(parent.join("cgroup.subtree_control"), format!("+{controller}"))?;
            }
            let file = match (controller, is_unified) {
                ("memory", true) => "memory.max",
                ("memory", false) => "memory.limit_in_bytes",
                _ => "pids.max",
            };
            found.push((parent, file, value));
        }
        Ok(Self(found))
    }

    pub fn confine(&self, processes: impl IntoIterator<Item = u32>) -> io::Result<Group> {
        let (name, mut group) = (format!("{JOB_PREFIX}{}", &Secret::random().expose()[..12]), Group(Vec::new()));
        for (parent, file, value) in &self.0 {
            let directory = parent.join(&name);
            fs::create_dir_all(&directory)?;
            group.0.push(directory.clone());
            fs::write(directory.join(file), value.to_string())?;
            // Or it would swap rather than stop. A kernel without swap has neither file.
            match *file {
                "memory.max" => drop(fs::write(directory.join("memory.swap.max"), "0")),
                "memory.limit_in_bytes" => drop(fs::write(directory.join("memory.swappiness"), "0")),
                _ => {}
            }
        }
        for process in processes {
            group.0.iter().try_for_each(|directory| fs::write(directory.join("cgroup.procs"), process.to_string()))?;
        }
        Ok(group)
    }
}

impl Group {
    pub fn ran_out_of_memory(&self) -> bool {
        let files =
            self.0.iter().flat_map(|directory| ["memory.events", "memory.oom_control"].map(|it| directory.join(it)));
        let has_kills =
            |text: String| text.lines().any(|line| line.strip_prefix("oom_kill ").is_some_and(|it| it != "0"));
        files.filter_map(|file| fs::read_to_string(file).ok()).any(has_kills)
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.0.iter().for_each(|directory| drop(fs::remove_dir(directory)));
    }
}

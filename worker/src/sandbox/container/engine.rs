use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::process::Command;

pub struct Engine {
    program: PathBuf,
    pub is_podman: bool,
}

impl Engine {
    pub fn new(program: &Path) -> Self {
        Self { program: program.to_owned(), is_podman: program.file_name().is_none_or(|name| name != "docker") }
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        // The worker's own settings include its token.
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("LOCKSTEP_")) {
            command.env_remove(name);
        }
        // A group of its own, so that Ctrl-C at the worker's terminal reaches a job only by way of the worker.
        command.stdin(Stdio::null()).process_group(0).kill_on_drop(true);
        command
    }

    pub fn cannot_start(&self) -> String {
        format!("cannot start {}; install it, or correct `containers.engine`", self.program.display())
    }
}

use std::path::{Path, PathBuf};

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
        crate::sandbox::host_command(&self.program)
    }

    pub fn cannot_start(&self) -> String {
        format!("cannot start {}; install it, or correct `containers.engine`", self.program.display())
    }
}

//! Holds a job at a point of the test's choosing. The job runs `cat` on a FIFO.

use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tokio::io::Interest;
use tokio::net::unix::pipe;

use super::soon;

pub struct Barrier(PathBuf);

/// A job that is waiting. It goes on when this is dropped.
pub struct Waiting(pipe::Sender);

impl Barrier {
    pub fn new(path: &Path) -> Self {
        rustix::fs::mkfifoat(rustix::fs::CWD, path, rustix::fs::Mode::empty()).unwrap();
        std::fs::set_permissions(path, Permissions::from_mode(0o666)).unwrap();
        Self(path.to_owned())
    }

    pub async fn reached(&self) -> Waiting {
        let (path, (sender, opened)) = (self.0.clone(), tokio::sync::oneshot::channel());
        // Opening returns when the job has opened the other end. A plain thread can't keep a failed test from ending.
        std::thread::spawn(move || sender.send(File::options().write(true).open(path).unwrap()));
        Waiting(pipe::Sender::from_file(soon(opened).await.unwrap()).unwrap())
    }
}

/// As the shell command that waits.
impl std::fmt::Display for Barrier {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "cat {}", self.0.display())
    }
}

impl Waiting {
    /// Returns when the waiting process has died.
    pub async fn dies(self) {
        soon(self.0.ready(Interest::ERROR)).await.unwrap();
    }
}

//! One sandbox for each job. Its first process is the launcher, which starts each step when asked.

mod bubblewrap;
mod cgroups;
pub mod container;
mod launcher;
mod processes;

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::UnixStream;
use tokio::net::unix::OwnedReadHalf;
use tokio::process::{Child, Command};
use tokio::sync::mpsc;

pub use bubblewrap::is_vacant;
pub use cgroups::Cgroups;
pub use launcher::{call_worker, launch};

use crate::Isolation;
use crate::worker::Machine;

/// The program's first argument when a worker starts it: `main` then calls [`crate::serve_worker`].
pub const INTERNAL_ARGUMENT: &str = "__sandbox";

/// It follows that one in a container, with the path of the worker's socket.
pub const CONNECT_ARGUMENT: &str = "--connect";
/// Where the server's and the worker's credentials usually are.
const CONFIG_DIRECTORY: &str = "/etc/lockstep";

/// The launcher is this very program, handed over as an open file in the place of standard output. So the job's
/// account needs no path to it, and an upgrade on disk can't put another version on the other end of the socket.
const LAUNCHER: &str = "/proc/self/fd/1";

/// A directory of the job's own, and where the job sees it.
#[derive(Clone)]
pub struct Bind {
    pub source: PathBuf,
    pub inside: PathBuf,
    pub access: Access,
}

#[derive(Clone, PartialEq)]
pub enum Access {
    ReadOnly,
    Writable,
    /// The job can write, but only to a layer of its own.
    Layered {
        writes: PathBuf,
        scratch: PathBuf,
    },
    /// `source` is another path inside the sandbox.
    Link,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Process {
    pub program: String,
    pub arguments: Vec<String>,
    pub variables: BTreeMap<String, String>,
    pub directory: PathBuf,
}

#[derive(Debug, Serialize, Deserialize)]
enum Request {
    Start(Process),
    /// For the running step's whole process group.
    Signal(i32),
    /// Names the job's processes in its log, under this heading, if there are any.
    Tell(String),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    ProgramNotFound,
    NotStarted(String),
}

#[derive(PartialEq)]
pub enum Closed {
    Well,
    PastMemoryLimit,
}

pub struct Sandbox {
    /// The words that start this very program inside it.
    pub own_program: Vec<String>,
    child: Child,
    requests: mpsc::UnboundedSender<Request>,
    replies: Lines<BufReader<OwnedReadHalf>>,
    step_is_running: bool,
    cgroup: Option<cgroups::Group>,
}

impl Sandbox {
    /// Everything that the job prints goes to `output`.
    pub async fn start(machine: &Machine, binds: &[Bind], output: OwnedFd) -> Result<Self> {
        let mut command = match machine.config.isolation {
            Isolation::None => Command::new(LAUNCHER),
            _ => {
                let mut command = Command::new(bubblewrap::program()?);
                command.args(bubblewrap::arguments(&machine.config, &machine.drivers, binds)?).args(["--", LAUNCHER]);
                command
            }
        };
        if let Some(account) = machine.account {
            command.uid(account.uid).gid(account.gid);
        }
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        let this_program = File::open("/proc/self/exe").context("cannot open the running program")?;
        command.arg(INTERNAL_ARGUMENT).env_clear().current_dir("/");
        // A group of its own, so that Ctrl-C at the worker's terminal reaches a job only by way of the worker.
        command.process_group(0).stdin(OwnedFd::from(theirs)).stdout(this_program).stderr(output);
        let child = command.spawn().context("cannot start the sandbox's program")?;
        drop(command);

        ours.set_nonblocking(true)?;
        let mut sandbox = Self::attach(child, UnixStream::from_std(ours)?, vec!["/proc/self/exe".to_owned()]).await?;
        if let Some((cgroups, first)) = machine.common.cgroups.as_ref().zip(sandbox.child.id()) {
            // No step has started yet, so none can have got away.
            let all = processes::descendants(first).into_iter().chain([first]);
            sandbox.cgroup = Some(cgroups.confine(all).context("cannot put the job into a cgroup")?);
        }
        Ok(sandbox)
    }

    async fn attach(child: Child, launcher: UnixStream, own_program: Vec<String>) -> Result<Self> {
        let (replies, mut socket) = launcher.into_split();
        // Through a task, so that a step which is given up half way can't leave half a request behind.
        let (requests, mut pending) = mpsc::unbounded_channel::<Request>();
        tokio::spawn(async move {
            while let Some(request) = pending.recv().await {
                socket.write_all(format!("{}\n", serde_json::to_string(&request)?).as_bytes()).await?;
            }
            anyhow::Ok(())
        });
        let mut replies = BufReader::new(replies).lines();
        if !matches!(replies.next_line().await, Ok(Some(_))) {
            bail!("it ended before it was ready");
        }
        Ok(Self { own_program, child, requests, replies, step_is_running: false, cgroup: None })
    }

    /// Returns when the process has exited, whatever it has left running. If this is dropped, call [`Self::interrupt`].
    pub async fn run(&mut self, process: Process) -> Result<Exit> {
        self.requests.send(Request::Start(process)).ok().context("the sandbox has died")?;
        self.step_is_running = true;
        self.exit().await
    }

    /// Ends the running step, if there is one: politely, then less so.
    pub async fn interrupt(&mut self, grace: Duration) -> Result<()> {
        use rustix::process::Signal;
        if self.step_is_running {
            let _ = self.requests.send(Request::Tell("These had not ended:".to_owned()));
        }
        let stages =
            [(Signal::INT, grace.mul_f32(0.75)), (Signal::TERM, grace / 4), (Signal::KILL, grace.max(KILL_WAIT))];
        for (signal, patience) in stages {
            if !self.step_is_running {
                return Ok(());
            }
            let _ = self.requests.send(Request::Signal(signal.as_raw()));
            if let Ok(exit) = tokio::time::timeout(patience, self.exit()).await {
                return exit.map(drop);
            }
        }
        bail!("a step's process can't be killed; it may be stuck in a driver")
    }

    /// Ends every process of the job.
    pub async fn close(mut self, machine: &Machine) -> Closed {
        let _ = self.requests.send(Request::Tell("The job left these running, and they are killed:".to_owned()));
        drop((self.requests, self.replies));
        if tokio::time::timeout(KILL_WAIT, self.child.wait()).await.is_err() {
            machine.chart.get().stuck.push(self.child);
        }
        if self.cgroup.is_some_and(|group| group.ran_out_of_memory()) { Closed::PastMemoryLimit } else { Closed::Well }
    }

    async fn exit(&mut self) -> Result<Exit> {
        let reply = self.replies.next_line().await.ok().flatten();
        self.step_is_running = false;
        Ok(serde_json::from_str(&reply.context("the sandbox has died; the machine may have run out of memory")?)?)
    }
}

/// For a program that runs on the host.
pub fn host_command(program: &std::path::Path) -> Command {
    let mut command = Command::new(program);
    // The worker's own settings include its token.
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("LOCKSTEP_")) {
        command.env_remove(name);
    }
    // A group of its own, so that Ctrl-C at the worker's terminal reaches it only by way of the worker.
    command.stdin(std::process::Stdio::null()).process_group(0).kill_on_drop(true);
    command
}

pub fn find_program(name: &str, path: &std::ffi::OsStr) -> Option<PathBuf> {
    std::env::split_paths(path).map(|directory| directory.join(name)).find(|file| file.is_file())
}

/// A killed process ends at once, unless the kernel is holding it.
const KILL_WAIT: Duration = Duration::from_secs(30);

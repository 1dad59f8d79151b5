//! The first process of a job. It starts each step, and when its socket to the worker closes it ends them all.

use std::fs::File;
use std::io::{self, BufRead, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};

use anyhow::{Context, Result};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use rustix::process::{self, DumpableBehavior, Pid, Signal, WaitOptions};

use super::{Exit, Process, Request, processes};

/// The running step, which leads a process group. Held while one starts, so that no signal or end falls between.
static STEP: Mutex<Option<Pid>> = Mutex::new(None);

fn step() -> MutexGuard<'static, Option<Pid>> {
    STEP.lock().unwrap_or_else(PoisonError::into_inner)
}

/// In a container: gets the socket and the log's pipe, and puts them where a sandbox's launcher starts with them.
pub fn call_worker(path: &std::path::Path) -> Result<()> {
    let socket = std::os::unix::net::UnixStream::connect(path).context("cannot call the worker")?;
    let mut space = [std::mem::MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    rustix::net::recvmsg(&socket, &mut [io::IoSliceMut::new(&mut [0])], &mut control, RecvFlags::CMSG_CLOEXEC)?;
    let pipe = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut pipes) => pipes.next(),
        _ => None,
    });
    rustix::stdio::dup2_stderr(pipe.context("the worker sent no log")?)?;
    Ok(rustix::stdio::dup2_stdin(socket)?)
}

/// Returns only if it fails.
pub fn launch() -> Result<()> {
    // Steps run under the same account, and could otherwise take over the socket through /proc or ptrace.
    process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    // In a sandbox we are pid 1 and inherit all orphans anyway. This does the same without one.
    process::set_child_subreaper(Some(process::getpid()))?;
    let mut socket = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    socket.write_all(b"ready\n")?;

    let (started, steps) = mpsc::channel();
    std::thread::spawn(move || {
        for request in io::stdin().lock().lines().map_while(|line| serde_json::from_str(&line.ok()?).ok()) {
            let mut step = step();
            match request {
                Request::Start(process) => {
                    let outcome = start(&process);
                    *step = outcome.as_ref().ok().copied();
                    drop(started.send(outcome));
                }
                Request::Tell(heading) => drop(io::stderr().write_all(processes::describe_own(&heading).as_bytes())),
                Request::Signal(number) => {
                    if let Some((group, signal)) = step.zip(Signal::from_named_raw(number)) {
                        let _ = process::kill_process_group(group, signal);
                    }
                }
            }
        }
        end_everything()
    });
    for outcome in steps {
        let exit = outcome.map_or_else(Ok, wait_for)?;
        // The worker may be gone already. The other thread then ends us.
        let _ = socket.write_all(format!("{}\n", serde_json::to_string(&exit)?).as_bytes());
    }
    Ok(())
}

fn start(process: &Process) -> Result<Pid, Exit> {
    if !process.directory.is_dir() {
        return Err(Exit::NotStarted(format!("its working directory {} does not exist", process.directory.display())));
    }
    let mut command = Command::new(&process.program);
    command.args(&process.arguments).env_clear().envs(&process.variables).current_dir(&process.directory);
    match command.process_group(0).stdin(Stdio::null()).stdout(io::stderr()).spawn() {
        Ok(child) => Ok(Pid::from_child(&child)),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Err(Exit::ProgramNotFound),
        Err(error) => Err(Exit::NotStarted(format!("cannot start {}: {error}", process.program))),
    }
}

/// Reaps orphans on the way.
fn wait_for(pid: Pid) -> Result<Exit> {
    loop {
        if let Some((ended, status)) = process::wait(WaitOptions::empty())?
            && ended == pid
        {
            *step() = None;
            let signal = || Exit::Signal(status.terminating_signal().unwrap_or_default());
            return Ok(status.exit_status().map_or_else(signal, Exit::Code));
        }
    }
}

fn end_everything() -> ! {
    // Keeps the other thread from going on, or from leaving first.
    let _no_more_steps = step();
    // When pid 1 exits, the kernel kills the rest of its namespace.
    while !process::getpid().is_init() {
        let children = Vec::from_iter(
            processes::descendants(std::process::id()).into_iter().filter_map(|id| Pid::from_raw(id.cast_signed())),
        );
        if children.is_empty() {
            break;
        }
        // Parents come first, and their children then become ours.
        for child in children {
            let _ = process::kill_process(child, Signal::KILL);
            let _ = process::waitpid(Some(child), WaitOptions::empty());
        }
    }
    std::process::exit(0)
}

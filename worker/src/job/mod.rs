//! One attempt at a job, from its assignment to its report.

mod contexts;
mod environment;
mod log;
mod persistent;
mod script;
mod space;
mod steps;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use lockstep_protocol::{Assignment, Ending, Lease, Report};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

pub use environment::Toolchain;
pub use log::Log;
pub use script::Script;
pub use space::{Space, remove_tree};
pub use steps::{Job, StepError, StepResult, Variables};

use crate::actions;
use crate::sandbox::Sandbox;
use crate::worker::Machine;

/// How long a worker that is stopping tries to reach the server. After that, the lease's end does the same.
const LAST_WORDS: Duration = Duration::from_secs(5);

/// Why a job has to stop early, once it has to.
#[derive(Clone, Default)]
pub struct Halt(watch::Sender<Option<Ending>>);

impl Halt {
    /// The first reason stands, but a job that is winding down can still be abandoned.
    pub fn raise(&self, ending: Ending) {
        self.0.send_if_modified(|current| {
            let is_abandoned = |ending: &Ending| matches!(ending, Ending::Abandoned(_));
            let replaces = current.as_ref().is_none_or(|current| is_abandoned(&ending) && !is_abandoned(current));
            if replaces {
                *current = Some(ending);
            }
            replaces
        });
    }
}

/// Runs the job and reports it. Returns the directory that is left to delete.
pub async fn attempt(machine: &Machine, lease: Lease, assignment: Assignment, stop: &CancellationToken) -> PathBuf {
    let (job, name) = (assignment.job, assignment.name.clone());
    tracing::info!(%job, name, attempt = assignment.attempt, "starting a job");
    let directory = machine.jobs_directory.join(format!("{job}-{}", assignment.attempt));
    let halt = Halt::default();
    let _heartbeat = AbortOnDropHandle::new(tokio::spawn(keep_lease(lease.clone(), halt.clone())));

    let work = async {
        let report = execute(machine, &lease, assignment, &directory, &halt).await;
        let report = report.unwrap_or_else(|fault| Report::only(Ending::Abandoned(format!("{fault:#}"))));
        tracing::info!(%job, name, ending = ?report.ending, "reporting a job");
        match lease.report(&report).await {
            Err(error) if !error.is_lease_lost() => {
                lease.report(&Report::only(Ending::Failed(format!("Its report was refused: {error}")))).await
            }
            sent => sent,
        }
    };
    let shutdown = async {
        stop.cancelled().await;
        halt.raise(Ending::Abandoned("the worker was stopped".to_owned()));
        tokio::time::sleep(LAST_WORDS).await;
    };
    tokio::select! {
        sent = work => sent.unwrap_or_else(|error| tracing::warn!(%job, "the job's report did not count: {error}")),
        () = shutdown => tracing::warn!(%job, "could not hand the job back; it goes on when its lease has run out"),
    }
    directory
}

async fn keep_lease(lease: Lease, halt: Halt) {
    let mut is_cancelled = false;
    loop {
        match lease.heartbeat(is_cancelled).await {
            Ok(beat) if beat.cancel.is_some() => {
                is_cancelled = true;
                halt.raise(Ending::Cancelled);
            }
            Ok(_) => {}
            Err(error) => return halt.raise(Ending::Abandoned(error.to_string())),
        }
    }
}

async fn execute(
    machine: &Machine,
    lease: &Lease,
    assignment: Assignment,
    directory: &Path,
    halt: &Halt,
) -> Result<Report> {
    let mirror = machine.mirrors.open(&assignment.repository.to_string()).await?;
    let mut space = Space::create(machine, directory, &assignment.repository_name, mirror.path())?;
    if let Some(wanted) = &assignment.persistent {
        let (source, access) =
            persistent::prepare(machine, &assignment.repository.to_string(), wanted, directory).await?;
        space.add_persistent(machine, source, access);
    }
    for (path, toolchain) in actions::second_paths(&assignment) {
        space.reserve_link(machine, &path, &toolchain);
    }
    let (log, sandbox) = open(machine, &space, assignment.max_log_bytes, halt).await?;
    let upload = AbortOnDropHandle::new(tokio::spawn(log.clone().upload(lease.clone(), machine.config.log_interval)));

    let mut job = Job::new(machine, lease, assignment, mirror, space, sandbox, log.clone())?;
    job.run_steps(halt).await;
    let mut report = job.finish().await;
    log.close();
    upload.await?.context("cannot send the log")?;
    // A log that overflowed with its very last bytes still fails the job.
    if let Some(ending @ (Ending::Failed(_) | Ending::Abandoned(_))) = halt.0.borrow().clone() {
        report.ending = ending;
    }
    Ok(report)
}

async fn open(machine: &Machine, space: &Space, max_log_bytes: u64, halt: &Halt) -> Result<(Arc<Log>, Sandbox)> {
    let (log, output) = Log::open(&space.log_file(), max_log_bytes, machine.account, halt.clone())?;
    match Sandbox::start(machine, &space.binds, output).await {
        Ok(sandbox) => Ok((log, sandbox)),
        Err(error) => {
            let printed = std::io::read_to_string(log.between(0, log.mark())?)?;
            Err(if printed.is_empty() { error } else { anyhow!("{}", printed.trim()).context(error) })
        }
    }
}

/// Starts a sandbox like any job's, and closes it.
pub async fn try_sandbox(machine: &Machine) -> Result<()> {
    let directory = machine.jobs_directory.join("trial");
    let mut space = Space::create(machine, &directory, "trial", &directory)?;
    if machine.has_overlays {
        space.add_persistent(machine, directory.join("toolchains"), persistent::layer(machine, &directory)?);
    }
    let outcome = async {
        open(machine, &space, u64::MAX, &Halt::default()).await?.1.close().await;
        Ok(())
    };
    outcome.await.and(remove_tree(&directory).await)
}

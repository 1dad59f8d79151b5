//! One attempt at a job, from its assignment to its report.

mod agenda;
mod contexts;
mod environment;
mod error;
mod log;
mod persistent;
mod redact;
mod script;
mod setup;
mod sources;
mod space;
mod state;
mod steps;
mod uses;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use lockstep_protocol::{Assignment, Ending, Lease, Report};
use lockstep_workflow::unknown;
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

pub use environment::Toolchain;
pub use error::{StepError, StepResult, fail};
pub use log::Log;
pub use script::Script;
pub use space::{Space, remove_tree};
pub use state::{Job, Variables};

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
    let (log, output) = Log::open(directory, assignment.max_log_bytes, machine.account, halt.clone())?;
    let upload = AbortOnDropHandle::new(tokio::spawn(log.clone().upload(lease.clone(), machine.config.log_interval)));
    if !unknown::is_dry_run(&assignment.contexts) {
        log.say(&format!("Job {}, attempt {}, on worker {}", assignment.name, assignment.attempt, machine.config.name));
    }
    assignment.spec.doubt.iter().for_each(|doubt| log.say(&format!("{}: {doubt}", unknown::JOB_IN_DOUBT)));

    // An image can take long to pull.
    let (deadline, mut halts) = (Instant::now() + assignment.spec.timeout, halt.0.subscribe());
    let set_up = tokio::select! {
        job = setup::set_up(machine, lease, assignment, directory, (log.clone(), output)) => job.map_err(|error| match error {
            StepError::Fault(fault) => Ending::Abandoned(format!("{fault:#}")),
            other => Ending::Failed(other.to_string()),
        }),
        halted = halts.wait_for(Option::is_some) => Err(halted?.clone().unwrap_or(Ending::Cancelled)),
        () = tokio::time::sleep_until(deadline) => Err(Ending::TimedOut),
    };
    let mut report = match set_up {
        Ok(mut job) => {
            job.run_steps(halt, deadline).await;
            job.finish().await
        }
        Err(ending) => {
            if let Ending::Failed(cause) | Ending::Abandoned(cause) = &ending {
                log.say_error(cause);
            }
            Report::only(ending)
        }
    };
    // A log that overflowed with its very last bytes still fails the job.
    log.mark();
    if let Some(ending @ (Ending::Failed(_) | Ending::Abandoned(_))) = halt.0.borrow().clone() {
        report.ending = ending;
    }
    redact::redact(&mut report, &log);
    log.close();
    upload.await?.context("cannot send the log")?;
    Ok(report)
}

/// Starts a sandbox like any job's, and closes it.
pub async fn try_sandbox(machine: &Machine) -> Result<()> {
    let directory = machine.jobs_directory.join("trial");
    let outcome = async {
        let (log, output) = Log::open(&directory, u64::MAX, machine.account, Halt::default())?;
        let mut space = Space::create(machine, &directory, "trial", [&directory; 2], false)?;
        if machine.has_overlays {
            space.add_persistent(directory.join("toolchains"), persistent::layer(machine, &directory, false)?);
        }
        setup::start_sandbox(machine, &space, &log, output).await?.close().await;
        Ok(())
    };
    outcome.await.and(remove_tree(&directory).await)
}

//! One attempt at a job, from its assignment to its report.

mod agenda;
mod contexts;
mod course;
mod environment;
mod error;
mod log;
mod persistent;
mod redact;
mod removal;
mod script;
mod setup;
mod sources;
mod space;
mod state;
mod steps;
mod uses;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use lockstep_protocol::{Assignment, Ending, Lease, Report, Sickness};

use lockstep_workflow::unknown;
use tokio::sync::watch;

use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

pub use environment::{Environment, Toolchain};
pub use error::{StepError, StepResult, fail};
pub use log::Log;
pub use removal::remove_tree;
pub use script::Script;
pub use space::Space;
pub use state::{Job, Variables};

use crate::health::Moment;
use crate::worker::Machine;
use course::{acquit, enter, perform};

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

    async fn raised(&self) -> Ending {
        let halted = self.0.subscribe().wait_for(Option::is_some).await.ok().and_then(|ending| ending.clone());
        halted.unwrap_or(Ending::Cancelled)
    }
}

/// What a job leaves to its slot.
pub struct Aftermath {
    /// It is yet to be deleted.
    pub directory: PathBuf,
    /// What the hooks have found, if they got to run.
    pub checked: Option<Result<(), Sickness>>,
}

/// Runs the job and reports it.
pub async fn attempt(machine: &Machine, lease: Lease, assignment: Assignment, stop: &CancellationToken) -> Aftermath {
    let (run, job, name) = (assignment.run, assignment.job, assignment.name.clone());
    tracing::info!(%run, %job, name, attempt = assignment.attempt, "starting a job");
    let directory = machine.job_directory(&format!("{job}-{}", assignment.attempt));
    let (halt, mut after) = (Halt::default(), Aftermath { directory, checked: None });
    let _heartbeat = AbortOnDropHandle::new(tokio::spawn(keep_lease(lease.clone(), halt.clone())));
    let is_over = CancellationToken::new();
    let work = async {
        let report = execute(machine, &lease, assignment, &mut after, (&halt, &is_over)).await;
        is_over.cancel();
        let report = report.unwrap_or_else(|fault| Report::only(Ending::Abandoned(format!("{fault:#}"))));
        tracing::info!(%run, %job, name, ending = %serde_json::json!(report.ending), "reporting a job");
        match lease.report(&report).await {
            Err(error) if !error.is_lease_lost() => {
                lease.report(&Report::only(Ending::Failed(format!("Its report was refused: {error}")))).await
            }
            sent => sent,
        }
    };
    let shutdown = async {
        stop.cancelled().await;
        if !machine.config.shutdown_grace.is_zero() {
            tracing::info!(%run, %job, "stopping once this job has ended; a second signal stops at once");
            tokio::time::sleep(machine.config.shutdown_grace).await;
        }
        halt.raise(Ending::Abandoned("the worker was stopped".to_owned()));
        // Its hooks still run, each within its own time.
        is_over.cancelled().await;
        tokio::time::sleep(LAST_WORDS).await;
    };
    tokio::select! {
        sent = work => sent.unwrap_or_else(|error| tracing::warn!(%run, %job, "the job's report did not count: {error}")),
        () = shutdown => tracing::warn!(%run, %job, "could not hand the job back; it goes on when its lease has run out"),
    }
    after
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

/// `is_over` is cancelled once nothing is left to do but to tell the server.
async fn execute(
    machine: &Machine,
    lease: &Lease,
    assignment: Assignment,
    after: &mut Aftermath,
    (halt, is_over): (&Halt, &CancellationToken),
) -> Result<Report> {
    let (log, output) = Log::open(&after.directory, assignment.max_log_bytes, machine.account, halt.clone())?;
    let upload = AbortOnDropHandle::new(tokio::spawn(log.clone().upload(lease.clone(), machine.config.log_interval)));
    if !unknown::is_dry_run(&assignment.contexts) {
        log.say(&format!("Job {}, attempt {}, on worker {}", assignment.name, assignment.attempt, machine.config.name));
    }
    assignment.spec.doubt.iter().for_each(|doubt| log.say(&format!("{}: {doubt}", unknown::JOB_IN_DOUBT)));

    let mut report = tokio::select! {
        biased;
        _room = enter(machine, assignment.is_exclusive, &log) => {
            let mut checked = machine.examine(Moment::Before, |text| log.say(text)).await;
            let report = match &checked {
                Err(sickness) => Report::only(Ending::Abandoned(sickness.cause.clone())),
                Ok(()) => {
                    let report = perform(machine, lease, assignment, &after.directory, halt, (log.clone(), output)).await;
                    let short_of_space = machine.check_disk().err().filter(|_| report.has_failed());
                    checked = machine.examine(Moment::After, |text| log.say(text)).await;
                    if short_of_space.is_some() {
                        machine.evict_cache().await;
                    }
                    acquit(report, checked.as_ref().err(), short_of_space)
                }
            };
            if let Err(sickness) = &checked {
                log.say_error(&format!("The worker takes no more jobs: {}", sickness.cause));
            }
            after.checked = Some(checked);
            report
        }
        ending = halt.raised() => Report::only(ending),
    };
    is_over.cancel();

    // A log that overflowed with its very last bytes still fails the job.
    log.mark();
    if let Some(ending @ (Ending::Failed(_) | Ending::Abandoned(_))) = halt.0.borrow().clone()
        && !matches!(report.ending, Ending::Abandoned(_))
    {
        report.ending = ending;
    }
    redact::redact(&mut report, &log);
    log.close();
    upload.await?.context("cannot send the log")?;
    Ok(report)
}

/// Starts a sandbox like any job's, and closes it.
pub async fn try_sandbox(machine: &Machine) -> Result<()> {
    let directory = machine.job_directory("trial");
    let outcome = async {
        let (log, output) = Log::open(&directory, u64::MAX, machine.account, Halt::default())?;
        let mut space = Space::create(machine, &directory, "trial", [&directory; 2], false)?;
        if machine.has_overlays {
            space.add_persistent(directory.join("toolchains"), persistent::layer(machine, &directory, false)?);
        }
        setup::start_sandbox(machine, &space, &log, output).await?.close(machine).await;
        Ok(())
    };
    outcome.await.and(remove_tree(&directory).await)
}

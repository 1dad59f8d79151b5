//! A job's way through its machine: waiting for room, running, and who is to blame if it fails.

use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::Arc;

use lockstep_protocol::{Assignment, Ending, Lease, Report, Sickness};
use tokio::sync::{RwLockReadGuard, RwLockWriteGuard};
use tokio::time::Instant;

use super::{Halt, Log, StepError, setup};
use crate::worker::Machine;

/// The job has its room while this lives.
type Room<'a> = (Option<RwLockReadGuard<'a, ()>>, Option<RwLockWriteGuard<'a, ()>>);

pub async fn enter<'a>(machine: &'a Machine, is_exclusive: bool, log: &Log) -> Room<'a> {
    let room = &machine.common.room;
    if !is_exclusive {
        return (Some(room.read().await), None);
    }
    if room.try_write().is_err() {
        log.say("It is exclusive, so it waits for this machine's other jobs to end.");
    }
    (None, Some(room.write().await))
}

pub async fn perform(
    machine: &Machine,
    lease: &Lease,
    assignment: Assignment,
    directory: &Path,
    halt: &Halt,
    (log, output): (Arc<Log>, OwnedFd),
) -> Report {
    // An image can take long to pull.
    let deadline = Instant::now() + assignment.spec.timeout;
    let set_up = tokio::select! {
        job = setup::set_up(machine, lease, assignment, directory, (log.clone(), output)) => job.map_err(|error| match error {
            StepError::Fault(fault) => Ending::Abandoned(format!("{fault:#}")),
            other => Ending::Failed(other.to_string()),
        }),
        ending = halt.raised() => Err(ending),
        () = tokio::time::sleep_until(deadline) => Err(Ending::TimedOut),
    };
    match set_up {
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
    }
}

/// A failure on a machine that is found unsound says nothing of the job. A pass stands.
pub fn acquit(report: Report, sickness: Option<&Sickness>, short_of_space: Option<Sickness>) -> Report {
    let has_failures = report.has_failed() || report.tests.iter().any(|test| !test.results.is_green());
    match sickness.or(short_of_space.as_ref()).filter(|_| has_failures && report.ending != Ending::Cancelled) {
        Some(Sickness { cause, .. }) => Report {
            ending: Ending::Abandoned(format!("after the job, {cause}")),
            has_sickened_worker: sickness.is_some(),
            ..report
        },
        None => report,
    }
}

//! Whether a slot is fit for a job: its disk, the processes of its earlier jobs, and the operator's hooks.

mod hook;
mod listing;

use std::sync::{Mutex, MutexGuard, PoisonError};

use bytesize::ByteSize;
use lockstep_protocol::Sickness;
use tokio::process::Child;

pub use listing::Listing;

use crate::worker::Machine;

const MIN_FREE_INODES: u64 = 1000;

#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Moment {
    /// At the worker's start, and while it is sick.
    Idle,
    Before,
    After,
}

#[derive(Default)]
pub struct Health {
    pub listing: Listing,
    /// Sandboxes whose processes the kernel has not let go.
    pub stuck: Vec<Child>,
}

#[derive(Default)]
pub struct Chart(Mutex<Health>);

impl Chart {
    pub fn get(&self) -> MutexGuard<'_, Health> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn sick(cause: String) -> Sickness {
    Sickness { cause, evidence: String::new() }
}

impl Machine {
    /// Runs the hooks up to the first that fails. `say` gets what each has printed.
    pub async fn examine(&self, moment: Moment, say: impl Fn(&str)) -> Result<(), Sickness> {
        let (config, hooks) = (&self.config, &self.config.hooks);
        for (name, script) in [("reset", &hooks.reset), ("health", &hooks.health), ("devices", &hooks.devices)] {
            let Some(script) = script else { continue };
            let outcome = hook::run(config, name, script, moment).await;
            let evidence = outcome.as_ref().map_or_else(|it| it.evidence.clone(), |output| hook::evidence(output));
            if !evidence.is_empty() {
                say(&format!("== The worker's {name} hook, {moment} the job\n{evidence}"));
            }
            if let ("devices", output) = (name, outcome?) {
                let (listing, health) = (Listing::read(&output), &mut *self.chart.get());
                if let Some(lost) = listing.lacks(&health.listing) {
                    return Err(Sickness { cause: format!("its devices hook no longer lists {lost}"), evidence });
                }
                health.listing = listing;
            }
        }
        let stuck = &mut self.chart.get().stuck;
        stuck.retain_mut(|sandbox| matches!(sandbox.try_wait(), Ok(None)));
        match stuck.is_empty() {
            true => Ok(()),
            false => Err(sick("a job's processes can't be killed; they may be stuck in a driver".to_owned())),
        }
    }

    pub fn check_disk(&self) -> Result<(), Sickness> {
        let (floor, data) = (self.config.disk_floor, &self.config.data);
        let disk = rustix::fs::statvfs(data).map_err(|error| sick(format!("its disk does not answer: {error}")))?;
        let free = ByteSize(disk.f_bavail.saturating_mul(disk.f_frsize));
        if free < floor {
            Err(sick(format!("its disk has {free} free, which is less than its `disk_floor` of {floor}")))
        } else if floor.as_u64() > 0 && disk.f_files > 0 && disk.f_favail < MIN_FREE_INODES {
            Err(sick("its disk has run out of inodes".to_owned()))
        } else {
            Ok(())
        }
    }

    pub async fn evict_cache(&self) {
        self.common.toolchains.lock().await.clear();
        let cache = self.common.cache.clone();
        match tokio::task::spawn_blocking(move || cache.clear()).await {
            Ok(Err(error)) => tracing::warn!("cannot evict the toolchain cache: {error}"),
            _ => tracing::info!("evicted the toolchain cache, since the disk is short of space"),
        }
    }
}

//! One slot's life: it asks for jobs while it is fit for them, and says why while it is not.

use anyhow::{Context, Result};
use lockstep_protocol::{Assignment, Claim, Client, Profile, Secret, SickNote, Sickness};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::health::Moment;
use crate::job;
use crate::worker::Machine;

struct Slot {
    machine: Machine,
    client: Client,
    /// Deleting a large workspace takes a while, which the next job need not wait for.
    clean_ups: JoinSet<()>,
    /// What it has last found of its hooks. At first it has not tried them.
    checked: Option<Result<(), Sickness>>,
}

pub async fn serve(machine: Machine, client: Client, stop: CancellationToken) -> Result<()> {
    let mut slot = Slot { machine, client, clean_ups: JoinSet::new(), checked: None };
    let outcome = loop {
        let patience = slot.machine.config.idle.unwrap_or(std::time::Duration::MAX);
        match stop.run_until_cancelled(tokio::time::timeout(patience, slot.next_job())).await.and_then(Result::ok) {
            None => break Ok(()),
            Some(Err(error)) => break Err(error),
            Some(Ok((assignment, lease))) => slot.run(assignment, lease, &stop).await,
        }
        if slot.machine.config.once {
            break Ok(());
        }
    };
    if let Err(error) = slot.client.leave(&slot.machine.config.token, &slot.machine.config.name).await {
        tracing::debug!("cannot tell the server that this worker stops: {error}");
    }
    slot.clean_ups.join_all().await;
    outcome
}

impl Slot {
    async fn next_job(&mut self) -> Result<(Assignment, Secret)> {
        // It stays the same until it has got a job, so that none is lost with an answer.
        let mut lease = Secret::random();
        loop {
            self.get_fit().await?;
            let claim = self.claim(lease.clone()).await;
            let (machine, pause) = (&self.machine, self.machine.config.hooks.recheck);
            let disk_has_filled = async {
                while machine.check_disk().is_ok() {
                    tokio::time::sleep(pause).await;
                }
            };
            let answer = tokio::select! {
                answer = self.client.claim(&machine.config.token, &claim) => answer,
                () = disk_has_filled => continue,
            };
            match answer {
                Ok(Some(assignment)) => return Ok((assignment, lease)),
                Ok(None) => {}
                Err(error) if error.is_lease_lost() => lease = Secret::random(),
                Err(error) => return Err(error).context("cannot claim a job"),
            }
        }
    }

    async fn claim(&self, lease: Secret) -> Claim {
        let (config, common) = (&self.machine.config, &self.machine.common);
        let (mut listing, version) = (self.machine.chart.get().listing.clone(), env!("CARGO_PKG_VERSION").to_owned());
        listing.features.extend(config.features.iter().map(|name| name.trim().to_lowercase()));
        let leaks = common.leaks.lock().await.len();
        Claim {
            worker: config.name.clone(),
            lease,
            features: listing.features,
            profile: Profile { version, started_at: common.started_at, devices: listing.devices, leaks },
            toolchains: common.toolchains.lock().await.iter().copied().collect(),
        }
    }

    async fn get_fit(&mut self) -> Result<()> {
        let mut was_sick = false;
        loop {
            let checked = match self.checked.take() {
                Some(checked) => checked,
                None => self.machine.examine(Moment::Idle, |_| ()).await,
            };
            let Err(sickness) = checked.and(self.make_room().await) else { break };
            let config = &self.machine.config;
            if !std::mem::replace(&mut was_sick, true) {
                tracing::warn!(
                    worker = config.name,
                    evidence = sickness.evidence,
                    "taking no jobs: {}",
                    sickness.cause
                );
            }
            let note = SickNote { worker: config.name.clone(), sickness };
            let released = async {
                while !self.client.call_in_sick(&config.token, &note).await? {}
                anyhow::Ok(())
            };
            tokio::time::timeout(config.hooks.recheck, released).await.ok().transpose()?;
        }
        if was_sick {
            tracing::info!(worker = self.machine.config.name, "sound again");
        }
        self.checked = Some(Ok(()));
        Ok(())
    }

    async fn make_room(&mut self) -> Result<(), Sickness> {
        if self.machine.check_disk().is_err() {
            while self.clean_ups.join_next().await.is_some() {}
        }
        if self.machine.check_disk().is_err() {
            self.machine.evict_cache().await;
        }
        self.machine.check_disk()
    }

    async fn run(&mut self, assignment: Assignment, lease: Secret, stop: &CancellationToken) {
        let after = job::attempt(&self.machine, self.client.lease(lease), assignment, stop).await;
        self.checked = after.checked;
        let common = self.machine.common.clone();
        // One at a time, so that workspaces can't pile up.
        self.clean_ups.join_next().await;
        self.clean_ups.spawn(async move {
            let earlier = common.leaks.lock().await.clone();
            for directory in earlier.into_iter().chain([after.directory]) {
                common.delete(directory).await;
            }
        });
    }
}

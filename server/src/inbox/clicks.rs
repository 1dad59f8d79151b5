//! "Re-run" and Lockstep's own buttons on a check. On a pull request each is the command that it stands for.

use anyhow::Result;
use lockstep_protocol::{EventKind, Via};

use super::dispatch::Dispatch;
use crate::audit::Deed;
use crate::gate::{self, Command, Plea, Source, Verb};
use crate::github::events::{Click, ClickEvent};
use crate::outbox::{self, Subject};
use crate::queue::{self, Again};
use crate::runs::{self, Run};

impl Dispatch<'_> {
    pub(super) async fn click(&self, event: ClickEvent) -> Result<()> {
        let Some(Click { head, external_id, button }) = event.click() else { return Ok(()) };
        let mut connection = self.service.database.read().await?;
        // A fork's check names no pull request.
        let subject = outbox::subject_of(&mut connection, self.repository.id, external_id.as_deref()).await?;
        let mut runs = runs::newest_of_each_ref(&mut connection, self.repository.id, &head).await?;
        let mut again = Again::All;
        match subject {
            Some(Subject::Commit(event, _)) => runs.retain(|run| run.about.event == event),
            Some(Subject::Job(_, name)) => {
                let job = queue::newest_with_check(&mut connection, self.repository.id, &head, &name).await?;
                runs.retain(|run| run.id == job.run_id);
                again = Again::Job(name);
            }
            None if external_id.is_none() => {}
            _ => return Ok(()),
        }
        drop(connection);
        // A click on a commit that has been replaced still gets its refusal.
        if runs.iter().any(|run| run.retired_at.is_none()) {
            runs.retain(|run| run.retired_at.is_none());
        }

        for (number, run) in (0..).zip(runs.iter().take(MAX_RUNS)) {
            let command = match &button {
                Some(word) => gate::read_command(&format!("/lockstep {word}")),
                None => Some(Command { verb: Verb::Again(again.clone()), reason: String::new() }),
            };
            match (command, run.about.pull.filter(|_| run.about.event == EventKind::PullRequest)) {
                (Some(command), Some(pull)) => {
                    // It has no comment, and its own id keeps it from being decided twice.
                    let source = Source::Click(self.delivery.id * MAX_RUNS as i64 + number);
                    let (actor, written_at, commit) =
                        (self.sender.clone(), self.delivery.received_at, Some(head.clone()));
                    self.plead(Plea { source, pull, actor, written_at, commit, command }).await?;
                }
                (Some(Command { verb: Verb::Again(again), .. }), None) => self.repeat_run(run, &again).await?,
                _ => {}
            }
        }
        Ok(())
    }

    /// With no pull request to answer on, a refusal goes to the log.
    async fn repeat_run(&self, run: &Run, again: &Again) -> Result<()> {
        let deed = Deed::new(Some(self.repository.id), &self.sender, Via::Check, "");
        let outcome = gate::steer(self.service, &self.repository, &self.site, run, Some(again), deed).await?;
        tracing::info!(run = %run.id, actor = self.sender, ?outcome, "was asked to run jobs again");
        Ok(())
    }
}

/// Of one commit, for one click.
const MAX_RUNS: usize = 16;

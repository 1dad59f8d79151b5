//! The gate: whether a run lets its commit merge, and the decisions that gatekeepers make about it.

mod acting;
mod approval;
mod command;
mod deciding;
mod decisions;
mod excuses;
mod inbox;
mod plea;
mod refusal;
mod rulings;
mod verdict;
mod wording;

use anyhow::Result;
use jiff::Timestamp;
use lockstep_protocol::{Decide, Decision, Finding, InboxQuery, RunId};

pub use acting::steer;
pub use command::{Command, MAX_REASON_CHARS, Verb, read_command};
pub use deciding::decide;
pub use decisions::{comment_of, get_decision, open_waivers};
pub use plea::{Plea, Source};
pub use verdict::Verdict;
pub use wording::{HELP, count, day_and_time, describe_decision};

use crate::Service;
use crate::database::{Connection, Millis, Topic, Write};
use crate::findings::{blocking_examples, findings_of};
use crate::http::Routes;
use crate::outbox::{self, Subject};
use crate::queue::{self, Job};
use crate::runs::{self, LockedRun, Run};

pub fn routes() -> Routes {
    Routes::new().answer::<InboxQuery>().answer::<Decide>()
}

/// All that the gate's answer depends on.
#[derive(Debug)]
pub struct Facts {
    pub run: Run,
    pub jobs: Vec<Job>,
    pub findings: Vec<Finding>,
    /// Those of the whole PR, since an override outlives its run, and the waivers for all PRs.
    pub decisions: Vec<Decision>,
    /// For a run that no longer has a say, the time when it last had: its answer stays as it was.
    pub now: Timestamp,
}

impl Facts {
    pub async fn load(connection: &mut Connection, run: Run) -> Result<Self> {
        let mut facts = Self::without_findings(connection, &run).await?;
        facts.findings = findings_of(connection, run.id, None).await?;
        Ok(facts)
    }

    /// Enough for the conclusion. Where no decision could excuse a finding, one of each kind stands for them all.
    async fn for_conclusion(connection: &mut Connection, run: &Run) -> Result<Self> {
        let mut facts = Self::without_findings(connection, run).await?;
        let may_excuse = facts.standing_decisions().next().is_some();
        facts.findings = match may_excuse {
            true => findings_of(connection, run.id, None).await?,
            false => blocking_examples(connection, run.id).await?,
        };
        Ok(facts)
    }

    /// Jobs come before findings: a job ends in the write that adds its findings, so none is seen ended without them.
    async fn without_findings(connection: &mut Connection, run: &Run) -> Result<Self> {
        let mut jobs = queue::jobs_of(connection, run.id).await?;
        jobs.retain(|job| !job.is_aside());
        Ok(Self { jobs, ..Self::decisions_only(connection, run).await? })
    }

    /// Enough to tell which jobs are waived.
    pub async fn decisions_only(connection: &mut Connection, run: &Run) -> Result<Self> {
        let now = run.retired_at.unwrap_or_else(Millis::now);
        let decisions = decisions::decisions_for(connection, run, now).await?;
        Ok(Self { run: run.clone(), jobs: Vec::new(), findings: Vec::new(), decisions, now: now.into() })
    }
}

/// Stores the gate's answer after a change to the run, and has GitHub told.
pub async fn settle(write: &mut Write, run: &LockedRun) -> Result<()> {
    let facts = Facts::for_conclusion(write, run).await?;
    let verdict = facts.verdict();
    let (excused, waits_for) = (verdict.rests_on_decisions(), verdict.waits_for());
    run.record_answer(write, verdict.conclusion, excused, verdict.good_until, waits_for).await?;
    write.wake(Topic::Progress);
    if run.id.is_imported() {
        return Ok(());
    }
    // The check of Lockstep's own job shows whether its findings still stand.
    for job in facts.jobs.iter().filter(|job| job.terms.task.is_some() && job.conclusion.is_some()) {
        outbox::touch(write, run.repository_id, &job.check(run)).await?;
    }
    outbox::touch(write, run.repository_id, &Subject::Commit(run.about.event, run.about.head_sha.clone())).await
}

/// Settles the runs whose answer rested on a waiver or a window that has now ended.
pub async fn review(service: &Service) -> Result<()> {
    let select = sqlx::query_scalar("SELECT id FROM runs WHERE review_at <= $1").bind(Millis::now());
    let due: Vec<RunId> = select.fetch_all(&mut *service.database.read().await?).await?;
    for run in due {
        let mut write = service.database.write().await?;
        let run = runs::lock(&mut write, run).await?;
        settle(&mut write, &run).await?;
        write.commit().await?;
    }
    Ok(())
}

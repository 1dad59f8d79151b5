//! The gate: whether a run lets its commit merge, and the decisions that gatekeepers make about it.

mod command;
mod decisions;
mod verdict;
mod wording;

use anyhow::Result;
use lockstep_protocol::{Decision, Finding};

pub use command::read_command;
pub use decisions::{Plea, decide, get_decision};
pub use verdict::Verdict;
pub use wording::count;

use crate::database::{Connection, Topic, Write};
use crate::findings::findings_of;
use crate::outbox::{self, Subject};
use crate::queue::{self, Job};
use crate::runs::{LockedRun, Run};

/// All that the gate's answer depends on.
#[derive(Debug)]
pub struct Facts {
    pub run: Run,
    pub jobs: Vec<Job>,
    pub findings: Vec<Finding>,
    /// Those of the whole PR: an override outlives the run that it was made on.
    pub decisions: Vec<Decision>,
}

impl Facts {
    pub async fn load(connection: &mut Connection, run: Run) -> Result<Self> {
        // Jobs before findings: a job ends in the write that adds its findings, so none is seen ended without them.
        let jobs = queue::jobs_of(connection, run.id).await?;
        let findings = findings_of(connection, run.id, None).await?;
        let decisions = decisions::decisions_for(connection, &run).await?;
        Ok(Self { run, jobs, findings, decisions })
    }
}

/// Stores the gate's answer after a change to the run, and has GitHub told.
pub async fn settle(write: &mut Write, run: &LockedRun) -> Result<()> {
    let facts = Facts::load(write, Run::clone(run)).await?;
    let verdict = facts.verdict();
    if let Some(conclusion) = verdict.conclusion {
        run.conclude(write, conclusion, !verdict.overridden.is_empty()).await?;
    }
    write.wake(Topic::Progress);
    outbox::touch(write, run.repository_id, &Subject::Commit(run.about.event, run.about.head_sha.clone())).await
}

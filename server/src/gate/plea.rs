//! A command on a pull request, where it came from, and its entry in the audit.

use anyhow::Result;
use lockstep_protocol::{Act, DecisionId, RepositoryId, Ruling, RunId, Sha, Via, Waived};

use super::{Command, Verb, describe_decision, get_decision};
use crate::audit::Deed;
use crate::database::{Millis, Write};
use crate::findings::findings_of;
use crate::queue::Again;

pub struct Plea {
    pub source: Source,
    pub pull: i64,
    pub actor: String,
    pub written_at: Millis,
    /// The commit whose check or page was looked at.
    pub commit: Option<Sha>,
    pub command: Command,
}

pub enum Source {
    Comment(i64),
    Click(i64),
    /// From a form or the API, about this run. `findings` narrows an override.
    Direct {
        via: Via,
        run: RunId,
        findings: Option<Vec<String>>,
    },
}

impl Source {
    /// What keeps a webhook that is delivered twice from being decided twice.
    pub(super) fn key(&self) -> Option<i64> {
        match self {
            Self::Comment(id) => Some(*id),
            Self::Click(id) => Some(-id),
            Self::Direct { .. } => None,
        }
    }
}

impl Plea {
    /// Asking for help decides nothing, and gets no entry.
    pub(super) async fn audit(
        &self,
        write: &mut Write,
        repository: RepositoryId,
        id: DecisionId,
    ) -> Result<Option<i64>> {
        let decision = get_decision(write, id).await?;
        let via = match self.source {
            Source::Comment(_) => Via::Comment,
            Source::Click(_) => Via::Check,
            Source::Direct { via, .. } => via,
        };
        let mut deed = Deed::new(Some(repository), &decision.actor, via, &decision.reason);
        (deed.pull, deed.head, deed.run, deed.decision) =
            (Some(self.pull), Some(decision.head.clone()), decision.run, Some(id));
        let action = match (&decision.ruling, decision.run) {
            (Ruling::Override { grants }, run) => {
                let granted = std::collections::HashSet::<_>::from_iter(grants.iter().map(|grant| &grant.fingerprint));
                let findings = findings_of(write, run.unwrap_or(RunId(0)), None).await?;
                let covered = findings.iter().filter(|finding| granted.contains(&finding.fingerprint));
                deed.subjects = covered.map(|finding| format!("{} {}", finding.kind, finding.subject)).collect();
                Act::Override
            }
            (Ruling::Refusal { cause }, _) => {
                deed.subjects.push(cause.clone());
                Act::Refused
            }
            (Ruling::Waiver { of: Waived::Job(_), .. }, _) => Act::WaiveJob,
            (Ruling::Waiver { of: Waived::Test(_), .. }, _) => Act::WaiveTest,
            (Ruling::Waiver { of: Waived::Pool(_), .. }, _) => Act::WaivePool,
            (Ruling::Revocation { .. }, _) => Act::Revoke,
            (Ruling::Repeat { .. }, _) => Act::Repeat,
            (Ruling::Approval { .. }, _) => Act::Approve,
            (Ruling::Again { .. }, _) if self.command.verb == Verb::Again(Again::All) => Act::Rerun,
            (Ruling::Again { .. }, _) => Act::Retry,
            (Ruling::Refresh, _) => Act::Refresh,
            (Ruling::Urgency, _) => Act::Urgent,
            (Ruling::Cancellation, _) => Act::Cancel,
            (Ruling::Help, _) => return Ok(None),
        };
        deed.record(write, action, &describe_decision(&decision)).await.map(Some)
    }
}

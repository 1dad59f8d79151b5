//! The gate's answer in words. They are plain text, but for `backticks` around what a person would type.

use std::collections::BTreeMap;

use lockstep_protocol::{Conclusion, EventKind, FindingKind, JobConclusion, Sha};

use super::Verdict;
use crate::{Policy, Team};

const USAGE: &str = "`/lockstep override <reason>`";

/// "1 job", "2 jobs".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

impl Verdict<'_> {
    pub fn headline(&self) -> String {
        let jobs = &self.facts.jobs;
        let ran = jobs.iter().filter(|job| job.conclusion.is_some_and(|end| end != JobConclusion::Skipped)).count();
        let failed = jobs.iter().filter(|job| job.has_failed()).count();
        match self.conclusion {
            None => {
                let so_far = self.obstacles().map(|obstacles| format!("; so far {obstacles}")).unwrap_or_default();
                let unfinished = jobs.iter().filter(|job| job.conclusion.is_none()).count();
                format!("Waiting for {}{so_far}", count(unfinished, "job"))
            }
            Some(Conclusion::Cancelled) => "Cancelled".to_owned(),
            Some(Conclusion::Failure) => format!("Failed: {}", self.obstacles().unwrap_or_default()),
            Some(Conclusion::ActionRequired) => format!("Needs a gatekeeper: {}", self.obstacles().unwrap_or_default()),
            Some(Conclusion::Success) if !self.overridden.is_empty() => {
                format!("Allowed by a gatekeeper: {} overridden", count(self.overridden.len(), "finding"))
            }
            Some(Conclusion::Success) if ran == 0 => "Nothing to run: no job applies to this change".to_owned(),
            Some(Conclusion::Success) if failed > 0 => {
                format!("Passed: {}, and {failed} failed with continue-on-error", count(ran - failed, "job"))
            }
            Some(Conclusion::Success) => format!("Passed: {}", count(ran, "job")),
        }
    }

    /// What to do next, and who can do it.
    pub fn advice(&self, policy: &Policy) -> Option<String> {
        let run = &self.facts.run;
        if run.cancelled.is_some() || run.about.event == EventKind::Push {
            return run.cancelled.clone();
        }
        let lift = match &policy.gatekeepers {
            Some(team) => format!("A member of the team `{team}` can accept them by commenting {USAGE}."),
            None => "Nobody can accept them until the server's policy names a `gatekeepers` team.".to_owned(),
        };
        let must_fix = !self.blocking_jobs.is_empty() || !run.about.problems.is_empty();
        let may_fix = self.blocking.iter().any(|finding| !finding.kind.asks_for_decision());
        Some(match (must_fix, self.blocking.is_empty()) {
            (false, true) => return None,
            (true, true) => "Fix what is listed below, and push again.".to_owned(),
            (true, false) => format!(
                "Fix what failed, and push again: an override does not excuse a job that left work undone. \
                 The findings block the merge too. {lift}"
            ),
            (false, false) if may_fix => format!("The findings below block the merge: fix them and push again. {lift}"),
            (false, false) => format!("The findings below block the merge, and may well be intended. {lift}"),
        })
    }

    fn obstacles(&self) -> Option<String> {
        let mut kinds = BTreeMap::<FindingKind, usize>::new();
        self.blocking.iter().for_each(|finding| *kinds.entry(finding.kind).or_default() += 1);
        let failed = self.blocking_jobs.iter().filter(|job| job.has_failed()).count();
        let others = [
            (self.facts.run.about.problems.len(), "set-up error"),
            (failed, "failed job"),
            (self.blocking_jobs.len() - failed, "stopped job"),
        ];
        let all = others.into_iter().chain(kinds.into_iter().map(|(kind, number)| (number, noun(kind))));
        all.filter(|(number, _)| *number > 0)
            .map(|(number, noun)| count(number, noun))
            .reduce(|a, b| format!("{a}, {b}"))
    }
}

fn noun(kind: FindingKind) -> &'static str {
    match kind {
        FindingKind::Infrastructure => "infrastructure fault",
        FindingKind::Environment => "environment fault",
        FindingKind::FeatureLost => "lost feature",
        FindingKind::AbiBreak => "ABI break",
        FindingKind::PipelineChanged => "pipeline change",
        FindingKind::NoBaseline => "missing baseline",
        FindingKind::IncompleteTests => "incomplete test run",
        FindingKind::TestFailure => "failing test",
    }
}

#[derive(Debug)]
pub(super) enum Refusal<'a> {
    UnknownCommand,
    NoReason,
    NoTeam,
    TeamHidden(&'a Team),
    NotAMember(&'a Team),
    InvitationPending(&'a Team),
    OwnPull(&'a Team),
    Closed,
    NotTestedYet(&'a Sha),
    FoundAfterComment(&'a Sha),
    NothingBlocks(&'a Sha),
    OnlyJobsBlock(&'a Sha),
}

impl std::fmt::Display for Refusal<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::UnknownCommand => write!(out, "Lockstep has no such command. The one it has is {USAGE}."),
            Self::NoReason => write!(out, "An override needs a reason, which goes on record: {USAGE}."),
            Self::NoTeam => write!(out, "The server's policy names no `gatekeepers` team for this branch."),
            Self::TeamHidden(team) => write!(
                out,
                "Lockstep can't see the team `{team}`. An administrator has to check its name in the server's policy, \
                 and that the App may read the organisation's members."
            ),
            Self::NotAMember(team) => {
                write!(out, "Only members of the team `{team}` can override, and you are not one. Ask one of them.")
            }
            Self::InvitationPending(team) => {
                write!(out, "Your invitation to the team `{team}` is still pending. Accept it, then comment again.")
            }
            Self::OwnPull(team) => write!(out, "This is your own pull request. Ask another member of `{team}`."),
            Self::Closed => write!(out, "This pull request is closed, so there is no gate to lift."),
            Self::NotTestedYet(head) => {
                write!(
                    out,
                    "The newest commit, `{}`, has no run yet. Wait for its gate, then comment again.",
                    head.short()
                )
            }
            Self::FoundAfterComment(head) => write!(
                out,
                "What blocks `{}` was found after you wrote this. Read its gate, then comment again.",
                head.short()
            ),
            Self::NothingBlocks(head) => {
                write!(
                    out,
                    "No finding blocks `{}` now, and an override covers only what has been found.",
                    head.short()
                )
            }
            Self::OnlyJobsBlock(head) => write!(
                out,
                "What blocks `{}` is a job or a set-up error, and only findings can be overridden. It needs a fix.",
                head.short()
            ),
        }
    }
}

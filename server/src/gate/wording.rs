//! The gate's answer in words. They are plain text, but for `backticks` around what a person would type.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use lockstep_protocol::{Conclusion, Decision, Finding, FindingKind, JobConclusion, JobId, Ruling, Waived};

use super::Verdict;
use super::approval::approve_command;
use crate::Policy;

pub(super) const OVERRIDE: &str = "`/lockstep override <reason>`";

pub(super) const URGENCY: &str = "put its jobs ahead of all others";
pub const HELP: &str = "\
| Comment | Who | Does |
|---|---|---|
| `/lockstep approve [commit]` | A gatekeeper | Lets an outsider's commit run |
| `/lockstep retry` | A member | Runs the failed jobs again, on the same toolchain |
| `/lockstep rerun` | A member | Runs all jobs again, on the same commits |
| `/lockstep refresh` | A member | Starts a new run on today's base |
| `/lockstep cancel` | A member | Stops the run |
| `/lockstep repeat <test> <times> <pool>` | A member | Measures a test's failure rate |
| `/lockstep urgent` | A gatekeeper | Puts its jobs ahead of all others, for a day |
| `/lockstep override <reason>` | A gatekeeper, or an owner | Accepts the findings that block |
| `/lockstep waive job <name> <reason>` | A gatekeeper | Excuses a job for this commit |
| `/lockstep waive test <name> until <date> <reason>` | A gatekeeper | Excuses a test, or with `pool` a pool, everywhere |
| `/lockstep revoke [number]` | A gatekeeper, or an owner | Takes back an override or a waiver |";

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
                format!("Running{}", self.obstacles().map(|so_far| format!("; so far {so_far}")).unwrap_or_default())
            }
            Some(Conclusion::ActionRequired) if !self.facts.run.about.unapproved.is_empty() => {
                "Needs a gatekeeper's approval to run".to_owned()
            }
            Some(Conclusion::ActionRequired) if self.blocking.is_empty() => {
                "Waits for the pull requests that it depends on to be merged".to_owned()
            }
            Some(Conclusion::Cancelled) => "Cancelled".to_owned(),
            Some(Conclusion::Failure) => format!("Failed: {}", self.obstacles().unwrap_or_default()),
            Some(Conclusion::ActionRequired) => {
                let who = if self.blocking.iter().any(|finding| finding.owners.is_some()) {
                    "an owner"
                } else {
                    "a gatekeeper"
                };
                format!("Needs {who}: {}", self.obstacles().unwrap_or_default())
            }
            Some(Conclusion::Success) if self.rests_on_decisions() => {
                let excused = tally([(self.excused.len(), "finding"), (self.excused_jobs.len(), "job")]);
                format!("Allowed by a gatekeeper: {} excused", excused.unwrap_or_default())
            }
            Some(Conclusion::Success) if ran == 0 => "Nothing to run: no job applies to this change".to_owned(),
            Some(Conclusion::Success) if failed > 0 => {
                format!(
                    "Nothing blocks: {} passed, and {failed} failed in ways that don't count",
                    count(ran - failed, "job")
                )
            }
            Some(Conclusion::Success) => format!("Passed: {}", count(ran, "job")),
        }
    }

    /// What to do next, and who can do it.
    pub fn advice(&self, policy: &Policy) -> Option<String> {
        let run = &self.facts.run;
        if self.conclusion == Some(Conclusion::Cancelled) || run.about.event.is_of_branch() {
            return run.cancelled.clone();
        }
        let mut sentences = Vec::new();
        if !run.about.unapproved.is_empty() && run.retired_at.is_some() {
            return Some("It was never approved, and its pull request has closed or moved on.".to_owned());
        }
        if !run.about.unapproved.is_empty() {
            let what = match &run.about.unapproved[..] {
                [only] if *only == run.about.head_sha => "this",
                all if all.contains(&run.about.head_sha) => "this, with a pull request that it depends on,",
                _ => "a pull request that this one depends on",
            };
            let who =
                policy.gatekeepers.as_ref().map_or("the policy's `gatekeepers`".to_owned(), |team| format!("`{team}`"));
            sentences.push(format!(
                "Nothing has run, because {what} is not known to be a member's code. Once they have read it, a member of \
                 {who} can press Approve, or comment {}. That covers no later push.",
                approve_command(&run.about.unapproved)
            ));
        }
        if !run.about.problems.is_empty() {
            sentences.push("Mend the set-up error below. A push, or `/lockstep refresh`, starts a new run.".to_owned());
        }
        if self.blocking_jobs.iter().any(|job| job.is_hosted()) {
            sentences.push("What has failed on GitHub Actions takes a push, or \"Re-run\" there.".to_owned());
        }
        if self.blocking_jobs.iter().any(|job| !job.is_stand_in() && !job.is_hosted()) {
            sentences.push(
                "Fix what failed, and push again. `/lockstep retry` runs the failed jobs again as they are.".to_owned(),
            );
        }
        if self.blocking_jobs.iter().any(|job| job.terms.task.is_none()) {
            sentences.push(
                "An override does not excuse a job that left work undone; a gatekeeper can waive one for this commit \
                 with `/lockstep waive job <name> <reason>`."
                    .to_owned(),
            );
        }
        if !self.blocking.is_empty() {
            let may_fix = self.blocking.iter().any(|finding| !finding.kind.asks_for_decision());
            let remedy = if may_fix { ": fix them and push again" } else { ", and may well be intended" };
            sentences.push(format!("The findings below block the merge{remedy}."));
            sentences.extend(self.deciders(policy, &self.blocking));
        }
        (!sentences.is_empty()).then(|| sentences.join(" "))
    }

    /// Who can accept what stands of one job's findings.
    pub fn deciders_of_job(&self, policy: &Policy, job: JobId) -> Vec<String> {
        let own: Vec<_> = self.blocking.iter().copied().filter(|finding| finding.job == Some(job)).collect();
        if own.is_empty() { Vec::new() } else { self.deciders(policy, &own) }
    }

    fn deciders(&self, policy: &Policy, findings: &[&Finding]) -> Vec<String> {
        let Some(gatekeepers) = &policy.gatekeepers else {
            return vec!["Nobody can accept them until the server's policy names a `gatekeepers` team.".to_owned()];
        };
        let owned: BTreeSet<_> = findings
            .iter()
            .filter_map(|finding| Some((finding.owners.as_ref()?, policy.window_for(finding, self.facts.now))))
            .collect();
        let rest = if owned.is_empty() { "them" } else { "the others" };
        let mut sentences = Vec::new();
        for (owners, window) in owned {
            let exception = window
                .map(|end| format!(", or of `{gatekeepers}` while the window is open, until {}", day_and_time(end)));
            sentences.push(format!(
                "What is marked as needing `{owners}` takes a member of that team{}, who comments {OVERRIDE}.",
                exception.unwrap_or_default()
            ));
        }
        if findings.iter().any(|finding| finding.owners.is_none()) {
            sentences.push(format!("A member of the team `{gatekeepers}` can accept {rest} by commenting {OVERRIDE}."));
        }
        sentences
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
        tally(all)
    }
}

fn tally<'a>(counts: impl IntoIterator<Item = (usize, &'a str)>) -> Option<String> {
    let some = counts.into_iter().filter(|(number, _)| *number > 0);
    some.map(|(number, noun)| count(number, noun)).reduce(|all, next| format!("{all}, {next}"))
}

fn noun(kind: FindingKind) -> &'static str {
    match kind {
        FindingKind::Infrastructure => "infrastructure fault",
        FindingKind::Environment => "environment fault",
        FindingKind::FeatureLost => "lost feature",
        FindingKind::FeatureGained => "gained feature",
        FindingKind::NewlySkipped => "newly skipped test",
        FindingKind::AbiBreak => "ABI break",
        FindingKind::PipelineChanged => "pipeline change",
        FindingKind::NoBaseline => "missing baseline",
        FindingKind::IncompleteTests => "incomplete test run",
        FindingKind::TestFailure => "failing test",
    }
}

pub fn day_and_time(time: Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M UTC").to_string()
}

/// What its writer did, as plain text that may hold names from a PR.
pub fn describe_decision(decision: &Decision) -> String {
    match &decision.ruling {
        Ruling::Refusal { .. } => "was refused".to_owned(),
        Ruling::Override { grants } => format!("overrode {}", count(grants.len(), "finding")),
        Ruling::Revocation { of } => {
            format!(
                "revoked decision{} {}",
                if of.len() == 1 { "" } else { "s" },
                of.iter().map(ToString::to_string).collect::<Vec<_>>().join(" and ")
            )
        }
        Ruling::Approval { commits } => {
            format!("approved {}", Vec::from_iter(commits.iter().map(|it| it.short())).join(" and "))
        }
        Ruling::Again { jobs } => format!("had {} run again", count(*jobs, "job")),
        Ruling::Refresh => "asked for a new run".to_owned(),
        Ruling::Cancellation => "cancelled the run".to_owned(),
        Ruling::Urgency => URGENCY.to_owned(),
        Ruling::Help => "asked for help".to_owned(),
        Ruling::Repeat { .. } => "had a test repeated".to_owned(),
        Ruling::Waiver { of, until } => {
            let (kind, name) = match of {
                Waived::Job(name) => ("job", name),
                Waived::Test(name) => ("test", name),
                Waived::Pool(name) => ("pool", name),
            };
            let scope =
                until.map_or("this commit".to_owned(), |end| format!("all pull requests until {}", day_and_time(end)));
            format!("waived the {kind} {name} for {scope}")
        }
    }
}

//! What a command amounts to, given who wrote it and how the run stands. No I/O.

use std::collections::{BTreeSet, HashSet};

use jiff::SignedDuration;
use lockstep_protocol::{DecisionId, Finding, Grant, JobConclusion, Ruling, Waived};

use super::Facts;
use super::command::Target;
use super::refusal::Refusal;
use crate::database::Millis;
use crate::{Config, Policy};

/// A waiver that outlasts this is forgotten, like a check that was switched off.
const LONGEST_WAIVER: SignedDuration = SignedDuration::from_hours(24 * 366);

pub struct Standing {
    pub is_gatekeeper: bool,
    /// The owners' teams of which the writer is a member.
    pub owns: Vec<String>,
}

pub struct Case<'a> {
    pub config: &'a Config,
    pub policy: &'a Policy,
    pub standing: &'a Standing,
    pub facts: &'a Facts,
    pub written_at: Millis,
}

impl Case<'_> {
    /// `shown` are the findings that the writer can have seen. A comment names no commit, so its time is what keeps
    /// it from covering a push that raced with it.
    pub fn override_shown(&self, shown: &[Finding]) -> Result<Ruling, Refusal> {
        let (verdict, head) = (self.facts.verdict(), self.facts.run.about.head_sha.clone());
        let shown: HashSet<_> =
            shown.iter().filter(|finding| finding.blocking).map(|finding| &finding.fingerprint).collect();
        let open: Vec<_> = verdict.blocking.iter().filter(|finding| shown.contains(&finding.fingerprint)).collect();
        let grants: Vec<_> = open.iter().filter_map(|finding| self.grant(finding)).collect();
        if !grants.is_empty() {
            return Ok(Ruling::Override { grants });
        }
        Err(if !open.is_empty() {
            let deciders: BTreeSet<_> =
                open.iter().filter_map(|finding| finding.owners.clone().or_else(|| self.gatekeepers())).collect();
            Refusal::NeedsTeam(deciders.into_iter().collect())
        } else if !verdict.blocking.is_empty() {
            Refusal::FoundAfterComment(head)
        } else if verdict.blocking_jobs.is_empty() && self.facts.run.about.problems.is_empty() {
            Refusal::NothingBlocks(head)
        } else {
            Refusal::OnlyJobsBlock(head)
        })
    }

    fn grant(&self, finding: &Finding) -> Option<Grant> {
        let grant = Grant { fingerprint: finding.fingerprint.clone(), owners: None, until: None };
        match &finding.owners {
            Some(owners) if self.standing.owns.contains(owners) => {
                Some(Grant { owners: Some(owners.clone()), ..grant })
            }
            _ if !self.standing.is_gatekeeper => None,
            Some(_) => Some(Grant { until: Some(self.policy.window_for(finding, self.facts.now)?), ..grant }),
            None => Some(grant),
        }
    }

    /// Without a number, all that stand for this PR alone.
    pub fn revoke(&self, pull: i64, only: Option<DecisionId>) -> Result<Ruling, Refusal> {
        let is_meant = |decision: &&lockstep_protocol::Decision| match only {
            Some(id) => decision.id == id,
            None => decision.pull == pull && self.shared_until(&decision.ruling).is_none(),
        };
        let of: Vec<_> = self.facts.standing_decisions().filter(is_meant).map(|decision| decision.id).collect();
        if of.is_empty() { Err(Refusal::NothingToRevoke(only)) } else { Ok(Ruling::Revocation { of }) }
    }

    pub fn waive(&self, target: &Target) -> Result<Ruling, Refusal> {
        if !self.standing.is_gatekeeper {
            return Err(Refusal::NeedsTeam(self.gatekeepers().into_iter().collect()));
        }
        let now = self.facts.now;
        let (of, until) = match target {
            Target::Job(words) => return self.waive_job(words),
            Target::Test(name, until) => (Waived::Test(name.clone()), until.end),
            Target::Pool(name, until) if crate::queue::is_hosted_pool(name) => {
                (Waived::Pool(name.to_lowercase()), until.end)
            }
            Target::Pool(name, until) => {
                let known = self.config.pools.keys();
                let pool = known.clone().find(|pool| pool.eq_ignore_ascii_case(name));
                (
                    Waived::Pool(pool.ok_or_else(|| Refusal::NoSuch("pool", known.cloned().collect()))?.clone()),
                    until.end,
                )
            }
        };
        if until <= now || until.duration_since(now) > LONGEST_WAIVER {
            return Err(Refusal::DateOutOfRange);
        }
        Ok(Ruling::Waiver { of, until: Some(until) })
    }

    /// A job's name may have spaces, so it is the longest that the words start with.
    fn waive_job(&self, words: &str) -> Result<Ruling, Refusal> {
        let run = &self.facts.run;
        if run.created_at > self.written_at {
            return Err(Refusal::FoundAfterComment(run.about.head_sha.clone()));
        }
        let words = words.replace(['`', '"'], "").to_lowercase();
        // A required job that was skipped has a namesake that stands in for it.
        let jobs = self
            .facts
            .jobs
            .iter()
            .filter(|job| job.terms.task.is_none() && job.conclusion != Some(JobConclusion::Skipped));
        let names = jobs.clone().flat_map(|job| [(&job.check_name, job), (&job.name, job)]);
        let reason_after = |name: &str| {
            words.strip_prefix(&name.to_lowercase()).filter(|rest| rest.is_empty() || rest.starts_with([' ', ':', ',']))
        };
        let matches: Vec<_> = names.filter_map(|(name, job)| Some((reason_after(name)?, job))).collect();
        let shortest = matches.iter().map(|(reason, _)| reason.len()).min();
        match matches.iter().filter(|(reason, _)| Some(reason.len()) == shortest).collect::<Vec<_>>()[..] {
            [(reason, _)] if !reason.contains(char::is_alphanumeric) => Err(Refusal::NoReason),
            [(_, job)] if job.conclusion == Some(JobConclusion::Success) => {
                Err(Refusal::Cannot("That job has passed, so it needs no waiver.".to_owned()))
            }
            [(_, job)] => Ok(Ruling::Waiver { of: Waived::Job(job.check_name.clone()), until: None }),
            [] => Err(Refusal::NoSuch("job", jobs.map(|job| job.name.clone()).collect())),
            ref several => Err(Refusal::NoSuch("job", several.iter().map(|(_, job)| job.check_name.clone()).collect())),
        }
    }

    /// Until when a ruling bears on all PRs of the branch, if it does.
    pub fn shared_until(&self, ruling: &Ruling) -> Option<Millis> {
        match ruling {
            Ruling::Waiver { until, .. } => until.map(Millis::from),
            Ruling::Revocation { of } => {
                let revoked = self.facts.decisions.iter().filter(|decision| of.contains(&decision.id));
                revoked.filter_map(|decision| self.shared_until(&decision.ruling)).next()
            }
            _ => None,
        }
    }

    fn gatekeepers(&self) -> Option<String> {
        self.policy.gatekeepers.as_ref().map(ToString::to_string)
    }
}

//! The gate's one pure function. The check, the pages and the command line all show its answer.

use jiff::Timestamp;
use lockstep_protocol::{Conclusion, Decision, EventKind, Finding, JobConclusion, Wait};

use super::Facts;
use crate::queue::Job;

pub struct Verdict<'a> {
    pub facts: &'a Facts,
    /// There is none until every job has ended.
    pub conclusion: Option<Conclusion>,
    /// The jobs that stand in the way, and not only through their findings.
    pub blocking_jobs: Vec<&'a Job>,
    pub blocking: Vec<&'a Finding>,
    pub excused_jobs: Vec<(&'a Job, &'a Decision)>,
    pub excused: Vec<(&'a Finding, &'a Decision)>,
    /// When the first of the decisions that it rests on runs out.
    pub good_until: Option<Timestamp>,
}

impl Facts {
    pub fn verdict(&self) -> Verdict<'_> {
        let excuses = self.excuses();
        let (mut blocking, mut excused, mut blocking_jobs, mut excused_jobs) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let mut ends = Vec::new();
        for finding in self.findings.iter().filter(|finding| finding.blocking) {
            match excuses.of_finding(finding) {
                Some((decision, until)) => {
                    excused.push((finding, decision));
                    ends.extend(until);
                }
                None => blocking.push(finding),
            }
        }
        for job in self.jobs.iter().filter(|job| stands_in_the_way(job)) {
            match excuses.of_job(job) {
                Some((decision, until)) => {
                    excused_jobs.push((job, decision));
                    ends.extend(until);
                }
                None => blocking_jobs.push(job),
            }
        }

        // All that stands in the way is that a newer run took its place in a concurrency group.
        let was_displaced =
            |job: &&Job| job.conclusion == Some(JobConclusion::Cancelled) && !job.terms.turns.is_empty();
        let gave_way = blocking_jobs.iter().any(was_displaced) && !self.jobs.iter().any(Job::has_failed);
        let needs_fix = !self.run.about.problems.is_empty()
            || !(blocking_jobs.is_empty() || gave_way)
            || blocking.iter().any(|finding| !finding.kind.asks_for_decision());
        let conclusion = if self.run.cancelled.is_some() {
            Some(Conclusion::Cancelled)
        } else if self.jobs.iter().any(Job::is_awaited) {
            None
        } else if needs_fix {
            Some(Conclusion::Failure)
        } else if gave_way {
            Some(Conclusion::Cancelled)
        } else if blocking.is_empty() && self.run.about.unapproved.is_empty() && self.run.about.pairing.is_settled() {
            Some(Conclusion::Success)
        } else {
            Some(Conclusion::ActionRequired)
        };
        Verdict {
            facts: self,
            conclusion,
            blocking_jobs,
            blocking,
            excused_jobs,
            excused,
            good_until: ends.into_iter().min(),
        }
    }
}

impl Verdict<'_> {
    /// Why a gatekeeper should look at it, if they should.
    pub fn waits_for(&self) -> Option<Wait> {
        let run = &self.facts.run;
        let is_unrelated = self.conclusion == Some(Conclusion::Failure)
            && run.about.problems.is_empty()
            && !self.blocking.is_empty()
            && self.blocking.iter().all(|finding| finding.looks_unrelated())
            // The others were stopped by those failures.
            && self.blocking_jobs.iter().all(|job| !job.has_failed());
        if run.about.event != EventKind::PullRequest || run.retired_at.is_some() || run.cancelled.is_some() {
            None
        } else if !run.about.unapproved.is_empty() {
            Some(Wait::Approval)
        } else if self.blocking.iter().any(|finding| finding.kind.asks_for_decision()) {
            Some(Wait::Decision)
        } else {
            is_unrelated.then_some(Wait::Unrelated)
        }
    }

    pub fn rests_on_decisions(&self) -> bool {
        !(self.excused.is_empty() && self.excused_jobs.is_empty())
    }
}

fn stands_in_the_way(job: &Job) -> bool {
    match job.conclusion {
        _ if job.is_onlooker() => false,
        None | Some(JobConclusion::Success | JobConclusion::Skipped) => false,
        Some(JobConclusion::Cancelled | JobConclusion::Blocked | JobConclusion::Waived) => true,
        // An explained job blocks through its findings instead, for as long as they stand.
        Some(JobConclusion::Failure | JobConclusion::TimedOut) => !(job.terms.continue_on_error || job.explained),
    }
}

#[cfg(test)]
#[path = "verdict_properties.rs"]
mod properties;

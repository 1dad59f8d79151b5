//! The gate's one pure function. The check, the pages and the command line all show its answer.

use std::collections::HashMap;

use lockstep_protocol::{Conclusion, Decision, Finding, JobConclusion};

use super::Facts;
use crate::queue::Job;

pub struct Verdict<'a> {
    pub facts: &'a Facts,
    /// There is none until every job has ended.
    pub conclusion: Option<Conclusion>,
    /// The jobs that stand in the way and that no override can excuse.
    pub blocking_jobs: Vec<&'a Job>,
    pub blocking: Vec<&'a Finding>,
    pub overridden: Vec<(&'a Finding, &'a Decision)>,
}

impl Facts {
    pub fn verdict(&self) -> Verdict<'_> {
        let overrides: HashMap<&String, &Decision> = (self.decisions.iter().rev())
            .flat_map(|decision| decision.fingerprints.iter().map(move |fingerprint| (fingerprint, decision)))
            .collect();
        let (mut blocking, mut overridden) = (Vec::new(), Vec::new());
        for finding in self.findings.iter().filter(|finding| finding.blocking) {
            match overrides.get(&finding.fingerprint) {
                Some(decision) => overridden.push((finding, *decision)),
                None => blocking.push(finding),
            }
        }
        let blocking_jobs: Vec<_> = self.jobs.iter().filter(|job| self.is_blocked_by(job)).collect();

        let needs_fix = !self.run.about.problems.is_empty()
            || !blocking_jobs.is_empty()
            || blocking.iter().any(|finding| !finding.kind.asks_for_decision());
        let conclusion = if self.run.cancelled.is_some() {
            Some(Conclusion::Cancelled)
        } else if self.jobs.iter().any(|job| job.conclusion.is_none()) {
            None
        } else if needs_fix {
            Some(Conclusion::Failure)
        } else if blocking.is_empty() {
            Some(Conclusion::Success)
        } else {
            Some(Conclusion::ActionRequired)
        };
        Verdict { facts: self, conclusion, blocking_jobs, blocking, overridden }
    }

    fn is_blocked_by(&self, job: &Job) -> bool {
        match job.conclusion {
            None | Some(JobConclusion::Success | JobConclusion::Skipped) => false,
            Some(JobConclusion::Cancelled | JobConclusion::Blocked) => true,
            Some(JobConclusion::Failure | JobConclusion::TimedOut) => {
                let has_findings =
                    || self.findings.iter().any(|finding| finding.blocking && finding.job == Some(job.id));
                // An explained job blocks through its findings instead, for as long as they stand.
                !(job.terms.continue_on_error || (job.explained && has_findings()))
            }
        }
    }
}

#[cfg(test)]
#[path = "verdict_properties.rs"]
mod properties;

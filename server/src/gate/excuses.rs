//! What the decisions on record excuse at a given time. Each excuses only what it names.

use std::collections::{HashMap, HashSet};

use jiff::Timestamp;
use lockstep_protocol::{Decision, Finding, FindingKind, Grant, Ruling, Waived, names_test};

use super::Facts;
use crate::queue::Job;

/// A decision that applies, and when it stops applying.
pub type Excuse<'a> = (&'a Decision, Option<Timestamp>);

pub struct Excuses<'a> {
    facts: &'a Facts,
    grants: HashMap<&'a str, Vec<(&'a Decision, &'a Grant)>>,
    waivers: Vec<(&'a Waived, Excuse<'a>)>,
}

impl Facts {
    /// The overrides and waivers that are neither revoked nor past their date.
    pub fn standing_decisions(&self) -> impl Iterator<Item = &Decision> {
        let revoked: HashSet<_> = (self.decisions.iter())
            .flat_map(|decision| match &decision.ruling {
                Ruling::Revocation { of } => of.as_slice(),
                _ => &[],
            })
            .collect();
        self.decisions.iter().filter(move |decision| {
            !revoked.contains(&decision.id)
                && match &decision.ruling {
                    Ruling::Override { .. } => true,
                    Ruling::Waiver { until, .. } => until.is_none_or(|until| self.now < until),
                    _ => false,
                }
        })
    }

    pub fn excuses(&self) -> Excuses<'_> {
        let mut excuses = Excuses { facts: self, grants: HashMap::new(), waivers: Vec::new() };
        for decision in self.standing_decisions() {
            match &decision.ruling {
                Ruling::Override { grants } => {
                    for grant in grants.iter().filter(|grant| grant.until.is_none_or(|until| self.now < until)) {
                        excuses.grants.entry(&grant.fingerprint).or_default().push((decision, grant));
                    }
                }
                Ruling::Waiver { of, until } => excuses.waivers.push((of, (decision, *until))),
                _ => {}
            }
        }
        excuses
    }
}

impl<'a> Excuses<'a> {
    pub fn of_finding(&self, finding: &Finding) -> Option<Excuse<'a>> {
        // A release that came after the override may have put the finding beyond a gatekeeper's say.
        let suffices =
            |grant: &Grant| finding.owners.is_none() || grant.owners == finding.owners || grant.until.is_some();
        let grants = self.grants.get(finding.fingerprint.as_str()).into_iter().flatten();
        let overridden = grants.filter(|(_, grant)| suffices(grant)).map(|(decision, grant)| (*decision, grant.until));
        let lasting = overridden.min_by_key(|(_, until)| until.map(std::cmp::Reverse));

        let is_of_test = matches!(finding.kind, FindingKind::TestFailure | FindingKind::NewlySkipped);
        let of_test = || {
            self.waiver(
                |waived, _| matches!(waived, Waived::Test(name) if is_of_test && names_test(name, &finding.subject)),
            )
        };
        let job = self.facts.jobs.iter().find(|job| finding.job == Some(job.id));
        // What a job found of the ABI, or of another stage, is no less true for the job being waived.
        let is_of_job = is_of_test
            || matches!(
                finding.kind,
                FindingKind::IncompleteTests | FindingKind::Infrastructure | FindingKind::Environment
            );
        lasting.or_else(of_test).or_else(|| self.of_job(job.filter(|_| is_of_job)?))
    }

    pub fn of_job(&self, job: &Job) -> Option<Excuse<'a>> {
        // Lockstep's own job stands in for findings that it could not make.
        if job.terms.task.is_some() {
            return None;
        }
        let by_name = |waived: &Waived, decision: &Decision| matches!(waived, Waived::Job(name) if *name == job.check_name && decision.head == self.facts.run.about.head_sha);
        let of_pool = |pool: &String| self.waiver(|waived, _| matches!(waived, Waived::Pool(name) if name == pool));
        let of_pools =
            || job.pools.iter().map(of_pool).collect::<Option<Vec<_>>>()?.into_iter().min_by_key(|(_, until)| *until);
        self.waiver(by_name).or_else(of_pools)
    }

    fn waiver(&self, applies: impl Fn(&Waived, &Decision) -> bool) -> Option<Excuse<'a>> {
        let applying = self.waivers.iter().filter(|(waived, (decision, _))| applies(waived, decision));
        applying.map(|(_, excuse)| *excuse).max_by_key(|(_, until)| *until)
    }
}

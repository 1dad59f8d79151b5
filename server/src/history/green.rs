//! The newest commit that is green on some pools. Green is what ran on that very commit and passed, with nothing
//! excused; what is unknown is not green.

use std::collections::{HashMap, HashSet};

use lockstep_protocol::{Conclusion, FindingKind, Green, GreenQuery, JobConclusion, JobId, RunId};
use serde::Deserialize;

use super::branch_of;
use super::grid::{Brief, Tested, tested};
use crate::access::Viewer;
use crate::commits::{Commits, Standing};
use crate::findings::stored_as;
use crate::http::{Answer, HttpError, HttpResult};
use crate::{queue, runs};

/// For one answer.
const COMMITS_READ: usize = 100;

#[derive(Deserialize)]
struct Blocking {
    kind: FindingKind,
    blocking: bool,
    subject: String,
    job: Option<JobId>,
}

impl Blocking {
    /// A lost feature or a stray library is on record once, for whichever job came upon it first.
    fn counts_for(&self, jobs: &[&Brief]) -> bool {
        let is_of_one_job = !matches!(self.kind, FindingKind::FeatureLost | FindingKind::Environment);
        self.blocking && self.job.filter(|_| is_of_one_job).is_none_or(|id| jobs.iter().any(|job| job.id == id))
    }
}

impl Answer for GreenQuery {
    async fn answer(self, viewer: &Viewer) -> HttpResult<Green> {
        let (service, (repository, branch)) =
            (&viewer.service, branch_of(viewer, &self.repository, &self.branch).await?);
        let known = |name: &str| {
            if queue::is_hosted_pool(name) {
                return Ok(name.to_lowercase());
            }
            let pool = service.config.pools.keys().find(|pool| pool.eq_ignore_ascii_case(name)).cloned();
            let all = || Vec::from_iter(service.config.pools.keys().map(String::as_str)).join(", ");
            pool.ok_or_else(|| HttpError::bad_parameter("pools", format!("{name:?} is not one of {}", all())))
        };
        let names = self.pools.iter().flat_map(|pools| pools.split([',', ' '])).filter(|name| !name.is_empty());
        let pools: Vec<_> = names.map(known).collect::<HttpResult<_>>()?;
        let pools = Vec::from_iter(pools.iter().map(String::as_str));
        let (commits, next) = Commits::of(service, &repository).await?.page(&branch, self.cursor, COMMITS_READ).await?;

        let connection = &mut *service.database.read().await?;
        let tested = tested(connection, repository.id, &commits, Standing::is_exact).await?;
        let mut usual = HashMap::<&str, HashSet<&str>>::new();
        for job in tested.iter().flatten().flat_map(|(_, jobs)| jobs).filter(|job| !job.pools.is_empty()) {
            usual.entry(&job.job_key).or_default().extend(job.pools.iter().map(String::as_str));
        }
        let mut green = Green { repository: repository.name, branch, commit: None, passed_over: Vec::new(), next };
        for (commit, runs) in commits.into_iter().zip(&tested) {
            let counted = counted_jobs(runs, &pools, &usual);
            let mut flaw = flaw(runs, &counted, &pools);
            let is_clean = |run: &Standing| run.conclusion == Some(Conclusion::Success) && !run.excused;
            let current =
                HashSet::<RunId>::from_iter(counted.iter().map(|job| job.run_id).chain(runs.last().map(|it| it.0.id)));
            for (run, _) in runs.iter().filter(|(run, _)| current.contains(&run.id) && !is_clean(run)) {
                if flaw.is_none() {
                    let findings: Vec<Blocking> = stored_as(connection, run.id, None).await?;
                    let counts = |it: &&Blocking| it.counts_for(&counted);

                    let has_problems = !runs::get(connection, run.id).await?.about.problems.is_empty();
                    flaw =
                        findings.iter().find(counts).map(|finding| format!("it has a finding on {}", finding.subject));
                    flaw = flaw.or(has_problems.then(|| "a workflow could not start".to_owned()));
                }
            }
            match flaw {
                Some(flaw) => green.passed_over.push((commit.sha, flaw)),
                None => return Ok(Green { commit: Some(commit), next: None, ..green }),
            }
        }
        Ok(green)
    }
}

/// The newest job of each name that ran on one of the pools, or may have been meant to: one that never got as far as
/// the queue is taken to be of the pools that it has on other commits, or else of all.
fn counted_jobs<'a>(runs: &'a Tested, pools: &[&str], usual: &HashMap<&str, HashSet<&str>>) -> Vec<&'a Brief> {
    let jobs = runs.iter().flat_map(|(_, jobs)| jobs).filter(|job| job.conclusion != Some(JobConclusion::Skipped));
    let newest: indexmap::IndexMap<_, _> = jobs.map(|job| (&job.check_name, job)).collect();
    let counts = |job: &&Brief| match job.pools.is_empty() {
        _ if pools.is_empty() => true,
        true => usual.get(&*job.job_key).is_none_or(|usual| pools.iter().any(|pool| usual.contains(pool))),
        false => job.pools.iter().any(|pool| pools.contains(&pool.as_str())),
    };
    newest.into_values().filter(counts).collect()
}

fn flaw(runs: &Tested, counted: &[&Brief], pools: &[&str]) -> Option<String> {
    let failed = counted.iter().find_map(|job| Some((job, job.conclusion.filter(|it| *it != JobConclusion::Success)?)));
    let untested = pools.iter().find(|pool| !counted.iter().any(|job| job.pools.iter().any(|own| own == *pool)));
    let is_replaced = |run: &Standing| runs.iter().any(|(later, _)| later.id > run.id && later.event == run.event);
    Some(if let Some((job, conclusion)) = failed {
        format!("{} ended as {conclusion}", job.name)
    } else if runs.iter().any(|(run, _)| run.conclusion.is_none()) {
        "it is still running".to_owned()
    } else if runs.iter().any(|(run, _)| run.is_cancelled && !is_replaced(run)) {
        "its run was cancelled".to_owned()
    } else if let Some(pool) = untested {
        format!("nothing ran on {pool}")
    } else {
        return counted.is_empty().then(|| "nothing ran".to_owned());
    })
}

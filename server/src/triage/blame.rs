//! When a job fails on a branch, finds the first bad commit, or the range that holds it, along first parents.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use lockstep_protocol::{Blame, Finding, FindingKind, JobConclusion, JobId, RunId, Sha};

use crate::Service;
use crate::database::{Connection, Json, Write};
use crate::findings::lineage::Lineage;
use crate::findings::stored_as;
use crate::outbox::{self, Subject};
use crate::queue::{self, Job};
use crate::runs::{LockedRun, Run};

const TESTS_NAMED: usize = 20;
/// Among more suspects than this, a comment to each is only noise.
const MAX_PULLS_TOLD: usize = 10;

/// What has turned red: a test, or else the job as a whole.
type Fault = Option<String>;

/// As much of a finding as matters here.
#[derive(serde::Deserialize)]
struct Brief {
    kind: FindingKind,
    subject: String,
    job: Option<JobId>,
}

/// `findings` are the failed job's own.
pub async fn find_blame(
    service: &Service,
    lineage: &Lineage<'_>,
    run: &Run,
    job: &Job,
    findings: &[Finding],
) -> Result<Vec<Blame>> {
    let brief = |finding: &Finding| Brief { kind: finding.kind, subject: finding.subject.clone(), job: finding.job };
    let mut faults = failing_tests(findings.iter().map(brief), job.id);
    if faults.is_empty() {
        faults.insert(None);
    }
    let commits = [std::slice::from_ref(&run.about.head_sha), lineage.ancestors().await?].concat();
    let connection = &mut *service.database.read().await?;
    // For each fault the oldest commit that is known to have it, until one is found that doesn't.
    let mut open: BTreeMap<Fault, usize> = faults.into_iter().map(|fault| (fault, 0)).collect();
    let mut ranges = BTreeMap::<(usize, usize), Vec<Fault>>::new();
    for (position, commit) in commits.iter().enumerate().skip(1) {
        if open.is_empty() {
            break;
        }
        let Some(earlier) = same_job_at(connection, run, job, commit).await? else { continue };
        let failing = failing_tests(stored_as(connection, earlier.run_id, None).await?, earlier.id);
        let ran_whole = earlier.conclusion == Some(JobConclusion::Success) || earlier.explained;
        open.retain(|fault, bad| {
            if failing.contains(fault) || (fault.is_none() && !ran_whole) {
                *bad = position;
            } else if ran_whole {
                ranges.entry((*bad, position)).or_default().push(fault.clone());
                return false;
            }
            true
        });
    }

    let mut blames = Vec::new();
    for ((bad, good), faults) in ranges {
        let mut pulls = BTreeSet::new();
        for commit in &commits[bad..good] {
            let select = sqlx::query_scalar(
                "SELECT pull FROM merges JOIN runs ON runs.id = run_id WHERE merges.repository_id = $1 AND merges.commit_sha = $2",
            );
            pulls.extend::<Option<i64>>(
                select.bind(run.repository_id).bind(commit).fetch_optional(&mut *connection).await?,
            );
        }
        let tests: Vec<_> = faults.into_iter().flatten().collect();
        blames.push(Blame {
            job: job.name.clone(),
            test_count: tests.len(),
            tests: tests.into_iter().take(TESTS_NAMED).collect(),
            last_good: commits[good].clone(),
            first_bad: commits[bad].clone(),
            suspects: good - bad,
            pulls: pulls.into_iter().collect(),
        });
    }
    Ok(blames)
}

fn failing_tests(findings: impl IntoIterator<Item = Brief>, job: JobId) -> BTreeSet<Fault> {
    let failures =
        findings.into_iter().filter(|finding| finding.kind == FindingKind::TestFailure && finding.job == Some(job));
    failures.map(|finding| Some(finding.subject)).collect()
}

async fn same_job_at(connection: &mut Connection, run: &Run, job: &Job, commit: &Sha) -> Result<Option<Job>> {
    let select = sqlx::query_scalar(
        "SELECT jobs.id FROM jobs JOIN runs ON runs.id = run_id
         WHERE repository_id = $1 AND head_sha = $2 AND check_name = $3 AND jobs.conclusion IN ('success', 'failure', 'timed_out')
         ORDER BY jobs.id DESC LIMIT 1",
    );
    match select.bind(run.repository_id).bind(commit).bind(&job.check_name).fetch_optional(&mut *connection).await? {
        Some(id) => queue::get_job(connection, id).await.map(Some),
        None => Ok(None),
    }
}

/// The suspects' PRs are told only by the run that is the first to be red.
pub async fn store_blame(write: &mut Write, run: &LockedRun, blame: &Blame) -> Result<()> {
    sqlx::query("INSERT INTO blames (run_id, blame) VALUES ($1, $2)")
        .bind(run.id)
        .bind(Json(blame))
        .execute(&mut **write)
        .await?;
    if blame.first_bad == run.about.head_sha && blame.pulls.len() <= MAX_PULLS_TOLD {
        for &pull in &blame.pulls {
            outbox::touch(write, run.repository_id, &Subject::Blame(run.id, pull)).await?;
        }
    }
    Ok(())
}

pub async fn blames_of(connection: &mut Connection, run: RunId) -> Result<Vec<Blame>> {
    let select = sqlx::query_scalar("SELECT blame FROM blames WHERE run_id = $1 ORDER BY id").bind(run);
    Ok(select.fetch_all(connection).await?.into_iter().map(|Json(blame)| blame).collect())
}

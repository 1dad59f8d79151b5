//! A pull request that changes its pipeline may have taken a suite out of a job, which no test result would show.

use anyhow::Result;
use lockstep_protocol::{Finding, FindingKind, Report};

use super::job_finding;
use super::lineage::{Lineage, runs_for_commit};
use crate::Service;
use crate::queue::{self, Attempt};
use crate::runs;

/// A job that trunk runs at all has run within this many commits.
const MAX_DISTANCE: usize = 50;

pub async fn suites(service: &Service, attempt: &Attempt, report: &Report) -> Result<Vec<Finding>> {
    let select = sqlx::query(
        "SELECT findings.id FROM jobs JOIN findings ON findings.run_id = jobs.run_id
         WHERE jobs.id = $1 AND kind = 'pipeline-changed' LIMIT 1",
    );
    let mut connection = service.database.read().await?;
    if report.has_failed() || select.bind(attempt.job_id).fetch_optional(&mut *connection).await?.is_none() {
        return Ok(Vec::new());
    }
    let job = queue::get_job(&mut connection, attempt.job_id).await?;
    let run = runs::get(&mut connection, job.run_id).await?;
    drop(connection);
    let lineage = Lineage::of(service, &run);
    for commit in lineage.ancestors().await?.iter().take(MAX_DISTANCE).filter(|_| !job.is_aside()) {
        let select = sqlx::query_scalar(concat!(
            "SELECT DISTINCT suite FROM jobs LEFT JOIN test_steps ON test_steps.run_id = jobs.run_id AND job_id = jobs.id
             WHERE workflow = $3 AND name = $4 AND (conclusion = 'success' OR explained = 1) AND jobs.run_id IN ",
            runs_for_commit!()
        ));
        let select = select.bind(run.repository_id).bind(commit).bind(&job.workflow).bind(&job.name);
        let earlier: Vec<Option<String>> = select.fetch_all(&mut *service.database.read().await?).await?;
        if !earlier.is_empty() {
            let dropped =
                earlier.into_iter().flatten().filter(|suite| report.tests.iter().all(|test| test.suite != *suite));
            let message =
                format!("{} ran this suite at {}, and with this pipeline it does not.", job.name, commit.short());
            return Ok(dropped
                .map(|suite| job_finding(FindingKind::IncompleteTests, &suite, &run, &job, "dropped", message.clone()))
                .collect());
        }
    }
    Ok(Vec::new())
}

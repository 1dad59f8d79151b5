//! The queries behind both the pages and the API.

mod api;

use std::collections::HashMap;

use anyhow::Result;
use lockstep_protocol::{
    Attempt, EnvironmentRecord, FindingDetail, JobDetail, Published, RunDetail, RunId, RunSummary, TestStep, TestStepId,
};
use lockstep_results::Features;

pub use api::routes;

use crate::access::Viewer;
use crate::database::placeholders;
use crate::gate::Facts;
use crate::http::{HttpError, HttpResult};
use crate::queue::{self, Job};
use crate::repositories::Repository;
use crate::runs::Run;
use crate::{Service, findings, pins, trees, triage};

pub const PAGE_SIZE: usize = 50;

#[derive(serde::Deserialize)]
pub struct Paging {
    pub before: Option<RunId>,
}

/// One page of runs, newest first.
pub async fn list(service: &Service, viewer: &Viewer, before: Option<RunId>) -> Result<Vec<RunSummary>> {
    let visible: HashMap<_, _> = viewer.repositories().await?.into_iter().map(|it| (it.id, it)).collect();
    if visible.is_empty() {
        return Ok(Vec::new());
    }
    let ids = placeholders(3, visible.len());
    let select = format!("SELECT * FROM runs WHERE id < $1 AND repository_id IN ({ids}) ORDER BY id DESC LIMIT $2");
    let select = sqlx::query_as(sqlx::AssertSqlSafe(select));
    let select = select.bind(before.unwrap_or(RunId(i64::MAX))).bind(i64::try_from(PAGE_SIZE)?);
    let select = visible.keys().fold(select, |select, id| select.bind(*id));
    let runs: Vec<Run> = select.fetch_all(&mut *service.database.read().await?).await?;
    Ok(runs.iter().filter_map(|run| Some(summary(run, visible.get(&run.repository_id)?))).collect())
}

pub async fn detail(service: &Service, viewer: &Viewer, id: RunId) -> HttpResult<RunDetail> {
    let (run, repository) = viewer.run(Some(id)).await?;
    let connection = &mut *service.database.read().await?;
    let facts = Facts::load(connection, run).await?;
    let tests = triage::test_steps_of(connection, id).await?;
    let publications = trees::publications_of(connection, id).await?;
    let (mut jobs, current) = (Vec::new(), queue::jobs_of(connection, id).await?);
    for job in current.iter().chain(&queue::replaced_jobs_of(connection, id).await?) {
        let tests = tests.iter().filter(|step| step.job == job.id).cloned().collect();
        let published = publications.iter().filter(|(publisher, _)| *publisher == job.id);
        let attempts = queue::attempts_of(connection, job.id).await?.into_iter().map(attempt).collect();
        jobs.push(job_detail(job, tests, published.map(|(_, publication)| publication.clone()).collect(), attempts));
    }

    let verdict = facts.verdict();
    let overrides: HashMap<_, _> =
        verdict.excused.iter().map(|(finding, decision)| (&finding.fingerprint, decision.id)).collect();
    let findings = facts.findings.iter().map(|finding| FindingDetail {
        excused_by: overrides.get(&finding.fingerprint).copied(),
        finding: finding.clone(),
    });
    Ok(RunDetail {
        headline: verdict.headline(),
        advice: verdict.advice(service.policy_of(&repository, &facts.run)),
        summary: summary(&facts.run, &repository),
        problems: facts.run.about.problems.0.clone(),
        warnings: facts.run.about.warnings.0.clone(),
        replaced_jobs: jobs.split_off(current.len()),
        jobs,
        dependencies: facts.run.about.pairing.dependencies.clone(),
        findings: findings.collect(),
        baselines: findings::baselines_of(connection, id).await?,
        pins: pins::pins_of(connection, id).await?,
        blames: triage::blames_of(connection, id).await?,
        decisions: facts.decisions.clone(),
    })
}

pub async fn environment(
    service: &Service,
    viewer: &Viewer,
    step: TestStepId,
) -> HttpResult<(RunId, EnvironmentRecord)> {
    let found = triage::record_of(&mut *service.database.read().await?, step).await?;
    viewer.run(found.as_ref().map(|(run, _)| *run)).await?;
    found.ok_or_else(|| HttpError::not_found("there is no such test step"))
}

pub fn summary(run: &Run, repository: &Repository) -> RunSummary {
    let about = run.about.clone();
    RunSummary {
        id: run.id,
        repository: repository.name.clone(),
        excused: run.excused,
        unapproved: about.unapproved.0.clone(),
        link: repository.web_url.as_ref().map(|url| match about.pull {
            Some(pull) => format!("{url}/pull/{pull}"),
            None => format!("{url}/commit/{}", about.head_sha),
        }),
        event: about.event,
        pull: about.pull,
        branch: about.branch,
        title: about.title,
        author: about.author,
        head: about.head_sha,
        base: about.base_sha,
        commit: about.commit_sha,
        conclusion: run.conclusion,
        created_at: run.created_at.into(),
        ended_at: run.ended_at.map(Into::into),
    }
}

fn job_detail(job: &Job, tests: Vec<TestStep>, publications: Vec<Published>, attempts: Vec<Attempt>) -> JobDetail {
    let mut features = Features::default();
    tests.iter().filter_map(|step| step.features.as_ref()).for_each(|probed| features.merge(probed));
    let job = job.clone();
    JobDetail {
        number: job.id,
        id: job.key,
        name: job.name,
        workflow: job.workflow,
        groups: job.terms.turns.iter().map(|turn| turn.group.clone()).collect(),
        labels: job.terms.0.labels,
        state: job.state,
        conclusion: job.conclusion,
        message: job.message,
        outputs: job.outputs.0,
        features,
        tests,
        publications,
        attempts,
    }
}

fn attempt(row: queue::Attempt) -> Attempt {
    Attempt {
        id: row.id,
        number: row.number,
        pool: row.pool,
        worker: row.worker,
        state: row.state,
        message: row.message,
        started_at: row.started_at.into(),
        ended_at: row.ended_at.map(Into::into),
        log_bytes: row.log_bytes,
        steps: row.steps.0,
    }
}

//! One run, and its test steps.

use std::collections::HashMap;

use lockstep_protocol::{
    Attempt, EnvironmentQuery, EnvironmentRecord, FindingDetail, JobDetail, JobId, Published, ResultsQuery, RunDetail,
    RunId, RunQuery, TestStep, TestStepId,
};
use lockstep_results::{Features, TestResult};

use super::summary;
use crate::access::Viewer;
use crate::gate::Facts;
use crate::http::{Answer, HttpError, HttpResult};
use crate::queue::{self, Job};
use crate::{findings, pins, trees, triage};

impl Answer for RunQuery {
    async fn answer(self, viewer: &Viewer) -> HttpResult<RunDetail> {
        let (id, (run, repository)) = (self.id, viewer.run(Some(self.id)).await?);
        let connection = &mut *viewer.service.database.read().await?;
        let facts = Facts::load(connection, run).await?;
        let (current, replaced) =
            (queue::jobs_of(connection, id).await?, queue::replaced_jobs_of(connection, id).await?);
        let mut attempts =
            by_job(queue::attempts_in(connection, id).await?.into_iter().map(|it| (it.job_id, attempt(it))));
        let mut tests = by_job(triage::test_steps_of(connection, id).await?.into_iter().map(|step| (step.job, step)));
        let mut publications = by_job(trees::publications_of(connection, id).await?);
        let mut unmatched = queue::unmatched(connection, &viewer.service.config, &current).await?;
        let mut detail = |job: &Job| {
            let (tests, published) = (tests.remove(&job.id), publications.remove(&job.id));
            let attempts = attempts.remove(&job.id).unwrap_or_default();
            let detail = job_detail(job, &current, tests.unwrap_or_default(), published.unwrap_or_default(), attempts);
            JobDetail { message: unmatched.remove(&job.id).or(detail.message), ..detail }
        };

        let verdict = facts.verdict();
        let overrides: HashMap<_, _> =
            verdict.excused.iter().map(|(finding, decision)| (&finding.fingerprint, decision.id)).collect();
        let findings = facts.findings.iter().map(|finding| FindingDetail {
            excused_by: overrides.get(&finding.fingerprint).copied(),
            finding: finding.clone(),
        });
        Ok(RunDetail {
            headline: verdict.headline(),
            advice: verdict.advice(viewer.service.policy_of(&repository, &facts.run)),
            summary: summary(&facts.run, &repository),
            problems: facts.run.about.problems.0.clone(),
            warnings: facts.run.about.warnings.0.clone(),
            jobs: current.iter().map(&mut detail).collect(),
            replaced_jobs: replaced.iter().map(detail).collect(),
            dependencies: facts.run.about.pairing.dependencies.clone(),
            findings: findings.collect(),
            baselines: findings::baselines_of(connection, id).await?,
            pins: pins::pins_of(connection, id).await?,
            blames: triage::blames_of(connection, id).await?,
            decisions: facts.decisions.clone(),
            standing: facts.standing_decisions().map(|decision| decision.id).collect(),
            blocking_jobs: verdict.blocking_jobs.iter().map(|job| job.id).collect(),
        })
    }
}

fn by_job<T>(items: impl IntoIterator<Item = (JobId, T)>) -> HashMap<JobId, Vec<T>> {
    let mut grouped = HashMap::<_, Vec<_>>::new();
    items.into_iter().for_each(|(job, item)| grouped.entry(job).or_default().push(item));
    grouped
}

fn job_detail(
    job: &Job,
    all: &[Job],
    tests: Vec<TestStep>,
    publications: Vec<Published>,
    attempts: Vec<Attempt>,
) -> JobDetail {
    let mut features = Features::default();
    tests.iter().filter_map(|step| step.features.as_ref()).for_each(|probed| features.merge(probed));
    let needed = Vec::from_iter(all.iter().filter(|other| job.needs(other)));
    let direct = needed.iter().filter(|other| !needed.iter().any(|between| between.needs(other)));
    let (needs, is_aside, job) = (direct.map(|other| other.id).collect(), job.is_aside(), job.clone());
    JobDetail {
        number: job.id,
        id: job.key,
        name: job.name,
        workflow: job.workflow,
        url: job.terms.hosted.as_ref().and_then(|hosted| hosted.url.clone()),
        groups: job.terms.turns.iter().map(|turn| turn.group.clone()).collect(),
        labels: job.terms.0.labels,
        needs,
        is_aside,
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
        queued_at: row.queued_at.into(),
        started_at: row.started_at.into(),
        ended_at: row.ended_at.map(Into::into),
        log_bytes: row.log_bytes,
        steps: row.steps.0,
    }
}

pub async fn step_of(viewer: &Viewer, step: TestStepId) -> HttpResult<(RunId, EnvironmentRecord)> {
    let found = triage::record_of(&mut *viewer.service.database.read().await?, step).await?;
    viewer.run(found.as_ref().map(|(run, _)| *run)).await?;
    found.ok_or_else(|| HttpError::not_found("there is no such test step"))
}

impl Answer for EnvironmentQuery {
    async fn answer(self, viewer: &Viewer) -> HttpResult<EnvironmentRecord> {
        Ok(step_of(viewer, self.id).await?.1)
    }
}

impl Answer for ResultsQuery {
    async fn answer(self, viewer: &Viewer) -> HttpResult<Vec<TestResult>> {
        step_of(viewer, self.id).await?;
        let connection = &mut *viewer.service.database.read().await?;
        let mut results = match self.retried {
            true => triage::retried_in(connection, self.id).await?,
            false => triage::results_of(connection, self.id).await?,
        };
        results.retain(|result| self.name.as_ref().is_none_or(|name| result.name == *name));
        Ok(results)
    }
}

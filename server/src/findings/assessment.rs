//! What a job's report amounts to, worked out before the write that stores it.

use std::collections::BTreeSet;

use anyhow::Result;
use lockstep_protocol::{Baseline, Blame, Ending, Finding, JobId, Report, Stage, Task};

use super::lineage::Lineage;
use super::{baseline, environment, insert};
use crate::database::Write;
use crate::queue::{self, Attempt, Job};
use crate::runs::{self, LockedRun, Run};
use crate::triage::{self, Case, Lessons, NewTestStep, Step};
use crate::{Policy, Service, abi, repositories, trees};

#[derive(Default)]
pub struct Assessment {
    findings: Vec<Finding>,
    baselines: Vec<Baseline>,
    job: Option<JobId>,
    blames: Vec<Blame>,
    abi_records: Vec<abi::Record>,
    test_steps: Vec<NewTestStep>,
}

struct Assessor<'a> {
    service: &'a Service,
    policy: &'a Policy,
    run: &'a Run,
    lineage: &'a Lineage<'a>,
    job: Job,
    report: &'a Report,
    assessment: Assessment,
}

pub async fn assess(service: &Service, attempt: &Attempt, report: &Report) -> Result<Assessment> {
    let is_plain =
        report.tests.is_empty() && report.models.is_empty() && report.headers.is_empty() && !report.has_failed();
    // What a cancelled job left half done says nothing of the PR.
    if report.ending == Ending::Cancelled {
        return Ok(Assessment::default());
    }
    let assessment =
        Assessment { findings: super::dropped::suites(service, attempt, report).await?, ..Assessment::default() };
    if is_plain {
        return Ok(assessment);
    }
    let mut connection = service.database.read().await?;
    let job = queue::get_job(&mut connection, attempt.job_id).await?;
    let run = runs::get(&mut connection, job.run_id).await?;
    let repository = repositories::get(&mut connection, run.repository_id).await?;
    let policy = service.policy_of(&repository, &run);
    drop(connection);

    let (run, lineage) = (&run, &Lineage::of(service, &run));
    let mut assessor = Assessor { service, policy, run, lineage, job, report, assessment };
    if let Ending::CannotStart { toolchain, cause } = &report.ending
        && !assessor.job.is_aside()
    {
        assessor.add_of_job([environment::cannot_start(run, &assessor.job, toolchain, cause)]);
    }
    assessor.assessment.job = Some(assessor.job.id);
    if let Some(Task::Headers(task)) = &assessor.job.terms.task {
        assessor.add_judgement(abi::judge_headers(policy, run, task, report));
    }
    assessor.tests(attempt).await?;
    if !assessor.job.is_aside() {
        assessor.toolchains().await?;
    }
    let Assessor { job, mut assessment, .. } = assessor;
    if report.has_failed()
        && !job.terms.continue_on_error && !job.is_aside()
        && !run.id.is_imported()
        // Its inputs are as likely the cause as any commit.
        && run.about.event != lockstep_protocol::EventKind::WorkflowDispatch
        && policy.trusts(&run.about.git_ref, &repository.default_branch)
    {
        let blames = triage::find_blame(service, lineage, run, &job, &assessment.findings).await;
        assessment.blames = blames
            .inspect_err(|error| tracing::warn!(run = %run.id, "cannot look for the first bad commit: {error:#}"))
            .unwrap_or_default();
    }
    Ok(assessment)
}

impl Assessor<'_> {
    async fn tests(&mut self, attempt: &Attempt) -> Result<()> {
        let (report, mut builds) = (self.report, self.build_stages().await?);
        for test in &report.tests {
            let (policy, run, job) = (self.policy, self.run, &self.job);
            let step = Step::new(run.id, attempt, test, &report.steps[test.step]);
            let case = Case { policy, run, job, step: &step, report: test, builds: &builds };
            let judge = async {
                match (job.is_aside(), &job.terms.probe) {
                    // It ran on another commit's toolchain, so it says nothing of this one.
                    (_, Some(_)) => Ok(Default::default()),
                    (true, None) => Ok((Vec::new(), Lessons::of(&case, &case.signed_failures(), None))),
                    (false, None) => case.judge(self.service, self.lineage).await,
                }
            };
            let ((mut findings, lessons), mut new) =
                tokio::try_join!(judge, NewTestStep::new(self.service, run, job, &step, test))?;
            findings.extend(environment::strays(run, job, &test.linking).into_iter().filter(|_| !job.is_aside()));
            new.lessons = lessons;
            self.add_of_job(findings);
            self.assessment.test_steps.push(new);
            builds.extend(Some(step).filter(|step| step.stage == Stage::BuildOnly));
        }
        Ok(())
    }

    /// Those of the jobs that this one needs.
    async fn build_stages<'s>(&self) -> Result<Vec<Step<'s>>> {
        let mut builds = Vec::new();
        if self.report.tests.iter().all(|test| test.stage != Stage::RunOnly) {
            return Ok(builds);
        }
        let connection = &mut *self.service.database.read().await?;
        let jobs = queue::jobs_of(connection, self.run.id).await?;
        for step in triage::test_steps_of(connection, self.run.id).await? {
            if step.stage == Stage::BuildOnly && jobs.iter().any(|other| other.id == step.job && self.job.needs(other))
            {
                builds.push(triage::load_step(connection, step.id).await?);
            }
        }
        Ok(builds)
    }

    /// Compares the run's own toolchains that the job published or tested with their baselines.
    async fn toolchains(&mut self) -> Result<()> {
        let report = self.report;
        let earlier = trees::publications_of(&mut *self.service.database.read().await?, self.run.id).await?;
        let publications = earlier.iter().map(|(_, published)| &published.publication).chain(&report.publications);
        let own: BTreeSet<_> = publications.map(|publication| (&publication.name, &publication.tree)).collect();
        let tests_with = |name: &String| {
            let has_it = |test: &&lockstep_protocol::TestReport| {
                let installed =
                    report.steps[test.step].environment.iter().flat_map(|environment| &environment.toolchains);
                installed.into_iter().any(|toolchain| toolchain.0 == name && own.contains(&toolchain))
            };
            report.tests.iter().filter(has_it).collect::<Vec<_>>()
        };
        for name in own.iter().map(|(name, _)| *name).collect::<BTreeSet<_>>() {
            let (model, tests) = (report.models.get(name), tests_with(name));
            if model.is_none() && tests.is_empty() {
                continue;
            }
            // A baseline that can't be looked up is none, which never passes a library unchecked.
            let found = baseline::find(self.service, self.lineage, self.run, &self.job, name).await;
            let found = found
                .inspect_err(|error| tracing::warn!(run = %self.run.id, "cannot look for a baseline: {error:#}"))
                .unwrap_or_default();
            if let Some(model) = model {
                let release = match &self.run.about.release.0 {
                    Some(release) => {
                        baseline::at(
                            &mut *self.service.database.read().await?,
                            self.run,
                            &self.job,
                            name,
                            &release.commit,
                        )
                        .await?
                    }
                    None => None,
                };
                let release = release.as_ref().map(|(_, _, model)| &model.0);
                self.add_judgement(abi::judge_libraries(
                    self.policy,
                    self.run,
                    name,
                    &model.watched,
                    found.as_ref(),
                    release,
                ));
            }
            let mut findings = Vec::new();
            if let Some(found) = found {
                findings.extend(
                    tests.iter().flat_map(|test| environment::stand_ins(&self.job, name, &test.linking, &found)),
                );
                self.assessment.baselines.push(found.choice);
            }
            // What was pushed is merged already: there is nothing left to decide.
            let is_pull = !self.run.about.event.is_of_branch();
            let of_job =
                |finding: Finding| Finding { job: Some(self.job.id), blocking: finding.blocking && is_pull, ..finding };
            self.assessment.findings.extend(findings.into_iter().map(of_job));
        }
        Ok(())
    }

    fn add_judgement(&mut self, judgement: abi::Judgement) {
        let job = Some(self.job.id);
        self.assessment.findings.extend(judgement.findings.into_iter().map(|finding| Finding { job, ..finding }));
        self.assessment.abi_records.extend(judgement.records);
    }

    /// What a job that may fail finds about its own tests is only a note.
    fn add_of_job(&mut self, findings: impl IntoIterator<Item = Finding>) {
        let counts =
            |finding: Finding| Finding { blocking: finding.blocking && !self.job.terms.continue_on_error, ..finding };
        self.assessment.findings.extend(findings.into_iter().map(counts));
    }
}

impl Assessment {
    pub async fn store(self, write: &mut Write, run: &LockedRun) -> Result<()> {
        for step in self.test_steps {
            step.insert(write, run).await?;
        }
        for baseline in &self.baselines {
            baseline::record(write, run, baseline).await?;
        }
        for blame in &self.blames {
            triage::store_blame(write, run, blame).await?;
        }
        abi::store_records(write, run, self.job, &self.abi_records).await?;
        insert(write, run, &self.findings).await
    }
}

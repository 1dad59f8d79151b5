//! Makes a report of a job that has ended on GitHub, and has it judged as a worker's would be.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Result, ensure};
use lockstep_protocol::{
    Ending, Facts, JobConclusion, JobState, Linking, Record, Report, Stage, StepOutcome, StepReport, TestReport,
};
use lockstep_results::StepResults;

use super::Reader;
use super::log::Marks;
use super::standing::Standing;
use crate::database::Millis;
use crate::findings::{self, Assessment};
use crate::github::{TooLarge, WorkflowJob, WorkflowStep};
use crate::policy::TestJob;
use crate::queue::{self, Attempt, Job};
use crate::runs::{self, Run};
use crate::{pools, trees, triage};

/// GitHub may have a job's log only some time after its end.
const LOG_LAG: Duration = Duration::from_mins(3);
const NO_RECORD: &str = "It has ended, but the record of its `lockstep test` has reached neither the server nor an \
                         artifact. Run the job again on GitHub.";

/// What a job that has run amounts to.
#[derive(Default)]
struct Reading {
    report: Report,
    is_explained: bool,
    /// Why it fails, whatever GitHub says.
    fault: Option<String>,
}

impl Reader<'_> {
    /// Says whether the job could be ended.
    pub async fn finish(&self, run: &Run, mut job: Job, it: &Standing, conclusion: JobConclusion) -> Result<bool> {
        let service = self.service;
        let (mut reading, mut assessment, mut attempt) = (Reading::default(), Assessment::default(), None);
        if it.has_run() {
            let attempt = attempt.insert(self.attempt(run, &mut job, &it.job).await?);
            let Some(read) = self.read(run, &mut job, it, attempt).await? else {
                let mut write = service.database.write().await?;
                let run = runs::lock(&mut write, run.id).await?;
                let mut job = queue::get_job(&mut write, job.id).await?;
                if job.conclusion.is_none() {
                    job.wait(&mut write, &run, JobState::Queued, Some(NO_RECORD.to_owned())).await?;
                    queue::advance(&mut write, &service.config, &run).await?;
                }
                return write.commit().await.map(|()| false);
            };
            reading = read;
            if let Some(base) = run.about.base_sha.as_ref().filter(|_| run.id.is_imported()) {
                // If it can't be had, the tests are judged without a baseline.
                drop(service.mirror_with(self.repository, &run.about.branch, &[base]).await);
            }
            assessment = findings::assess(service, attempt, &reading.report).await?;
        }
        let Reading { report, is_explained, fault } = reading;
        let failed_step = it.job.steps.iter().find(|step| outcome(step) == StepOutcome::Failure);
        let (conclusion, why) = match (conclusion, failed_step) {
            _ if fault.is_some() => (JobConclusion::Failure, fault),
            (JobConclusion::Success | JobConclusion::Skipped, _) => (conclusion, None),
            (JobConclusion::Blocked, _) => {
                (conclusion, Some("GitHub skipped it after another job had failed.".to_owned()))
            }
            (_, Some(step)) => {
                (conclusion, Some(format!("The step \"{}\" failed on GitHub. It can be run again there.", step.name)))
            }
            (_, None) => {
                (conclusion, Some(format!("On GitHub it has ended as {conclusion}. It can be run again there.")))
            }
        };
        let mut write = service.database.write().await?;
        let run = runs::lock(&mut write, run.id).await?;
        // It may have been waived meanwhile.
        if queue::get_job(&mut write, job.id).await?.conclusion.is_none() {
            trees::publish(&mut write, &job, &report).await?;
            assessment.store(&mut write, &run).await?;
            job.conclude(&mut write, &run, conclusion, why, is_explained).await?;
            queue::advance(&mut write, &service.config, &run).await?;
            if let Some(attempt) = &attempt {
                queue::store_steps(&mut write, attempt.id, &report.steps).await?;
                pools::note_report(&mut write, &run, &job, attempt, &report).await?;
            }
        }
        write.commit().await.map(|()| true)
    }

    /// GitHub does not say which jobs one needs. It is taken to need those that had built something before it began.
    async fn attempt(&self, run: &Run, job: &mut Job, theirs: &WorkflowJob) -> Result<Attempt> {
        let mut write = self.service.database.write().await?;
        let builds =
            triage::test_steps_of(&mut write, run.id).await?.into_iter().filter(|step| step.stage == Stage::BuildOnly);
        let publishers = trees::publications_of(&mut write, run.id).await?.into_iter().map(|(job, _)| job);
        let builders: HashSet<_> = builds.map(|step| step.job).chain(publishers).collect();
        let mut earlier = queue::attempts_in(&mut write, run.id).await?;
        earlier.retain(|it| {
            builders.contains(&it.job_id) && it.ended_at.is_some_and(|end| end <= theirs.started_at.into())
        });
        let jobs = queue::jobs_of(&mut write, run.id).await?.into_iter();
        let needed =
            jobs.filter(|other| other.workflow == job.workflow && earlier.iter().any(|it| it.job_id == other.id));
        job.terms.0.ancestors = needed.map(|other| other.key).collect();
        job.store_terms(&mut write).await?;
        // Each of GitHub's own runners is new, and has a new name.
        let worker = theirs.runner_name.as_deref().filter(|name| !name.starts_with("GitHub Actions"));
        let (start, end) = (theirs.started_at, theirs.completed_at.unwrap_or(theirs.started_at).max(theirs.started_at));
        let attempt = job.past_attempt(&mut write, worker, [theirs.created_at.min(start), start, end]).await?;
        write.commit().await.map(|()| attempt)
    }

    /// There is nothing while a record is missing.
    async fn read(&self, run: &Run, job: &mut Job, it: &Standing, attempt: &Attempt) -> Result<Option<Reading>> {
        let (config, theirs) = (&self.service.config, &it.job);
        let ending = if it.conclusion == Some(JobConclusion::Cancelled) { Ending::Cancelled } else { Ending::Finished };
        let has_passed = it.conclusion == Some(JobConclusion::Success);
        let steps = theirs.steps.iter().map(|step| StepReport { tolerated: has_passed, ..describe(step) }).collect();
        let mut reading = Reading { report: Report { ending, steps, ..Report::default() }, ..Reading::default() };
        let log = match self.site.job_log(theirs.id, &config.data, config.limits.log_size).await {
            Err(error) if error.is::<TooLarge>() => {
                return Ok(Some(Reading {
                    fault: Some(format!("Its log can't be read: {error}, `limits.log_size`.")),
                    ..reading
                }));
            }
            log => log?,
        };
        let Some(log) = log else {
            let is_late = attempt.ended_at.is_some_and(|end| end.plus(LOG_LAG) < Millis::now());
            ensure!(is_late || !has_passed, "GitHub has no log of {:?} yet", theirs.name);
            return Ok(Some(reading));
        };
        let (log, marks) = self.store_log(attempt.id, log).await?;
        let records = match self.records(theirs, &marks).await? {
            Some(records) => records,
            // A job that has failed needs no record to block, and one of the past will get none.
            None if !has_passed || run.id.is_imported() => Vec::new(),
            None => return Ok(None),
        };
        reading.is_explained =
            it.conclusion == Some(JobConclusion::Failure) && tests_explain(&theirs.steps, &marks, &records);
        records.into_iter().for_each(|record| add_record(&mut reading.report, record));
        if reading.report.tests.is_empty() && reading.report.ending == Ending::Finished {
            let actions = &self.service.policy_of(self.repository, run).actions;
            let declared = actions
                .tests
                .iter()
                .find(|rule| rule.job.matches(&it.name) || crate::policy::names_job(rule.job.as_str(), &it.name));
            let results = self.printed_results(theirs, log, &marks, actions).await?;
            // What is only gleaned from a log must not overrule GitHub.
            if results.is_some() && declared.is_none() && has_passed {
                let mut write = self.service.database.write().await?;
                job.terms.0.continue_on_error = true;
                job.store_terms(&mut write).await?;
                write.commit().await?;
            }
            add_printed(&mut reading.report, &job.name, declared, results, has_passed);
        }
        Ok(Some(reading))
    }
}

fn outcome(step: &WorkflowStep) -> StepOutcome {
    step.conclusion.as_deref().map_or(StepOutcome::Cancelled, |word| word.parse().unwrap_or(StepOutcome::Failure))
}

fn plain_step(name: String, outcome: StepOutcome) -> StepReport {
    StepReport { outcome, error: None, ..StepReport::failed(name, String::new()) }
}

fn describe(step: &WorkflowStep) -> StepReport {
    let seconds =
        step.started_at.zip(step.completed_at).map_or(0.0, |(start, end)| end.duration_since(start).as_secs_f64());
    StepReport { seconds, ..plain_step(step.name.clone(), outcome(step)) }
}

/// Nothing says which of GitHub's steps it was part of, so it gets one of its own.
fn add_tests(report: &mut Report, tests: TestReport, environment: Option<lockstep_protocol::StepEnvironment>) {
    let outcome = if tests.results.is_green() { StepOutcome::Success } else { StepOutcome::Failure };
    let step = plain_step(format!("Results of {} ({})", tests.suite, tests.stage), outcome);
    report.tests.push(TestReport { step: report.steps.len(), ..tests });
    report.steps.push(StepReport { environment, tolerated: true, ..step });
}

fn add_record(report: &mut Report, record: Record) {
    match record.facts {
        Facts::Tests { report: tests, environment, .. } => add_tests(report, *tests, Some(environment)),
        Facts::Toolchain { publication, model } => {
            report.models.insert(publication.name.clone(), model);
            report.publications.push(publication);
        }
    }
}

fn add_printed(
    report: &mut Report,
    job: &str,
    declared: Option<&TestJob>,
    results: Option<StepResults>,
    has_passed: bool,
) {
    let silence = "the policy's `actions.tests` names this job, and neither its log nor a report has any".to_owned();
    let missing = || StepResults { incomplete: Some(silence), ..StepResults::default() };
    let Some(results) = results.or_else(|| (declared.is_some() && has_passed).then(missing)) else { return };
    let (suite, stage) = declared.map_or((job, None), |rule| (&rule.suite, rule.stage));
    let (shard, command, exit, retried, linking): (_, _, _, _, Linking) = Default::default();
    let (suite, stage) = (suite.to_owned(), stage.unwrap_or(Stage::Full));
    add_tests(report, TestReport { step: 0, suite, stage, shard, command, exit, results, retried, linking }, None);
}

/// Whether test findings account for every failed step, and no step may have been left out because of them.
fn tests_explain(steps: &[WorkflowStep], marks: &Marks, records: &[Record]) -> bool {
    let is_red = |record: &&Record| matches!(&record.facts, Facts::Tests { report, has_failed: true, .. } if !report.results.is_green());
    let ending = Vec::from_iter(marks.records.iter().filter(|(_, named)| named.has_failed_step).map(|(id, _)| id));
    let after = Vec::from_iter(steps.iter().skip_while(|step| outcome(step) != StepOutcome::Failure));
    let failures = after.iter().filter(|step| outcome(step) == StepOutcome::Failure).count();
    marks.other_failures == 0
        && failures > 0
        && failures == ending.len()
        && ending.iter().all(|id| records.iter().filter(is_red).any(|record| record.id == **id))
        && after.iter().all(|step| outcome(step) != StepOutcome::Skipped || step.name.starts_with("Post "))
}

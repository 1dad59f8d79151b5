//! `lockstep/test`: runs a command, and reports its tests, the features that they probed, and where they ran.

mod ending;
mod rig;
mod round;

use anyhow::Context;
use lockstep_protocol::{Linking, Shard, ShardPlan, ShardQuery, Stage, Task, TestReport};
use lockstep_results::{Code, StepResults, TestResult};

use super::{Inputs, fail};
use crate::job::{Job, Script, StepResult};
use crate::probe::Question;
pub use rig::{Printed, Rig};
pub use round::Choice;
use round::{GO_ON, Round};

const MAX_SUITE_BYTES: usize = 200;
const MAX_RETRIES: u32 = 10;

/// What the step's inputs ask for, besides its command.
pub struct Request {
    pub suite: String,
    pub stage: Stage,
    pub shard: Option<Shard>,
    pub retries: u32,
}

impl Request {
    pub fn read(inputs: &Inputs) -> StepResult<Self> {
        let suite = inputs.required("suite")?.to_owned();
        if suite.len() > MAX_SUITE_BYTES {
            return fail(format!("`suite` is longer than {MAX_SUITE_BYTES} bytes"));
        }
        let stage = inputs.parsed("stage", "full, build-only or run-only")?.unwrap_or(Stage::Full);
        let shard = inputs.parsed("shard", "its number and their count, as in 2/4")?;
        let retries = inputs.parsed("retries", "a number")?.unwrap_or(0);
        if retries > MAX_RETRIES {
            return fail(format!("`retries` is {retries}, and the limit is {MAX_RETRIES}"));
        }
        Ok(Self { suite, stage, shard, retries })
    }
}

pub async fn run(job: &mut Job<'_>, inputs: &Inputs) -> StepResult {
    let Request { suite, stage, mut shard, retries } = Request::read(inputs)?;
    let toolchains = job.environment.toolchains.clone().into_iter().rev().collect();
    let variables = job.environment.for_step(&job.step.variables);
    let linking: Linking = job.ask(&Question::Linking { toolchains, variables }).await?;
    let linking = Linking { image: job.image.clone().unwrap_or(linking.image), ..linking };

    let (mut retried, mut exit) = (Vec::new(), None);
    let (results, verdict) = if let Some(Task::Repeat { test, times, .. }) = job.assignment.task.clone() {
        shard = None;
        repeat(job, inputs, &test, times).await?
    } else {
        let choice = match shard {
            // Dividing by durations takes that option for itself.
            Some(shard) if inputs.required("run")?.contains("--filter-out") => Choice::Shard(shard, ShardPlan::Even),
            Some(shard) => Choice::Shard(shard, plan(job, &suite, stage, shard).await?),
            None => Choice::All,
        };
        let round;
        (round, retried) = run_with_retries(job, inputs, &choice, retries).await?;
        let verdict = round.verdict();
        exit = round.exit;
        (round.results, verdict)
    };

    job.log.say(&format!("Results of {suite} ({stage}): {}", results.describe_counts()));
    let (step, command) = (job.report.steps.len(), inputs.required("run")?.to_owned());
    job.report.tests.push(TestReport { step, suite, stage, shard, command, exit, results, retried, linking });
    verdict
}

/// For a dry run.
pub async fn rehearse(job: &mut Job<'_>, inputs: &Inputs) -> StepResult {
    let shard = inputs.get("shard").and_then(|shard| shard.parse().ok());
    let (added, _) = round::instruct(
        job,
        &shard.map_or(Choice::All, |it| Choice::Shard(it, ShardPlan::Even)),
        inputs.get("results").is_none(),
    )?;
    job.step.variables.extend(added);
    job.run_script(&Script {
        text: inputs.required("run")?.to_owned(),
        shell: Some("bash".to_owned()),
        directory: None,
    })
    .await
}

async fn plan(job: &Job<'_>, suite: &str, stage: Stage, shard: Shard) -> StepResult<ShardPlan> {
    let query = ShardQuery { suite: suite.to_owned(), stage, shard };
    Ok(job.lease.plan_shard(&query).await.context("cannot learn which tests are this shard's")?)
}

/// Also returns the failures that a later try replaced.
pub async fn run_with_retries(
    rig: &mut impl Rig,
    inputs: &Inputs,
    choice: &Choice,
    retries: u32,
) -> StepResult<(Round, Vec<TestResult>)> {
    let (mut round, mut retried) = (Round::run(rig, inputs, choice).await?, Vec::new());
    for _ in 0..retries {
        retry(rig, inputs, &mut round, &mut retried).await?;
    }
    Ok((round, retried))
}

/// Runs the failed tests again, and nothing else. Each result that it replaces goes to `retried`.
async fn retry(rig: &mut impl Rig, inputs: &Inputs, round: &mut Round, retried: &mut Vec<TestResult>) -> StepResult {
    let mut failed: Vec<_> = round.results.failures().map(|test| test.name.clone()).collect();
    failed.dedup();
    // Repeating some of a run that is not whole would prove nothing.
    if failed.is_empty() || round.results.incomplete.is_some() {
        return Ok(());
    }
    rig.say(&format!("Trying the tests that failed again: {}", failed.len()));
    let again = Round::run(rig, inputs, &Choice::Only(failed)).await?;
    if let Some(cause) = again.results.incomplete {
        rig.say(&format!("That try does not count: {cause}"));
        return Ok(());
    }
    if again.parts > round.parts {
        round.results.incomplete =
            Some(format!("a retry came to tests that the first try had stopped short of; {GO_ON}"));
        return Ok(());
    }
    let tests = &mut round.results.tests;
    for new in again.results.tests.iter().filter(|test| test.code.was_executed()).cloned() {
        let start = tests.partition_point(|old| old.name < new.name);
        let namesakes = tests[start..].iter_mut().take_while(|old| old.name == new.name);
        match namesakes.into_iter().find(|old| old.code.is_failure()) {
            Some(old) => {
                let code = if new.code.is_failure() { new.code } else { Code::FlakyPass };
                retried.push(std::mem::replace(old, TestResult { code, ..new }));
            }
            // A command that can't be narrowed runs everything again, and may break something else.
            None if new.code.is_failure() => tests.insert(start, new),
            None => {}
        }
    }
    round.exit = again.exit;
    Ok(())
}

/// Its failures are the answer that was asked for, so they don't fail the step.
async fn repeat(job: &mut Job<'_>, inputs: &Inputs, test: &str, times: u32) -> StepResult<(StepResults, StepResult)> {
    let mut all = StepResults::default();
    for _ in 0..times {
        let mut results = Round::run(job, inputs, &Choice::Only(vec![test.to_owned()])).await?.results;
        results.tests.retain(|result| result.name == test);
        all = StepResults { tests: [&all.tests[..], &results.tests].concat().into(), ..results };
        if let Some(cause) = all.incomplete.clone() {
            return Ok((all, fail(cause)));
        }
    }
    Ok((all, Ok(())))
}

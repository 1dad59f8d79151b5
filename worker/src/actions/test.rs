//! `lockstep/test`: runs a command, and reports the tests and the features of each lit call in it.

use std::io::{BufReader, Read};
use std::path::PathBuf;

use anyhow::Context;
use lockstep_protocol::{Stage, TestReport};
use lockstep_results::{StepResults, read_report, scan_lit_output};

use super::selection::Selection;
use super::{Inputs, fail};
use crate::job::{Job, Script, StepError, StepResult};
use crate::probe::Question;

/// Each is open while the results are read.
const MAX_REPORTS: usize = 512;

pub async fn run(job: &mut Job<'_>, inputs: &Inputs) -> StepResult {
    let suite = inputs.required("suite")?.to_owned();
    let stage = inputs.parsed("stage", "full, build-only or run-only")?.unwrap_or(Stage::Full);
    // With pipefail, so that `lit | tee` can't hide a failure.
    let script = Script { text: inputs.required("run")?.to_owned(), shell: Some("bash".to_owned()), directory: None };
    let own_reports = match inputs.get("results") {
        None => Some(ask_for_reports(job)?),
        Some(_) => None,
    };

    let toolchains = job.environment.toolchains.clone().into_iter().rev().collect();
    let variables = job.environment.for_step(&job.step.variables);
    let linking = job.ask(&Question::Linking { toolchains, variables }).await?;

    let start = job.log.mark();
    let exit = job.run_script(&script).await;
    if matches!(exit, Err(StepError::Fault(_))) {
        return exit;
    }
    let output: Box<dyn Read + Send> = match inputs.get("log").map(|log| job.space.resolve(log)) {
        Some(path) => Box::new(job.space.open_file(&path).map_err(|error| StepError::of_file("read", &path, error))?),
        None => Box::new(job.log.between(start, job.log.mark()).context("cannot read the job's log")?),
    };
    let reports = Selection::new(&job.space, own_reports.as_deref().into_iter().chain(inputs.lines("results")), true)?;
    let mut results = read_results(job, output, reports.files(&job.space)?).await?;
    for pattern in inputs.lines("results").filter(|line| !line.starts_with('!')) {
        if Selection::new(&job.space, [pattern].into_iter(), true)?.files(&job.space)?.is_empty() {
            results.incomplete.get_or_insert_with(|| format!("no report matches {pattern:?} of `results`"));
        }
    }
    if let (Some(cause), Err(failure)) = (&mut results.incomplete, &exit) {
        *cause += &format!(" (the command ended with {failure})");
    }

    let counts: Vec<_> = results.counts().iter().map(|(code, number)| format!("{number} {code}")).collect();
    job.log.say(&format!(
        "Results of {suite} ({stage}): {}",
        if counts.is_empty() { "none".to_owned() } else { counts.join(", ") }
    ));
    let verdict = match (&results.incomplete, results.failures().count()) {
        (_, failures @ 1..) => fail(format!("{failures} of {} tests failed", results.counts().values().sum::<u64>())),
        (Some(cause), 0) => fail(format!("its results are not whole: {cause}")),
        (None, 0) => exit,
    };
    job.report.tests.push(TestReport { step: job.report.steps.len(), suite, stage, results, linking });
    verdict
}

/// Has each lit call write a report of its own, and returns their directory.
fn ask_for_reports(job: &mut Job<'_>) -> StepResult<String> {
    let directory = job.step_file("reports");
    job.space.create_directory(&directory).map_err(|error| StepError::of_file("create", &directory, error))?;
    let directory = directory.display().to_string();
    let report = format!("{directory}/lit.json");
    let report = shlex::try_quote(&report).context("the job's directory has a NUL in its path")?;
    let given = job.environment.for_step(&job.step.variables).remove("LIT_OPTS").unwrap_or_default();
    let options = format!("{given} --output={report} --use-unique-output-file-name");
    job.step.variables.insert("LIT_OPTS".to_owned(), options.trim_start().to_owned());
    Ok(directory)
}

async fn read_results(job: &Job<'_>, output: Box<dyn Read + Send>, paths: Vec<PathBuf>) -> StepResult<StepResults> {
    if paths.len() > MAX_REPORTS {
        return fail(format!("it left {} reports, and the limit is {MAX_REPORTS}; split the step", paths.len()));
    }
    let mut files = Vec::new();
    for path in paths {
        let file = job.space.open_file(&path).map_err(|error| StepError::of_file("read", &path, error))?;
        files.push((path.strip_prefix(&job.space.workspace).unwrap_or(&path).display().to_string(), file));
    }
    let read = tokio::task::spawn_blocking(move || {
        let output = scan_lit_output(BufReader::with_capacity(256 << 10, output))?;
        let reports = files.into_iter().map(|(name, file)| (name, read_report(BufReader::new(file))));
        std::io::Result::Ok(StepResults::assemble(output, reports.collect()))
    });
    read.await.context("reading the results crashed")?.or_else(|error| fail(format!("cannot read its output: {error}")))
}

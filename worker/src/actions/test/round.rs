//! One run of a test step's command, and the reading of what it left.

use std::collections::HashSet;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use anyhow::Context;
use cap_std::fs::MetadataExt;
use lockstep_protocol::{Shard, ShardPlan};
use lockstep_results::{StepResults, gtest_filter, name_pattern, read_report, scan_lit_output};

use super::{Printed, Rig, ending};
use crate::actions::selection::Selection;
use crate::actions::{Inputs, fail};
use crate::job::{StepError, StepResult, Variables};

/// Each is open while the results are read.
const MAX_REPORTS: usize = 512;
const BUFFER_BYTES: usize = 256 << 10;

pub const GO_ON: &str = "put `|| true` after each call that runs tests, since their failures are read from the results";

/// A file as it was last written.
type Version = (u64, i64, i64);

/// Which tests the command is to run.
pub enum Choice {
    All,
    Shard(Shard, ShardPlan),
    Only(Vec<String>),
}

pub struct Round {
    pub results: StepResults,
    /// Why the command failed, if it did.
    pub exit: Option<String>,
    /// How many reports or lit calls it came to.
    pub parts: usize,
}

impl Round {
    pub async fn run<R: Rig>(rig: &mut R, inputs: &Inputs, choice: &Choice) -> StepResult<Self> {
        rig.begin_round();
        let (added, own_reports) = instruct(rig, choice, inputs.get("results").is_none())?;
        let log = inputs.get("log").map(|log| rig.space().resolve(log));
        let matching = |rig: &R, patterns: &[&str]| {
            Selection::new(rig.space(), patterns.iter().copied(), true)?.files(rig.space())
        };
        let patterns: Vec<_> = own_reports.as_deref().into_iter().chain(inputs.lines("results")).collect();
        // What was there before says nothing of this command.
        let stale: HashSet<_> =
            matching(rig, &patterns)?.iter().chain(&log).filter_map(|path| version(rig, path)).collect();
        let is_fresh = |rig: &R, path: &Path| version(rig, path).is_none_or(|version| !stale.contains(&version));
        let next = rig.file("next-command");
        let text =
            ending::watched(inputs.required("run")?, &next).or_else(|_| fail("`run` has a NUL in it".to_owned()))?;
        let Printed { exit, output, before } = rig.run(text, added).await?;
        let output: Box<dyn Read + Send> = match log {
            Some(path) if !is_fresh(rig, &path) => {
                return fail(format!("the command did not write {}, which `log` names", path.display()));
            }
            Some(path) => {
                Box::new(rig.space().open_file(&path).map_err(|error| StepError::of_file("read", &path, error))?)
            }
            None => output,
        };
        let files = open(rig, matching(rig, &patterns)?.into_iter().filter(|path| is_fresh(rig, path)).collect())?;
        let (known, is_narrowed) = (rig.devices().clone(), !matches!(choice, Choice::All));
        let read = tokio::task::spawn_blocking(move || {
            let earlier = scan_lit_output(BufReader::with_capacity(BUFFER_BYTES, before))
                .map(|log| log.devices)
                .unwrap_or_default();
            let mut output = scan_lit_output(BufReader::with_capacity(BUFFER_BYTES, output))?;
            let listed = [std::mem::take(&mut output.devices), earlier, known]
                .into_iter()
                .find(|list| !list.is_empty())
                .unwrap_or_default();
            (output.devices, output.may_run_nothing) = (listed.clone(), is_narrowed);
            let parts = files.len().max(output.calls()) + output.empty_selections;
            let is_empty = is_narrowed && output.empty_selections > 0;
            let reports =
                files.into_iter().map(|(name, file)| (name, read_report(BufReader::with_capacity(BUFFER_BYTES, file))));
            std::io::Result::Ok((StepResults::assemble(output, reports.collect()), listed, parts, is_empty))
        });
        let (mut results, listed, parts, is_empty) = read
            .await
            .context("reading the results crashed")?
            .or_else(|error| fail(format!("cannot read its output: {error}")))?;
        *rig.devices() = listed;

        // A lit call that selects nothing writes no report.
        for pattern in inputs.lines("results").filter(|line| !line.starts_with('!') && !is_empty) {
            if !matching(rig, &[pattern])?.iter().any(|path| is_fresh(rig, path)) {
                results.incomplete = Some(format!("the command wrote no report that matches {pattern:?} of `results`"));
            }
        }
        let written = rig.space().read_text(&next).unwrap_or_default();
        if let Some(command) = ending::unreached(&written).filter(|_| results.failures().next().is_some()) {
            results.incomplete.get_or_insert_with(|| format!("the script stopped before `{command}`; {GO_ON}"));
        }
        if let Some((cause, exit)) = results.incomplete.as_mut().zip(exit.as_ref()) {
            *cause += &format!(" (the command ended with {exit})");
        }
        Ok(Self { results, exit, parts })
    }

    pub fn verdict(&self) -> StepResult {
        match (self.results.failures().count(), &self.results.incomplete, &self.exit) {
            (failures @ 1.., ..) => {
                fail(format!("{failures} of {} tests failed", self.results.counts().values().sum::<u64>()))
            }
            (_, Some(cause), _) => fail(format!("its results are not whole: {cause}")),
            (_, _, Some(exit)) => fail(exit.clone()),
            (_, None, None) => Ok(()),
        }
    }
}

/// The variables that tell each lit in the command which tests to run and, if `wants_reports`, to write a report of
/// its own into the directory that is returned. A step that names its own reports may be running googletest, so that is
/// told too.
pub fn instruct(rig: &impl Rig, choice: &Choice, wants_reports: bool) -> StepResult<(Variables, Option<String>)> {
    let (given, mut added) = (rig.variables(), Variables::new());
    let pattern = |names: &[String]| name_pattern(names.iter().map(String::as_str));
    // The command's own --filter still applies to a shard, and what the environment filters out stays out.
    let left_out =
        given.get("LIT_FILTER_OUT").filter(|own| !own.is_empty()).map(|own| format!("|{own}")).unwrap_or_default();
    let (selecting, gtest) = match choice {
        Choice::All => (Vec::new(), Vec::new()),
        Choice::Only(names) => (
            vec![format!("--filter={}", pattern(names))],
            vec![("GTEST_FILTER", gtest_filter(names.iter().map(String::as_str)))],
        ),
        Choice::Shard(Shard { number, count }, plan) => {
            let options = match plan {
                // lit's usual order depends on times that each worker has recorded for itself.
                ShardPlan::Even => {
                    vec![format!("--num-shards={count}"), format!("--run-shard={number}"), "--order=lexical".to_owned()]
                }
                ShardPlan::Only(names) => vec![format!("--filter-out=^(?!{}){left_out}", pattern(names))],
                ShardPlan::AllBut(names) => vec![format!("--filter-out={}{left_out}", pattern(names))],
            };
            let gtest =
                vec![("GTEST_TOTAL_SHARDS", count.to_string()), ("GTEST_SHARD_INDEX", (number - 1).to_string())];
            (options, gtest)
        }
    };

    let mut options = Vec::new();
    if !selecting.is_empty() {
        options.push("--allow-empty-runs".to_owned());
        // In a file, since thousands of names don't fit into a variable.
        let file = rig.file("lit-options");
        rig.space()
            .create_file(&file, &selecting.join("\n"))
            .map_err(|error| StepError::of_file("create", &file, error))?;
        options.push(format!("@{}", file.display()));
    }
    let directory = wants_reports.then(|| rig.file("reports"));
    if let Some(directory) = &directory {
        rig.space().create_directory(directory).map_err(|error| StepError::of_file("create", directory, error))?;
        options
            .extend([format!("--output={}/lit.json", directory.display()), "--use-unique-output-file-name".to_owned()]);
    } else {
        added.extend(gtest.into_iter().map(|(name, value)| (name.to_owned(), value)));
    }
    if !options.is_empty() {
        let ours =
            shlex::try_join(options.iter().map(String::as_str)).context("the job's directory has a NUL in its path")?;
        let all = format!("{} {ours}", given.get("LIT_OPTS").map_or("", String::as_str));
        added.insert("LIT_OPTS".to_owned(), all.trim_start().to_owned());
    }
    Ok((added, directory.map(|directory| directory.display().to_string())))
}

fn version(rig: &impl Rig, path: &Path) -> Option<Version> {
    let metadata = rig.space().open_file(path).ok()?.metadata().ok()?;
    Some((metadata.ino(), metadata.ctime(), metadata.ctime_nsec()))
}

fn open(rig: &impl Rig, paths: Vec<PathBuf>) -> StepResult<Vec<(String, cap_std::fs::File)>> {
    if paths.len() > MAX_REPORTS {
        return fail(format!("it left {} reports, and the limit is {MAX_REPORTS}; split the step", paths.len()));
    }
    let open = |path: &PathBuf| {
        let file = rig.space().open_file(path).map_err(|error| StepError::of_file("read", path, error))?;
        Ok((path.strip_prefix(&rig.space().workspace).unwrap_or(path).display().to_string(), file))
    };
    paths.iter().map(open).collect()
}

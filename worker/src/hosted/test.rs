//! `lockstep test`

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use lockstep_protocol::{Facts, Record, RecordId, ShardPlan, Stage, TestReport};
use lockstep_results::{Device, Features};
use tokio::net::unix::pipe;

use super::{Runner, summary};
use crate::actions::Inputs;
use crate::actions::test::{Choice, Printed, Request, Rig, run_with_retries};
use crate::job::{Space, StepResult, Variables};
use crate::probe;

const PIPE_BYTES: usize = 64 << 10;

impl Runner {
    /// Says whether the tests have passed. `lost` gives the watched features that a build stage lacks and a run stage has.
    pub async fn test(self, inputs: Variables, lost: impl Fn(&Features, &Features) -> Vec<String>) -> Result<bool> {
        let (inputs, environment) = (Inputs(inputs), self.environment());
        let Request { suite, stage, shard, retries } = Request::read(&inputs)?;
        let variables = environment.for_step(&self.variables);
        let scratch = tempfile::tempdir().context("cannot create a temporary directory; check TMPDIR")?;
        let space = Space::of_this_process(scratch.path()).context("cannot open the current directory")?;
        let mut rig = OwnProcess { space, variables: variables.clone(), round: 0, devices: Vec::new() };

        let (toolchains, seen) = (Vec::from_iter(self.state.toolchains.clone().into_iter().rev()), variables.clone());
        let linking = tokio::task::spawn_blocking(move || probe::resolve(&toolchains, &seen));
        let choice = shard.map_or(Choice::All, |shard| Choice::Shard(shard, ShardPlan::Even));
        let (ran, visit) = tokio::join!(run_with_retries(&mut rig, &inputs, &choice, retries), self.visit());
        let ((round, retried), linking) = (ran?, linking.await?);
        let verdict = round.verdict().map_err(|cause| cause.to_string());
        let (command, exit, results) = (inputs.required("run")?.to_owned(), round.exit, round.results);
        let report = TestReport { step: 0, suite, stage, shard, command, exit, results, retried, linking };

        let (environment, has_failed) = (environment.record(&variables), verdict.is_err());
        let facts = Facts::Tests { report: report.clone().into(), environment, has_failed };
        let mut record = Record { id: RecordId::random(), facts };
        let lines = record.detach_texts();
        let sent = match visit {
            // A pass may run out during a long suite.
            Ok(visit) => match visit.record(&record).await {
                Err(_) => async { anyhow::Ok(self.visit().await?.record(&record).await?) }.await,
                Ok(lost) => Ok(lost),
            },
            Err(error) => Err(error),
        };
        let is_in_job = self.variable("RUNNER_TEMP").is_some();
        let lost_features = match (sent, &report.results.features) {
            (Ok(lost), _) => lost,
            (Err(_), _) if !is_in_job => None,
            (Err(error), own) => {
                self.leave(&record, &error)?;
                self.build_stage(&report.suite)?.zip(own.as_ref()).map(|(build, own)| lost(&build, own))
            }
        };
        let findings = summary::findings(&report, lost_features, verdict.as_ref().err());
        self.append("GITHUB_STEP_SUMMARY", &summary::markdown(&findings))?;
        for line in &findings {
            eprintln!("{}{line}", if is_in_job && line.starts_with(summary::LOST) { "::warning::" } else { "" });
        }
        // Last, and on the command's own stream, so that the server can tell that nothing else has failed the step.
        if is_in_job {
            write!(io::stdout(), "{lines}")?;
        }
        Ok(verdict.is_ok())
    }

    fn leave(&self, record: &Record, cause: &anyhow::Error) -> Result<()> {
        let (id, directory) = (record.id.as_str(), self.directory("records")?);
        let file = directory.join(format!("{id}.json"));
        std::fs::write(&file, serde_json::to_vec(record)?)
            .with_context(|| format!("cannot write {}", file.display()))?;
        eprintln!("The record is left in {}, for an artifact: {cause:#}", directory.display());
        let artifact = format!("{}-{id}", lockstep_protocol::RECORD_ARTIFACTS);
        self.set("GITHUB_OUTPUT", [("record", &*file.to_string_lossy()), ("artifact", &artifact)])
    }

    /// From the records that this job has left, or downloaded. A build that was run again has several.
    fn build_stage(&self, suite: &str) -> Result<Option<Features>> {
        let features = |file: PathBuf| match serde_json::from_slice::<Record>(&std::fs::read(file).ok()?).ok()?.facts {
            Facts::Tests { report, .. } if report.stage == Stage::BuildOnly && report.suite == suite => {
                report.results.features
            }
            _ => None,
        };
        let all = std::fs::read_dir(self.directory("records")?)?.flatten().filter_map(|entry| features(entry.path()));
        Ok(all.reduce(|mut all, next| {
            all.merge(&next);
            all
        }))
    }
}

/// Runs commands as children of this process, with their output going on to its own.
struct OwnProcess {
    space: Space,
    variables: BTreeMap<String, String>,
    round: usize,
    devices: Vec<Device>,
}

impl Rig for OwnProcess {
    fn space(&self) -> &Space {
        &self.space
    }

    fn begin_round(&mut self) {
        self.round += 1;
    }

    fn file(&self, name: &str) -> PathBuf {
        self.space.control.join(format!("{}-{name}", self.round))
    }

    fn variables(&self) -> BTreeMap<String, String> {
        self.variables.clone()
    }

    fn devices(&mut self) -> &mut Vec<Device> {
        &mut self.devices
    }

    fn say(&self, line: &str) {
        eprintln!("{line}");
    }

    async fn run(&mut self, script: String, added: Variables) -> StepResult<Printed> {
        let (file, spool) = (self.file("script"), self.file("output"));
        std::fs::write(&file, script).with_context(|| format!("cannot write {}", file.display()))?;
        let mut bash = tokio::process::Command::new("bash");
        bash.args(["--noprofile", "--norc", "-eo", "pipefail"]).arg(file);
        bash.env_remove("LD_LIBRARY_PATH").envs(&self.variables).envs(added);
        let status = run_and_copy(bash, &spool).await.context("cannot run bash, or pass its output on")?;
        let exit =
            (!status.success()).then(|| status.code().map_or(status.to_string(), |code| format!("exit code {code}")));
        let output = File::open(&spool).context("cannot read its output")?;
        Ok(Printed { exit, output: Box::new(output), before: Box::new(io::empty()) })
    }
}

/// It ends with the command, even if that leaves a process behind which still has the pipe.
async fn run_and_copy(mut command: tokio::process::Command, spool: &Path) -> io::Result<std::process::ExitStatus> {
    let (reader, writer) = io::pipe()?;
    let mut child = command.stdout(writer.try_clone()?).stderr(writer).spawn()?;
    drop(command);
    let (reader, mut spool) = (pipe::Receiver::from_owned_fd(reader.into())?, File::create(spool)?);
    let (mut buffer, mut ends_line) = (vec![0; PIPE_BYTES], true);
    let mut pass_on = |bytes: &[u8]| {
        ends_line = bytes.last().map_or(ends_line, |last| *last == b'\n');
        spool.write_all(bytes).and_then(|()| io::stdout().write_all(bytes)).and_then(|()| io::stdout().flush())
    };
    let status = loop {
        tokio::select! {
            status = child.wait() => break status?,
            ready = reader.readable() => match ready.and_then(|()| reader.try_read(&mut buffer)) {
                Ok(0) => break child.wait().await?,
                Ok(length) => pass_on(&buffer[..length])?,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Err(error) => return Err(error),
            },
        }
    };
    let mut rest = vec![0; usize::try_from(rustix::io::ioctl_fionread(&reader)?).unwrap_or(0)];
    let length = rustix::io::read(&reader, &mut rest)?;
    pass_on(&rest[..length])?;
    if !ends_line {
        writeln!(io::stdout())?;
    }
    Ok(status)
}

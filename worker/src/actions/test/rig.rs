//! Where a test command runs: in a worker's job, or in a step on one of GitHub's runners.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::PathBuf;

use anyhow::Context;
use lockstep_results::Device;

use crate::job::{Job, Script, Space, StepError, StepResult, Variables};

pub struct Printed {
    /// Why the command failed, if it did.
    pub exit: Option<String>,
    pub output: Box<dyn Read + Send>,
    /// What the job had printed since the last command. An earlier step may have listed the devices.
    pub before: Box<dyn Read + Send>,
}

pub trait Rig {
    fn space(&self) -> &Space;
    fn begin_round(&mut self);
    /// A path that is this round's own.
    fn file(&self, name: &str) -> PathBuf;
    fn variables(&self) -> BTreeMap<String, String>;
    /// Those that were listed last.
    fn devices(&mut self) -> &mut Vec<Device>;
    fn say(&self, line: &str);
    /// In bash with pipefail, so that `lit | tee` can't hide a failure.
    async fn run(&mut self, script: String, added: Variables) -> StepResult<Printed>;
}

impl Rig for Job<'_> {
    fn space(&self) -> &Space {
        &self.space
    }

    fn begin_round(&mut self) {
        self.step.round += 1;
    }

    fn file(&self, name: &str) -> PathBuf {
        self.step_file(name)
    }

    fn variables(&self) -> BTreeMap<String, String> {
        self.environment.for_step(&self.step.variables)
    }

    fn devices(&mut self) -> &mut Vec<Device> {
        &mut self.devices.listed
    }

    fn say(&self, line: &str) {
        self.log.say(line);
    }

    async fn run(&mut self, text: String, added: Variables) -> StepResult<Printed> {
        let own_variables = self.step.variables.clone();
        self.step.variables.extend(added);
        let start = self.log.mark();
        let exit = match self.run_script(&Script { text, shell: Some("bash".to_owned()), directory: None }).await {
            Err(StepError::Failed(cause)) => Some(cause),
            exit => exit.map(|()| None)?,
        };
        self.step.variables = own_variables;
        let end = self.log.mark();
        let seen = std::mem::replace(&mut self.devices.seen_until, end);
        let between = |from, to| self.log.between(from, to).context("cannot read the job's log");
        Ok(Printed { exit, output: Box::new(between(start, end)?), before: Box::new(between(seen, start)?) })
    }
}

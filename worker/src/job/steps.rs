//! Runs a job's steps in order, and keeps what they leave for one another.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use lockstep_git::Mirror;
use lockstep_protocol::{Assignment, Ending, Lease, Report, StepEnvironment, StepOutcome, StepReport, Task};
use lockstep_workflow::{Action, BuiltIn, Contexts, ExpressionError, Scope, Status, Step};
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::contexts::describe_machine;
use super::environment::Environment;
use super::{Halt, Log, Script, Space};
use crate::actions;
use crate::sandbox::Sandbox;
use crate::worker::Machine;

/// How long `if: always()` steps may take after their job was cancelled or timed out.
const WIND_DOWN: Duration = Duration::from_mins(5);
const MAX_NAME_CHARS: usize = 200;
const MAX_OUTPUT_BYTES: usize = 1 << 20;

pub type Variables = indexmap::IndexMap<String, String>;
pub type StepResult<T = ()> = Result<T, StepError>;

#[derive(Debug, thiserror::Error)]
pub enum StepError {
    /// The step's own failure, in words for the PR's author.
    #[error("{0}")]
    Failed(String),
    /// It fails the step, and no later step runs.
    #[error("the toolchain \"{toolchain}\" can't start on this worker. {cause}")]
    CannotStart { toolchain: String, cause: String },
    /// The worker's or the server's. The job goes back to the queue.
    #[error("{0:#}")]
    Fault(anyhow::Error),
    #[error("it was interrupted")]
    Interrupted,
}

impl From<ExpressionError> for StepError {
    fn from(error: ExpressionError) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<anyhow::Error> for StepError {
    fn from(error: anyhow::Error) -> Self {
        Self::Fault(error)
    }
}

impl From<lockstep_store::Error> for StepError {
    fn from(error: lockstep_store::Error) -> Self {
        if error.is_bad_input() { Self::Failed(error.to_string()) } else { Self::Fault(error.into()) }
    }
}

pub struct Job<'a> {
    pub machine: &'a Machine,
    pub lease: &'a Lease,
    pub assignment: Assignment,
    pub mirror: Arc<Mirror>,
    pub space: Space,
    pub sandbox: Sandbox,
    pub log: Arc<Log>,
    pub environment: Environment,
    pub report: Report,
    pub step: CurrentStep,
    pub devices: Devices,
    /// Steps that actions have added for the job's end. The last one added runs first.
    pub closing_steps: Vec<Step>,
    contexts: Contexts,
    status: Status,
}

/// What `sycl-ls` last listed in the job's log, and how far that has been searched.
#[derive(Default)]
pub struct Devices {
    pub listed: Vec<lockstep_results::Device>,
    pub seen_until: u64,
}

#[derive(Default)]
pub struct CurrentStep {
    /// Its own `env:`.
    pub variables: Variables,
    pub outputs: Variables,
    pub started_with: Option<StepEnvironment>,
    pub questions: usize,
    /// How often its command has been started.
    pub round: usize,
    may_fail: bool,
}

impl<'a> Job<'a> {
    pub fn new(
        machine: &'a Machine,
        lease: &'a Lease,
        mut assignment: Assignment,
        mirror: Arc<Mirror>,
        space: Space,
        sandbox: Sandbox,
        log: Arc<Log>,
    ) -> Result<Self> {
        let mut contexts = std::mem::take(&mut assignment.spec.contexts);
        let host = describe_machine(&mut contexts, machine, &space)?;
        let environment = Environment {
            host,
            job: assignment.spec.env.clone(),
            dropped: assignment.drop_directories.clone(),
            ..Environment::default()
        };
        let (report, step, status) = (Report::default(), CurrentStep::default(), Status::Success);
        Ok(Self {
            machine,
            lease,
            assignment,
            mirror,
            space,
            sandbox,
            log,
            environment,
            report,
            step,
            devices: Devices::default(),
            closing_steps: Vec::new(),
            contexts,
            status,
        })
    }

    pub fn scope(&self) -> Scope<'_> {
        Scope { contexts: &self.contexts, status: self.status, workspace: Some(&self.space) }
    }

    pub async fn run_steps(&mut self, halt: &Halt) {
        let (name, attempt) = (&self.assignment.name, self.assignment.attempt);
        self.log.say(&format!("Job {name}, attempt {attempt}, on worker {}", self.machine.config.name));
        let mut halts = halt.0.subscribe();
        let mut deadline = Instant::now() + self.assignment.spec.timeout;
        let mut steps = std::mem::take(&mut self.assignment.spec.steps).into_iter();
        loop {
            let halted = halts.borrow_and_update().clone();
            if let Some(ending) = halted.filter(|ending| *ending != self.report.ending) {
                self.log.say(match &ending {
                    Ending::Failed(cause) | Ending::Abandoned(cause) => cause,
                    Ending::CannotStart { .. } => "That is a set-up error, so no later step runs.",
                    Ending::TimedOut => "The job ran past its timeout-minutes.",
                    _ => "The job was cancelled.",
                });
                self.report.ending = ending;
                (self.status, deadline) = (Status::Cancelled, Instant::now() + WIND_DOWN);
            }
            let may_go_on = matches!(self.report.ending, Ending::Finished | Ending::Cancelled | Ending::TimedOut);
            let Some(step) = steps.next().or_else(|| self.closing_steps.pop()).filter(|_| may_go_on) else { return };
            self.run_step(&step, halt, &mut halts, deadline).await;
        }
    }

    pub async fn finish(mut self) -> Report {
        self.step = CurrentStep::default();
        self.refresh_contexts();
        let outputs = self.assignment.spec.outputs.render(&self.scope()).map_err(|error| error.to_string());
        let fits = |outputs: &Variables| outputs.values().map(String::len).sum::<usize>() <= MAX_OUTPUT_BYTES;
        match outputs.and_then(|all| Some(all).filter(fits).ok_or_else(|| "they are larger than 1 MiB".to_owned())) {
            Ok(outputs) => self.report.outputs = outputs,
            Err(cause) if self.report.ending == Ending::Finished => {
                self.report.ending = Ending::Failed(format!("Its outputs can't be used: {cause}"));
            }
            Err(_) => {}
        }
        self.sandbox.close().await;
        self.report
    }

    async fn run_step(
        &mut self,
        step: &Step,
        halt: &Halt,
        halts: &mut watch::Receiver<Option<Ending>>,
        deadline: Instant,
    ) {
        let started = Instant::now();
        self.step = CurrentStep::default();
        self.refresh_contexts();
        let name = step.name.render(&self.scope()).unwrap_or_else(|_| step.name.source().to_owned());
        let name: String = name.chars().take(MAX_NAME_CHARS).collect();

        let result = tokio::select! {
            biased;
            _ = halts.changed() => Err(StepError::Interrupted),
            () = sleep_until(deadline) => {
                halt.raise(Ending::TimedOut);
                Err(StepError::Interrupted)
            }
            result = self.perform(step, &name) => result,
        };
        let is_abandoned = matches!(*halts.borrow(), Some(Ending::Abandoned(_)));
        let grace = if is_abandoned { Duration::ZERO } else { self.machine.config.stop_grace };
        let result = self.sandbox.interrupt(grace).await.map_err(StepError::Fault).and(result);

        let (outcome, error) = match result {
            Ok(outcome) => (outcome, None),
            Err(StepError::Interrupted) => (StepOutcome::Cancelled, None),
            Err(error @ (StepError::Failed(_) | StepError::CannotStart { .. })) => {
                self.log.say(&format!("Error: {error}"));
                let cause = error.to_string().chars().take(10 * MAX_NAME_CHARS).collect();
                if let StepError::CannotStart { toolchain, cause } = error {
                    halt.raise(Ending::CannotStart { toolchain, cause });
                }
                (StepOutcome::Failure, Some(cause))
            }
            Err(StepError::Fault(fault)) => {
                halt.raise(Ending::Abandoned(format!("{fault:#}")));
                (StepOutcome::Cancelled, None)
            }
        };
        let unfailed = Scope { status: Status::Success, ..self.scope() };
        let report = StepReport {
            name,
            outcome,
            tolerated: outcome == StepOutcome::Failure && self.step.may_fail,
            skipped_for_failure: outcome == StepOutcome::Skipped
                && matches!(self.status, Status::Failure)
                && step.condition.holds(&unfailed).unwrap_or(true),
            error,
            seconds: started.elapsed().as_secs_f64(),
            environment: self.step.started_with.take(),
        };
        if report.fails_job() && matches!(self.status, Status::Success) {
            self.status = Status::Failure;
        }
        if let Some(id) = &step.id {
            let conclusion = if report.tolerated { StepOutcome::Success } else { outcome };
            self.contexts["steps"][id] =
                json!({ "outputs": self.step.outputs, "outcome": outcome, "conclusion": conclusion });
        }
        self.report.steps.push(report);
    }

    async fn perform(&mut self, step: &Step, name: &str) -> StepResult<StepOutcome> {
        // A step's condition sees its `env`, but an `env` that can't be rendered fails only a step that runs.
        let variables = step.env.render(&self.scope());
        if let Ok(variables) = &variables {
            self.step.variables = variables.clone();
            self.refresh_contexts();
        }
        if self.is_beside_the_point(step) || !step.condition.holds(&self.scope())? {
            return Ok(StepOutcome::Skipped);
        }
        self.log.say(&format!("== {name}"));
        self.step.may_fail = step.continue_on_error.as_ref().map_or(Ok(false), |flag| flag.flag(&self.scope()))?;
        self.step.started_with = Some(self.environment.record(&self.environment.for_step(&variables?)));

        let limit = step.timeout_minutes.as_ref().map(|minutes| minutes.minutes(&self.scope())).transpose()?;
        let timed = tokio::time::timeout(limit.unwrap_or(Duration::MAX), self.act(&step.action)).await;
        timed.map_err(|_| StepError::Failed("it ran past its timeout-minutes".to_owned()))??;
        Ok(StepOutcome::Success)
    }

    /// A job that repeats one test needs the steps that lead up to it, but no other tests, and leaves nothing behind.
    fn is_beside_the_point(&self, step: &Step) -> bool {
        let Some(Task::Repeat { step: wanted, .. }) = self.assignment.task else { return false };
        let Action::BuiltIn { action, .. } = step.action else { return false };
        matches!(action, BuiltIn::Test | BuiltIn::UploadArtifact | BuiltIn::SaveCache)
            && self.report.steps.len() != wanted
    }

    async fn act(&mut self, action: &Action) -> StepResult {
        match action {
            Action::Run { script, shell, working_directory } => {
                let scope = self.scope();
                let script = Script {
                    text: script.render(&scope)?,
                    shell: shell.as_ref().map(|shell| shell.render(&scope)).transpose()?,
                    directory: working_directory.as_ref().map(|directory| directory.render(&scope)).transpose()?,
                };
                self.run_script(&script).await
            }
            Action::BuiltIn { action, with } => {
                let inputs = with.render(&self.scope())?;
                actions::run(self, *action, inputs).await
            }
            Action::Own => actions::compile_headers(self).await,
            Action::Unsupported { message } => Err(StepError::Failed(message.clone())),
        }
    }

    fn refresh_contexts(&mut self) {
        let Environment { job, exported, .. } = &self.environment;
        let variables: indexmap::IndexMap<_, _> = job.iter().chain(exported).chain(&self.step.variables).collect();
        self.contexts.insert("env".to_owned(), json!(variables));
        let status = match self.status {
            Status::Failure => "failure",
            Status::Cancelled => "cancelled",
            Status::Success | Status::Skipped => "success",
        };
        self.contexts.insert("job".to_owned(), json!({ "status": status }));
    }
}

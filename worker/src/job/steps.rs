//! Runs a job's steps in order.

use std::time::Duration;

use lockstep_protocol::{Annotation, Ending, StepOutcome, StepReport, Task};
use lockstep_workflow::{Action, BuiltIn, Scope, Status, Step, unknown};
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::agenda::{Item, Next};
use super::state::CurrentStep;
use super::{Halt, Job, Script, StepError, StepResult, Variables, fail};
use crate::actions;

/// How long `if: always()` steps may take after their job was cancelled or timed out.
const WIND_DOWN: Duration = Duration::from_mins(5);
const MAX_NAME_CHARS: usize = 200;
/// With those of composite actions, which multiply with each level.
pub(super) const MAX_STEPS: usize = 5000;
/// As on GitHub.
const MAX_ANNOTATIONS: usize = 50;

const HAND_OFFS: [BuiltIn; 4] =
    [BuiltIn::PublishToolchain, BuiltIn::InstallToolchain, BuiltIn::UploadArtifact, BuiltIn::DownloadArtifact];

impl Job<'_> {
    pub async fn run_steps(&mut self, halt: &Halt, mut deadline: Instant) {
        let mut halts = halt.0.subscribe();
        loop {
            if self.report.steps.len() == MAX_STEPS {
                halt.raise(Ending::Failed(format!("With its actions' steps, it has more than {MAX_STEPS}.")));
            }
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
                self.agenda.levels.iter_mut().for_each(|level| level.outer_status = Status::Cancelled);
            }
            let has_repeated =
                matches!(self.assignment.task, Some(Task::Repeat { step, .. }) if self.report.steps.len() > step);
            let may_go_on = matches!(self.report.ending, Ending::Finished | Ending::Cancelled | Ending::TimedOut)
                && self.report.steps.len() < MAX_STEPS;
            match self.agenda.next() {
                Some(Next::Leave(level)) => self.leave(*level),
                Some(Next::Run(item)) if may_go_on && !has_repeated => {
                    self.run_step(&item, halt, &mut halts, deadline).await
                }
                Some(Next::Run(_)) => {}
                None => return,
            }
        }
    }

    async fn run_step(
        &mut self,
        item: &Item,
        halt: &Halt,
        halts: &mut watch::Receiver<Option<Ending>>,
        deadline: Instant,
    ) {
        let (step, started, depth) = (&item.step, Instant::now(), self.agenda.levels.len());
        let outer = self.agenda.levels.last();
        self.step = CurrentStep {
            variables: outer.map(|it| it.variables.clone()).unwrap_or_default(),
            ..CurrentStep::default()
        };
        let (prefix, home) = outer.map(|level| (format!("{} / ", level.name), level.home.clone())).unzip();
        self.enter_home(item, home.as_ref());
        self.refresh_contexts();
        let name = step.name.render(&self.scope()).unwrap_or_else(|_| step.name.source().to_owned());
        let name = prefix.unwrap_or_default() + &self.log.excerpt(name, MAX_NAME_CHARS);

        let result = tokio::select! {
            biased;
            _ = halts.changed() => Err(StepError::Interrupted),
            () = sleep_until(deadline) => {
                halt.raise(Ending::TimedOut);
                Err(StepError::Interrupted)
            }
            result = self.perform(item, &name) => result,
        };
        let is_abandoned = matches!(*halts.borrow(), Some(Ending::Abandoned(_)));
        let grace = if is_abandoned { Duration::ZERO } else { self.machine.config.stop_grace };
        let result = self.sandbox.interrupt(grace).await.map_err(StepError::Fault).and(result);
        // A composite action has begun. Its steps are reported in its place.
        if self.agenda.levels.len() > depth {
            return;
        }
        let said = self.log.end_step();
        let result = result.and_then(|outcome| said.refusal.map_or(Ok(outcome), fail));
        self.step.outputs.extend(said.outputs);
        self.step.state.extend(said.state);
        self.keep_state(&item.slot);

        let (outcome, error) = self.judge(result, halt);
        let unfailed = Scope { status: Status::Success, ..self.scope() };
        let report = StepReport {
            name,
            outcome,
            tolerated: outcome == StepOutcome::Failure && self.step.may_fail,
            skipped_for_failure: outcome == StepOutcome::Skipped
                && matches!(self.status, Status::Failure)
                && step.condition.decide(&unfailed) != Ok(Some(false)),
            error,
            seconds: started.elapsed().as_secs_f64(),
            is_hand_off: matches!(step.action, Action::BuiltIn { action, .. } if HAND_OFFS.contains(&action)),
            environment: self.step.started_with.take(),
            annotations: self.place_annotations(said.annotations),
            summary: std::mem::take(&mut self.step.summary),
        };
        let outputs = std::mem::take(&mut self.step.outputs);
        self.conclude(step.id.as_deref(), outcome, outputs, self.is_dry_run() && outcome != StepOutcome::Skipped);
        self.report.steps.push(report);
    }

    /// Tells later steps how the current one went.
    pub(super) fn conclude(&mut self, id: Option<&str>, outcome: StepOutcome, outputs: Variables, may_have_more: bool) {
        let conclusion =
            if outcome == StepOutcome::Failure && self.step.may_fail { StepOutcome::Success } else { outcome };
        if conclusion == StepOutcome::Failure && self.status == Status::Success {
            self.status = Status::Failure;
        }
        let Some(id) = id else { return };
        let outputs = if may_have_more { unknown::open(json!(outputs)) } else { json!(outputs) };
        self.contexts["steps"][id] = if self.step.is_in_doubt {
            unknown::open(json!({}))
        } else if self.is_dry_run() && self.step.may_fail {
            unknown::open(json!({ "outputs": outputs, "conclusion": conclusion }))
        } else {
            json!({ "outputs": outputs, "outcome": outcome, "conclusion": conclusion })
        };
    }

    fn judge(&self, result: StepResult<StepOutcome>, halt: &Halt) -> (StepOutcome, Option<String>) {
        match result {
            Ok(outcome) => (outcome, None),
            Err(StepError::Interrupted) => (StepOutcome::Cancelled, None),
            Err(error @ (StepError::Failed(_) | StepError::CannotStart { .. })) => {
                self.log.say_error(&error);
                let cause = self.log.excerpt(error.to_string(), 10 * MAX_NAME_CHARS);
                if let StepError::CannotStart { toolchain, cause } = error {
                    halt.raise(Ending::CannotStart { toolchain, cause });
                }
                (StepOutcome::Failure, Some(cause))
            }
            Err(StepError::Fault(fault)) => {
                halt.raise(Ending::Abandoned(format!("{fault:#}")));
                (StepOutcome::Cancelled, None)
            }
        }
    }

    /// GitHub wants a file's path from the repository's root.
    fn place_annotations(&self, mut annotations: Vec<Annotation>) -> Vec<Annotation> {
        let earlier: usize = self.report.steps.iter().map(|step| step.annotations.len()).sum();
        annotations.truncate(MAX_ANNOTATIONS.saturating_sub(earlier));
        for annotation in &mut annotations {
            let inside = |file: String| {
                Some(self.space.resolve(&file).strip_prefix(&self.space.workspace).ok()?.display().to_string())
            };
            annotation.file = annotation.file.take().and_then(inside).filter(|file| !file.is_empty());
        }
        annotations
    }

    async fn perform(&mut self, item: &Item, name: &str) -> StepResult<StepOutcome> {
        let step = &item.step;
        // A step's condition sees its `env`, but an `env` that can't be rendered fails only a step that runs.
        let variables = step.env.render(&self.scope());
        if let Ok(variables) = &variables {
            self.step.variables.extend(variables.clone());
            self.refresh_contexts();
        }
        let runs = if self.is_beside_the_point(step) { Some(false) } else { step.condition.decide(&self.scope())? };
        if runs == Some(false) {
            if self.is_dry_run() && self.environment.has_unknown_exports && step.condition.reads("env") {
                let condition = step.condition.source().trim();
                self.log
                    .say(&format!("== {name}\nIt is skipped, unless an earlier step sets what `{condition}` reads"));
                self.step.is_in_doubt = true;
            }
            return Ok(StepOutcome::Skipped);
        }
        self.log.say(&format!("== {name}"));
        if runs.is_none() {
            self.step.is_in_doubt = true;
            self.log.say(&format!("Whether it runs is unknown: it depends on `{}`", step.condition.source().trim()));
        }
        self.step.may_fail = step.continue_on_error.as_ref().map_or(Ok(false), |flag| flag.flag(&self.scope()))?;
        variables?;
        self.step.started_with = Some(self.environment.record(&self.environment.for_step(&self.step.variables)));

        let limit = step.timeout_minutes.as_ref().map(|minutes| minutes.minutes(&self.scope())).transpose()?;
        let outer = self.agenda.levels.last().and_then(|level| level.deadline);
        let deadline = limit.map(|limit| Instant::now() + limit).into_iter().chain(outer).min();
        let left = deadline.map_or(Duration::MAX, |deadline| deadline - Instant::now());
        let timed = tokio::time::timeout(left, self.act(item, name, deadline)).await;
        timed.or_else(|_| fail("it ran past its timeout-minutes".to_owned()))??;
        Ok(StepOutcome::Success)
    }

    /// A job that repeats one test needs the steps that lead up to it, but no other tests, and leaves nothing behind.
    fn is_beside_the_point(&self, step: &Step) -> bool {
        let Some(Task::Repeat { step: wanted, .. }) = self.assignment.task else { return false };
        let Action::BuiltIn { action, .. } = step.action else { return false };
        matches!(action, BuiltIn::Test | BuiltIn::UploadArtifact | BuiltIn::SaveCache)
            && self.report.steps.len() != wanted
    }

    async fn act(&mut self, item: &Item, name: &str, deadline: Option<Instant>) -> StepResult {
        if let Some(script) = &item.script {
            return self.run_node(script, &item.slot).await;
        }
        match &item.step.action {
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
            Action::Uses { .. } => self.use_action(item, name, deadline).await,
            Action::Own if matches!(self.assignment.task, Some(Task::Headers(_))) => {
                actions::compile_headers(self).await
            }
            Action::Own => self.prepare_actions().await,
            Action::Unsupported { message } => fail(message.clone()),
        }
    }
}

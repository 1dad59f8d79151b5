//! A composite action's steps are the job's, but with `inputs`, `steps` and a status of their own.

use lockstep_protocol::{StepOutcome, StepReport};
use lockstep_workflow::{Status, Step, Variables as Outputs};
use serde_json::json;
use tokio::time::Instant;

use super::Home;
use crate::job::agenda::{Item, Level, items};
use crate::job::state::CurrentStep;
use crate::job::{Job, Variables};

impl Job<'_> {
    pub(super) fn enter(
        &mut self,
        item: &Item,
        name: &str,
        home: Home,
        (steps, outputs): (Vec<Step>, Outputs),
        inputs: &Variables,
        deadline: Option<Instant>,
    ) {
        let level = Level {
            steps: items(steps, &item.slot),
            name: name.to_owned(),
            id: item.step.id.clone(),
            home,
            outputs,
            variables: self.step.variables.clone(),
            deadline,
            may_fail: self.step.may_fail,
            is_in_doubt: self.step.is_in_doubt,
            first_report: self.report.steps.len(),
            outer_steps: self.contexts.insert("steps".to_owned(), json!({})).unwrap_or_default(),
            outer_inputs: self.contexts.insert("inputs".to_owned(), json!(inputs)).unwrap_or_default(),
            outer_status: std::mem::replace(&mut self.status, Status::Success),
        };
        self.agenda.levels.push(level);
    }

    pub(in crate::job) fn leave(&mut self, level: Level) {
        let Level { may_fail, is_in_doubt, variables, .. } = level;
        self.step = CurrentStep { variables, may_fail, is_in_doubt, ..CurrentStep::default() };
        self.refresh_contexts();
        let mut outcome = match self.status {
            Status::Failure => StepOutcome::Failure,
            Status::Cancelled => StepOutcome::Cancelled,
            Status::Success | Status::Skipped => StepOutcome::Success,
        };
        let outputs = level.outputs.render(&self.scope()).unwrap_or_else(|error| {
            if outcome == StepOutcome::Success {
                outcome = StepOutcome::Failure;
                self.log.say_error(&error);
                self.report.steps.push(StepReport::failed(
                    format!("{} / Its outputs", level.name),
                    self.log.excerpt(error.to_string(), usize::MAX),
                ));
            }
            Variables::new()
        });
        for report in &mut self.report.steps[level.first_report..] {
            report.tolerated |= may_fail && report.outcome == StepOutcome::Failure;
        }
        self.contexts.extend([("steps".to_owned(), level.outer_steps), ("inputs".to_owned(), level.outer_inputs)]);
        self.status = level.outer_status;
        self.conclude(level.id.as_deref(), outcome, outputs, false);
    }
}

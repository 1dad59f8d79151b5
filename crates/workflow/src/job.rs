//! A job as it is written, and its expansion into legs that can run.

use std::cell::Cell;
use std::time::Duration;

use indexmap::IndexMap;
use serde_json::{Value as Json, json};

use crate::data::Data;
use crate::diagnostic::{Located, Position, Problem, quote, shorten};
use crate::expression::Value;
use crate::matrix::{self, Leg};
use crate::{Condition, Contexts, JobSpec, Plan, Scope, Status, Step, Template, Variables};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(360 * 60);
const MAX_NAME_CHARS: usize = 100;
/// Every leg repeats the steps and variables, so a small file could otherwise plan gigabytes.
const MAX_PLANNED_MIB: usize = 64;

#[derive(Clone, Debug, Default)]
pub(crate) struct Job {
    pub key: String,
    pub at: Position,
    pub name: Option<Located<Template>>,
    /// Indices into the workflow's jobs.
    pub needs: Vec<usize>,
    /// The needs, their needs and so on.
    pub ancestors: Vec<usize>,
    pub condition: Option<Located<Condition>>,
    pub strategy: Strategy,
    pub runs_on: Option<Located<Data>>,
    pub env: Option<Located<Variables>>,
    pub outputs: Variables,
    pub timeout_minutes: Option<Located<Template>>,
    pub continue_on_error: Option<Located<Template>>,
    pub steps: Vec<Step>,
    /// The first thing that the job relies on and Lockstep can't do.
    pub unsupported: Option<Problem>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Strategy {
    pub matrix: Option<Located<Data>>,
    pub fail_fast: Option<Located<Template>>,
    pub max_parallel: Option<Located<Template>>,
}

impl Job {
    pub fn is_wanted(&self, scope: &Scope) -> Result<bool, Problem> {
        Ok(optional(&self.condition, |condition| condition.holds(scope))?.unwrap_or(scope.status == Status::Success))
    }

    /// The name and plan of each leg. `planned_bytes` counts the size of all the jobs that are planned together.
    pub fn expand(
        &self,
        mut contexts: Contexts,
        workflow_env: &Option<Located<Variables>>,
        planned_bytes: &Cell<usize>,
    ) -> Result<Vec<(String, Plan)>, Problem> {
        if let Some(problem) = &self.unsupported {
            return Err(problem.clone());
        }
        let scope = &Scope::new(&contexts);
        let legs = optional(&self.strategy.matrix, |matrix| legs(matrix, scope))?.unwrap_or(vec![Leg::default()]);
        let fail_fast = optional(&self.strategy.fail_fast, |it| it.flag(scope))?.unwrap_or(true);
        let max_parallel = optional(&self.strategy.max_parallel, |it| it.count(scope))?;
        let workflow_env = optional(workflow_env, |env| env.render(scope))?.unwrap_or_default();

        let total = legs.len();
        let plan_leg = |(index, leg): (usize, Leg)| {
            let limit = max_parallel.map_or(total, |limit| limit as usize);
            let strategy =
                json!({"fail-fast": fail_fast, "job-index": index, "job-total": total, "max-parallel": limit});
            contexts.insert("strategy".into(), strategy);
            contexts.insert("matrix".into(), if leg.values.is_empty() { Json::Null } else { leg.values.into() });
            let scope = &Scope::new(&contexts);
            let labels = optional(&self.runs_on, |runs_on| labels(runs_on, scope))?.unwrap_or_default();
            let continue_on_error = optional(&self.continue_on_error, |it| it.flag(scope))?.unwrap_or(false);
            let spec = self.spec(scope, workflow_env.clone())?;
            planned_bytes.update(|bytes| bytes + crate::json_size(&(&labels, &spec)));
            if planned_bytes.get() > MAX_PLANNED_MIB << 20 {
                let message = format!("with this job, the jobs ready to start take more than {MAX_PLANNED_MIB} MiB");
                return Err(Problem::new(self.at, message));
            }
            let plan = Plan::Run { labels, spec, fail_fast, max_parallel, continue_on_error };
            Ok((self.leg_name(scope, &leg.label)?, plan))
        };
        legs.into_iter().enumerate().map(plan_leg).collect()
    }

    /// The name of a job that was never expanded.
    pub fn plain_name(&self, contexts: &Contexts) -> String {
        let name = (!self.is_named_by_leg()).then(|| self.leg_name(&Scope::new(contexts), &[]).ok());
        name.flatten().unwrap_or_else(|| self.key.clone())
    }

    fn leg_name(&self, scope: &Scope, label: &[String]) -> Result<String, Problem> {
        let written = optional(&self.name, |name| name.render(scope))?.unwrap_or_default();
        let mut name = if written.trim().is_empty() { &self.key } else { written.trim() }.to_owned();
        if !label.is_empty() && !self.is_named_by_leg() {
            name = format!("{name} ({})", label.join(", "));
        }
        Ok(shorten(&name, MAX_NAME_CHARS))
    }

    fn is_named_by_leg(&self) -> bool {
        self.name.as_ref().is_some_and(|name| name.value.reads("matrix") || name.value.reads("strategy"))
    }

    fn spec(&self, scope: &Scope, mut env: IndexMap<String, String>) -> Result<JobSpec, Problem> {
        env.extend(optional(&self.env, |env| env.render(scope))?.unwrap_or_default());
        let added = scope.contexts.iter().filter(|(name, _)| matches!(name.as_str(), "needs" | "matrix" | "strategy"));
        Ok(JobSpec {
            contexts: added.map(|(name, value)| (name.clone(), value.clone())).collect(),
            env,
            steps: self.steps.clone(),
            outputs: self.outputs.clone(),
            timeout: optional(&self.timeout_minutes, |it| it.minutes(scope))?.unwrap_or(DEFAULT_TIMEOUT),
        })
    }
}

pub(crate) fn legs(matrix: &Data, scope: &Scope) -> Result<Vec<Leg>, String> {
    matrix::expand(&matrix.evaluate(scope).map_err(|error| error.0)?)
}

pub(crate) fn labels(runs_on: &Data, scope: &Scope) -> Result<Vec<String>, String> {
    let json = runs_on.evaluate(scope).map_err(|error| error.0)?;
    let items = json.as_array().map_or(std::slice::from_ref(&json), Vec::as_slice);
    let label = |item: Value| Some(item.text().trim().to_owned()).filter(|it| item.is_primitive() && !it.is_empty());
    let labels: Option<Vec<String>> = items.iter().map(Value::from).map(label).collect();
    labels.filter(|labels| !labels.is_empty()).ok_or_else(|| {
        format!("`runs-on` takes a label or a list of labels, none of them empty, but got {}", quote(&json.to_string()))
    })
}

fn optional<T, U, E: ToString>(
    setting: &Option<Located<T>>,
    evaluate: impl FnOnce(&T) -> Result<U, E>,
) -> Result<Option<U>, Problem> {
    setting.as_ref().map(|setting| setting.try_with(evaluate)).transpose()
}

//! A job as it is written, and the legs that its strategy gives.

use serde_json::{Value as Json, json};

use crate::call::Call;
use crate::concurrency::Concurrency;
use crate::data::Data;
use crate::diagnostic::{Located, Position, Problem, quote, shorten};
use crate::expression::{Value, unknown};
use crate::matrix::{self, Leg};
use crate::{Condition, Contexts, Permissions, Scope, Status, Step, Template, Variables};

const MAX_NAME_CHARS: usize = 100;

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
    pub strategy: Option<Located<Data>>,
    pub permissions: Option<Permissions>,
    pub concurrency: Option<Concurrency>,
    /// A job that has one has none of the fields from here to `steps`.
    pub call: Option<Call>,
    pub runs_on: Option<Located<Data>>,
    pub container: Option<Data>,
    pub env: Option<Located<Variables>>,
    pub outputs: Variables,
    pub timeout_minutes: Option<Located<Template>>,
    pub continue_on_error: Option<Located<Template>>,
    pub steps: Vec<Step>,
    /// The first thing that the job relies on and Lockstep can't do.
    pub unsupported: Option<Problem>,
}

pub(crate) struct Strategy {
    pub legs: Vec<Leg>,
    pub fail_fast: bool,
    pub max_parallel: Option<u32>,
}

impl Strategy {
    pub fn evaluate(strategy: &Data, scope: &Scope) -> Result<Self, String> {
        let json = strategy.evaluate(scope).map_err(|error| error.0)?;
        let is_unknown = |json: &Json| unknown::is_dry_run(scope.contexts) && unknown::is_anywhere_in(json);
        let matrix = if json.is_object() { json.get("matrix") } else { Some(&json) };
        let legs = match matrix.map(|matrix| (matrix, matrix::expand(matrix))) {
            None => vec![Leg::default()],
            Some((matrix, Err(_))) if is_unknown(matrix) => vec![Leg::unknown()],
            Some((_, legs)) => legs?,
        };
        let setting = |key| json.get(key).filter(|json| !is_unknown(json)).map(Value::from);
        let mismatch = |key, wanted| format!("`{key}` takes {wanted}, but got {}", quote(&json[key].to_string()));
        let fail_fast = setting("fail-fast").map(|it| it.flag().ok_or_else(|| mismatch("fail-fast", "true or false")));
        let max_parallel = setting("max-parallel")
            .map(|it| it.count().ok_or_else(|| mismatch("max-parallel", "a whole number above 0")));
        Ok(Self { legs, fail_fast: fail_fast.transpose()?.unwrap_or(true), max_parallel: max_parallel.transpose()? })
    }

    /// Sets the contexts that differ from leg to leg.
    pub fn enter(&self, index: usize, contexts: &mut Contexts) {
        let (total, values) = (self.legs.len(), self.legs[index].values.clone());
        let matrix = if values.is_empty() { Json::Null } else { values.into() };
        let limit = self.max_parallel.map_or(total, |limit| limit as usize);
        let strategy = match unknown::is_dry_run(contexts) && unknown::is_open(&matrix) {
            true => unknown::open(json!({"fail-fast": self.fail_fast})),
            false => {
                json!({"fail-fast": self.fail_fast, "job-index": index, "job-total": total, "max-parallel": limit})
            }
        };
        contexts.insert("strategy".into(), strategy);
        contexts.insert("matrix".into(), matrix);
    }
}

impl Job {
    /// There is no answer if it rests on what a dry run can't know.
    pub fn is_wanted(&self, scope: &Scope) -> Result<Option<bool>, Problem> {
        let written = optional(&self.condition, |condition| condition.decide(scope))?;
        Ok(written.unwrap_or(Some(scope.status == Status::Success)))
    }

    /// Whether it may run after a need that was skipped.
    pub fn runs_regardless(&self) -> bool {
        self.condition.as_ref().is_some_and(|condition| condition.value.reads_status())
    }

    pub fn strategy(&self, scope: &Scope) -> Result<Strategy, Problem> {
        let written = optional(&self.strategy, |strategy| Strategy::evaluate(strategy, scope))?;
        Ok(written.unwrap_or_else(|| Strategy { legs: vec![Leg::default()], fail_fast: true, max_parallel: None }))
    }

    /// The name of a job that was never expanded.
    pub fn plain_name(&self, contexts: &Contexts) -> String {
        let name = (!self.is_named_by_leg()).then(|| self.leg_name(&Scope::new(contexts), &[]).ok());
        name.flatten().unwrap_or_else(|| self.key.clone())
    }

    pub fn leg_name(&self, scope: &Scope, label: &[String]) -> Result<String, Problem> {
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
}

/// A runner group counts as one more label.
pub(crate) fn labels(runs_on: &Data, scope: &Scope) -> Result<Vec<String>, String> {
    let json = runs_on.evaluate(scope).map_err(|error| error.0)?;
    let parts = match json.as_object() {
        Some(mapping) => ["group", "labels"].iter().filter_map(|key| mapping.get(*key)).collect(),
        None => vec![&json],
    };
    let items = parts.into_iter().flat_map(|part| part.as_array().map_or(std::slice::from_ref(part), Vec::as_slice));
    let label = |item: Value| Some(item.text().trim().to_owned()).filter(|it| item.is_primitive() && !it.is_empty());
    let labels: Option<Vec<String>> = items.map(Value::from).map(label).collect();
    labels.filter(|labels| !labels.is_empty()).ok_or_else(|| {
        format!("`runs-on` takes a label or a list of labels, none of them empty, but got {}", quote(&json.to_string()))
    })
}

pub(crate) fn optional<T, U, E: ToString>(
    setting: &Option<Located<T>>,
    evaluate: impl FnOnce(&T) -> Result<U, E>,
) -> Result<Option<U>, Problem> {
    setting.as_ref().map(|setting| setting.try_with(evaluate)).transpose()
}

//! What a worker is given to run.

use std::time::Duration;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::data::{Data, texts};
use crate::expression::Value;
use crate::secrets::Handover;
use crate::{Action, BuiltIn, Contexts, ExpressionError, Permissions, Scope, Step, Template, Variables};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct JobSpec {
    /// What planning adds to that context.
    pub(crate) github: Contexts,
    /// The others that planning adds: `needs`, `matrix`, `strategy` and `inputs`.
    pub contexts: Contexts,
    /// The workflow's variables, then the job's.
    pub(crate) env: Vec<Variables>,
    pub(crate) container: Option<Data>,
    pub steps: Vec<Step>,
    pub outputs: Variables,
    pub timeout: Duration,
    /// There are none if neither the job nor anything around it has `permissions`.
    pub permissions: Option<Permissions>,
    pub(crate) handovers: Vec<Handover>,
    /// In a dry run, why it may not run at all.
    pub doubt: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Container {
    pub image: String,
    pub options: String,
    pub env: IndexMap<String, String>,
    pub volumes: Vec<String>,
    /// The user name and password for its registry.
    pub credentials: Option<(String, String)>,
}

/// What can be told of a step that uses a built-in action, before its job runs.
pub struct Foreseen {
    /// Without those that depend on the worker or on earlier steps.
    pub inputs: IndexMap<String, String>,
    /// If all goes well until then, the step runs, and the job needs it to succeed.
    pub is_certain: bool,
}

impl JobSpec {
    /// A job that no workflow has.
    pub fn new(steps: Vec<Step>, timeout: Duration) -> Self {
        Self { steps, timeout, ..Self::default() }
    }

    /// The run's contexts with the job's own over them.
    pub fn all_contexts(&self, of_run: &Contexts) -> Contexts {
        let mut contexts = of_run.clone();
        contexts.extend(self.contexts.clone());
        if let Some(github) = contexts.entry("github").or_insert(json!({})).as_object_mut() {
            github.extend(self.github.clone());
        }
        contexts
    }

    pub fn env(&self, scope: &Scope) -> Result<IndexMap<String, String>, ExpressionError> {
        let layers = self.env.iter().map(|variables| variables.render(scope));
        Ok(layers.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
    }

    /// As on GitHub, an empty image is no container.
    pub fn container(&self, scope: &Scope) -> Result<Option<Container>, ExpressionError> {
        let Some(json) = self.container.as_ref().map(|it| it.evaluate(scope)).transpose()? else { return Ok(None) };
        let text = |json: &Json| Value::from(json).text().trim().to_owned();
        let (user, password) = (text(&json["credentials"]["username"]), text(&json["credentials"]["password"]));
        let container = Container {
            image: text(if json.is_object() { &json["image"] } else { &json }),
            options: text(&json["options"]),
            env: json.get("env").map(|env| texts(env, scope)).transpose()?.unwrap_or_default(),
            volumes: Value::from(&json["volumes"]).into_items().iter().map(|item| item.text().into_owned()).collect(),
            credentials: (!password.is_empty()).then_some((user, password)),
        };
        Ok(Some(container).filter(|container| !container.image.is_empty()))
    }

    /// The steps that use one of `actions`. `contexts` are those of the run; the job's own are added.
    pub fn foresee(&self, contexts: &Contexts, actions: &[BuiltIn]) -> Vec<Foreseen> {
        let foresee = |step: &Step| {
            let Action::BuiltIn { action, with } = &step.action else { return None };
            let (mut contexts, mut env) =
                (actions.contains(action).then(|| self.all_contexts(contexts))?, IndexMap::new());
            for layer in self.env.iter().chain([&step.env]) {
                env.extend(layer.foresee(&Scope::new(&contexts)));
                contexts.insert("env".to_owned(), json!(env));
            }
            let (scope, condition) = (&Scope::new(&contexts), &step.condition);
            // An earlier step may export any variable.
            let runs = !condition.0.needs_running_job()
                && !condition.0.reads("env")
                && condition.decide(scope) == Ok(Some(true));
            Some(Foreseen { inputs: with.foresee(scope), is_certain: runs && step.continue_on_error.is_none() })
        };
        self.steps.iter().filter_map(foresee).collect()
    }

    /// Calls `look` with every template that the worker evaluates.
    pub(crate) fn visit(&self, look: &mut dyn FnMut(&Template)) {
        let variables = self.env.iter().chain([&self.outputs]).map(|variables| &variables.0);
        variables.chain(&self.container).for_each(|data| data.visit(look));
        for step in &self.steps {
            let settings = [&step.timeout_minutes, &step.continue_on_error].into_iter().flatten();
            settings.chain([&step.name, &step.condition.0]).for_each(&mut *look);
            step.env.0.visit(look);
            match &step.action {
                Action::Run { script, shell, working_directory } => {
                    shell.iter().chain(working_directory).chain([script]).for_each(&mut *look);
                }
                Action::BuiltIn { with, .. } | Action::Uses { with, .. } => with.0.visit(look),
                Action::Own | Action::Unsupported { .. } => {}
            }
        }
    }
}

//! Composite and JavaScript actions.

mod composite;
mod fetching;
mod node;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use lockstep_workflow::{Action, Definition, Reference, Revision, Runs, Scope, Step, unknown};
use serde_json::json;
use tokio::time::Instant;

pub use node::NodeScript;

use super::agenda::{Item, Slot};
use super::{Job, StepResult, Variables, fail};

/// As on GitHub.
const MAX_LEVELS: usize = 10;

/// Where an action's files are, as the job sees them, and where they came from.
#[derive(Clone)]
pub struct Home {
    pub directory: PathBuf,
    pub revision: Option<Revision>,
}

#[derive(Default)]
pub struct Actions {
    /// Each revision's directory, or why it can't be had. The run's own commit is unpacked a top directory at a time.
    unpacked: BTreeMap<Reference, Result<PathBuf, String>>,
    /// What each JavaScript action has saved for its later scripts.
    states: BTreeMap<Slot, Variables>,
    /// The steps whose `pre` script has had its turn.
    prepared: BTreeSet<Slot>,
}

struct Loaded {
    home: Home,
    definition: Definition,
    /// As it is written.
    name: String,
}

impl Job<'_> {
    pub(super) async fn use_action(&mut self, item: &Item, name: &str, deadline: Option<Instant>) -> StepResult {
        if self.agenda.levels.len() == MAX_LEVELS {
            return fail(format!("actions use one another more than {MAX_LEVELS} levels deep; does one use itself?"));
        }
        let outer = self.agenda.levels.last().map(|level| level.home.clone());
        let Some(loaded) = self.load(&item.step, outer.as_ref()).await? else {
            self.environment.add_unknown_exports(true);
            return Ok(());
        };
        // `github.action_path` in its inputs is still that of the action around it.
        let (inputs, strays) = inputs(&item.step, &loaded.definition, &self.scope())?;
        self.enter_home(item, Some(&loaded.home));
        if !strays.is_empty() {
            self.log.say(&format!("Warning: {} does not declare these inputs: {}", loaded.name, strays.join(", ")));
        }
        match loaded.definition.runs.clone() {
            Runs::Composite { steps, outputs } => {
                self.enter(item, name, loaded.home, (steps, outputs), &inputs, deadline);
                Ok(())
            }
            Runs::Node { .. } => self.run_main(&loaded, inputs, &item.slot).await,
            Runs::Unsupported { message } => fail(message),
        }
    }

    /// Says in `github` and in the variables which action the step is, or is inside.
    pub(super) fn enter_home(&mut self, item: &Item, home: Option<&Home>) {
        let revision = home.and_then(|home| home.revision.as_ref());
        let number = Vec::from_iter(item.slot.iter().map(|index| (index + 1).to_string())).join("_");
        for (key, value) in [
            ("action", Some(item.step.id.clone().unwrap_or_else(|| format!("__step_{number}")))),
            ("action_path", home.map(|home| home.directory.display().to_string())),
            ("action_repository", revision.map(|revision| revision.repository.clone())),
            ("action_ref", revision.map(|revision| revision.name.clone())),
        ] {
            self.contexts["github"][key] = json!(value.as_deref().unwrap_or_default());
            let variable = format!("GITHUB_{}", key.to_uppercase());
            match value {
                Some(value) => self.environment.fixed.insert(variable, value),
                None => self.environment.fixed.shift_remove(&variable),
            };
        }
    }
}

/// The step's inputs with the action's defaults, by names in lower case, and those of them that it doesn't declare.
fn inputs(step: &Step, definition: &Definition, scope: &Scope) -> StepResult<(Variables, Vec<String>)> {
    let Action::Uses { with, .. } = &step.action else { return Ok(Default::default()) };
    let mut inputs: Variables =
        with.render(scope)?.into_iter().map(|(name, value)| (name.to_lowercase(), value)).collect();
    let is_stray = |name: &&String| !unknown::is_in(name) && definition.inputs.iter().all(|input| input.name != **name);
    let strays = inputs.keys().filter(is_stray).cloned().collect();
    for input in &definition.inputs {
        if !inputs.contains_key(&input.name) {
            let default = input.default.as_ref().map(|default| default.render(scope)).transpose()?;
            inputs.insert(input.name.clone(), default.unwrap_or_default());
        }
    }
    Ok((inputs, strays))
}

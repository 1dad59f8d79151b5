//! JavaScript actions: `pre` before all of the job's steps, `main` in its place, and `post` after them all.

use std::path::PathBuf;

use lockstep_workflow::{Action, Hook, Runs, Scope, Step, Variables as Env};
use serde_json::json;

use super::{Home, Loaded, MAX_LEVELS, inputs};
use crate::job::agenda::{Item, Slot};
use crate::job::steps::MAX_STEPS;
use crate::job::{Job, StepError, StepResult, Variables, fail};

#[derive(Clone)]
pub struct NodeScript {
    file: PathBuf,
    home: Home,
    inputs: Variables,
    /// The action's `post`, which is due once any of its other scripts has started.
    post: Option<Box<(Step, NodeScript)>>,
}

impl Loaded {
    fn script(&self, file: &str, inputs: &Variables, env: &Variables) -> NodeScript {
        let plain = |file: &str| NodeScript {
            file: self.home.directory.join(file),
            home: self.home.clone(),
            inputs: inputs.clone(),
            post: None,
        };
        let Runs::Node { post: Some(post), .. } = &self.definition.runs else { return plain(file) };
        NodeScript { post: Some((self.hook_step("Post", post, env), plain(&post.script)).into()), ..plain(file) }
    }

    fn hook_step(&self, word: &str, hook: &Hook, env: &Variables) -> Step {
        let step = Step::new(&format!("{word} {}", self.name), Action::Own);
        Step { condition: hook.condition.clone(), env: Env::literal(env), ..step }
    }
}

impl Job<'_> {
    /// Fetches the actions that are known before the job starts, and puts their `pre` scripts on the agenda.
    /// Whatever is wrong with one fails only a step that reaches it.
    pub(in crate::job) async fn prepare_actions(&mut self) -> StepResult {
        let own = self
            .agenda
            .own
            .iter()
            .rev()
            .map(|item| (item.step.clone(), item.slot.clone(), None, self.contexts["inputs"].clone()));
        let mut pending: Vec<(Step, Slot, Option<Home>, _)> = own.collect();
        for _ in 0..MAX_STEPS {
            let Some((step, slot, outer, outer_inputs)) = pending.pop() else { break };
            if !matches!(step.action, Action::Uses { is_in_workspace: false, .. }) || slot.len() > MAX_LEVELS {
                continue;
            }
            let loaded = match self.load(&step, outer.as_ref()).await {
                Ok(Some(loaded)) => loaded,
                Ok(None) | Err(StepError::Failed(_)) => continue,
                Err(other) => return Err(other),
            };
            let mut contexts = self.contexts.clone();
            contexts.insert("inputs".to_owned(), outer_inputs);
            let scope = &Scope { contexts: &contexts, ..self.scope() };
            let (Ok((inputs, _)), Ok(env)) = (inputs(&step, &loaded.definition, scope), step.env.render(scope)) else {
                continue;
            };
            match &loaded.definition.runs {
                Runs::Composite { steps, .. } => pending.extend(steps.iter().enumerate().rev().map(|(index, step)| {
                    (step.clone(), [&slot[..], &[index]].concat(), Some(loaded.home.clone()), json!(inputs))
                })),
                Runs::Node { pre: Some(pre), .. } => {
                    self.actions.prepared.insert(slot.clone());
                    let script = Some(loaded.script(&pre.script, &inputs, &env));
                    self.agenda.opening.push_back(Item { step: loaded.hook_step("Pre", pre, &env), slot, script });
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub(super) async fn run_main(&mut self, loaded: &Loaded, inputs: Variables, slot: &Slot) -> StepResult {
        let Runs::Node { main, pre, .. } = &loaded.definition.runs else { return Ok(()) };
        let env = self.step.variables.clone();
        // An action in the workspace was not there when the job started, so this is its first chance.
        if let Some(pre) = pre.as_ref().filter(|_| !self.actions.prepared.contains(slot))
            && pre.condition.decide(&self.scope())? != Some(false)
        {
            self.run_node(&loaded.script(&pre.script, &inputs, &env), slot).await?;
            self.keep_state(slot);
            self.step.round += 1;
        }
        self.run_node(&loaded.script(main, &inputs, &env), slot).await
    }

    pub(in crate::job) async fn run_node(&mut self, script: &NodeScript, slot: &Slot) -> StepResult {
        let Some(node) = self.space.node().map(|node| node.display().to_string()) else {
            return fail(
                "this worker has no Node.js for JavaScript actions; install it, or set `node` in its config".to_owned(),
            );
        };
        if let Some((step, script)) = script.post.as_deref().cloned() {
            let post = Item { step, slot: slot.clone(), script: Some(script) };
            match self.agenda.closing.iter_mut().find(|earlier| earlier.slot == *slot) {
                Some(earlier) => *earlier = post,
                None => self.agenda.closing.push(post),
            }
        }
        let item = Item { step: Step::new("", Action::Own), slot: slot.clone(), script: None };
        if self.github("action_path").is_empty() {
            self.enter_home(&item, Some(&script.home));
        }
        let inputs = script
            .inputs
            .iter()
            .map(|(name, value)| (format!("INPUT_{}", name.replace(' ', "_").to_uppercase()), value));
        let state =
            self.actions.states.get(slot).into_iter().flatten().map(|(name, value)| (format!("STATE_{name}"), value));
        self.step.variables.extend(inputs.chain(state).map(|(name, value)| (name, value.clone())));
        let outcome =
            self.run_with_files(&[node, script.file.display().to_string()], self.space.workspace.clone()).await;
        if self.is_dry_run() {
            self.environment.add_unknown_exports(true);
        }
        outcome
    }

    pub(in crate::job) fn keep_state(&mut self, slot: &Slot) {
        if !self.step.state.is_empty() {
            self.actions.states.entry(slot.clone()).or_default().extend(std::mem::take(&mut self.step.state));
        }
    }
}

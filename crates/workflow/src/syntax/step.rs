//! Reads `steps`, and the `defaults` that apply to them.

use std::collections::HashSet;

use strum::VariantNames;

use super::place::Place;
use super::reader::{Fields, Reader};
use super::sections;
use crate::diagnostic::{Position, quote, unknown};
use crate::yaml::{Content, Node};
use crate::{Action, BuiltIn, Step, Template, Variables};

const COMMON_KEYS: &[&str] = &["id", "name", "if", "env", "timeout-minutes", "continue-on-error"];
const RUN_KEYS: &[&str] = &["run", "shell", "working-directory"];
const USES_KEYS: &[&str] = &["uses", "with"];

#[derive(Default)]
pub(super) struct Defaults {
    shell: Option<Template>,
    working_directory: Option<Template>,
}

impl Defaults {
    pub fn or(self, outer: &Self) -> Self {
        Self {
            shell: self.shell.or_else(|| outer.shell.clone()),
            working_directory: self.working_directory.or_else(|| outer.working_directory.clone()),
        }
    }
}

impl Reader<'_> {
    pub fn defaults(&mut self, node: Option<&Node>, place: Place) -> Defaults {
        let Some(run) = node.and_then(|node| self.fields(node, &["run"]).get("run")) else {
            return Defaults::default();
        };
        let fields = self.fields(run, &["shell", "working-directory"]);
        self.run_settings(&fields, place)
    }

    pub fn steps(&mut self, node: &Node, defaults: &Defaults) -> Vec<Step> {
        let Content::List(items) = node.content() else {
            self.mismatch(node, "a list of steps");
            return Vec::new();
        };
        if items.is_empty() {
            self.error(node.at, "a job needs at least one step");
        }
        let mut ids = HashSet::new();
        let read = |item| match self.isolated(|reader| reader.step(item, defaults, &mut ids)) {
            (step, None) => step,
            // Nothing else may be evaluated, lest it hide the message or excuse the failure.
            (step, Some(problem)) => Step {
                name: if step.name.is_constant() { step.name } else { Template::literal(step.name.source()) },
                env: Variables::default(),
                timeout_minutes: None,
                continue_on_error: None,
                action: Action::Unsupported { message: problem.in_file(self.path) },
                ..step
            },
        };
        items.iter().map(read).collect()
    }

    fn step(&mut self, node: &Node, defaults: &Defaults, ids: &mut HashSet<String>) -> Step {
        let fields = self.fields(node, &sections::keys(&[COMMON_KEYS, RUN_KEYS, USES_KEYS].concat(), sections::STEP));
        self.sections(&fields, sections::STEP);
        let (summary, action) = match (fields.get("run"), fields.get("uses")) {
            (Some(run), _) => self.run(&fields, run, defaults),
            (None, Some(uses)) => self.uses(&fields, uses),
            (None, None) => {
                if fields.complete && self.first_unsupported.is_none() {
                    self.error(node.at, "a step needs `run` or `uses`");
                }
                ("step".to_owned(), None)
            }
        };
        let name = fields.get("name").map(|name| self.template(name, Place::STEP).value);
        let timeout = fields.get("timeout-minutes").map(|it| self.setting(it, Place::STEP, Template::minutes));
        let lenient = fields.get("continue-on-error").map(|it| self.setting(it, Place::STEP, Template::flag));
        Step {
            id: fields.get("id").and_then(|id| self.step_id(id, ids)),
            name: name.unwrap_or_else(|| Template::literal(&format!("Run {summary}"))),
            condition: fields.get("if").map(|it| self.condition(it, Place::STEP_IF).value).unwrap_or_default(),
            env: fields.get("env").map(|env| self.variables(env, Place::STEP).value).unwrap_or_default(),
            timeout_minutes: timeout.map(|it| it.value),
            continue_on_error: lenient.map(|it| it.value),
            // Without an action, either the file is refused or the caller fills in the message.
            action: action.unwrap_or(Action::Unsupported { message: String::new() }),
        }
    }

    fn step_id(&mut self, node: &Node, ids: &mut HashSet<String>) -> Option<String> {
        let id = self.text(node)?;
        self.check_id(node.at, &id);
        if !ids.insert(id.to_lowercase()) {
            self.error(node.at, format!("an earlier step of this job has the id {}", quote(&id)));
        }
        Some(id)
    }

    fn run(&mut self, fields: &Fields, run: &Node, defaults: &Defaults) -> (String, Option<Action>) {
        self.forbid(fields, USES_KEYS, "run");
        let script = self.template(run, Place::STEP).value;
        let summary = script.source().trim().lines().next().unwrap_or_default().to_owned();
        let Defaults { shell, working_directory } = self.run_settings(fields, Place::STEP).or(defaults);
        (summary, Some(Action::Run { script, shell, working_directory }))
    }

    fn run_settings(&mut self, fields: &Fields, place: Place) -> Defaults {
        let mut read = |key| fields.get(key).map(|node| self.template(node, place).value);
        Defaults { shell: read("shell"), working_directory: read("working-directory") }
    }

    fn uses(&mut self, fields: &Fields, uses: &Node) -> (String, Option<Action>) {
        self.forbid(fields, RUN_KEYS, "uses");
        let reference = self.text(uses);
        let with = fields.get("with");
        let action = match reference.as_ref().and_then(|reference| self.built_in(uses.at, reference)) {
            Some(action) => Some(Action::BuiltIn { action, with: self.inputs(action, uses.at, with) }),
            None => {
                with.map(|with| self.variables(with, Place::STEP));
                None
            }
        };
        (reference.unwrap_or_default(), action)
    }

    fn built_in(&mut self, at: Position, reference: &str) -> Option<BuiltIn> {
        let name = match reference.split_once('@') {
            _ if reference.starts_with("./") || reference.starts_with("docker://") => reference,
            Some((name, version)) if name.contains('/') && !version.is_empty() => name,
            _ => {
                self.error(
                    at,
                    format!("{} is not `owner/name@version`, `./path` or `docker://image`", quote(reference)),
                );
                return None;
            }
        };
        let action = name.parse().ok();
        if action.is_none() {
            let detail = unknown("action", name, BuiltIn::VARIANTS);
            self.unsupported(at, format!("Lockstep runs only its built-in actions: {detail}"));
        }
        action
    }

    fn inputs(&mut self, action: BuiltIn, uses_at: Position, with: Option<&Node>) -> Variables {
        if let Some(with) = with.filter(|with| with.is_expression()) {
            self.unsupported(with.at, "Lockstep does not support one expression for all of `with`; list the inputs");
            return self.variables(with, Place::STEP).value;
        }
        let inputs = action.inputs();
        let implemented = [inputs.required, inputs.optional].concat();
        let (mut entries, complete) =
            with.map(|with| self.mapping(with)).map_or((Vec::new(), true), |it| (it.entries, it.complete));
        for entry in &mut entries {
            entry.key.make_ascii_lowercase();
            if !implemented.contains(&&*entry.key) && !inputs.harmless.contains(&&*entry.key) {
                let detail = unknown("input", &entry.key, &implemented);
                self.unsupported(entry.at, format!("Lockstep cannot run `{action}` with the {detail}"));
            }
            // Otherwise a typo would come to light only after the build.
            if let (Some(choices), Content::Scalar(serde_json::Value::String(word))) =
                (action.choices(&entry.key), entry.value.content())
                && !word.contains(crate::template::OPENING)
                && !choices.iter().any(|choice| choice.eq_ignore_ascii_case(word.trim()))
            {
                self.error(entry.value.at, unknown("value", word, choices));
            }
        }
        for name in inputs.required {
            if complete && !entries.iter().any(|entry| entry.key == *name && !entry.value.is_null()) {
                self.error(uses_at, format!("`{action}` needs the input `{name}` under `with`"));
            }
        }
        self.variables_from(entries, Place::STEP)
    }
}

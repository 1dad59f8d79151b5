//! Reads `steps`, and the `defaults` that apply to them.

use strum::VariantNames;

use super::place::Place;
use super::reader::{Fields, Reader};
use super::sections;
use crate::diagnostic::{Located, Position, Problem, quote, unknown};
use crate::template::OPENING;
use crate::yaml::{Content, Node};
use crate::{Action, BuiltIn, LocalAction, Reference, Step, Template, Variables};

const MAX_STEPS: usize = 1000;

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
        if !(1..=MAX_STEPS).contains(&items.len()) {
            self.error(node.at, format!("there have to be from 1 to {MAX_STEPS} steps, but here are {}", items.len()));
            return Vec::new();
        }
        self.names.steps = Some(Vec::new());
        let read = |item| match self.isolated(|reader| reader.step(item, defaults)) {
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

    fn step(&mut self, node: &Node, defaults: &Defaults) -> Step {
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
            name: name.unwrap_or_else(|| Template::literal(&format!("Run {summary}"))),
            condition: fields.get("if").map(|it| self.condition(it, Place::STEP_IF).value).unwrap_or_default(),
            env: fields.get("env").map(|env| self.variables(env, Place::STEP).value).unwrap_or_default(),
            timeout_minutes: timeout.map(|it| it.value),
            continue_on_error: lenient.map(|it| it.value),
            // Last, since a step cannot see itself.
            id: fields.get("id").and_then(|id| self.step_id(id)),
            // Without an action, either the file is refused or the caller fills in the message.
            action: action.unwrap_or(Action::Unsupported { message: String::new() }),
        }
    }

    fn step_id(&mut self, node: &Node) -> Option<String> {
        let id = self.text(node)?;
        self.check_id(node.at, &id);
        let earlier = self.names.steps.get_or_insert_default();
        let is_repeated = earlier.iter().any(|other| other.eq_ignore_ascii_case(&id));
        earlier.push(id.clone());
        if is_repeated {
            self.error(node.at, format!("an earlier step of this job has the id {}", quote(&id)));
        }
        Some(id)
    }

    fn run(&mut self, fields: &Fields, run: &Node, defaults: &Defaults) -> (String, Option<Action>) {
        self.forbid(fields, USES_KEYS, "run");
        if self.is_action {
            self.require(fields, "shell");
        }
        let script = self.template(run, Place::STEP).value;
        let summary = script.source().trim().lines().next().unwrap_or_default().to_owned();
        let Defaults { shell, working_directory } = self.run_settings(fields, Place::STEP).or(defaults);
        (summary, Some(Action::Run { script, shell, working_directory }))
    }

    fn run_settings(&mut self, fields: &Fields, place: Place) -> Defaults {
        let [shell, directory] = ["shell", "working-directory"].map(|key| Some(self.template(fields.get(key)?, place)));
        if let Some(shell) = shell.as_ref().filter(|shell| shell.value.is_constant())
            && let Err(message) = crate::shell_command(Some(shell.value.source()))
        {
            self.warn(shell.at, message);
        }
        Defaults { shell: shell.map(|it| it.value), working_directory: directory.map(|it| it.value) }
    }

    fn uses(&mut self, fields: &Fields, uses: &Node) -> (String, Option<Action>) {
        self.forbid(fields, RUN_KEYS, "uses");
        let Some(text) = self.text(uses) else { return (String::new(), None) };
        let with = fields.get("with");
        if text.starts_with("docker://") {
            self.unsupported(uses.at, "Lockstep does not run Docker actions; use the job's `container`");
            return (text, None);
        }
        let reference = self.accept(Reference::parse(&text).map_err(|message| Problem::new(uses.at, message)));
        let name = text.split_once('@').map_or("", |(name, _)| name);
        let is_ours = name.to_lowercase().starts_with("lockstep/");
        self.outline.uses_lockstep |= is_ours;
        let action = reference.map(|reference| match name.parse() {
            Ok(action) => Action::BuiltIn { action, with: self.inputs(action, uses.at, with) },
            Err(_) => {
                if is_ours {
                    self.unsupported(uses.at, unknown("action", name, BuiltIn::VARIANTS));
                }
                self.other_action(Located { at: uses.at, value: reference }, text.starts_with("./"), with)
            }
        });
        (text, action)
    }

    fn other_action(&mut self, mut action: Located<Reference>, is_in_workspace: bool, with: Option<&Node>) -> Action {
        if !is_in_workspace {
            action.value.revision = action.value.revision.or_else(|| self.revision.clone());
        }
        let variables = with.map(|with| self.variables(with, Place::STEP).value).unwrap_or_default();
        if action.value.revision.is_none() && !with.is_some_and(Node::is_expression) {
            let entries = with.map(|with| self.mapping(with).entries).unwrap_or_default();
            let inputs = entries.iter().map(|entry| Located { at: entry.at, value: entry.key.to_lowercase() });
            self.outline.actions.push(LocalAction { action: action.clone(), inputs: inputs.collect() });
        }
        Action::Uses { action: action.value, is_in_workspace, with: variables }
    }

    fn inputs(&mut self, action: BuiltIn, uses_at: Position, with: Option<&Node>) -> Variables {
        if let Some(with) = with.filter(|with| with.is_expression()) {
            self.unsupported(with.at, "a built-in action takes no expression for all of `with`; list the inputs");
            return self.variables(with, Place::STEP).value;
        }
        let inputs = action.inputs();
        let implemented = [inputs.required, inputs.optional].concat();
        let (mut entries, complete) =
            with.map(|with| self.mapping(with)).map_or((Vec::new(), true), |it| (it.entries, it.complete));
        for entry in &mut entries {
            entry.key.make_ascii_lowercase();
            if action.unsupported_flags().contains(&&*entry.key) {
                if self.scalar(entry.value).is_some_and(|it| !it.contains(OPENING) && !matches!(&*it, "" | "false")) {
                    self.unsupported(entry.at, format!("Lockstep cannot run `{action}` with `{}`", entry.key));
                }
            } else if !implemented.contains(&&*entry.key) && !inputs.harmless.contains(&&*entry.key) {
                let detail = unknown("input", &entry.key, &implemented);
                self.unsupported(entry.at, format!("Lockstep cannot run `{action}` with the {detail}"));
            }
            // Otherwise a typo would come to light only after the build.
            if let (Some(choices), Content::Scalar(serde_json::Value::String(word))) =
                (action.choices(&entry.key), entry.value.content())
                && !word.contains(OPENING)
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

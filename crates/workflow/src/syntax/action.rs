//! Reads `action.yml`. As on GitHub, keys that only describe the action may be anything.

use super::place::Place;
use super::reader::{Entry, Fields, Reader};
use super::step::Defaults;
use crate::yaml::Node;
use crate::{ActionInput, Condition, Definition, Hook, Runs};

const KINDS: &[&str] = &["composite", "node24", "node20", "node16", "node12", "docker"];

impl Reader<'_> {
    pub fn definition(&mut self, root: &Node) -> Definition {
        self.is_action = true;
        let fields = self.mapping(root);
        let entries = self.entries(&fields, "inputs");
        self.names.inputs = Some(entries.iter().map(|entry| entry.key.clone()).collect());
        let input = |entry: &Entry| {
            let fields = self.mapping(entry.value);
            ActionInput {
                name: entry.key.to_lowercase(),
                default: fields.get("default").map(|default| self.template(default, Place::STEP).value),
                required: fields.get("required").and_then(|it| self.scalar(it)).is_some_and(|it| it == "true"),
            }
        };
        let inputs = entries.iter().map(input).collect();
        let runs = self.require(&fields, "runs").and_then(|runs| self.runs(runs, &fields));
        let runs = match (&self.first_unsupported, runs) {
            (None, Some(runs)) => runs,
            (problem, _) => Runs::Unsupported { message: problem.iter().map(|it| it.in_file(self.path)).collect() },
        };
        Definition { inputs, runs, warnings: Vec::new(), outline: std::mem::take(&mut self.outline) }
    }

    fn runs(&mut self, node: &Node, action: &Fields) -> Option<Runs> {
        let loose = self.mapping(node);
        let using = self.require(&loose, "using")?;
        let kind = self.text(using)?.to_lowercase();
        if !self.is_known(using.at, "kind of action", &kind, KINDS) {
            return None;
        }
        match kind.as_str() {
            "docker" => {
                self.unsupported(using.at, "Lockstep does not run Docker actions; use the job's `container`");
                None
            }
            "composite" => {
                let fields = self.fields(node, &["using", "steps"]);
                let steps = self.require(&fields, "steps").map(|steps| self.steps(steps, &Defaults::default()))?;
                let mut outputs = Vec::new();
                for entry in self.entries(action, "outputs") {
                    outputs.extend(self.mapping(entry.value).get("value").map(|value| Entry { value, ..entry }));
                }
                Some(Runs::Composite { steps, outputs: self.variables_from(outputs, Place::STEP) })
            }
            _ => {
                let fields = self.fields(node, &["using", "main", "pre", "pre-if", "post", "post-if"]);
                let (pre, post) = (self.hook(&fields, "pre"), self.hook(&fields, "post"));
                Some(Runs::Node { main: self.require(&fields, "main").and_then(|main| self.text(main))?, pre, post })
            }
        }
    }

    fn hook(&mut self, fields: &Fields, key: &str) -> Option<Hook> {
        let condition = fields.get(&format!("{key}-if")).map(|it| self.condition(it, Place::STEP_IF).value);
        Some(Hook { script: self.text(fields.get(key)?)?, condition: condition.unwrap_or_else(Condition::always) })
    }
}

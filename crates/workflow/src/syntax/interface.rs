//! Reads what `workflow_call` and `workflow_dispatch` declare.

use super::place::Place;
use super::reader::{Entry, Fields, Reader};
use crate::call::Interface;
use crate::expression::Value;
use crate::inputs::{Input, Kind};
use crate::yaml::Node;
use crate::{Contexts, Scope};

const CALL_TYPES: &[&str] = &["string", "number", "boolean"];
const DISPATCH_TYPES: &[&str] = &["string", "number", "boolean", "choice", "environment"];

impl Reader<'_> {
    pub fn call_interface(&mut self, settings: Option<&Node>) -> Interface {
        let Some(fields) = settings.map(|it| self.fields(it, &["inputs", "secrets", "outputs"])) else {
            return Interface::default();
        };
        let input = |reader: &mut Self, entry: &Entry| {
            let fields = reader.fields(entry.value, &["type", "description", "required", "default"]);
            let kind = reader.require(&fields, "type").and_then(|kind| reader.choice(kind, "type", CALL_TYPES));
            reader.input(entry, &fields, kind, Place::WORKFLOW)
        };
        let secret = |reader: &mut Self, entry: &Entry| {
            let fields = reader.fields(entry.value, &["description", "required"]);
            (entry.key.clone(), reader.is_required(&fields))
        };
        let mut outputs = Vec::new();
        for entry in self.entries(&fields, "outputs") {
            let fields = self.fields(entry.value, &["description", "value"]);
            outputs.extend(self.require(&fields, "value").map(|value| Entry { value, ..entry }));
        }
        Interface {
            inputs: self.entries(&fields, "inputs").iter().map(|entry| input(self, entry)).collect(),
            secrets: self.entries(&fields, "secrets").iter().map(|entry| secret(self, entry)).collect(),
            outputs: self.variables_from(outputs, Place::WORKFLOW_OUTPUT),
        }
    }

    pub fn dispatch_inputs(&mut self, settings: Option<&Node>) -> Vec<Input> {
        let Some(fields) = settings.map(|settings| self.fields(settings, &["inputs"])) else { return Vec::new() };
        let entries = self.entries(&fields, "inputs");
        let input = |entry: &Entry| {
            let fields = self.fields(entry.value, &["type", "description", "required", "default", "options"]);
            let kind = fields.get("type").and_then(|kind| self.choice(kind, "type", DISPATCH_TYPES));
            self.input(entry, &fields, kind, Place::NOWHERE)
        };
        entries.iter().map(input).collect()
    }

    pub fn is_required(&mut self, fields: &Fields) -> bool {
        fields
            .get("required")
            .and_then(|it| self.choice(it, "value", &["true", "false"]))
            .is_some_and(|it| it == "true")
    }

    fn input(&mut self, entry: &Entry, fields: &Fields, kind: Option<String>, place: Place) -> Input {
        let kind = match kind.as_deref() {
            Some("number") => Kind::Number,
            Some("boolean") => Kind::Flag,
            Some("choice") => {
                let options = fields.get("options").map(Node::one_or_many).unwrap_or_default();
                Kind::Choice(options.iter().filter_map(|option| self.text(option)).collect())
            }
            _ => Kind::Text,
        };
        let default = fields.get("default").map(|default| self.template(default, place));
        let description = fields.get("description").and_then(|text| self.scalar(text)).unwrap_or_default();
        let input =
            Input { name: entry.key.clone(), description, kind, required: self.is_required(fields), default: None };
        // GitHub, too, objects only when the default is used.
        if let Some(default) = default.as_ref().filter(|default| default.value.is_constant())
            && let Ok(text) = default.value.render(&Scope::new(&Contexts::new()))
            && let Err(message) = input.convert(Value::owned(text))
        {
            self.warn(default.at, message);
        }
        Input { default: default.map(|default| default.value), ..input }
    }
}

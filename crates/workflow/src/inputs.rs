//! The typed inputs of `workflow_call` and `workflow_dispatch`.

use serde_json::{Map, Value as Json};

use crate::diagnostic::{quote, unknown};
use crate::expression::{Evaluator, Value, property};
use crate::{Scope, Template};

#[derive(Clone, Debug)]
pub struct Input {
    pub name: String,
    pub description: String,
    pub(crate) kind: Kind,
    pub required: bool,
    pub default: Option<Template>,
}

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    Text,
    Number,
    Flag,
    Choice(Vec<String>),
}

impl Input {
    /// The only values that it takes, if those can be listed.
    pub fn options(&self) -> Vec<String> {
        match &self.kind {
            Kind::Text | Kind::Number => Vec::new(),
            Kind::Flag => vec!["false".to_owned(), "true".to_owned()],
            Kind::Choice(options) => options.clone(),
        }
    }

    pub fn must_be_given(&self) -> bool {
        self.required && self.default.is_none()
    }

    /// Text counts as the number or flag that it spells, since outputs and command lines have nothing else.
    pub(crate) fn convert(&self, value: Value) -> Result<Json, String> {
        let text = value.text();
        let (converted, wanted) = match &self.kind {
            Kind::Text => (Some(text.as_ref().into()), "text".to_owned()),
            Kind::Number => {
                let number =
                    Some(value.number()).filter(|it| it.is_finite() && !value.json().is_some_and(Json::is_boolean));
                (number.map(|number| Value::Number(number).into_json()), "a number".to_owned())
            }
            Kind::Flag => (value.flag().map(Json::from), "true or false".to_owned()),
            Kind::Choice(options) => {
                let chosen = options.iter().find(|it| **it == text || text.is_empty());
                let chosen = chosen.or_else(|| options.iter().find(|it| it.eq_ignore_ascii_case(&text)));
                (chosen.map(|option| option.as_str().into()), format!("one of: {}", options.join(", ")))
            }
        };
        let mismatch = || format!("the input {} got {}, but takes {wanted}", quote(&self.name), quote(&text));
        converted.filter(|_| value.is_primitive()).ok_or_else(mismatch)
    }
}

pub(crate) fn find<'a>(declared: &'a [Input], name: &str) -> Result<&'a Input, String> {
    let names = || Vec::from_iter(declared.iter().map(|input| input.name.as_str()));
    declared.iter().find(|input| input.name.eq_ignore_ascii_case(name)).ok_or_else(|| unknown("input", name, &names()))
}

/// The `inputs` context.
pub(crate) fn resolve(declared: &[Input], given: &Map<String, Json>, scope: &Scope) -> Result<Json, String> {
    given.keys().try_for_each(|name| find(declared, name).map(drop))?;
    let evaluator = Evaluator::new(scope);
    let mut inputs = Map::new();
    for input in declared {
        let value = match (property(given, &input.name), &input.default) {
            (Some(json), _) => json.into(),
            (None, Some(default)) => default.value(&evaluator).map_err(|error| error.0)?,
            (None, None) if input.required => return Err(format!("the input {} is required", quote(&input.name))),
            (None, None) => Value::NULL,
        };
        let json = if evaluator.is_unknown(&value) { value.into_json() } else { input.convert(value)? };
        inputs.insert(input.name.clone(), json);
    }
    Ok(inputs.into())
}

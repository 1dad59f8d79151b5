//! Lists and mappings with expressions in them.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::diagnostic::quote;
use crate::expression::{Evaluator, ExpressionError, Scope, Value, unknown};
use crate::template::{OPENING, Template};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Data {
    Null,
    Flag(bool),
    Number(serde_json::Number),
    Text(Template),
    List(Vec<Data>),
    Mapping(IndexMap<String, Data>),
}

impl Data {
    pub fn evaluate(&self, scope: &Scope) -> Result<Json, ExpressionError> {
        self.json(&Evaluator::new(scope))
    }

    pub fn is_constant(&self) -> bool {
        !self.any(|template| !template.is_constant())
    }

    pub fn reads(&self, context: &str) -> bool {
        self.any(|template| template.reads(context))
    }

    fn any(&self, test: impl Fn(&Template) -> bool) -> bool {
        let mut is_found = false;
        self.visit(&mut |template| is_found = is_found || test(template));
        is_found
    }

    /// Calls `look` with each of its templates.
    pub fn visit(&self, look: &mut dyn FnMut(&Template)) {
        match self {
            Self::Null | Self::Flag(_) | Self::Number(_) => {}
            Self::Text(template) => look(template),
            Self::List(items) => items.iter().for_each(|item| item.visit(look)),
            Self::Mapping(entries) => {
                for (key, value) in entries {
                    computed_key(key).and_then(Result::ok).inspect(|key| look(key));
                    value.visit(look);
                }
            }
        }
    }

    fn json<'a>(&'a self, evaluator: &Evaluator<'a>) -> Result<Json, ExpressionError> {
        Ok(match self {
            Self::Null => Json::Null,
            Self::Flag(flag) => (*flag).into(),
            Self::Number(number) => number.clone().into(),
            Self::Text(template) => {
                let json = template.value(evaluator)?.into_json();
                // A copy of a context counts against the allowance like any text.
                evaluator.append(&mut String::new(), &json).map_err(ExpressionError)?;
                json
            }
            Self::List(items) => {
                let mut list = Vec::new();
                for item in items {
                    match (item, item.json(evaluator)?) {
                        // As on GitHub, a list that an expression gives is spliced into the list around it.
                        (Self::Text(_), Json::Array(spliced)) => list.extend(spliced),
                        (_, json) => list.push(json),
                    }
                }
                list.into()
            }
            Self::Mapping(entries) => {
                let mut object = serde_json::Map::new();
                for (key, value) in entries {
                    match (is_insertion(key), value.json(evaluator)?, computed_key(key)) {
                        (true, Json::Object(inserted), _) => object.extend(inserted),
                        (true, other, _) => return Err(not_a_mapping(&other)),
                        (_, json, Some(computed)) => _ = object.insert(computed?.render(evaluator.scope())?, json),
                        (_, json, None) => _ = object.insert(key.clone(), json),
                    }
                }
                object.into()
            }
        })
    }
}

/// The key under which a mapping's entries join those around it.
pub(crate) fn is_insertion(key: &str) -> bool {
    key.strip_prefix(OPENING).and_then(|rest| rest.strip_suffix("}}")).is_some_and(|word| word.trim() == "insert")
}

fn computed_key(key: &str) -> Option<Result<Template, ExpressionError>> {
    (key.contains(OPENING) && !is_insertion(key)).then(|| key.to_owned().try_into())
}

fn not_a_mapping(json: &Json) -> ExpressionError {
    ExpressionError(format!("expected a mapping, but got {}", quote(&json.to_string())))
}

/// A mapping's values as text.
pub(crate) fn texts(json: &Json, scope: &Scope) -> Result<IndexMap<String, String>, ExpressionError> {
    let entries = match json {
        Json::Object(entries) => entries,
        Json::String(text) if Evaluator::new(scope).is_unknown(&json.into()) => {
            return Ok([(unknown::value("more names"), text.clone())].into());
        }
        other => return Err(not_a_mapping(other)),
    };
    let rendered = entries.iter().map(|(name, json)| match Value::from(json) {
        value if value.is_primitive() => Ok((name.clone(), value.text().into_owned())),
        _ => Err(ExpressionError(format!("{} is a list or mapping; make it text with `toJSON`", quote(name)))),
    });
    rendered.collect()
}

/// An `env`, `with` or `outputs` mapping, or one expression that gives a mapping.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Variables(pub(crate) Data);

impl Variables {
    /// Renders as exactly these values.
    pub fn literal(values: &IndexMap<String, String>) -> Self {
        Self(Data::Mapping(
            values
                .iter()
                .map(|(name, value)| (Template::literal(name).into(), Data::Text(Template::literal(value))))
                .collect(),
        ))
    }

    /// Those entries that can be rendered before the job runs.
    pub(crate) fn foresee(&self, scope: &Scope) -> IndexMap<String, String> {
        let Data::Mapping(entries) = &self.0 else { return IndexMap::new() };
        let is_known = |value: &Data| !matches!(value, Data::Text(template) if template.needs_running_job());
        let known =
            entries.iter().filter(|(_, value)| is_known(value)).map(|(name, value)| (name.clone(), value.clone()));
        Self(Data::Mapping(known.collect())).render(scope).unwrap_or_default()
    }

    pub fn render(&self, scope: &Scope) -> Result<IndexMap<String, String>, ExpressionError> {
        texts(&self.0.evaluate(scope)?, scope)
    }
}

impl Default for Variables {
    fn default() -> Self {
        Self(Data::Mapping(IndexMap::new()))
    }
}

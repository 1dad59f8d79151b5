//! Lists and mappings with expressions in them.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::diagnostic::quote;
use crate::expression::{Evaluator, ExpressionError, Scope, Value};
use crate::template::Template;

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
        match self {
            Self::Null | Self::Flag(_) | Self::Number(_) => true,
            Self::Text(template) => template.is_constant(),
            Self::List(items) => items.iter().all(Self::is_constant),
            Self::Mapping(entries) => entries.values().all(Self::is_constant),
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
                let entries = entries.iter().map(|(key, value)| Ok((key.clone(), value.json(evaluator)?)));
                Json::Object(entries.collect::<Result<_, _>>()?)
            }
        })
    }
}

/// An `env`, `with` or `outputs` mapping, or one expression that gives a mapping.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Variables(pub(crate) Data);

impl Variables {
    /// Renders as exactly these values.
    pub fn literal(values: &IndexMap<String, String>) -> Self {
        Self(Data::Mapping(
            values.iter().map(|(name, value)| (name.clone(), Data::Text(Template::literal(value)))).collect(),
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
        let entries = match self.0.evaluate(scope)? {
            Json::Object(entries) => entries,
            other => return Err(ExpressionError(format!("expected a mapping, but got {}", quote(&other.to_string())))),
        };
        let rendered = entries.iter().map(|(name, json)| match Value::from(json) {
            value if value.is_primitive() => Ok((name.clone(), value.text().into_owned())),
            _ => Err(ExpressionError(format!("{} is a list or mapping; make it text with `toJSON`", quote(name)))),
        });
        rendered.collect()
    }
}

impl Default for Variables {
    fn default() -> Self {
        Self(Data::Mapping(IndexMap::new()))
    }
}

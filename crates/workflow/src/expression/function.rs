//! The built-in functions.

use serde_json::Value as Json;

use super::evaluator::Evaluated;
use super::{Evaluator, Status, Term, Value};
use crate::diagnostic::quote;

const MAX_ARGUMENTS: usize = 255;

/// Evaluates an argument.
type Operand<'e, 'a> = &'e dyn Fn(&'a Term) -> Evaluated<'a>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::VariantNames)]
#[strum(ascii_case_insensitive, serialize_all = "camelCase")]
pub(crate) enum Function {
    Always,
    Cancelled,
    Case,
    Contains,
    EndsWith,
    Failure,
    Format,
    #[strum(serialize = "fromJSON")]
    FromJson,
    HashFiles,
    Join,
    StartsWith,
    Success,
    #[strum(serialize = "toJSON")]
    ToJson,
}

impl Function {
    pub fn reads_status(self) -> bool {
        matches!(self, Self::Always | Self::Cancelled | Self::Failure | Self::Success)
    }

    /// Why Lockstep can't evaluate this call, valid though it is.
    pub fn check_support(self, arguments: &[Term]) -> Result<(), String> {
        match self {
            Self::Success | Self::Failure if !arguments.is_empty() => {
                Err(format!("Lockstep does not support arguments to `{self}`; test `needs.<job>.result`"))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn check_arity(self, count: usize) -> Result<(), String> {
        let (least, most) = match self {
            Self::Always | Self::Cancelled => (0, 0),
            Self::Success | Self::Failure => (0, MAX_ARGUMENTS),
            Self::FromJson | Self::ToJson => (1, 1),
            Self::Join => (1, 2),
            Self::Format | Self::HashFiles => (1, MAX_ARGUMENTS),
            Self::Contains | Self::StartsWith | Self::EndsWith => (2, 2),
            Self::Case if count.is_multiple_of(2) => {
                return Err("`case` takes pairs of a condition and a value, and then a default".into());
            }
            Self::Case => (3, MAX_ARGUMENTS),
        };
        match count {
            _ if count < least => Err(format!("too few arguments to `{self}`: it takes at least {least}")),
            _ if count > most => Err(format!("too many arguments to `{self}`: it takes at most {most}")),
            _ => Ok(()),
        }
    }

    /// The parser has checked the number of arguments.
    pub(super) fn call<'a>(
        self,
        evaluator: &Evaluator<'a>,
        arguments: &'a [Term],
        operand: Operand<'_, 'a>,
    ) -> Evaluated<'a> {
        self.check_support(arguments)?;
        let argument = |index: usize| operand(&arguments[index]);
        Ok(match self {
            Self::Always => Value::owned(true),
            Self::Success => Value::owned(evaluator.status() == Status::Success),
            Self::Failure => Value::owned(evaluator.status() == Status::Failure),
            Self::Cancelled => Value::owned(evaluator.status() == Status::Cancelled),
            Self::Case => case(operand, arguments)?,
            Self::Contains => Value::owned(contains(argument(0)?, &argument(1)?)),
            Self::StartsWith => Value::owned(search(&argument(0)?, &argument(1)?, |text, it| text.starts_with(it))),
            Self::EndsWith => Value::owned(search(&argument(0)?, &argument(1)?, |text, it| text.ends_with(it))),
            Self::Format => format(evaluator, &argument(0)?.text(), &arguments[1..])?,
            Self::Join => join(evaluator, argument(0)?, (arguments.len() > 1).then(|| argument(1)).transpose()?)?,
            Self::FromJson => from_json(&argument(0)?.text())?,
            Self::ToJson => {
                let mut text = String::new();
                evaluator.append(&mut text, format_args!("{:#}", argument(0)?.into_json()))?;
                Value::owned(text)
            }
            Self::HashFiles => {
                let workspace = evaluator.workspace().ok_or("`hashFiles` needs a job's workspace")?;
                let patterns = (0..arguments.len()).map(|index| Ok(argument(index)?.text().into_owned()));
                Value::owned(workspace.hash_files(&patterns.collect::<Result<Vec<_>, String>>()?)?)
            }
        })
    }
}

fn case<'a>(operand: Operand<'_, 'a>, arguments: &'a [Term]) -> Evaluated<'a> {
    let [condition, value, rest @ ..] = arguments else { return operand(&arguments[0]) };
    match operand(condition)?.json() {
        Some(Json::Bool(true)) => operand(value),
        Some(Json::Bool(false)) => case(operand, rest),
        _ => Err("each condition of `case` must be true or false".into()),
    }
}

fn contains(whole: Value, part: &Value) -> bool {
    if whole.is_array() {
        whole.into_items().iter().any(|item| item.equals(part))
    } else {
        search(&whole, part, |text, it| text.contains(it))
    }
}

fn search(whole: &Value, part: &Value, test: fn(&str, &str) -> bool) -> bool {
    whole.is_primitive() && part.is_primitive() && test(&whole.folded(), &part.folded())
}

fn format<'a>(evaluator: &Evaluator<'a>, pattern: &str, arguments: &'a [Term]) -> Evaluated<'a> {
    let malformed = || format!("the format {} has a stray brace; double it, or write `{{0}}`", quote(pattern));
    let arguments = arguments.iter().map(|term| evaluator.value(term)).collect::<Result<Vec<_>, _>>()?;
    let (mut text, mut rest) = (String::new(), pattern);
    while let Some(brace) = rest.find(['{', '}']) {
        evaluator.append(&mut text, &rest[..brace])?;
        rest = &rest[brace..];
        if rest.starts_with("{{") || rest.starts_with("}}") {
            evaluator.append(&mut text, &rest[..1])?;
            rest = &rest[2..];
            continue;
        }
        let (digits, after) = rest.strip_prefix('{').and_then(|rest| rest.split_once('}')).ok_or_else(malformed)?;
        let index: usize = digits.parse().map_err(|_| malformed())?;
        let missing = || format!("the format {} has no argument for `{{{index}}}`", quote(pattern));
        evaluator.append(&mut text, arguments.get(index).ok_or_else(missing)?.text())?;
        rest = after;
    }
    evaluator.append(&mut text, rest)?;
    Ok(Value::owned(text))
}

fn join<'a>(evaluator: &Evaluator, items: Value, separator: Option<Value>) -> Evaluated<'a> {
    let separator = separator.filter(Value::is_primitive).unwrap_or(Value::owned(","));
    let items = match items {
        array if array.is_array() => array.into_items(),
        single => Vec::from_iter(single.is_primitive().then_some(single)),
    };
    let mut text = String::new();
    for (index, item) in items.iter().enumerate() {
        if index > 0 {
            evaluator.append(&mut text, separator.text())?;
        }
        evaluator.append(&mut text, item.text())?;
    }
    Ok(Value::owned(text))
}

fn from_json<'a>(text: &str) -> Evaluated<'a> {
    if text.trim().is_empty() {
        return Err("`fromJSON` was given empty text; check that the output or variable is set".into());
    }
    let json = serde_json::from_str::<Json>(text);
    json.map(Value::owned).map_err(|error| format!("`fromJSON` cannot read {}: {error}", quote(text)))
}

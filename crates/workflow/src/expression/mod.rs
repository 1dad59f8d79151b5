//! The language inside `${{ }}`.

mod evaluator;
mod function;
mod parser;
pub mod unknown;
mod value;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

pub(crate) use self::evaluator::Evaluator;
pub(crate) use self::function::Function;
pub(crate) use self::value::{Value, parse_number, property};
use crate::diagnostic::{self, quote};

/// What expressions can name: `github`, `needs`, `matrix`, `env`, `steps` and so on.
pub type Contexts = serde_json::Map<String, Json>;

/// What `success()`, `failure()` and `cancelled()` see. Under `Skipped` all three are false.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Success,
    Failure,
    Cancelled,
    Skipped,
}

/// What `hashFiles` reads. Only a worker has one.
pub trait Workspace: Sync {
    fn hash_files(&self, patterns: &[String]) -> Result<String, String>;
}

#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub contexts: &'a Contexts,
    pub status: Status,
    pub workspace: Option<&'a dyn Workspace>,
}

impl<'a> Scope<'a> {
    /// Nothing has failed, and there is no workspace.
    pub fn new(contexts: &'a Contexts) -> Self {
        Self { contexts, status: Status::Success, workspace: None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ExpressionError(pub(crate) String);

/// The value of an expression written without `${{ }}`. It may name only the contexts in `scope`.
///
/// JSON has no `NaN` or `Infinity`, so those come back as text.
pub fn evaluate(expression: &str, scope: &Scope) -> Result<Json, ExpressionError> {
    if expression.trim().is_empty() {
        return Ok(Json::Null);
    }
    let expression = Expression::parse(expression)?;
    for term in expression.terms() {
        if let Term::Context(name) = term
            && property(scope.contexts, name).is_none()
        {
            let known: Vec<&str> = scope.contexts.keys().map(String::as_str).collect();
            return Err(ExpressionError(diagnostic::unknown("context", name, &known)));
        }
    }
    Ok(expression.evaluate(&Evaluator::new(scope))?.into_json())
}

#[derive(Debug)]
pub(crate) struct Expression {
    source: String,
    root: Term,
}

#[derive(Debug)]
pub(crate) enum Term {
    Number(f64),
    Literal(Json),
    /// In lower case.
    Context(String),
    Index(Box<Term>, Box<Term>),
    Wildcard(Box<Term>),
    Not(Box<Term>),
    Compare(Comparison, Box<Term>, Box<Term>),
    And(Vec<Term>),
    Or(Vec<Term>),
    Call(Function, Vec<Term>),
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Expression {
    pub fn parse(source: &str) -> Result<Self, ExpressionError> {
        let source = source.trim();
        let root = parser::parse(source).map_err(|cause| blame(source, &cause))?;
        Ok(Self { source: source.to_owned(), root })
    }

    pub fn evaluate<'a>(&'a self, evaluator: &Evaluator<'a>) -> Result<Value<'a>, ExpressionError> {
        let value = evaluator.value(&self.root).map_err(|cause| blame(&self.source, &cause))?;
        let is_unnamed = evaluator.is_unknown(&value) && value.json() == Some(&unknown::unnamed());
        Ok(if is_unnamed { Value::owned(unknown::value(&self.source)) } else { value })
    }

    pub fn truth<'a>(&'a self, evaluator: &Evaluator<'a>) -> Result<Option<bool>, ExpressionError> {
        evaluator.truth(&self.root).map_err(|cause| blame(&self.source, &cause))
    }

    /// Every term, at any depth.
    pub fn terms(&self) -> impl Iterator<Item = &Term> {
        let mut pending = vec![&self.root];
        std::iter::from_fn(move || pending.pop().inspect(|term| pending.extend(term.operands())))
    }
}

impl Term {
    /// A context and the names after it, if that is all that this is.
    pub fn path(&self) -> Option<Vec<&str>> {
        match self {
            Self::Context(name) => Some(vec![name]),
            Self::Index(target, key) => {
                let Self::Literal(Json::String(name)) = &**key else { return None };
                target.path().map(|path| [path, vec![name]].concat())
            }
            _ => None,
        }
    }

    fn operands(&self) -> Vec<&Term> {
        match self {
            Self::Number(_) | Self::Literal(_) | Self::Context(_) => Vec::new(),
            Self::Wildcard(operand) | Self::Not(operand) => vec![operand],
            Self::Index(left, right) | Self::Compare(_, left, right) => vec![left, right],
            Self::And(operands) | Self::Or(operands) | Self::Call(_, operands) => operands.iter().collect(),
        }
    }
}

fn blame(source: &str, cause: &str) -> ExpressionError {
    ExpressionError(format!("in the expression {}: {cause}", quote(source)))
}

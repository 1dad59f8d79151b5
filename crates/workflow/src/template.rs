//! Text with `${{ }}` in it, and `if` conditions.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

use crate::diagnostic::quote;
use crate::expression::{Evaluator, Expression, ExpressionError, Function, Scope, Status, Term, Value};

pub(crate) const OPENING: &str = "${{";
const CLOSING: &str = "}}";
/// 35 days, the longest that GitHub lets a workflow run.
const MAX_MINUTES: f64 = 50_400.0;

/// Text with `${{ }}` expressions. It is serialised as its source, and cheap to clone.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Template {
    source: Arc<str>,
    parts: Arc<[Part]>,
}

#[derive(Debug)]
enum Part {
    Text(String),
    Expression(Opening, Expression),
}

/// Which `${{` of the source, counting from 0, starts an expression. A bare condition has none.
pub(crate) type Opening = Option<usize>;

pub(crate) struct SyntaxError {
    pub opening: Opening,
    pub error: ExpressionError,
}

impl Template {
    pub fn source(&self) -> &str {
        &self.source
    }

    pub fn render(&self, scope: &Scope) -> Result<String, ExpressionError> {
        let value = self.value(&Evaluator::new(scope))?;
        if value.is_primitive() { Ok(value.text().into_owned()) } else { Err(self.mismatch("text", &value)) }
    }

    /// In a dry run, an unknown flag is off.
    pub fn flag(&self, scope: &Scope) -> Result<bool, ExpressionError> {
        let evaluator = Evaluator::new(scope);
        let value = self.value(&evaluator)?;
        value
            .flag()
            .or(evaluator.is_unknown(&value).then_some(false))
            .ok_or_else(|| self.mismatch("true or false", &value))
    }

    pub fn minutes(&self, scope: &Scope) -> Result<Duration, ExpressionError> {
        let evaluator = Evaluator::new(scope);
        let value = self.value(&evaluator)?;
        let minutes = if evaluator.is_unknown(&value) { MAX_MINUTES } else { value.number() };
        if minutes > 0.0 && minutes <= MAX_MINUTES && !value.json().is_some_and(Json::is_boolean) {
            return Ok(Duration::from_secs_f64(minutes * 60.0));
        }
        Err(self.mismatch(&format!("a number of minutes above 0 and at most {MAX_MINUTES}"), &value))
    }

    pub(crate) fn parse(source: &str) -> Result<Self, SyntaxError> {
        let (mut parts, mut rest, mut openings) = (Vec::new(), source, 0);
        while let Some((text, after)) = rest.split_once(OPENING) {
            let opening = Some(openings);
            let unclosed = || ExpressionError(format!("`{OPENING}` has no `{CLOSING}`, or a string in it has no end"));
            let end = closing(after).ok_or_else(|| SyntaxError { opening, error: unclosed() })?;
            if after[..end].trim().is_empty() {
                return Err(SyntaxError { opening, error: ExpressionError("this expression is empty".into()) });
            }
            let expression = Expression::parse(&after[..end]).map_err(|error| SyntaxError { opening, error })?;
            parts.extend((!text.is_empty()).then(|| Part::Text(text.to_owned())));
            parts.push(Part::Expression(opening, expression));
            openings += 1 + after[..end].matches(OPENING).count();
            rest = &after[end + CLOSING.len()..];
        }
        parts.extend((!rest.is_empty()).then(|| Part::Text(rest.to_owned())));
        Ok(Self { source: source.into(), parts: parts.into() })
    }

    /// Renders as `text`, even where that looks like an expression.
    pub fn literal(text: &str) -> Self {
        Self { source: text.replace(OPENING, "${{ '${{' }}").into(), parts: [Part::Text(text.to_owned())].into() }
    }

    /// A lone expression keeps its type; anything else is text.
    pub(crate) fn value<'a>(&'a self, evaluator: &Evaluator<'a>) -> Result<Value<'a>, ExpressionError> {
        if let [Part::Expression(_, expression)] = &*self.parts {
            return expression.evaluate(evaluator);
        }
        let mut text = String::new();
        for part in &*self.parts {
            match part {
                Part::Text(literal) => evaluator.append(&mut text, literal),
                Part::Expression(_, expression) => evaluator.append(&mut text, expression.evaluate(evaluator)?.text()),
            }
            .map_err(ExpressionError)?;
        }
        Ok(Value::owned(text))
    }

    /// Every term of every expression.
    pub(crate) fn terms(&self) -> impl Iterator<Item = (Opening, &Term)> {
        let expressions = self.parts.iter().filter_map(|part| match part {
            Part::Expression(opening, expression) => Some(expression.terms().map(|term| (*opening, term))),
            Part::Text(_) => None,
        });
        expressions.flatten()
    }

    /// Each chain of names that it looks up, such as `needs.build.result`, and each start of one down to two names.
    pub(crate) fn lookups(&self) -> impl Iterator<Item = (Opening, Vec<&str>)> {
        self.terms()
            .filter(|(_, term)| matches!(term, Term::Index(..)))
            .filter_map(|(opening, term)| Some((opening, term.path()?)))
    }

    pub(crate) fn is_constant(&self) -> bool {
        self.terms().next().is_none()
    }

    pub(crate) fn is_mixed(&self) -> bool {
        self.parts.len() > 1
    }

    pub(crate) fn reads(&self, context: &str) -> bool {
        self.terms().any(|(_, term)| matches!(term, Term::Context(name) if name == context))
    }

    /// Whether its value depends on the worker or on earlier steps.
    pub(crate) fn needs_running_job(&self) -> bool {
        let hashes_files = self.terms().any(|(_, term)| matches!(term, Term::Call(Function::HashFiles, _)));
        hashes_files || ["steps", "runner", "job", "secrets"].iter().any(|context| self.reads(context))
    }

    fn mismatch(&self, wanted: &str, found: &Value) -> ExpressionError {
        let origin = if self.is_constant() { String::new() } else { format!(" from {}", quote(&self.source)) };
        ExpressionError(format!("expected {wanted}, but got {}{origin}", quote(&found.text())))
    }
}

/// The offset of the first `}}` outside a string.
fn closing(text: &str) -> Option<usize> {
    let mut in_string = false;
    text.match_indices(['\'', '}']).map(|(offset, _)| offset).find(|&offset| {
        in_string ^= text[offset..].starts_with('\'');
        !in_string && text[offset..].starts_with(CLOSING)
    })
}

impl TryFrom<String> for Template {
    type Error = ExpressionError;

    fn try_from(source: String) -> Result<Self, Self::Error> {
        Self::parse(&source).map_err(|syntax| syntax.error)
    }
}

impl From<Template> for String {
    fn from(template: Template) -> Self {
        template.source().to_owned()
    }
}

/// An `if`, with or without `${{ }}`. It is serialised as its source; the default is `success()`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Condition(pub(crate) Template);

impl Condition {
    pub fn always() -> Self {
        Self::try_from("always()".to_owned()).unwrap_or_default()
    }

    pub fn source(&self) -> &str {
        self.0.source()
    }

    /// Unless the condition calls a status function, it also requires `success()`. There is no answer if it rests
    /// on what a dry run can't know.
    pub fn decide(&self, scope: &Scope) -> Result<Option<bool>, ExpressionError> {
        if !self.reads_status() && scope.status != Status::Success {
            return Ok(Some(false));
        }
        let evaluator = Evaluator::new(scope);
        match &*self.0.parts {
            [Part::Expression(_, expression)] => expression.truth(&evaluator),
            _ => Ok(Some(self.0.is_constant() || self.0.value(&evaluator)?.is_truthy())),
        }
    }

    pub fn reads(&self, context: &str) -> bool {
        self.0.reads(context)
    }

    pub(crate) fn reads_status(&self) -> bool {
        self.0.terms().any(|(_, term)| matches!(term, Term::Call(it, _) if it.reads_status()))
    }

    pub(crate) fn parse(source: &str) -> Result<Self, SyntaxError> {
        if source.contains(OPENING) || source.trim().is_empty() {
            return Template::parse(source).map(Self);
        }
        let expression = Expression::parse(source).map_err(|error| SyntaxError { opening: None, error })?;
        Ok(Self(Template { source: source.into(), parts: [Part::Expression(None, expression)].into() }))
    }
}

impl TryFrom<String> for Condition {
    type Error = ExpressionError;

    fn try_from(source: String) -> Result<Self, Self::Error> {
        Self::parse(&source).map_err(|syntax| syntax.error)
    }
}

//! Evaluation, with a bound on the text that it may build.

use std::cell::Cell;
use std::cmp::Ordering;
use std::fmt::{self, Write};

use super::{Comparison, Function, Scope, Status, Term, Value, Workspace, property, unknown};

/// Nested calls of `format` or `toJSON` grow exponentially, and the server evaluates what a PR wrote.
const MAX_TEXT_MIB: usize = 4;

pub(super) type Evaluated<'a> = Result<Value<'a>, String>;

pub(crate) struct Evaluator<'a> {
    scope: Scope<'a>,
    bytes_left: Cell<usize>,
    is_dry_run: bool,
}

impl<'a> Evaluator<'a> {
    pub fn new(scope: &Scope<'a>) -> Self {
        Self {
            scope: *scope,
            bytes_left: Cell::new(MAX_TEXT_MIB << 20),
            is_dry_run: unknown::is_dry_run(scope.contexts),
        }
    }

    pub fn is_unknown(&self, value: &Value) -> bool {
        self.is_dry_run && value.json().and_then(|json| json.as_str()).is_some_and(unknown::is_in)
    }

    /// Appends to `text`, within what is left of the allowance.
    pub fn append(&self, text: &mut String, addition: impl fmt::Display) -> Result<(), String> {
        write!(Metered { text, bytes_left: &self.bytes_left }, "{addition}")
            .map_err(|_| format!("evaluation builds more than {MAX_TEXT_MIB} MiB of text"))
    }

    pub(super) fn workspace(&self) -> Option<&dyn Workspace> {
        self.scope.workspace
    }

    pub fn scope(&self) -> &Scope<'a> {
        &self.scope
    }

    pub(super) fn status(&self) -> Status {
        self.scope.status
    }

    pub(super) fn value(&self, term: &'a Term) -> Evaluated<'a> {
        if self.is_dry_run {
            return self.rehearse(term);
        }
        self.compute(term, |operand| self.value(operand))
    }

    /// Whether a condition holds. Some do, or don't, whatever their unknown parts turn out to be.
    pub(super) fn truth(&self, term: &'a Term) -> Result<Option<bool>, String> {
        let (operands, decisive) = match term {
            Term::And(operands) => (operands, false),
            Term::Or(operands) => (operands, true),
            Term::Not(operand) => return Ok(self.truth(operand)?.map(|truth| !truth)),
            _ => return self.value(term).map(|value| (!self.is_unknown(&value)).then(|| value.is_truthy())),
        };
        let mut otherwise = Some(!decisive);
        for operand in operands {
            match self.truth(operand)? {
                Some(truth) if truth == decisive => return Ok(Some(truth)),
                Some(_) => {}
                None => otherwise = None,
            }
        }
        Ok(otherwise)
    }

    /// As `compute`, but whatever has an unknown operand is unknown.
    fn rehearse(&self, term: &'a Term) -> Evaluated<'a> {
        let has_unknown = Cell::new(false);
        let operand = |inner: &'a Term| {
            let value = self.value(inner)?;
            has_unknown.update(|already| {
                already
                    || match term {
                        // Text keeps its mark, and the parts around it.
                        Term::Call(Function::Format, _) => false,
                        Term::Call(..) => value.any(&unknown::is_anywhere_in),
                        Term::Wildcard(_) => self.is_unknown(&value) || value.any(&unknown::is_open),
                        _ => self.is_unknown(&value),
                    }
            });
            Ok(value)
        };
        let value = self.compute(term, operand);
        let is_unknown = has_unknown.get() || matches!(term, Term::Call(Function::HashFiles, _));
        if is_unknown { Ok(Value::owned(unknown::unnamed())) } else { value }
    }

    fn compute(&self, term: &'a Term, operand: impl Fn(&'a Term) -> Evaluated<'a>) -> Evaluated<'a> {
        Ok(match term {
            Term::Number(number) => Value::Number(*number),
            Term::Literal(json) => json.into(),
            Term::Context(name) => property(self.scope.contexts, name).map_or(Value::NULL, Value::from),
            Term::Index(target, key) => {
                let target = operand(target)?;
                let is_open = self.is_dry_run && target.any(&unknown::is_open);
                match target.index(&operand(key)?) {
                    None | Some(Value::Filtered(_)) if is_open => Value::owned(unknown::unnamed()),
                    found => found.unwrap_or(Value::NULL),
                }
            }
            Term::Wildcard(target) => operand(target)?.wildcard(),
            Term::Not(inner) => Value::owned(!operand(inner)?.is_truthy()),
            Term::Compare(how, left, right) => Value::owned(compare(*how, &operand(left)?, &operand(right)?)),
            Term::And(operands) => first_or_last(operands.iter().map(operand), false)?,
            Term::Or(operands) => first_or_last(operands.iter().map(operand), true)?,
            Term::Call(function, arguments) => function.call(self, arguments, &operand)?,
        })
    }
}

/// The first operand with the given truth, or else the last one.
fn first_or_last<'a>(operands: impl Iterator<Item = Evaluated<'a>>, truth: bool) -> Evaluated<'a> {
    let mut value = Value::NULL;
    for operand in operands {
        value = operand?;
        if value.is_truthy() == truth {
            break;
        }
    }
    Ok(value)
}

fn compare(how: Comparison, left: &Value, right: &Value) -> bool {
    match how {
        Comparison::Equal => left.equals(right),
        Comparison::NotEqual => !left.equals(right),
        Comparison::Less => left.order(right) == Some(Ordering::Less),
        Comparison::Greater => left.order(right) == Some(Ordering::Greater),
        Comparison::LessOrEqual => left.equals(right) || compare(Comparison::Less, left, right),
        Comparison::GreaterOrEqual => left.equals(right) || compare(Comparison::Greater, left, right),
    }
}

struct Metered<'a> {
    text: &'a mut String,
    bytes_left: &'a Cell<usize>,
}

impl Write for Metered<'_> {
    fn write_str(&mut self, addition: &str) -> fmt::Result {
        self.bytes_left.set(self.bytes_left.get().checked_sub(addition.len()).ok_or(fmt::Error)?);
        self.text.write_str(addition)
    }
}

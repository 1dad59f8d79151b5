//! Evaluation, with a bound on the text that it may build.

use std::cell::Cell;
use std::cmp::Ordering;
use std::fmt::{self, Write};

use super::{Comparison, Scope, Status, Term, Value, Workspace, property};

/// Nested calls of `format` or `toJSON` grow exponentially, and the server evaluates what a PR wrote.
const MAX_TEXT_MIB: usize = 4;

pub(super) type Evaluated<'a> = Result<Value<'a>, String>;

pub(crate) struct Evaluator<'a> {
    scope: Scope<'a>,
    bytes_left: Cell<usize>,
}

impl<'a> Evaluator<'a> {
    pub fn new(scope: &Scope<'a>) -> Self {
        Self { scope: *scope, bytes_left: Cell::new(MAX_TEXT_MIB << 20) }
    }

    /// Appends to `text`, within what is left of the allowance.
    pub fn append(&self, text: &mut String, addition: impl fmt::Display) -> Result<(), String> {
        write!(Metered { text, bytes_left: &self.bytes_left }, "{addition}")
            .map_err(|_| format!("evaluation builds more than {MAX_TEXT_MIB} MiB of text"))
    }

    pub(super) fn workspace(&self) -> Option<&dyn Workspace> {
        self.scope.workspace
    }

    pub(super) fn status(&self) -> Status {
        self.scope.status
    }

    pub(super) fn value(&self, term: &'a Term) -> Evaluated<'a> {
        Ok(match term {
            Term::Number(number) => Value::Number(*number),
            Term::Literal(json) => json.into(),
            Term::Context(name) => property(self.scope.contexts, name).map_or(Value::NULL, Value::from),
            Term::Index(target, key) => self.value(target)?.index(&self.value(key)?).unwrap_or(Value::NULL),
            Term::Wildcard(target) => self.value(target)?.wildcard(),
            Term::Not(operand) => Value::owned(!self.value(operand)?.is_truthy()),
            Term::Compare(how, left, right) => Value::owned(compare(*how, &self.value(left)?, &self.value(right)?)),
            Term::And(operands) => self.first_or_last(operands, false)?,
            Term::Or(operands) => self.first_or_last(operands, true)?,
            Term::Call(function, arguments) => function.call(self, arguments)?,
        })
    }

    /// The first operand with the given truth, or else the last one.
    fn first_or_last(&self, operands: &'a [Term], truth: bool) -> Evaluated<'a> {
        let mut value = Value::NULL;
        for operand in operands {
            value = self.value(operand)?;
            if value.is_truthy() == truth {
                break;
            }
        }
        Ok(value)
    }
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

//! Recursive descent, from the loosest operator to the tightest.

use serde_json::Value as Json;
use strum::VariantNames;

use super::value::parse_number;
use super::{Comparison, Function, Term};
use crate::diagnostic::{quote, unknown};

const MAX_CHARS: usize = 21_000;
const MAX_DEPTH: usize = 50;

const EQUALITY: &[(&str, Comparison)] = &[("==", Comparison::Equal), ("!=", Comparison::NotEqual)];
const ORDER: &[(&str, Comparison)] = &[
    ("<=", Comparison::LessOrEqual),
    ("<", Comparison::Less),
    (">=", Comparison::GreaterOrEqual),
    (">", Comparison::Greater),
];

type Parsed = Result<Term, String>;

pub(super) fn parse(source: &str) -> Parsed {
    if source.chars().nth(MAX_CHARS).is_some() {
        return Err(format!("it is longer than {MAX_CHARS} characters"));
    }
    let mut parser = Parser { rest: source, nesting: 0 };
    let root = parser.or()?;
    if !parser.rest.trim().is_empty() {
        return Err(parser.unexpected("an operator"));
    }
    within_depth(root)
}

struct Parser<'a> {
    rest: &'a str,
    nesting: usize,
}

impl<'a> Parser<'a> {
    fn or(&mut self) -> Parsed {
        self.chain("||", Self::and, Term::Or)
    }

    fn and(&mut self) -> Parsed {
        self.chain("&&", Self::equality, Term::And)
    }

    fn equality(&mut self) -> Parsed {
        self.comparisons(EQUALITY, |parser| parser.comparisons(ORDER, Self::unary))
    }

    /// A run of one logical operator is one level deep, however long it is.
    fn chain(&mut self, operator: &str, operand: fn(&mut Self) -> Parsed, join: fn(Vec<Term>) -> Term) -> Parsed {
        let mut operands = self.separated(operator, operand)?;
        Ok(if operands.len() == 1 { operands.remove(0) } else { join(operands) })
    }

    fn separated(&mut self, separator: &str, item: fn(&mut Self) -> Parsed) -> Result<Vec<Term>, String> {
        let mut items = vec![item(self)?];
        while self.eat(separator) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn comparisons(&mut self, operators: &[(&str, Comparison)], operand: fn(&mut Self) -> Parsed) -> Parsed {
        let mut left = operand(self)?;
        while let Some(&(_, comparison)) = operators.iter().find(|(symbol, _)| self.eat(symbol)) {
            left = within_depth(Term::Compare(comparison, left.into(), operand(self)?.into()))?;
        }
        Ok(left)
    }

    /// All recursion passes through here, so this is where the stack is bounded.
    fn unary(&mut self) -> Parsed {
        self.nesting += 1;
        if self.nesting > MAX_DEPTH {
            return Err(too_deep());
        }
        let term = if self.eat("!") { Term::Not(self.unary()?.into()) } else { self.access()? };
        self.nesting -= 1;
        Ok(term)
    }

    fn access(&mut self) -> Parsed {
        let mut term = self.primary()?;
        loop {
            let key = if self.eat(".") {
                if self.eat("*") { None } else { Some(Term::Literal(self.name("a property name")?.into())) }
            } else if self.eat("[") {
                let key = if self.eat("*") { None } else { Some(self.or()?) };
                self.expect("]")?;
                key
            } else {
                return Ok(term);
            };
            term = within_depth(match key {
                Some(key) => Term::Index(term.into(), key.into()),
                None => Term::Wildcard(term.into()),
            })?;
        }
    }

    fn primary(&mut self) -> Parsed {
        if self.eat("(") {
            let inner = self.or()?;
            self.expect(")")?;
            return Ok(inner);
        }
        if self.eat("'") {
            return self.string();
        }
        if self.rest.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) {
            let word = self.word(|c| c != '.' && ends_word(c));
            let number = parse_number(word).ok_or_else(|| self.unexpected("a value"))?;
            self.rest = &self.rest[word.len()..];
            return Ok(Term::Number(number));
        }
        Ok(match self.name("a value")? {
            "null" => Term::Literal(Json::Null),
            "true" => Term::Literal(true.into()),
            "false" => Term::Literal(false.into()),
            "NaN" => Term::Number(f64::NAN),
            "Infinity" => Term::Number(f64::INFINITY),
            name if self.eat("(") => self.call(name)?,
            name => Term::Context(name.to_lowercase()),
        })
    }

    fn call(&mut self, name: &str) -> Parsed {
        let function: Function = name.parse().map_err(|_| unknown("function", name, Function::VARIANTS))?;
        let empty = self.rest.trim_start().starts_with(')');
        let arguments = if empty { Vec::new() } else { self.separated(",", Self::or)? };
        self.expect(")")?;
        function.check_arity(arguments.len())?;
        Ok(Term::Call(function, arguments))
    }

    fn string(&mut self) -> Parsed {
        let mut text = String::new();
        loop {
            let (piece, rest) = self.rest.split_once('\'').ok_or("a string has no closing `'`")?;
            text.push_str(piece);
            self.rest = rest;
            let Some(after_escape) = rest.strip_prefix('\'') else { return Ok(Term::Literal(text.into())) };
            text.push('\'');
            self.rest = after_escape;
        }
    }

    fn name(&mut self, wanted: &str) -> Result<&'a str, String> {
        let word = self.word(ends_word);
        if !crate::is_identifier(word) {
            return Err(self.unexpected(wanted));
        }
        self.rest = &self.rest[word.len()..];
        Ok(word)
    }

    /// The next word, without consuming it.
    fn word(&mut self, ends: fn(char) -> bool) -> &'a str {
        self.rest = self.rest.trim_start();
        self.rest.split(ends).next().unwrap_or_default()
    }

    fn eat(&mut self, symbol: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(symbol).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, symbol: &str) -> Result<(), String> {
        if self.eat(symbol) { Ok(()) } else { Err(self.unexpected(&quote(symbol))) }
    }

    fn unexpected(&self, wanted: &str) -> String {
        match self.rest.split_whitespace().next() {
            None => format!("expected {wanted}, but the expression ends"),
            Some(found) if found.starts_with('"') => format!("write {} in single quotes", quote(found)),
            Some(found) => format!("expected {wanted}, but found {}", quote(found)),
        }
    }
}

fn ends_word(c: char) -> bool {
    c.is_whitespace() || "()[],.!<>=&|".contains(c)
}

fn within_depth(term: Term) -> Parsed {
    fn depth(term: &Term) -> usize {
        1 + term.operands().into_iter().map(depth).max().unwrap_or(0)
    }
    if depth(&term) > MAX_DEPTH { Err(too_deep()) } else { Ok(term) }
}

fn too_deep() -> String {
    format!("it is nested more than {MAX_DEPTH} levels deep")
}

//! Tells the macros that are constants from the others, and finds their values.

use std::collections::BTreeMap;

use super::HeaderError;
use super::source::{Line, Source};
use super::tokens::{self, is_identifier, is_literal};
use crate::headers::{Declared, Macro, Name, Table};

/// A macro that expands to more than this is compared as it is written.
const MAX_EXPANSION_BYTES: usize = 1024;
/// From the loosest to the tightest. A shift is two tokens.
const OPERATORS: [&[&str]; 6] = [&["|"], &["^"], &["&"], &["<", ">"], &["+", "-"], &["*", "/", "%"]];

/// What follows each name: its parameters, if it has any, and its body.
type Definitions<'a> = BTreeMap<&'a str, (&'a str, &'a Line<'a>)>;

pub fn model(source: &Source) -> Result<Table<Macro>, HeaderError> {
    let mut definitions = Definitions::new();
    for line in &source.definitions {
        let (directive, rest) = line.text.split_once(' ').unwrap_or_default();
        let (name, rest) = rest.split_at(rest.find([' ', '(']).unwrap_or(rest.len()));
        match directive {
            "#define" => definitions.insert(name, (rest, line)),
            _ => definitions.remove(name),
        };
    }
    let own = definitions.iter().filter_map(|(name, (rest, line))| Some((name, rest, line, line.place()?)));
    own.map(|(name, rest, line, place)| {
        let is = if rest.starts_with('(') { Macro::WithParameters } else { classify(rest, &definitions) };
        Ok((Name::try_from(name.to_string())?, Declared { text: line.text.trim_end().to_owned(), place, is }))
    })
    .collect()
}

fn classify(body: &str, definitions: &Definitions) -> Macro {
    let expanded = expand(body, definitions);
    let tokens = expanded.clone().unwrap_or_else(|| tokens::split(body).collect());
    let is_code = |token: &&str| token.starts_with("__") || ["_Pragma", "extern", ";"].contains(token);
    if !tokens.iter().any(|token| is_literal(token)) || tokens.iter().any(is_code) {
        return Macro::Other;
    }
    let mut rest = &tokens[..];
    let value = expanded.and_then(|_| evaluate(&mut rest, 0)).filter(|_| rest.is_empty());
    let spell = |token: &&str| integer(token).map_or(token.to_string(), |value| value.to_string());
    Macro::Constant(
        value.map_or_else(|| tokens.iter().map(spell).collect::<Vec<_>>().join(" "), |value| value.to_string()),
    )
}

/// Replaces the macros without parameters.
fn expand<'a>(body: &'a str, definitions: &Definitions<'a>) -> Option<Vec<&'a str>> {
    let (mut expanded, mut pending) = (Vec::new(), vec![tokens::split(body)]);
    let mut budget = MAX_EXPANSION_BYTES.checked_sub(body.len())?;
    while let Some(tokens) = pending.last_mut() {
        let Some(token) = tokens.next() else {
            pending.pop();
            continue;
        };
        match definitions.get(token).filter(|(rest, _)| is_identifier(token) && !rest.starts_with('(')) {
            Some((body, _)) => {
                budget = budget.checked_sub(body.len() + 1)?;
                pending.push(tokens::split(body));
            }
            None => expanded.push(token),
        }
    }
    // This also bounds the depth of `evaluate`.
    (expanded.len() <= 128).then_some(expanded)
}

/// The value of the integer arithmetic that `rest` starts with, so that `(1 << 4)` is the same as `0x10`.
fn evaluate(rest: &mut &[&str], level: usize) -> Option<i128> {
    let Some(operators) = OPERATORS.get(level) else {
        return match *rest.split_off_first()? {
            "(" => evaluate(rest, 0).filter(|_| rest.split_off_first() == Some(&")")),
            "-" => evaluate(rest, level)?.checked_neg(),
            token => integer(token),
        };
    };
    let mut value = evaluate(rest, level + 1)?;
    while let Some(operator) = rest.first().copied().filter(|token| operators.contains(token)) {
        *rest = if ["<", ">"].contains(&operator) { rest.strip_prefix(&[operator; 2])? } else { &rest[1..] };
        let right = evaluate(rest, level + 1)?;
        value = match operator {
            "|" => value | right,
            "^" => value ^ right,
            "&" => value & right,
            "<" => value.checked_shl(right.try_into().ok()?)?,
            ">" => value.checked_shr(right.try_into().ok()?)?,
            "+" => value.checked_add(right)?,
            "-" => value.checked_sub(right)?,
            "*" => value.checked_mul(right)?,
            "/" => value.checked_div(right)?,
            _ => value.checked_rem(right)?,
        };
    }
    Some(value)
}

fn integer(token: &str) -> Option<i128> {
    let digits = token.trim_end_matches(['u', 'U', 'l', 'L']);
    match digits.as_bytes() {
        [b'0', b'x' | b'X', ..] => i128::from_str_radix(&digits[2..], 16).ok(),
        [b'0', b'b' | b'B', ..] => i128::from_str_radix(&digits[2..], 2).ok(),
        [b'0', ..] => i128::from_str_radix(digits, 8).ok(),
        _ => digits.parse().ok(),
    }
}

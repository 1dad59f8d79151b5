//! Finds the names of functions and variables. The compiler describes only those that something refers to.

use std::collections::BTreeMap;

use super::source::{Line, Source};
use super::tokens::{self, is_asm, is_identifier, nesting};
use crate::headers::Place;

pub const PROBE: &str = "__lockstep_probe_";
const MAX_TEXT_TOKENS: usize = 400;

pub struct Declaration {
    pub text: String,
    pub place: Place,
    pub link_name: Option<String>,
}

pub type Symbols<'a> = BTreeMap<&'a str, Declaration>;
type Token<'a, 's> = (&'a str, &'s Line<'a>);

/// A typedef for the type of each symbol.
pub fn probes(symbols: &Symbols) -> String {
    symbols.keys().map(|name| format!("typedef __typeof__({name}) {PROBE}{name};\n")).collect()
}

pub fn symbols<'a>(source: &Source<'a>) -> Symbols<'a> {
    let code = source.lines.iter().filter(|line| !line.is_pragma());
    let (mut symbols, mut tokens, mut depth) = (Symbols::new(), Vec::new(), 0);
    let mut all = code.flat_map(|line| tokens::split(line.text).map(move |token| (token, line))).peekable();
    // Few tokens are held at a time: no declaration goes on past a semicolon outside all brackets.
    while let Some((token, line)) = all.next() {
        depth += nesting(token);
        tokens.push((token, line));
        if (token == ";" && depth == 0) || all.peek().is_none() {
            let mut rest = &tokens[..];
            while !rest.is_empty() {
                rest = declaration(rest, &mut symbols);
            }
            tokens.clear();
        }
    }
    symbols
}

/// Reads one declaration or definition, and returns what follows it.
fn declaration<'a, 's, 't>(mut rest: &'t [Token<'a, 's>], symbols: &mut Symbols<'a>) -> &'t [Token<'a, 's>] {
    let (mut has_type, mut expects_tag, mut is_typedef, mut is_static) = (false, false, false, false);
    let (mut is_named, mut in_initializer) = (false, false);
    let mut names: Vec<(Token, Option<String>)> = Vec::new();
    let mut shown = Vec::new();
    while let Some(&(token, line)) = rest.first() {
        let (mut length, mut is_shown) = (1, !in_initializer);
        let with_arguments = || 1 + group(&rest[1..]);
        match token {
            ";" => {
                rest = &rest[1..];
                break;
            }
            "{" if is_named && !in_initializer => {
                rest = &rest[group(rest)..];
                break;
            }
            "," => (is_named, in_initializer) = (false, false),
            "=" => (in_initializer, is_shown) = (true, false),
            "{" => (length, expects_tag) = (group(rest), false),
            "[" => (length, is_shown) = (group(rest), is_shown && rest.get(1).is_none_or(|next| next.0 != "[")),
            "(" if is_named => length = group(rest),
            "__attribute__" | "__attribute" | "__declspec" | "_Alignas" | "_Static_assert" => {
                (length, is_shown) = (with_arguments(), false);
            }
            _ if is_asm(token) => {
                length = with_arguments();
                if let Some((_, label)) = names.last_mut() {
                    *label = Some(
                        rest[..length]
                            .iter()
                            .filter_map(|(token, _)| token.strip_prefix('"')?.strip_suffix('"'))
                            .collect(),
                    );
                }
            }
            _ if is_named || !is_identifier(token) => {}
            "typeof" | "__typeof" | "__typeof__" | "_BitInt" | "_Atomic" => {
                length = with_arguments();
                has_type |= length > 1;
            }
            "typedef" => is_typedef = true,
            "static" => is_static = true,
            "struct" | "union" | "enum" => (has_type, expects_tag) = (true, true),
            _ if is_qualifier(token) => {}
            _ if expects_tag => expects_tag = false,
            // The first word that is no keyword is a typedef's name.
            _ if !has_type || is_type_keyword(token) => has_type = true,
            _ => {
                is_named = true;
                names.push(((token, line), None));
            }
        }
        if is_shown {
            shown.extend(rest[..length].iter().map(|(token, _)| *token).take(MAX_TEXT_TOKENS - shown.len()));
        }
        rest = &rest[length..];
    }
    let text = if is_typedef { return rest } else { join(&shown) };
    for ((name, line), label) in names {
        if let Some(place) = line.place() {
            let link_name = (!is_static).then(|| label.clone().unwrap_or(name.to_owned()));
            let first = symbols.entry(name).or_insert(Declaration { text: text.clone(), place, link_name });
            first.link_name = label.or(first.link_name.take());
        }
    }
    rest
}

/// The number of tokens in the brackets that `tokens` start with.
fn group(tokens: &[Token]) -> usize {
    let mut depth = 0;
    if tokens.first().is_none_or(|(token, _)| nesting(token) != 1) {
        return 0;
    }
    let end = tokens.iter().position(|(token, _)| {
        depth += nesting(token);
        depth == 0
    });
    end.map_or(tokens.len(), |end| end + 1)
}

fn is_qualifier(token: &str) -> bool {
    let is_reserved = token.starts_with("__");
    matches!(
        token,
        "extern" | "register" | "_Noreturn" | "_Thread_local" | "_Nonnull" | "_Nullable" | "__thread" | "__extension__"
    ) || matches!(
        if is_reserved { token.trim_matches('_') } else { token },
        "const" | "volatile" | "restrict" | "inline"
    )
}

fn is_type_keyword(token: &str) -> bool {
    matches!(token, "void" | "char" | "short" | "int" | "long" | "float" | "double" | "signed" | "unsigned")
        || matches!(token, "_Bool" | "_Complex" | "__complex__" | "__signed" | "__signed__" | "__int128")
        || token.starts_with("_Float")
}

/// Spaces tokens the way people write declarations.
fn join(tokens: &[&str]) -> String {
    let mut text = String::new();
    for (index, token) in tokens.iter().enumerate().filter(|(_, token)| **token != "extern") {
        let opens_pointer = *token == "(" && tokens.get(index + 1) == Some(&"*");
        let is_attached = [",", "(", ")", "[", "]", ";"].contains(token) && !opens_pointer;
        if !(text.is_empty() || is_attached || text.ends_with(['(', '[', '*', '.'])) {
            text.push(' ');
        }
        text.extend(token.chars().take(crate::headers::MAX_NAME_BYTES));
    }
    text
}

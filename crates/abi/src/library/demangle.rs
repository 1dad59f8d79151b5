use std::fmt;

use cpp_demangle::{DemangleOptions, Symbol};

use crate::{Rules, Surface};

/// Substitutions let a short symbol stand for an enormous name. Such a symbol stays mangled.
const MAX_NAME_BYTES: usize = 16 << 10;

/// The name as its author wrote it.
pub fn readable(symbol: &str) -> String {
    demangle(symbol, DemangleOptions::new()).unwrap_or_else(|| symbol.to_owned())
}

/// A C++ name with its scopes and without parameters. `None` for a C name.
pub fn qualified_name(symbol: &str) -> Option<String> {
    demangle(symbol, DemangleOptions::new().no_params().no_return_type())
}

/// Only a scope marks a C++ name: `sycl::exp` is the mathematical function, and an experimental argument doesn't
/// release a stable function from its promise.
pub fn surface(symbol: &str, rules: &Rules) -> Surface {
    if !symbol.starts_with("_Z") {
        return rules.surface(symbol);
    }
    let mut depth = 0;
    let mut name = qualified_name(symbol).unwrap_or_default();
    name.retain(|character| {
        depth += i32::from(character == '<') - i32::from(character == '>');
        depth == 0
    });
    let scopes = name.rsplit_once("::").map_or("", |(scopes, _)| scopes);
    rules.surface_where(|mark| scopes.split(|c: char| !c.is_alphanumeric() && c != '_').any(|scope| scope == mark))
}

fn demangle(symbol: &str, options: DemangleOptions) -> Option<String> {
    // Without the prefix, the C function `f` would be read as the type `float`.
    if !symbol.starts_with("_Z") || symbol.len() > MAX_NAME_BYTES {
        return None;
    }
    let mut name = Bounded(String::new());
    Symbol::new(symbol).ok()?.structured_demangle(&mut name, &options).ok()?;
    Some(name.0)
}

struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > MAX_NAME_BYTES { Err(fmt::Error) } else { Ok(()) }
    }
}

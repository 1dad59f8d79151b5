//! The interface that C headers declare, as the compiler lays it out.
//!
//! The model is flat: types are spelled out as text and refer to each other by name. So no model, however it was
//! made, can lead a comparison in circles.

mod compile;
mod diff;

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::ops::Deref;

use serde::{Deserialize, Serialize};

pub use compile::HeaderError;
pub use diff::diff_headers;

const MAX_NAME_BYTES: usize = 512;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Headers {
    symbols: Table<Symbol>,
    typedefs: Table<Type>,
    types: Table<Layout>,
    macros: Table<Macro>,
}

type Table<T> = BTreeMap<Name, Declared<T>>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Declared<T> {
    /// The declaration, for people.
    text: String,
    place: Place,
    is: T,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Place {
    file: Name,
    line: u32,
}

/// A function or a variable.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Symbol {
    is_function: bool,
    /// What the linker calls it. A `static` one is compiled into its user, and has no such name.
    link_name: Option<String>,
    of: Type,
}

/// A type in C's syntax, with typedefs resolved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Type {
    bare: String,
    /// With `const` and the like, if it has any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    qualified: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Layout {
    Opaque,
    Record(Record),
    Enum { bytes: u64, enumerators: Vec<(Name, Declared<String>)> },
}

/// A struct or a union. The members of its anonymous members count as its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Record {
    is_union: bool,
    bytes: u64,
    /// Only where an attribute sets it.
    alignment: Option<u64>,
    members: Vec<(Name, Declared<Member>)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Member {
    bit_offset: u64,
    bits: u64,
    of: Type,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Macro {
    /// Programs have this value built in.
    Constant(String),
    WithParameters,
    Other,
}

/// An identifier or a path. Its length is bounded, because many changes may repeat it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
struct Name(String);

impl TryFrom<String> for Name {
    type Error = HeaderError;

    fn try_from(name: String) -> Result<Self, HeaderError> {
        if name.len() > MAX_NAME_BYTES {
            return Err(HeaderError::Limit(format!("{MAX_NAME_BYTES} bytes for a name")));
        }
        Ok(Self(name))
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        &self.0
    }
}

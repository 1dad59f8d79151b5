//! The interface of a shared library, as the dynamic linker sees it.

mod demangle;
mod diff;
mod elf;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

pub use diff::diff;
pub use elf::{ElfError, is_elf};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Library {
    pub soname: Option<String>,
    /// The version nodes that it defines, with or without symbols in them.
    pub versions: BTreeSet<String>,
    pub exports: BTreeSet<Export>,
}

/// A defined, visible dynamic symbol.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Export {
    pub name: String,
    /// Its version node.
    pub version: Option<String>,
    pub kind: ExportKind,
    /// The bytes of a variable, which a program may have copied. A function's size is no part of the ABI.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ExportKind {
    Function,
    Data,
}

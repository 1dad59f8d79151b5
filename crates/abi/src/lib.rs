//! What a library promises to the programs built against it, and how two versions of that promise differ.
//! Only [`Headers::compile`] opens files or runs anything.

mod change;
mod headers;
mod library;
mod markdown;
mod renames;
mod rules;

pub use change::{Change, ChangeKind, Surface, Verdict};
pub use headers::{HeaderError, Headers, diff_headers};
pub use library::{ElfError, Export, ExportKind, Library, diff, is_elf};
pub use markdown::markdown_table;
pub use rules::{Pattern, Rules};

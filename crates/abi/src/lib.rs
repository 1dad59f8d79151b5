//! What a library promises to the programs built against it, and how two versions of that promise differ.
//! Everything reads from a stream; nothing here opens a file.

mod change;
mod library;

pub use change::{Change, ChangeKind, Surface, Verdict};
pub use library::{ElfError, Export, ExportKind, Library, diff, is_elf};

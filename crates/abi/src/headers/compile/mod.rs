//! Builds the model: the compiler preprocesses the headers, and then lays out a harmless copy of the result.
//!
//! Headers may be hostile. [`compiler`] limits what the compiler can use and, where the kernel allows, read.
//! Whatever the kernel, [`files`] refuses output that drew on a host file, and [`source`] keeps the headers' text
//! from the assembler.

mod compiler;
mod declarations;
mod dwarf;
mod files;
mod macros;
mod source;
mod spelling;
mod tokens;
mod types;

use std::io;
use std::path::{Path, PathBuf};

use self::compiler::Compiler;
use self::files::Files;
use self::source::Source;
use super::Headers;

const MAX_MESSAGE_CHARACTERS: usize = 2000;

#[derive(Debug, thiserror::Error)]
pub enum HeaderError {
    #[error("{0} is not a file in the include directory; name a header by its path from there")]
    Missing(String),
    #[error("the headers do not compile:\n{0}")]
    Invalid(String),
    #[error("the headers refer to {0:?}, which is outside the include directories; remove that reference")]
    HostFile(String),
    #[error("{0} asks the assembler to read a file; remove the .incbin or .include")]
    AssemblerFile(String),
    #[error("the headers exceed the limit of {0}; look for an include or a macro that loops")]
    Limit(String),
    #[error("the C compiler `{0}` does not work ({1}); install gcc, or set CC")]
    Compiler(String, String),
    #[error("the compiler's debug information cannot be read ({0}); set CC to gcc")]
    DebugInformation(String),
    #[error("cannot use {0} ({1})")]
    Directory(PathBuf, io::Error),
    #[error("cannot run the compiler in a temporary directory ({0})")]
    Io(#[from] io::Error),
}

impl HeaderError {
    /// Whether the headers are at fault, and not the machine.
    pub fn is_bad_input(&self) -> bool {
        !matches!(self, Self::Compiler(..) | Self::DebugInformation(_) | Self::Io(_))
    }

    fn invalid(message: &str) -> Self {
        let printable = message.trim().chars().filter(|character| *character == '\n' || !character.is_control());
        Self::Invalid(printable.take(MAX_MESSAGE_CHARACTERS).collect())
    }
}

impl Headers {
    /// Compiles `headers`, which are paths from `include_directory`, with `$CC` or else `cc`. The model has all that
    /// is declared in files under that directory. This blocks until the compiler ends.
    pub fn compile(
        include_directory: &Path,
        headers: &[String],
        extra_include_directories: &[PathBuf],
    ) -> Result<Headers, HeaderError> {
        let mut files = Files::new(include_directory, extra_include_directories)?;
        headers.iter().try_for_each(|header| files.expect_header(header))?;
        let compiler = Compiler::new(files.directories())?;

        let preprocessed = compiler.preprocess(headers)?;
        files.allow_system(&preprocessed.system_directories);
        // This comes before any message of the compiler's is shown, since that may quote a host file.
        let source = Source::read(&preprocessed.text, &mut files)?;
        if let Some(message) = &preprocessed.failure {
            return Err(HeaderError::invalid(message));
        }
        preprocessed.dependencies.iter().try_for_each(|file| files.own_name(file).map(drop))?;

        let symbols = declarations::symbols(&source);
        let unit = source.harmless_copy()? + &declarations::probes(&symbols);
        let object = compiler.compile(&unit)?.map_err(|message| HeaderError::invalid(&source.relocate(&message)))?;
        let model = types::model(&dwarf::entries(&object)?, &source, &symbols)?;
        Ok(Headers { macros: macros::model(&source)?, ..model })
    }
}

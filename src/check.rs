//! `lockstep check`

use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::Answer;

/// More than a workflow may have, so that the parser gets to name the limit.
const MAX_READ_BYTES: u64 = 2 << 20;

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

pub fn main(arguments: &Arguments) -> Result<Answer> {
    let mut out = std::io::stdout().lock();
    let mut invalid = 0;
    for file in &arguments.files {
        let bytes = read(file).with_context(|| format!("cannot read {}", file.display()))?;
        let parsed = lockstep_workflow::parse(&file.display().to_string(), &bytes);
        invalid += usize::from(parsed.is_err());
        for diagnostic in parsed.map_or_else(|errors| errors, |workflow| workflow.warnings) {
            writeln!(out, "{diagnostic}\n{}", diagnostic.excerpt())?;
        }
    }
    eprintln!("{} valid, {invalid} invalid", arguments.files.len() - invalid);
    Ok((invalid == 0).into())
}

fn read(file: &Path) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    std::fs::File::open(file)?.take(MAX_READ_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

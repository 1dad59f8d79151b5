//! `lockstep eval`

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use lockstep_workflow::{Contexts, Scope};

use crate::Answer;

#[derive(clap::Args)]
pub struct Arguments {
    /// An expression, without the ${{ }} around it
    #[arg(value_name = "EXPR", allow_hyphen_values = true)]
    expression: String,
    /// A JSON object with a key for each context, such as github or matrix
    #[arg(long, value_name = "FILE")]
    contexts: Option<PathBuf>,
}

pub fn main(arguments: &Arguments) -> Result<Answer> {
    let contexts = &arguments.contexts.as_deref().map(read).transpose()?.unwrap_or_default();
    match lockstep_workflow::evaluate(&arguments.expression, &Scope::new(contexts)) {
        Ok(value) => {
            writeln!(std::io::stdout(), "{value}")?;
            Ok(Answer::Good)
        }
        Err(error) => {
            eprintln!("lockstep: {error}");
            Ok(Answer::Bad)
        }
    }
}

fn read(file: &Path) -> Result<Contexts> {
    let text = std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .with_context(|| format!("{} is not a JSON object", file.display()))
}

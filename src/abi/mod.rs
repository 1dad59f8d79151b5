//! `lockstep abi`

mod diff;

use anyhow::Result;

use crate::Answer;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List what changed between two shared libraries, or two directories of C headers
    Diff(diff::Arguments),
}

pub fn main(command: Command) -> Result<Answer> {
    match command {
        Command::Diff(arguments) => diff::main(&arguments),
    }
}

//! `lockstep abi`

mod diff;
mod report;

use anyhow::Result;

use crate::Answer;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List what changed between two shared libraries, or two directories of C headers
    Diff(diff::Arguments),
    /// List every ABI change between two commits or tags, with its pull request and who accepted it
    Report(report::Arguments),
}

pub fn main(command: Command) -> Result<Answer> {
    match command {
        Command::Diff(arguments) => diff::main(&arguments),
        Command::Report(arguments) => crate::block_on("error", report::main(arguments)),
    }
}

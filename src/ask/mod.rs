//! The commands that ask a server of its history, or act on it. Each is one or two calls of its API.

pub mod audit;
pub mod bisect;
pub mod branches;
pub mod decide;
pub mod features;
pub mod logs;
pub mod pools;
pub mod runs;
pub mod tests;

use anyhow::Result;

use crate::Answer;
use crate::output::Format;
use crate::remote::{Connection, Remote};

pub trait Ask: clap::Args {
    async fn run(self, remote: &Connection, format: Format) -> Result<Answer>;
}

// A command's own arguments, and those that all of them take. As a doc comment, this would be each one's help.
#[derive(clap::Args)]
pub struct Asking<A: Ask> {
    #[command(flatten)]
    own: A,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    remote: Remote,
}

impl<A: Ask> Asking<A> {
    pub fn main(self) -> Result<Answer> {
        let remote = self.remote.connect()?;
        crate::block_on("error", self.own.run(&remote, self.format))
    }
}

//! The server that a command asks.

use anyhow::Result;
use lockstep_protocol::{Client, Secret};

pub const TOKEN: &str = "LOCKSTEP_API_TOKEN";

#[derive(clap::Args)]
#[command(after_help = "LOCKSTEP_API_TOKEN holds an API token, from the server's page /account. \
                        Reading a public repository needs none.")]
pub struct Remote {
    /// The server's address
    #[arg(long, env = "LOCKSTEP_SERVER", value_name = "URL")]
    pub server: String,
    /// Needed if the server has several
    #[arg(long, env = "LOCKSTEP_REPOSITORY", value_name = "OWNER/NAME")]
    pub repository: Option<String>,
}

/// There is no option for it, since others can read a command's arguments.
pub fn token() -> Option<Secret> {
    let token = std::env::var(TOKEN).ok()?.trim().to_owned();
    (!token.is_empty()).then(|| token.into())
}

impl Remote {
    pub fn client(&self) -> Result<Client> {
        Ok(token().into_iter().fold(Client::new(&self.server)?, Client::with_token))
    }
}

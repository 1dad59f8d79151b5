//! The server that a command asks.

use std::io::IsTerminal;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use lockstep_protocol::{Client, ClientError, Paged, Question, Secret};

use crate::login::Logins;

pub const TOKEN: &str = "LOCKSTEP_API_TOKEN";

/// The most that the server gives at once.
const PAGE_SIZE: usize = 200;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Remote {
    /// The server's address [default: that of the last `lockstep login`]. LOCKSTEP_API_TOKEN goes over its login
    #[arg(long, env = "LOCKSTEP_SERVER", value_name = "URL", global = true, help_heading = "Server")]
    server: Option<String>,
    /// Needed for some commands if the server has several
    #[arg(
        long,
        short = 'R',
        env = "LOCKSTEP_REPOSITORY",
        value_name = "OWNER/NAME",
        global = true,
        help_heading = "Server"
    )]
    repository: Option<String>,
}

pub struct Connection {
    pub server: String,
    pub client: Client,
    repository: Option<String>,
    has_token: bool,
}

impl Remote {
    pub fn connect(self) -> Result<Connection> {
        let logins = Logins::read()?;
        let server = self.server.or(logins.last.clone());
        let server =
            server.context("no server is named; run `lockstep login URL`, or give --server or LOCKSTEP_SERVER")?;
        let server = server.trim().trim_end_matches('/').to_owned();
        // There is no option for it, since others can read a command's arguments.
        let given = std::env::var(TOKEN).ok().map(|token| token.trim().to_owned()).filter(|token| !token.is_empty());
        let token = given.or_else(|| logins.tokens.get(&server).cloned()).map(Secret::from);
        let (has_token, client) = (token.is_some(), token.into_iter().fold(Client::new(&server)?, Client::with_token));
        Ok(Connection { server, client, repository: self.repository, has_token })
    }
}

impl Connection {
    pub fn repository(&self) -> Option<String> {
        self.repository.clone()
    }

    pub async fn ask<Q: Question>(&self, question: &Q) -> Result<Q::Answer> {
        let server = &self.server;
        anyhow::ensure!(
            Q::METHOD == "get" || self.has_token,
            "that takes an API token; run `lockstep login {server}`, or set {TOKEN} to one from {server}/account"
        );
        match self.client.ask(question).await {
            Err(ClientError::Refused { status, message }) if status.is_client_error() => {
                Err(anyhow::Error::msg(message))
            }
            answer => answer.with_context(|| format!("asking {server}")),
        }
    }

    /// Up to `limit` items, from as many pages as that takes. `page` makes the question from a cursor and a size.
    pub async fn gather<Q, T>(&self, limit: usize, page: impl Fn(Option<String>, Option<u32>) -> Q) -> Result<Vec<T>>
    where
        Q: Question<Answer = Paged<T>>,
    {
        let (mut items, mut cursor, mut last_word) = (Vec::new(), None, Instant::now());
        while items.len() < limit {
            let found = self.ask(&page(cursor, Some(PAGE_SIZE.min(limit - items.len()) as u32))).await?;
            items.extend(found.items);
            cursor = found.next;
            if cursor.is_none() {
                break;
            } else if last_word.elapsed() > PROGRESS_INTERVAL {
                eprintln!("{} so far; searching further back", items.len());
                last_word = Instant::now();
            }
        }
        if cursor.is_some() && std::io::stderr().is_terminal() {
            eprintln!("These are the first {limit}. --limit asks for more.");
        }
        items.truncate(limit);
        Ok(items)
    }
}

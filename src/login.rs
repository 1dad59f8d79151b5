//! `lockstep login` and `lockstep logout`, and the file in which they keep tokens.

use std::collections::BTreeMap;
use std::io::{IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use lockstep_protocol::{Client, WhoAmI};
use serde::{Deserialize, Serialize};

use crate::Answer;

#[derive(clap::Args)]
pub struct Arguments {
    /// The server's address [default: that of the last login]
    #[arg(env = "LOCKSTEP_SERVER", value_name = "URL")]
    server: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Logins {
    pub last: Option<String>,
    /// By server, so that none is ever sent to another.
    #[serde(default)]
    pub tokens: BTreeMap<String, String>,
}

impl Logins {
    fn directory() -> Option<PathBuf> {
        let config = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        Some(config.or_else(|| Some(std::env::home_dir()?.join(".config")))?.join("lockstep"))
    }

    pub fn read() -> Result<Self> {
        let Some(file) = Self::directory().map(|it| it.join("logins.toml")).filter(|file| file.exists()) else {
            return Ok(Self::default());
        };
        let text = std::fs::read_to_string(&file).with_context(|| format!("cannot read {}", file.display()))?;
        // The parser's own message would quote a line, and that may be a token's.
        toml::from_str(&text)
            .map_err(|error| anyhow!("{} is damaged ({}); delete it and log in again", file.display(), error.message()))
    }

    fn write(&self) -> Result<PathBuf> {
        let directory = Self::directory().context("HOME is not set, so there is nowhere to keep a token")?;
        let file = directory.join("logins.toml");
        let replace = || {
            std::fs::create_dir_all(&directory)?;
            // Only its owner can read a temporary file.
            let mut new = tempfile::NamedTempFile::new_in(&directory)?;
            new.write_all(toml::to_string(self)?.as_bytes())?;
            anyhow::Ok(new.persist(&file)?)
        };
        replace().with_context(|| format!("cannot write {}", file.display()))?;
        Ok(file)
    }

    fn server(&self, arguments: Arguments) -> Result<String> {
        let server =
            arguments.server.or(self.last.clone()).context("name the server, such as https://ci.example.org")?;
        Ok(server.trim().trim_end_matches('/').to_owned())
    }
}

pub async fn log_in(arguments: Arguments) -> Result<Answer> {
    let mut logins = Logins::read()?;
    let server = logins.server(arguments)?;
    let client = Client::new(&server)?;
    let pasted = if std::io::stdin().is_terminal() {
        eprintln!("Make a token at {server}/login?next=/account");
        rpassword::prompt_password("Paste it here: ")
    } else {
        std::io::read_to_string(std::io::stdin())
    };
    // The page shows it as a line for a shell.
    let pasted = pasted.context("cannot read the token")?;
    let token = pasted.rsplit('=').next().unwrap_or_default().trim_matches(|c: char| !c.is_ascii_graphic());
    ensure!(!token.is_empty(), "no token was given; make one at {server}/account");
    let me = client.with_token(token.to_owned().into()).ask(&WhoAmI {}).await;
    let login = me.with_context(|| format!("cannot log in to {server}"))?.login.unwrap_or_default();
    logins.tokens.insert(server.clone(), token.to_owned());
    logins.last = Some(server.clone());
    eprintln!("Logged in to {server} as {login}. The token is in {}.", logins.write()?.display());
    Ok(Answer::Good)
}

pub fn log_out(arguments: Arguments) -> Result<Answer> {
    let mut logins = Logins::read()?;
    let server = logins.server(arguments)?;
    logins.tokens.remove(&server).with_context(|| format!("you are not logged in to {server}"))?;
    logins.write()?;
    eprintln!("This machine has forgotten the token. It stays valid until you revoke it at {server}/account.");
    Ok(Answer::Good)
}

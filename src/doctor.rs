//! `lockstep doctor`

use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use lockstep_protocol::Client;
use lockstep_server::setup::{self, Checkup};
use lockstep_worker::Isolation;

use crate::settings::Source;
use crate::{Answer, server, worker};

const PATIENCE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[group(required = true)]
pub struct Arguments {
    /// The server's settings. Run it on the server's machine, as its user and with its LOCKSTEP_* variables
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A worker's settings. Run it on that worker's machine, in the same way
    #[arg(long, value_name = "FILE")]
    worker_config: Option<PathBuf>,
}

pub async fn main(Arguments { config, worker_config }: Arguments) -> Result<Answer> {
    for file in config.iter().chain(&worker_config) {
        std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))?;
    }
    let mut checkup = Checkup::default();
    if let Some(file) = config {
        examine_server(file, &mut checkup).await;
    }
    if let Some(file) = worker_config {
        examine_worker(file, &mut checkup).await;
    }
    for (subject, outcome) in &checkup.0 {
        let (mark, text) = outcome.as_ref().map_or_else(|miss| ("MISS", format!("{miss:#}")), |it| ("ok", it.clone()));
        writeln!(std::io::stdout(), "{mark:<4}  {}", format!("{subject}: {text}").replace(char::is_control, " "))?;
    }
    Ok(checkup.0.iter().all(|(_, outcome)| outcome.is_ok()).into())
}

async fn examine_server(file: PathBuf, checkup: &mut Checkup) {
    let Some(config) = checkup.need("config", server::load(&Source { config: Some(file.clone()) })) else { return };
    checkup.note("config", Ok(format!("{} is valid", file.display())));
    if let Some(github) = &config.github {
        checkup.need("private key", require_private(&github.private_key_file));
    }
    setup::examine(&config, checkup).await;
}

/// One that is missing is reported with the credentials.
fn require_private(key: &Path) -> Result<()> {
    let is_open = key.metadata().is_ok_and(|file| file.permissions().mode() & 0o007 != 0);
    ensure!(!is_open, "every user of this machine has access to it; run `chmod 600 {}`", key.display());
    Ok(())
}

async fn examine_worker(file: PathBuf, checkup: &mut Checkup) {
    let loaded = worker::load(&Source { config: Some(file.clone()) });
    let Some(config) = checkup.need("worker config", loaded) else { return };
    checkup.note("worker config", Ok(format!("{} is valid", file.display())));
    checkup.note("worker token", join_pool(&config).await);
    checkup.note("sandbox", try_sandbox(config).await);
}

async fn join_pool(config: &lockstep_worker::Config) -> Result<String> {
    let (server, client) = (&config.server, Client::new(&config.server)?);
    let answer = tokio::time::timeout(PATIENCE, client.pool(&config.token)).await;
    let pool = answer.map_err(|_| anyhow!("{server} does not answer; start the server, or correct `server`"))??;
    Ok(format!("it is that of the pool {pool} at {server}"))
}

/// In a directory of its own, since a worker may be running in `data`.
async fn try_sandbox(config: lockstep_worker::Config) -> Result<&'static str> {
    let wanted = std::path::absolute(&config.data)?;
    let nearest = wanted.ancestors().find(|path| path.exists()).unwrap_or(&wanted);
    let trial = tempfile::Builder::new().prefix("doctor-").tempdir_in(nearest).map_err(|error| {
        anyhow!(
            "cannot write in {}: {}; run this as the worker's user, or change `data`",
            nearest.display(),
            error.kind()
        )
    })?;
    let is_off = config.isolation == Isolation::None;
    worker::start(lockstep_worker::Config { data: trial.path().to_owned(), ..config }).await?;
    Ok(if is_off { "there is none, as `isolation` says; jobs see all that the worker does" } else { "one starts" })
}

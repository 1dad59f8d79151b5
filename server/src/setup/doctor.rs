//! Checks an installation from its config, beside a running server or without one.

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use lockstep_protocol::Client;

use super::{app, pools};
use crate::Config;
use crate::database::{self, Database};

const PATIENCE: Duration = Duration::from_secs(10);

/// Each subject, with what was found to be right, or else the miss and its remedy.
#[derive(Default)]
pub struct Checkup(pub Vec<(String, Result<String>)>);

impl Checkup {
    pub fn note(&mut self, subject: impl Into<String>, outcome: Result<impl Into<String>>) {
        self.0.push((subject.into(), outcome.map(Into::into)));
    }

    /// For what further checks depend on. Only a miss is noted.
    pub fn need<T>(&mut self, subject: &str, outcome: Result<T, impl Into<anyhow::Error>>) -> Option<T> {
        outcome.map_err(|miss| self.0.push((subject.to_owned(), Err(miss.into())))).ok()
    }
}

pub async fn examine(config: &Config, checkup: &mut Checkup) {
    let public_url = config.public_url.as_deref().map(|url| url.trim_end_matches('/').to_owned());
    let public_url = public_url.unwrap_or_else(|| format!("http://{}", config.listen));
    checkup.note("server", reach(&public_url).await);
    app::examine(config, &public_url, checkup).await;
    checkup.note(
        "store",
        match config.store.local_directory(&config.data) {
            Some(directory) => try_store(&directory),
            None => try_bucket(config).await,
        },
    );
    if let Some(database) = checkup.need("database", open_database(config).await) {
        checkup.note(
            "database",
            Ok(if config.database.is_some() { "PostgreSQL takes writes" } else { "SQLite takes writes" }),
        );
        for pool in config.pools.keys() {
            checkup.note(format!("pool {pool}"), pools::examine(&database, pool).await);
        }
    }
    if config.pools.is_empty() {
        checkup.note("pools", Err::<String, _>(anyhow!("there are none, so no job can run; add one under [pools]")));
    }
}

async fn reach(url: &str) -> Result<String> {
    let client = Client::new(url)?;
    let answer = async { anyhow::Ok(tokio::time::timeout(PATIENCE, client.runs()).await??) }.await;
    let remedy = "start `lockstep server`, and check `public_url` and the proxy";
    answer.map_err(|error| anyhow!("{url} does not answer as one: {}; {remedy}", error.root_cause()))?;
    Ok(format!("it answers at {url}"))
}

/// Doctor may run as root, and what it created would then be of no use to the server.
fn require_made(path: &Path) -> Result<()> {
    let exists = path
        .try_exists()
        .with_context(|| format!("cannot look at {}; run this as the server's user", path.display()))?;
    ensure!(exists, "{} does not exist; start the server once, or correct `data`", path.display());
    Ok(())
}

fn try_store(directory: &Path) -> Result<String> {
    require_made(directory)?;
    let write = || {
        let mut file = tempfile::tempfile_in(directory)?;
        file.write_all(b"a trial")?;
        file.sync_all()
    };
    let remedy = "check the disk's space, and that the server's user owns it";
    write().map_err(|error| anyhow!("cannot write in {}: {error}; {remedy}", directory.display()))?;
    Ok(format!("{} takes writes", directory.display()))
}

async fn try_bucket(config: &Config) -> Result<String> {
    let depot = config.store.open(&config.data)?;
    let trial = async { depot.delete("doctor", depot.put("doctor", "a trial".into()).await?).await };
    trial.await.context("its bucket takes no writes; check [store], and the rights of its key")?;
    Ok("its bucket takes writes".to_owned())
}

async fn open_database(config: &Config) -> Result<Database> {
    let data = std::path::absolute(&config.data)?;
    if config.database.is_none() {
        require_made(&data.join(database::SQLITE_FILE))?;
    }
    let opened = tokio::time::timeout(PATIENCE, Database::open(config.database.as_ref(), &data)).await;
    let database = opened.map_err(|_| anyhow!("it does not answer; check `database`"))??;
    let trial = async {
        let mut write = database.write().await?;
        sqlx::query("DELETE FROM workers WHERE pool = ''").execute(&mut *write).await?;
        write.commit().await
    };
    trial.await.context("it takes no writes; check its disk, and the rights of the server's user")?;
    Ok(database)
}

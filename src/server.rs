//! `lockstep server`

use anyhow::{Result, ensure};
use lockstep_server::{Config, Server};

use crate::{Answer, settings, signals};

pub fn load(source: &settings::Source) -> Result<Config> {
    let config: Config = source.load()?;
    ensure!(config.github.is_some(), "the settings have no [github] table; add the App's id, key and webhook secret");
    config.validate().map_err(|error| source.locate(error.into()))?;
    Ok(config)
}

pub async fn main(source: settings::Source) -> Result<Answer> {
    let config = load(&source)?;
    // Each worker holds a connection or two, and the usual soft limit is 1,024 files.
    let files = rustix::process::Resource::Nofile;
    let maximum = rustix::process::getrlimit(files).maximum;
    let _ = rustix::process::setrlimit(files, rustix::process::Rlimit { current: maximum, maximum });
    let stop = signals::stop_token()?;
    let mut server = Server::start(config).await.map_err(|error| source.locate(error))?;
    tracing::info!("listening on {}", server.url());
    if let Some(failure) = stop.run_until_cancelled(server.failure()).await {
        return Err(failure);
    }
    server.stop().await?;
    Ok(Answer::Good)
}

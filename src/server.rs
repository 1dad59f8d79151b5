//! `lockstep server`

use anyhow::{Result, ensure};
use lockstep_server::{Config, Server};

use crate::{Answer, settings, signals};

pub async fn main(source: settings::Source) -> Result<Answer> {
    let config: Config = source.load()?;
    ensure!(config.github.is_some(), "the settings have no [github] table; add the App's id, key and webhook secret");
    let stop = signals::stop_token()?;
    let mut server = Server::start(config).await?;
    tracing::info!("listening on {}", server.url());
    if let Some(failure) = stop.run_until_cancelled(server.failure()).await {
        return Err(failure);
    }
    server.stop().await?;
    Ok(Answer::Good)
}

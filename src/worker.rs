//! `lockstep worker`

use anyhow::{Result, anyhow};
use lockstep_worker::{Config, NoSandbox, Worker};

use crate::{Answer, settings, signals};

pub async fn main(source: settings::Source) -> Result<Answer> {
    let config = load(&source)?;
    let stop = signals::stop_token()?;
    start(config).await?.run(stop).await?;
    Ok(Answer::Good)
}

pub fn load(source: &settings::Source) -> Result<Config> {
    let mut config: Config = source.load()?;
    config.validate().map_err(|error| source.locate(error.into()))?;
    // It holds the pool's token.
    config.hide.extend(source.config.clone());
    Ok(config)
}

pub async fn start(config: Config) -> Result<Worker> {
    // A job's account has to read the mirrors and toolchains. The data directory keeps everyone else out.
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o022));
    Worker::start(config).await.map_err(|error| match error.downcast_ref::<NoSandbox>() {
        Some(NoSandbox) => anyhow!(
            "{error:#}\nA worker needs bubblewrap and unprivileged user namespaces, and a root worker's `job_uid` has \
             to be able to reach `data` and `mounts`. On a machine that runs one job and is then thrown away, \
             `isolation = \"none\"` does without."
        ),
        None => error,
    })
}

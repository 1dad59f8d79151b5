//! `lockstep worker`

use anyhow::{Result, anyhow};
use lockstep_worker::{Config, NoSandbox, Worker};

use crate::{Answer, settings, signals};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    source: settings::Source,
    /// Run one job and exit, for machines that an autoscaler starts
    #[arg(long)]
    once: bool,
    /// Exit if no job has come for this long, such as 5m
    #[arg(long, requires = "once", value_name = "TIME", value_parser = humantime_serde::re::humantime::parse_duration)]
    idle: Option<std::time::Duration>,
}

pub async fn main(Arguments { source, once, idle }: Arguments) -> Result<Answer> {
    let config = Config { once, idle, ..load(&source)? };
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

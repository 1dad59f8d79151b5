//! `lockstep worker`

use anyhow::{Result, anyhow};
use lockstep_worker::{Config, NoSandbox, Worker};

use crate::{Answer, settings, signals};

pub async fn main(source: settings::Source) -> Result<Answer> {
    let mut config: Config = source.load()?;
    // It holds the pool's token.
    config.hide.extend(source.config);
    // A job's account has to read the mirrors and toolchains. The data directory keeps everyone else out.
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o022));
    let stop = signals::stop_token()?;
    let worker = Worker::start(config).await.map_err(|error| match error.downcast_ref::<NoSandbox>() {
        Some(NoSandbox) => anyhow!(
            "{error:#}\nA worker needs bubblewrap and unprivileged user namespaces, and a root worker's `job_uid` has \
             to be able to reach `data` and `mounts`. On a machine that runs one job and is then thrown away, \
             `isolation = \"none\"` does without."
        ),
        None => error,
    })?;
    worker.run(stop).await?;
    Ok(Answer::Good)
}

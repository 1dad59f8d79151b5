//! `lockstep logs`

use std::io::{IsTerminal, Write};
use std::time::Duration;

use anstream::adapter::WinconBytes;
use anyhow::{Context, Result, ensure};
use lockstep_protocol::{JobConclusion, JobId, JobQuery, JobState};

use crate::Answer;
use crate::remote::Remote;

const PAUSE: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Arguments {
    /// A job's number, from `lockstep jobs`
    job: i64,
    /// Go on until the job has ended, and exit with 1 unless it succeeded
    #[arg(long, short)]
    follow: bool,
    #[command(flatten)]
    remote: Remote,
}

pub async fn main(Arguments { job: id, follow, remote }: Arguments) -> Result<Answer> {
    let (remote, mut out) = (remote.connect()?, std::io::stdout());
    // A terminal gets a log's colours and none of its other escape codes.
    let mut colours = out.is_terminal().then(WinconBytes::new);
    let (mut known, mut offset) = (None, 0);
    loop {
        // The state is read first, so that a job that has ended has no more to write.
        let job = remote.ask(&JobQuery { id: JobId(id) }).await?;
        let is_last = !follow || job.state == JobState::Ended;
        ensure!(job.attempt.is_some() || !is_last, "job {id} has no log, since it has not run; it is {}", job.state);
        match known.replace(job.attempt) {
            None if job.attempt.is_none() => eprintln!("Job {id} is {}. Waiting for it to start.", job.state),
            Some(Some(earlier)) if Some(earlier) != job.attempt => {
                eprintln!("That attempt was lost. Another has begun.");
                offset = 0;
            }
            _ => {}
        }
        if let Some(attempt) = job.attempt {
            let mut log = remote
                .client
                .open_log(attempt, offset)
                .await
                .with_context(|| format!("cannot read the log of job {id}"))?;
            while let Some(piece) = log.chunk().await.context("the log was cut short")? {
                offset += piece.len() as u64;
                match &mut colours {
                    Some(colours) => colours
                        .extract_next(&piece)
                        .try_for_each(|(style, text)| write!(out, "{style}{text}{style:#}"))?,
                    None => out.write_all(&piece)?,
                }
            }
            out.flush()?;
        }
        if is_last {
            return Ok((!follow || job.conclusion == Some(JobConclusion::Success)).into());
        }
        tokio::time::sleep(PAUSE).await;
    }
}

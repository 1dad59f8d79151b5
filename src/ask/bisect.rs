//! `lockstep bisect`

use std::time::Duration;

use anyhow::Result;
use lockstep_protocol::{BisectionQuery, BisectionState};

use super::Ask;
use crate::Answer;
use crate::output::{Format, or_blank, printable, row};
use crate::remote::Connection;

const PAUSE: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Bisect {
    /// Its whole name, or the path after its suite's
    test: String,
    /// A tag, branch or commit with whose toolchain it passes
    #[arg(long, value_name = "REF")]
    good: String,
    /// A later one with whose toolchain it fails
    #[arg(long, value_name = "REF")]
    bad: String,
    /// [default: one on which the test has failed]
    #[arg(long)]
    pool: Option<String>,
    /// How often to run it with each toolchain. One failure makes that toolchain bad [default: 1]
    #[arg(long)]
    times: Option<u32>,
}

impl Ask for Bisect {
    async fn run(self, remote: &Connection, format: Format) -> Result<Answer> {
        let Self { test, good, bad, pool, times } = self;
        let mut it = remote
            .ask(&lockstep_protocol::Bisect { repository: remote.repository(), test, good, bad, pool, times })
            .await?;
        eprintln!("Bisecting {} on {}, over {} stored toolchains.", printable(&it.test), it.pool, it.toolchains);
        eprintln!("It goes on if you stop this command: {}/bisections/{}", remote.server, it.id);
        let mut told = 0;
        loop {
            for (probe, outcome) in it.probes[told..].iter().map_while(|probe| Some((probe, probe.outcome?))) {
                eprintln!("{} is {outcome} (job {})", probe.commit.short(), probe.job);
                told += 1;
            }
            if it.state != BisectionState::Running {
                break;
            }
            tokio::time::sleep(PAUSE).await;
            it = remote.ask(&BisectionQuery { id: it.id }).await?;
        }
        format.say(&it.message)?;
        if it.state == BisectionState::Found || !format.is_for_people() {
            let rows =
                it.suspects.iter().map(|commit| row![commit.sha, or_blank(commit.pull), commit.author, commit.title]);
            format.print(&it, &["suspect", "pr", "author", "title"], rows)?;
        }
        Ok((it.state == BisectionState::Found).into())
    }
}

//! `lockstep run`

mod checkout;
mod summary;

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use lockstep_protocol::{Client, Conclusion, RunDetail, Secret};
use lockstep_server::{Config, Policy, Pool, RunRequest, Server};
use tokio_util::sync::CancellationToken;

use crate::embedded::Embedded;
use crate::follow::{Show, follow};
use crate::{Answer, settings, signals};
use checkout::Checkout;

#[derive(clap::Args)]
pub struct Arguments {
    /// One workflow to run, by path or by file name; without it, all that the event starts
    workflow: Option<PathBuf>,
    /// Run HEAD as a pull request against REF, which is run first if it has no results
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// Keep history, baselines and caches in DIR
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// A TOML file with the keys of one [[policy]], in place of the defaults
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
    /// Print the run as JSON
    #[arg(long)]
    json: bool,
}

pub async fn main(arguments: Arguments) -> Result<Answer> {
    let policy: Policy = arguments.policy.as_deref().map(settings::read).transpose()?.unwrap_or_default();
    let checkout = Checkout::find(arguments.workflow.as_deref(), policy.workflow_directory()).await?;
    let base = match &arguments.base {
        Some(name) => Some(checkout.base(name).await?),
        None => None,
    };
    if checkout.has_changes().await? {
        eprintln!("This runs HEAD, without the changes that are not committed.");
    }

    let scratch = tempfile::tempdir().context("cannot create a temporary directory; check TMPDIR")?;
    let mut config = Config::on_loopback(arguments.data.clone().unwrap_or_else(|| scratch.path().to_owned()));
    config.policy = vec![Policy {
        repository: Some("**".to_owned().try_into()?),
        branches: Policy::default().branches,
        abi_pool: None,
        ..policy
    }];
    config.pools = BTreeMap::from([(
        "local".to_owned(),
        Pool { labels: vec!["*".to_owned()], token: Secret::random(), persistent: true },
    )]);
    let slots = std::thread::available_parallelism()?;
    let worker = lockstep_worker::Config { slots, log_interval: Duration::from_millis(50), ..Default::default() };

    let stop = signals::stop_token()?;
    let work = async |server: &Server, client: &Client| {
        for left_over in client.runs().await?.iter().filter(|run| run.conclusion.is_none()) {
            server.cancel(left_over.id, "The command that ran it was killed.").await?;
        }
        let session = Session { server, client, stop };
        let Some(base) = &base else {
            return session.run(&checkout.push(&checkout.head)).await?.ok_or_else(|| checkout.nothing_to_run());
        };
        let push = checkout.push(base);
        if !server.has_tested(&push.origin, &base.commit).await? {
            eprintln!("Running the base, {} at {}, first.", base.branch, base.commit.short());
            match session.run(&push).await? {
                Some(run) if session.stop.is_cancelled() => return Ok(run),
                Some(run) => eprintln!("The base: {}. Now the pull request.", run.headline),
                None => eprintln!("No workflow of the base runs on a push, so there is no baseline."),
            }
        }
        session.run(&checkout.pull(base).await?).await?.ok_or_else(|| anyhow!("the pull request started no run"))
    };
    let run = Embedded::start(config, worker).await?.serve(work).await?;

    let text = if arguments.json { serde_json::to_string_pretty(&run)? } else { summary::render(&run) };
    writeln!(std::io::stdout(), "{text}")?;
    Ok((run.summary.conclusion == Some(Conclusion::Success)).into())
}

struct Session<'a> {
    server: &'a Server,
    client: &'a Client,
    stop: CancellationToken,
}

impl Session<'_> {
    async fn run(&self, request: &RunRequest) -> Result<Option<RunDetail>> {
        let Some(run) = self.server.submit(request).await? else { return Ok(None) };
        let mut following = std::pin::pin!(follow(self.server, self.client, run, Show::JobsAndLogs));
        if let Some(ended) = self.stop.run_until_cancelled(&mut following).await {
            return ended.map(Some);
        }
        eprintln!("Stopping the jobs. Press Ctrl-C again to leave at once.");
        self.server.cancel(run, "It was interrupted.").await?;
        following.await.map(Some)
    }
}

//! `lockstep run`

mod checkout;
mod rehearsal;
mod summary;

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use lockstep_protocol::{Client, Conclusion, EventKind, RunDetail, Secret};
use lockstep_server::{Cause, Config, Policy, Pool, RunRequest, SecretScope, Server};
use tokio_util::sync::CancellationToken;

use crate::embedded::Embedded;
use crate::follow::{Show, follow};
use crate::{Answer, dispatch, settings, signals};
use checkout::Checkout;
use rehearsal::Rehearsal;

#[derive(clap::Args)]
pub struct Arguments {
    /// One workflow to run, by path or by file name; without it, all that the event starts
    workflow: Option<PathBuf>,
    /// Run HEAD as a pull request against REF, which is run first if it has no results
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// The event to run as, in place of a push
    #[arg(long, conflicts_with = "base")]
    event: Option<Event>,
    #[command(flatten)]
    inputs: dispatch::Inputs,
    /// Give the jobs the value of this environment variable as a secret; repeatable
    #[arg(long = "secret", value_name = "NAME")]
    secrets: Vec<String>,
    /// Start nothing, and print the commands that would be started
    #[arg(long, conflicts_with = "data")]
    dry_run: bool,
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

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
enum Event {
    Push,
    Schedule,
    WorkflowDispatch,
}

pub async fn main(arguments: Arguments) -> Result<Answer> {
    let policy: Policy = arguments.policy.as_deref().map(settings::read).transpose()?.unwrap_or_default();
    let is_dispatch = arguments.event == Some(Event::WorkflowDispatch);
    ensure!(is_dispatch || arguments.inputs.given.is_empty(), "--input needs --event workflow_dispatch");
    ensure!(!is_dispatch || arguments.workflow.is_some(), "--event workflow_dispatch needs the name of a workflow");
    let mut checkout = Checkout::find(arguments.workflow.as_deref(), policy.workflow_directory()).await?;
    checkout.is_dry_run = arguments.dry_run;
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
        Pool {
            labels: vec!["*".to_owned()],
            token: Secret::random(),
            persistent: true,
            outsiders: false,
            operators: None,
        },
    )]);
    config.secrets = BTreeMap::from([("local".to_owned(), secrets(&arguments.secrets)?)]);
    let slots = std::thread::available_parallelism()?;
    let worker = lockstep_worker::Config { slots, log_interval: Duration::from_millis(50), ..Default::default() };

    let stop = signals::stop_token()?;
    let work = async |server: &Server, client: &Client| {
        for left_over in client.runs().await?.iter().filter(|run| run.conclusion.is_none()) {
            server.cancel(left_over.id, "The command that ran it was killed.").await?;
        }
        let session =
            Session { server, client, stop, show: if arguments.dry_run { Show::Nothing } else { Show::JobsAndLogs } };
        let Some(base) = &base else {
            let inputs = arguments.inputs.given.iter().map(|(name, value)| (name.clone(), value.as_str().into()));
            let request = match arguments.event {
                None | Some(Event::Push) => checkout.push(&checkout.head),
                Some(Event::Schedule) => checkout.start(Cause::Schedule(None)),
                Some(Event::WorkflowDispatch) => checkout.start(Cause::Dispatch(inputs.collect())),
            };
            return session.run(&request).await?.ok_or_else(|| checkout.nothing_to_run());
        };
        let push = checkout.push(base);
        if !arguments.dry_run && !server.has_tested(&push.origin, &base.commit).await? {
            eprintln!("Running the base, {} at {}, first.", base.branch, base.commit.short());
            match session.run(&push).await? {
                Some(run) if session.stop.is_cancelled() => return Ok(run),
                Some(run) => eprintln!("The base: {}. Now the pull request.", run.headline),
                None => eprintln!("No workflow of the base runs on a push, so there is no baseline."),
            }
        }
        session.run(&checkout.pull(base)).await?.ok_or_else(|| anyhow!("the pull request started no run"))
    };
    let present = async |server: &Server, client: &Client| {
        let run = work(server, client).await?;
        if arguments.dry_run {
            let rehearsal = Rehearsal::of(client, run).await?;
            return Ok((rehearsal.render(arguments.json)?, rehearsal.is_sound()));
        }
        let text = if arguments.json { serde_json::to_string_pretty(&run)? } else { summary::render(&run) };
        Ok((text, run.summary.conclusion == Some(Conclusion::Success)))
    };
    let (text, is_good) = Embedded::start(config, worker).await?.serve(present).await?;
    writeln!(std::io::stdout(), "{text}")?;
    Ok(is_good.into())
}

fn secrets(names: &[String]) -> Result<SecretScope> {
    let read = |name: &String| {
        let value =
            std::env::var(name).ok().with_context(|| format!("--secret {name} names a variable that is not set"))?;
        Ok((name.clone(), value.into()))
    };
    Ok(SecretScope {
        repository: "**".to_owned().try_into()?,
        branches: Policy::default().branches,
        tags: Vec::new(),
        events: vec![EventKind::Push, EventKind::PullRequest, EventKind::Schedule, EventKind::WorkflowDispatch],
        values: names.iter().map(read).collect::<Result<_>>()?,
    })
}

struct Session<'a> {
    server: &'a Server,
    client: &'a Client,
    stop: CancellationToken,
    show: Show,
}

impl Session<'_> {
    async fn run(&self, request: &RunRequest) -> Result<Option<RunDetail>> {
        let Some(run) = self.server.submit(request).await? else { return Ok(None) };
        let mut following = std::pin::pin!(follow(self.server, self.client, run, self.show));
        if let Some(ended) = self.stop.run_until_cancelled(&mut following).await {
            return ended.map(Some);
        }
        eprintln!("Stopping the jobs. Press Ctrl-C again to leave at once.");
        self.server.cancel(run, "It was interrupted.").await?;
        following.await.map(Some)
    }
}

//! The `lockstep` command line. Data goes to standard output; progress and logs go to standard error.

mod abi;
mod ask;
mod backup;
mod check;
mod demo;
mod dispatch;
mod doctor;
mod embedded;
mod eval;
mod follow;
mod import;
mod init;
mod login;
mod output;
mod remote;
mod results;
mod run;
mod server;
mod settings;
mod signals;
mod steps;
mod toolchain;
mod worker;

use std::process::ExitCode;

use anyhow::{Context, Result};
use ask::{Asking, audit, bisect, branches, decide, features, logs, pools, runs, tests};
use clap::{CommandFactory, Parser, Subcommand};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// CI orchestration for compiler projects: build once, test everywhere in one environment.
#[derive(Parser)]
#[command(
    version,
    after_help = "Exit status: 0 for a good answer, 1 for a bad one, 2 if the command could not do its work."
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Try everything on loopback, with a stand-in for GitHub and a sample repository
    Demo(demo::Arguments),
    /// Register the GitHub App, and write the server's and the workers' settings
    Init(init::Arguments),
    /// Check a server's or a worker's set-up, and say how to mend what is amiss
    Doctor(doctor::Arguments),
    /// Receive GitHub's webhooks, queue jobs, post checks and serve the pages
    Server(settings::Source),
    /// Run the jobs of one of a server's pools
    Worker(worker::Arguments),
    /// Save an installation's database and store to one file, while it runs
    Backup(backup::Backup),
    /// Fill a new installation from such a file, on either database
    Restore(backup::Restore),
    /// Run this repository's HEAD here, with the service's own code
    Run(run::Arguments),
    /// Print the features and test results in saved logs and reports, or compare two
    Results(results::Arguments),
    /// In a job of GitHub Actions, run tests with the toolchain first in both paths, and record them
    Test(steps::Test),
    /// Fill a server's history from the past runs of GitHub Actions
    Import(import::Arguments),
    /// Keep an API token for a server, from a prompt or standard input
    Login(login::Arguments),
    /// Forget that token
    Logout(login::Arguments),
    /// Search a server's runs, or show one
    Runs(Asking<runs::Runs>),
    /// Search its jobs
    Jobs(Asking<runs::Jobs>),
    /// Print a job's log
    Logs(logs::Arguments),
    /// Search test results, or list the flakiest, the slowest and those that never run
    Tests(Asking<tests::Tests>),
    /// Show features side by side, or when they appeared and vanished
    Features(Asking<features::Features>),
    /// List a branch's commits, with how their jobs ended
    Commits(Asking<branches::Commits>),
    /// Print a branch's newest commit that is green, with nothing excused
    Green(Asking<branches::Green>),
    /// Compare two commits or tags: tests, features, ABI changes and overrides
    Compare(Asking<branches::Compare>),
    /// Find the commit that broke a test, from stored toolchains and with no rebuild
    Bisect(Asking<bisect::Bisect>),
    /// List the pull requests that wait for a gatekeeper
    Inbox(Asking<decide::Inbox>),
    /// Let an outsider's commit run
    Approve(Asking<decide::Approve>),
    /// Accept the findings that block a run
    Override(Asking<decide::Override>),
    /// Excuse a job for one commit, or a test or pool until a date
    Waive(Asking<decide::Waive>),
    /// Take back an override or a waiver
    Revoke(Asking<decide::Revoke>),
    /// Run a run's failed jobs again
    Retry(Asking<decide::Retry>),
    /// Stop a run
    Cancel(Asking<decide::Cancel>),
    /// Put a run's jobs ahead of all others
    Urgent(Asking<decide::Urgent>),
    /// List what people have decided
    Audit(Asking<audit::Audit>),
    /// Show pools, workers and queues; pause, drain and release them
    Pools(Asking<pools::Pools>),
    /// Start a workflow on a server, for a branch or tag
    Dispatch(dispatch::Arguments),
    /// Fetch a toolchain from a server, or hand one over in a job of GitHub Actions
    #[command(subcommand)]
    Toolchain(toolchain::Command),
    /// Compare the ABI of libraries and C headers
    #[command(subcommand)]
    Abi(abi::Command),
    /// Validate workflow files
    Check(check::Arguments),
    /// Print the value of a workflow expression as JSON
    Eval(eval::Arguments),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

/// What a command that could do its work has found.
#[derive(Clone, Copy, PartialEq)]
enum Answer {
    Good,
    Bad,
}

impl From<bool> for Answer {
    fn from(is_good: bool) -> Self {
        if is_good { Self::Good } else { Self::Bad }
    }
}

/// Results and headers are millions of small strings, which the system's allocator is slow with.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let answer = if std::env::args_os().nth(1).is_some_and(|first| first == lockstep_worker::INTERNAL_ARGUMENT) {
        lockstep_worker::serve_worker(std::env::args_os().skip(2)).map(|()| Answer::Good)
    } else {
        execute(Arguments::parse().command)
    };
    match answer {
        Ok(Answer::Good) => ExitCode::SUCCESS,
        Ok(Answer::Bad) => ExitCode::from(1),
        // Whoever was reading, such as `head`, has had enough.
        Err(error)
            if error.downcast_ref().is_some_and(|it: &std::io::Error| it.kind() == std::io::ErrorKind::BrokenPipe)
                && error.chain().count() == 1 =>
        {
            ExitCode::from(2)
        }
        Err(error) => {
            eprintln!("lockstep: {error:#}");
            ExitCode::from(2)
        }
    }
}

fn execute(command: Command) -> Result<Answer> {
    match command {
        Command::Abi(command) => abi::main(command),
        Command::Check(arguments) => check::main(&arguments),
        Command::Eval(arguments) => eval::main(&arguments),
        Command::Results(arguments) => results::main(&arguments),
        Command::Test(test) => block_on("error", test.main()),
        Command::Import(arguments) => block_on("error", import::main(arguments)),
        Command::Demo(arguments) => block_on("warn", demo::main(arguments)),
        Command::Init(arguments) => block_on("error", init::main(arguments)),
        Command::Doctor(arguments) => block_on("error", doctor::main(arguments)),
        Command::Run(arguments) => block_on("error", run::main(arguments)),
        Command::Login(arguments) => block_on("error", login::log_in(arguments)),
        Command::Logout(arguments) => login::log_out(arguments),
        Command::Logs(arguments) => block_on("error", logs::main(arguments)),
        Command::Runs(asking) => asking.main(),
        Command::Jobs(asking) => asking.main(),
        Command::Tests(asking) => asking.main(),
        Command::Features(asking) => asking.main(),
        Command::Commits(asking) => asking.main(),
        Command::Green(asking) => asking.main(),
        Command::Compare(asking) => asking.main(),
        Command::Bisect(asking) => asking.main(),
        Command::Inbox(asking) => asking.main(),
        Command::Approve(asking) => asking.main(),
        Command::Override(asking) => asking.main(),
        Command::Waive(asking) => asking.main(),
        Command::Revoke(asking) => asking.main(),
        Command::Retry(asking) => asking.main(),
        Command::Cancel(asking) => asking.main(),
        Command::Urgent(asking) => asking.main(),
        Command::Audit(asking) => asking.main(),
        Command::Pools(asking) => asking.main(),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "lockstep", &mut script);
            Ok(std::io::Write::write_all(&mut std::io::stdout(), &script).map(|()| Answer::Good)?)
        }
        Command::Dispatch(arguments) => block_on("error", dispatch::main(arguments)),
        Command::Toolchain(command) => block_on("error", toolchain::main(command)),
        Command::Server(source) => block_on("info,sqlx=warn,object_store=warn,tls_listener=off", server::main(source)),
        Command::Worker(arguments) => block_on("info", worker::main(arguments)),
        Command::Backup(arguments) => block_on("error", backup::save(arguments)),
        Command::Restore(arguments) => block_on("error", backup::restore(arguments)),
    }
}

fn block_on(default_log: &str, command: impl Future<Output = Result<Answer>>) -> Result<Answer> {
    let log = std::env::var("LOCKSTEP_LOG").unwrap_or_else(|_| default_log.to_owned());
    let filter: Targets = log.parse().context("LOCKSTEP_LOG is not a level such as debug, info or warn")?;
    let lines = tracing_subscriber::fmt::layer().with_target(false).with_writer(std::io::stderr);
    let lines = match std::env::var("LOCKSTEP_LOG_FORMAT").unwrap_or_default().to_lowercase().as_str() {
        "json" => lines.json().flatten_event(true).boxed(),
        "text" | "" => lines.boxed(),
        _ => anyhow::bail!("LOCKSTEP_LOG_FORMAT is neither text nor json"),
    };
    tracing_subscriber::registry().with(lines).with(filter).init();
    // Two at least, so that heartbeats go on while a step's expression hashes files.
    let threads = std::thread::available_parallelism().map_or(2, |cores| cores.get().max(2));
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build();
    runtime.context("cannot start threads")?.block_on(command)
}

//! `lockstep test`, and the commands of `lockstep toolchain` that are steps in a job of GitHub Actions.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result};
use lockstep_server::Policy;
use lockstep_worker::Runner;

use crate::Answer;
use crate::toolchain::print_exports;

#[derive(clap::Args)]
pub struct Server {
    /// The server's public address. Without it, or without an OIDC token, the step leaves files for an artifact
    #[arg(long, env = "LOCKSTEP_SERVER", value_name = "URL")]
    server: Option<String>,
}

#[derive(clap::Args)]
pub struct Place {
    /// For a job with several toolchains
    #[arg(long)]
    name: Option<String>,
    /// A second path at which it is found
    #[arg(long, value_name = "PATH")]
    at: Option<String>,
}

#[derive(clap::Args)]
pub struct Use {
    #[arg(value_name = "DIR")]
    path: PathBuf,
    #[command(flatten)]
    place: Place,
    /// Its directories for PATH [default: bin]
    #[arg(long, value_name = "DIR")]
    bin: Vec<String>,
    /// Its directories for LD_LIBRARY_PATH [default: lib and lib64]
    #[arg(long, value_name = "DIR")]
    lib: Vec<String>,
    /// A variable that it sets. {root} stands for its directory
    #[arg(long, value_name = "NAME=VALUE")]
    env: Vec<String>,
    /// Those that have to be able to start [default: its compilers]
    #[arg(long, value_name = "NAME")]
    programs: Vec<String>,
}

#[derive(clap::Args)]
pub struct Publish {
    #[command(flatten)]
    toolchain: Use,
    #[command(flatten)]
    server: Server,
}

#[derive(clap::Args)]
pub struct Install {
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    server: Server,
}

#[derive(clap::Args)]
pub struct Test {
    /// Its name in the history. A run stage is compared with the build stage of the same suite
    #[arg(long, default_value = "tests")]
    suite: String,
    /// full, build-only or run-only [default: full]
    #[arg(long)]
    stage: Option<String>,
    /// The reports that the command writes, if it is not lit
    #[arg(long, value_name = "PATTERN")]
    results: Vec<String>,
    /// The file that has lit's output, if the command does not print it
    #[arg(long, value_name = "FILE")]
    log: Option<String>,
    /// Run only a part of the tests, such as 2/4
    #[arg(long, value_name = "N/OF")]
    shard: Option<String>,
    /// How often the tests that fail are tried again
    #[arg(long, value_name = "N")]
    retries: Option<String>,
    #[command(flatten)]
    server: Server,
    /// A program with its arguments or, as one word, a bash script
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

/// As a built-in action gets them.
fn inputs<T: FromIterator<(String, String)>, const N: usize>(given: [(&str, Option<String>); N]) -> T {
    given.into_iter().map(|(name, value)| (name.to_owned(), value.unwrap_or_default())).collect()
}

/// Outside a job, the shell has to be told.
fn exported(variables: BTreeMap<String, String>) -> Result<Answer> {
    if std::env::var_os("GITHUB_ENV").is_none() {
        print_exports(variables)?;
    }
    Ok(Answer::Good)
}

impl Use {
    fn inputs<T: FromIterator<(String, String)>>(&self) -> T {
        let lines = |list: &[String]| Some(list.join("\n"));
        inputs([
            ("name", self.place.name.clone()),
            ("at", self.place.at.clone()),
            ("bin", lines(&self.bin)),
            ("lib", lines(&self.lib)),
            ("env", lines(&self.env)),
            ("programs", lines(&self.programs)),
        ])
    }

    pub fn main(self) -> Result<Answer> {
        exported(Runner::new(None)?.use_toolchain(&self.path, self.inputs())?)
    }
}

impl Publish {
    pub async fn main(self) -> Result<Answer> {
        exported(Runner::new(self.server.server)?.publish(&self.toolchain.path, self.toolchain.inputs()).await?)
    }
}

impl Install {
    pub async fn main(self) -> Result<Answer> {
        let given = inputs([("name", self.place.name), ("at", self.place.at)]);
        exported(Runner::new(self.server.server)?.install(given).await?)
    }
}

impl Test {
    pub async fn main(self) -> Result<Answer> {
        let script = match &self.command[..] {
            [script] => script.clone(),
            words => shlex::try_join(words.iter().map(String::as_str)).context("the command has a NUL in it")?,
        };
        let given = inputs([
            ("suite", Some(self.suite)),
            ("stage", self.stage),
            ("results", Some(self.results.join("\n"))),
            ("log", self.log),
            ("shard", self.shard),
            ("retries", self.retries),
            ("run", Some(script)),
        ]);
        let lost = |build: &_, run: &_| Policy::default().lost_features(build, run);
        Ok(Runner::new(self.server.server)?.test(given, lost).await?.into())
    }
}

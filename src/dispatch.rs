//! `lockstep dispatch`

use std::io::Write;

use anyhow::{Context, Result, ensure};
use lockstep_protocol::Dispatch;

use crate::Answer;
use crate::remote::{self, Remote, TOKEN};

#[derive(clap::Args)]
pub struct Arguments {
    /// The workflow's file name, with or without its ending
    workflow: String,
    /// The branch or tag whose workflow and code are run
    #[arg(long = "ref", value_name = "REF")]
    git_ref: String,
    #[command(flatten)]
    inputs: Inputs,
    #[command(flatten)]
    remote: Remote,
    /// Print the run's number and address as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct Inputs {
    /// An input of the workflow's `workflow_dispatch`; repeatable
    #[arg(long = "input", value_name = "NAME=VALUE", value_parser = pair)]
    pub given: Vec<(String, String)>,
}

fn pair(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("write it as NAME=VALUE")
}

pub async fn main(Arguments { workflow, git_ref, inputs, remote, json }: Arguments) -> Result<Answer> {
    ensure!(
        remote::token().is_some(),
        "set {TOKEN} to a token with the scope `dispatch`, from {}/account",
        remote.server
    );
    let client = remote.client()?;
    let dispatch =
        Dispatch { repository: remote.repository, workflow, git_ref, inputs: inputs.given.into_iter().collect() };
    let started = client.dispatch(&dispatch).await;
    let started = started.with_context(|| format!("cannot start {} on {}", dispatch.workflow, remote.server))?;
    writeln!(std::io::stdout(), "{}", if json { serde_json::to_string(&started)? } else { started.url })?;
    Ok(Answer::Good)
}

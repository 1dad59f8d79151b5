//! `lockstep dispatch`

use std::io::Write;

use anyhow::{Context, Result};
use lockstep_protocol::Dispatch;

use crate::Answer;
use crate::remote::Remote;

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
    let (remote, inputs) = (remote.connect()?, inputs.given.into_iter().collect());
    let dispatch = Dispatch { repository: remote.repository(), workflow, git_ref, inputs };
    let started = remote.ask(&dispatch).await.with_context(|| format!("cannot start {}", dispatch.workflow))?;
    writeln!(std::io::stdout(), "{}", if json { serde_json::to_string(&started)? } else { started.url })?;
    Ok(Answer::Good)
}

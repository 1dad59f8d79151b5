//! `lockstep init`

mod files;
mod templates;

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use lockstep_protocol::Secret;
use lockstep_server::setup::{Manifest, Registration};
use lockstep_server::{PUBLIC_WEB, Team};
use url::Url;

use crate::{Answer, signals};
use templates::Plan;

const KEY_FILE: &str = "app.pem";
const SERVER_FILE: &str = "server.toml";

#[derive(clap::Args)]
pub struct Arguments {
    /// Where GitHub, people and workers will reach the server
    #[arg(long, value_name = "URL", value_parser = web_address)]
    public_url: String,
    /// What to run CI for; OWNER/* is all of an owner's
    #[arg(long, value_name = "OWNER/NAME", value_parser = repository)]
    repository: String,
    /// Register the App under your own account, and not under the repository's organisation
    #[arg(long)]
    user: bool,
    /// Let other accounts install the App too
    #[arg(long)]
    public: bool,
    /// The team that may override the gate
    #[arg(long, value_name = "ORGANISATION/TEAM", value_parser = |text: &str| Team::try_from(text.to_owned()))]
    gatekeepers: Option<Team>,
    /// A pool of workers; repeatable. Its labels are Linux and its name, unless you list them
    #[arg(long = "pool", value_name = "NAME[=LABEL,...]", default_value = "build", value_parser = pool)]
    pools: Vec<Pool>,
    /// The web address of your GitHub Enterprise Server
    #[arg(long, value_name = "URL", default_value = PUBLIC_WEB, value_parser = web_address)]
    github: String,
    /// Where to write the settings and the key
    #[arg(long, value_name = "DIR", default_value = "/etc/lockstep")]
    directory: PathBuf,
    /// The port of the page on loopback, for a tunnel to it; 0 takes a free one
    #[arg(long, default_value_t = 0)]
    port: u16,
}

#[derive(Clone)]
struct Pool {
    name: String,
    labels: Vec<String>,
    token: Secret,
}

fn is_name(text: &str, others: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
}

fn web_address(text: &str) -> Result<String, &'static str> {
    let is_site = |url: &Url| matches!(url.scheme(), "http" | "https") && url.path() == "/";
    let url = Url::parse(text).ok().filter(is_site).ok_or("write it as https://HOST, with no path")?;
    Ok(url.origin().ascii_serialization())
}

fn repository(text: &str) -> Result<String, &'static str> {
    let is_valid = text.split_once('/').is_some_and(|(owner, name)| is_name(owner, "-_") && is_name(name, "-_.*"));
    is_valid.then(|| text.to_owned()).ok_or("write it as intel/llvm or intel/*")
}

fn pool(text: &str) -> Result<Pool, &'static str> {
    let usual = format!("Linux,{text}");
    let (name, labels) = text.split_once('=').unwrap_or((text, &usual));
    let labels: Vec<_> = labels.split(',').map(|label| label.trim().to_owned()).collect();
    if !is_name(name, "-_") || labels.iter().any(String::is_empty) {
        return Err("write it as cuda or cuda=Linux,gpu; a name has letters, digits, - and _");
    }
    Ok(Pool { name: name.to_owned(), labels, token: Secret::random() })
}

pub async fn main(arguments: Arguments) -> Result<Answer> {
    let Arguments { public_url, repository, gatekeepers, pools, .. } = arguments;
    let directory = std::path::absolute(&arguments.directory).context("--directory is empty")?;
    let (key_file, server_file) = (directory.join(KEY_FILE), directory.join(SERVER_FILE));
    let mut paths = vec![key_file.clone(), server_file.clone()];
    for pool in &pools {
        let path = directory.join(format!("worker-{}.toml", pool.name));
        ensure!(!paths.contains(&path), "--pool names {} twice", pool.name);
        paths.push(path);
    }
    // GitHub gives the key only once, so whatever could keep it from being saved has to show now.
    files::prepare(&directory, &paths)?;

    let owner = repository.split('/').next().unwrap_or_default();
    let manifest = Manifest {
        name: format!("Lockstep {owner}"),
        organisation: (!arguments.user).then(|| owner.to_owned()),
        public: arguments.public,
        web_url: arguments.github,
        public_url,
    };
    let stop = signals::stop_token()?;
    let mut registration = Registration::start(manifest.clone(), arguments.port).await?;
    eprintln!("Open this in a browser that is logged in to GitHub: {}", registration.url);
    let app = stop.run_until_cancelled(registration.credentials()).await.context("it was interrupted")??;

    let plan = Plan { manifest: &manifest, repository: &repository, gatekeepers: gatekeepers.as_ref(), pools: &pools };
    let workers = pools.iter().map(|pool| plan.worker(pool));
    let texts = [app.pem.expose().to_owned(), plan.server(&app, &key_file)].into_iter().chain(workers);
    for (path, text) in paths.iter().zip(texts) {
        let lost = || format!("the App {} is registered; delete it there and start again", app.html_url);
        files::create(path, &text).with_context(lost)?;
    }
    registration.close().await;
    paths.iter().try_for_each(|path| writeln!(std::io::stdout(), "{}", path.display()))?;

    let server_file = server_file.display();
    if app.webhook_secret.is_none() {
        eprintln!(
            "GitHub made no webhook secret. Copy `github.webhook_secret` from {server_file} to the App's settings."
        );
    }
    eprintln!(
        "The App is registered. Next:\n  1. Install it: {}\n  2. lockstep server --config {server_file}\n  \
         3. On each pool's machines, with that pool's file: lockstep worker --config FILE\n  \
         4. lockstep doctor --config {server_file}",
        app.install_url()
    );
    Ok(Answer::Good)
}

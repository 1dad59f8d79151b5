//! `lockstep demo`

mod sample;

use std::io::Write;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use lockstep_fake_github::{CheckRun, FakeGithub, Membership, Options, Pull, Repository, Visibility};
use lockstep_protocol::{Client, Conclusion, Secret};
use lockstep_server::{Config, GithubConfig, Policy, Pool, Server};
use lockstep_worker::Mount;

use crate::embedded::Embedded;
use crate::follow::{Show, follow};
use crate::{Answer, signals};
use sample::{Happening, Sample};

const TEAM: &str = "gatekeepers";

#[derive(clap::Args)]
pub struct Arguments {
    /// Print each pull request's conclusion and exit, with 0 if each is the expected one
    #[arg(long)]
    once: bool,
    /// Use the sample project in DIR in place of the built-in one
    #[arg(long, value_name = "DIR")]
    sample: Option<PathBuf>,
    /// The dashboard's address; port 0 takes a free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:0")]
    listen: SocketAddr,
}

pub async fn main(arguments: Arguments) -> Result<Answer> {
    let stop = signals::stop_token()?;
    let scratch = tempfile::tempdir().context("cannot create a temporary directory; check TMPDIR")?;
    let sample = match &arguments.sample {
        Some(directory) => Sample::read(directory)?,
        None => Sample::unpack_built_in(&scratch.path().join("sample"))?,
    };
    let host = scratch.path().join("host");
    let env = sample.prepare(&host).await?;
    let worker =
        lockstep_worker::Config { env, mounts: vec![Mount { path: host, writable: false }], ..Default::default() };

    let github = FakeGithub::start(Options::new(scratch.path().join("github"))).await?;
    let repository = github.create_repository(&sample.repository, Visibility::Public).await?;
    ["author", "gatekeeper"].into_iter().for_each(|login| repository.grant_write_access(login));
    let config = Config { listen: arguments.listen, ..install_app(&github, &sample, scratch.path())? };
    let work = async |server: &Server, client: &Client| {
        github.set_webhook_url(&format!("{}/webhooks/github", server.url()));
        github.add_callback_url(&format!("{}/login/callback", server.url()));
        let demo = Demo { server, client, repository: &repository, sample: &sample };
        let answer = stop.run_until_cancelled(demo.play(arguments.once)).await.context("it was interrupted")??;
        if !arguments.once {
            eprintln!("It goes on serving {}. Press Ctrl-C to stop.", server.url());
            stop.cancelled().await;
        }
        Ok(answer)
    };
    Embedded::start(config, worker).await?.serve(work).await
}

/// Does what an administrator would: makes the team, and gives the server the App's credentials and a policy.
fn install_app(github: &FakeGithub, sample: &Sample, scratch: &Path) -> Result<Config> {
    let organisation = sample.repository.split('/').next().unwrap_or_default();
    github.add_user("author");
    github.set_team_member(organisation, TEAM, "gatekeeper", Membership::Active);
    let app = github.app();
    let private_key_file = scratch.join("app.pem");
    std::fs::write(&private_key_file, app.private_key_pem)?;

    let mut config = Config::on_loopback(scratch.join("lockstep"));
    config.github = Some(GithubConfig {
        oidc_issuer: None,
        api_url: github.api_url(),
        web_url: None,
        app_id: app.id,
        private_key_file,
        webhook_secret: app.webhook_secret.into(),
        client_id: Some(app.client_id),
        client_secret: Some(app.client_secret.into()),
    });
    let pool = |(name, labels): (&String, &Vec<String>)| {
        (
            name.clone(),
            Pool {
                labels: labels.clone(),
                token: Secret::random(),
                persistent: false,
                outsiders: true,
                operators: None,
            },
        )
    };
    config.pools = sample.pools.iter().map(pool).collect();
    config.policy = vec![Policy {
        repository: Some(sample.repository.clone().try_into()?),
        gatekeepers: Some(format!("{organisation}/{TEAM}").try_into().map_err(anyhow::Error::msg)?),
        ..Policy::default()
    }];
    config.timing.write_interval = Duration::ZERO;
    Ok(config)
}

struct Demo<'a> {
    server: &'a Server,
    client: &'a Client,
    repository: &'a Repository,
    sample: &'a Sample,
}

impl Demo<'_> {
    async fn play(&self, once: bool) -> Result<Answer> {
        let mut out = std::io::stdout();
        if !once {
            writeln!(out, "Dashboard:       {}\nGitHub stand-in: {}", self.server.url(), self.repository.html_url())?;
        }
        eprintln!("\nPushing main, whose toolchain becomes the baseline.");
        let trunk =
            self.repository.commit("main", "Add the project", &self.sample.changes(Path::new("repository"))?).await?;
        let mut all_as_expected = self.watch(&trunk, "lockstep / branch", Conclusion::Success).await?.1;

        let (mut pulls, mut waiting) = (Vec::new(), Vec::new());
        for wanted in &self.sample.pulls {
            eprintln!("\nOpening the pull request \"{}\".", wanted.title);
            let pull = self
                .repository
                .open_pull("author", "main", &wanted.title, &self.sample.changes(&wanted.files)?)
                .await?;
            let (gate, is_as_expected) = self.watch(&pull.head(), "lockstep / gate", wanted.expect).await?;
            let conclusion = gate.conclusion.unwrap_or_default();
            writeln!(out, "#{} {conclusion:<15} {}", pull.number(), wanted.title)?;
            all_as_expected &= is_as_expected;
            if conclusion == Conclusion::ActionRequired.to_string() {
                waiting.push(pull.clone());
            }
            pulls.push(pull);
        }
        for (happening, number) in self.sample.history.iter().zip(1..).filter(|_| !once) {
            eprintln!("\nAdding history, {number} of {}.", self.sample.history.len());
            all_as_expected &= self.happen(happening, &mut pulls).await?;
        }
        for pull in waiting.iter().filter(|_| !once) {
            let (number, url) = (pull.number(), pull.html_url());
            writeln!(
                out,
                "\n#{number} waits for an override. Give it in the dashboard's inbox, comment as `gatekeeper` at {url}, or run:"
            )?;
            writeln!(
                out,
                "  curl -d user=gatekeeper -d 'body=/lockstep override This break is intended' {url}/comments"
            )?;
        }
        if !once {
            writeln!(out, "\nDashboard: {} (log in there as `author` or `gatekeeper`)", self.server.url())?;
        }
        Ok(all_as_expected.into())
    }

    /// Says whether it ended as expected.
    async fn happen(&self, happening: &Happening, pulls: &mut Vec<Pull>) -> Result<bool> {
        let Happening { title, files, expect, .. } = happening;
        if let Some(author) = &happening.by {
            let pull = self.repository.open_pull(author, "main", title, &self.sample.changes(files)?).await?;
            let is_as_expected = self.watch(&pull.head(), "lockstep / gate", *expect).await?.1;
            let next_week = (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(7 * 24)).strftime("%Y-%m-%d");
            for comment in &happening.comments {
                let comment =
                    pull.comment("gatekeeper", &comment.replace("{next week}", &next_week.to_string())).await?;
                pull.wait_for_reply(comment).await;
            }
            pulls.push(pull);
            return Ok(is_as_expected);
        }
        let commit = match happening.merge {
            Some(number) => {
                pulls
                    .get(number.wrapping_sub(1))
                    .context("the sample merges a pull request that it lacks")?
                    .merge()
                    .await?
            }
            None => self.repository.commit("main", title, &self.sample.changes(files)?).await?,
        };
        let is_as_expected = self.watch(&commit, "lockstep / branch", *expect).await?.1;
        if let Some(tag) = &happening.tag {
            let mut changes = self.server.changes();
            self.repository.tag(tag, &commit).await?;
            while !self.client.runs().await?.iter().any(|run| run.branch == *tag && run.conclusion.is_some()) {
                changes.changed().await?;
            }
        }
        Ok(is_as_expected)
    }

    /// Follows a commit's run until GitHub has its check, and says whether that ended as expected.
    async fn watch(&self, head: &str, name: &str, expected: Conclusion) -> Result<(CheckRun, bool)> {
        let started = Instant::now();
        self.repository.wait_for_check(head, name, |_| true).await;
        let runs = self.client.runs().await?;
        let run = runs.iter().find(|run| run.head.as_str() == head).context("a commit has a check and no run")?;
        follow(self.server, self.client, run.id, Show::Jobs).await?;
        let check = self.repository.wait_for_check(head, name, |check| check.conclusion.is_some()).await;
        eprintln!("{name}: {} ({:.1} s after the webhook)", check.title, started.elapsed().as_secs_f64());
        let is_as_expected = check.conclusion == Some(expected.to_string());
        if !is_as_expected {
            eprintln!("The sample expects {expected}. The check says:\n{}", check.summary);
        }
        Ok((check, is_as_expected))
    }
}

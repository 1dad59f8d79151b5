//! Whether each policy's repositories have the App, show it their teams, and require the gate.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow, bail, ensure};

use super::Checkup;
use super::app::lacking;
use crate::github::events::Repository;
use crate::github::{App, Github, Installation};
use crate::{Config, Policy, Team};

const GATE: &str = "lockstep / gate";

pub async fn examine(config: &Config, github: &Github, app: &App, checkup: &mut Checkup) {
    let Some(installations) = checkup.need("installations", github.installations().await) else { return };
    let mut installed = Vec::new();
    for installation in &installations {
        let subject = format!("installation {}", installation.id);
        if installation.suspended_at.is_some() {
            checkup.note(subject, Err::<String, _>(anyhow!("it is suspended; lift that at {}", installation.html_url)));
            continue;
        }
        let Some(mut covered) = checkup.need(&subject, github.repositories_of(installation.id).await) else { continue };
        covered.retain(|repository| policies(config, repository).next().is_some());
        // Anyone can install a public App, and what they agree to is of no concern.
        if !covered.is_empty() {
            checkup.note(subject, judge(config, installation, app, &covered));
            Site { config, github, installation: installation.id }.examine(&covered, checkup).await;
        }
        installed.extend(covered);
    }
    for policy in config.policy.iter().filter(|policy| !installed.iter().any(|it| policy.covers(&it.full_name))) {
        let name = policy.repository.as_ref().map_or("", |pattern| pattern.as_str());
        let miss = anyhow!("the App is on no such repository; install it at {}/installations/new", app.html_url);
        checkup.note(format!("policy {name}"), Err::<String, _>(miss));
    }
}

fn policies<'a>(config: &'a Config, repository: &'a Repository) -> impl Iterator<Item = &'a Policy> {
    config.policy.iter().filter(|policy| policy.covers(&repository.full_name))
}

fn judge(config: &Config, installation: &Installation, app: &App, covered: &[Repository]) -> Result<String> {
    // While the App itself lacks something, there is nothing to accept.
    if let (Some(lacking), None) = (lacking(config, &installation.grants), lacking(config, &app.grants)) {
        bail!("it has not accepted {lacking}; an owner can, at {}", installation.html_url);
    }
    Ok(format!("it covers {}", Vec::from_iter(covered.iter().map(|it| it.full_name.as_str())).join(", ")))
}

struct Site<'a> {
    config: &'a Config,
    github: &'a Github,
    installation: i64,
}

impl Site<'_> {
    async fn examine(&self, repositories: &[Repository], checkup: &mut Checkup) {
        let all = repositories.iter().flat_map(|repository| policies(self.config, repository));
        let teams = all.flat_map(|policy| policy.gatekeepers.iter().chain(&policy.members).chain(policy.owners()));
        let operators = self.config.pools.values().filter_map(|pool| pool.operators.as_ref());
        let is_own = |team: &&Team| {
            repositories
                .iter()
                .any(|it| it.full_name.to_lowercase().starts_with(&format!("{}/", team.organisation.to_lowercase())))
        };
        let teams = teams.chain(operators.filter(is_own));
        for (name, team) in teams.map(|team| (team.to_string(), team)).collect::<BTreeMap<_, _>>() {
            checkup.note(format!("team {name}"), self.read_team(team).await);
        }
        for repository in repositories {
            let name = &repository.full_name;
            for branch in checkup.need(name, self.gated_branches(repository).await).unwrap_or_default() {
                checkup.note(format!("branch {branch} of {name}"), self.require_gate(name, &branch).await);
            }
        }
    }

    async fn read_team(&self, team: &Team) -> Result<&'static str> {
        ensure!(
            self.github.sees_team(self.installation, team).await?,
            "the App can't see it, so being in it counts for nothing; it has to be a team of the repository's \
             organisation, named by its slug, and the App needs members: read"
        );
        Ok("the App can see its members")
    }

    /// The default branch, and those that a policy names. A policy for all branches doesn't mean that all are gated.
    async fn gated_branches(&self, repository: &Repository) -> Result<Vec<String>> {
        let mut branches = self.github.branches(self.installation, &repository.full_name).await?;
        let default_branch = repository.origin(self.installation).default_branch;
        branches.retain(|branch| {
            self.config.policy_for(&repository.full_name, branch).is_some_and(|policy| {
                *branch == default_branch || policy.branches.iter().all(|pattern| pattern.as_str() != "**")
            })
        });
        Ok(branches)
    }

    async fn require_gate(&self, repository: &str, branch: &str) -> Result<String> {
        let mut checks = self.github.required_checks(self.installation, repository, branch).await?;
        checks.retain(|check| check.context == GATE);
        let place = "in a ruleset or the branch's protection, with this App as its source";
        ensure!(!checks.is_empty(), "a PR can merge without `{GATE}`; require that check {place}");
        let app = self.config.github.as_ref().and_then(|github| i64::try_from(github.app_id).ok());
        let is_tied = checks.iter().any(|check| check.app_id == app);
        ensure!(is_tied, "it requires `{GATE}`, but others can post that; require it {place}");
        Ok(format!("it requires `{GATE}` from this App"))
    }
}

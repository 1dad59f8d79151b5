//! `Depends-On: <URL>` in a description: the pull requests of other repositories that one is tested with.

use anyhow::Result;
use lockstep_protocol::Dependency;
use serde::Deserialize;

use super::depends_on::{Mention, mentions};
use crate::github::GithubError;
use crate::github::events::Pull;
use crate::planner::Pairing;
use crate::policy::any_matches;
use crate::repositories::{self, Repository};
use crate::trust::Judge;

const MAX_DEPENDENCIES: usize = 10;

/// What a pull request depends on, directly or not, and those of them that are still open.
pub(super) async fn resolve(judge: &Judge<'_>, root: &Pull) -> Result<(Pairing, Vec<(Repository, Pull)>)> {
    let (mut pairing, mut open) = (Pairing::default(), Vec::new());
    let name = |repository: &Repository, number: i64| format!("{}#{number}", repository.name);
    // Each with the pull requests through which it was reached.
    let mut pending =
        Vec::from_iter(wanted_by(root).into_iter().map(|it| (it, vec![name(judge.repository, root.number)])));
    let known = if pending.is_empty() {
        Vec::new()
    } else {
        repositories::all(&mut *judge.service.database.read().await?).await?
    };
    while let Some((written, mut path)) = pending.pop() {
        let found = match locate(judge, &known, &written.address) {
            Ok((repository, _)) if written.is_prose && repository.id == judge.repository.id => continue,
            Err(_) if written.is_prose => continue,
            Ok((repository, number)) => read(judge, repository, number).await?.map(|pull| (repository, pull)),
            Err(problem) => Err(problem),
        };
        let (repository, pull) = match found {
            Ok(found) => found,
            Err(problem) => return Ok((Pairing { problem: Some(problem), ..pairing }, open)),
        };
        let own = name(repository, pull.number);
        let mut earlier = pairing.dependencies.iter().filter(|other| other.repository == repository.name);
        let is_taken = repository.id == judge.repository.id || earlier.clone().any(|other| !other.merged);
        if pull.is_open() && path.contains(&own) {
            let cycle = format!("{} depends on {own}", path.join(" depends on "));
            pairing.problem = Some(format!("{cycle}. None of them could merge first; take one Depends-On out."));
        } else if earlier.any(|earlier| earlier.pull == pull.number) {
            continue;
        } else if (is_taken && pull.is_open()) || pairing.dependencies.len() == MAX_DEPENDENCIES {
            let rule = format!("one open pull request of each other repository, and {MAX_DEPENDENCIES} at most");
            pairing.problem = Some(format!("It can't be tested with {own}: Depends-On takes {rule}."));
        } else {
            pairing.dependencies.push(Dependency {
                repository: repository.name.clone(),
                pull: pull.number,
                branch: pull.base.branch.clone(),
                head: pull.head.sha.clone(),
                commit: None,
                base: None,
                merged: pull.merged_as().is_some(),
            });
            if !pull.is_open() && pull.merged_as().is_none() {
                pairing.problem = Some(format!("It depends on {own}, which was closed without being merged."));
            }
        }
        if pairing.problem.is_some() {
            break;
        }
        path.push(own);
        pending.extend(wanted_by(&pull).into_iter().map(|written| (written, path.clone())));
        open.extend(pull.is_open().then(|| (repository.clone(), pull)));
    }
    Ok((pairing, open))
}

/// A repository that may not be seen gets the same answer as one that isn't there.
fn locate<'a>(judge: &Judge, known: &'a [Repository], written: &str) -> Result<(&'a Repository, i64), String> {
    let host = format!("{}/", judge.repository.host());
    let in_url = || {
        let path = written.get(host.len()..).filter(|_| written[..host.len()].eq_ignore_ascii_case(&host))?;
        path.split_once("/pull/").and_then(|(name, rest)| Some((name, rest.split(['/', '#', '?']).next()?)))
    };
    let parts = in_url()
        .or_else(|| written.split_once('#').filter(|(name, _)| name.contains('/')))
        .and_then(|(name, number)| Some((name, number.parse().ok()?)));
    let (name, number) = parts.ok_or_else(|| {
        format!("Depends-On has {written:?}; give the address of a pull request of another repository at {host}.")
    })?;
    let may_see = |other: &Repository| {
        !other.private
            || other.id == judge.repository.id
            || any_matches(&judge.policy.private_repositories, &other.name)
    };
    let found = known
        .iter()
        .find(|other| other.name.eq_ignore_ascii_case(name) && other.installation.is_some() && may_see(other));
    found.map(|repository| (repository, number)).ok_or_else(|| {
        format!("It depends on {name:?}, which this server does not serve. A private one has to be in the policy's `private_repositories`.")
    })
}

async fn read(judge: &Judge<'_>, repository: &Repository, number: i64) -> Result<Result<Pull, String>> {
    match judge.service.github()?.at(repository)?.pull(number).await {
        Ok(pull) => Ok(Ok(Pull::deserialize(pull)?)),
        Err(error) if error.is_not_found() => {
            Ok(Err(format!("It depends on {}#{number}, which does not exist.", repository.name)))
        }
        Err(error) => Err(GithubError::into(error)),
    }
}

fn wanted_by(pull: &Pull) -> Vec<Mention> {
    mentions(pull.body.as_deref().unwrap_or_default())
}

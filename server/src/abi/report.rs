//! Every ABI change between two commits, with its PR and with who accepted it.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use lockstep_abi::ChangeKind;
use lockstep_protocol::{AbiQuery, AbiReport, Acceptance, ReportedChange, RunId};

use super::{Record, identity};
use crate::access::Viewer;
use crate::commits::{self, Commits, Range};
use crate::database::{Binds, Connection, Packed, list};
use crate::gate::Facts;
use crate::http::{Answer, HttpResult, Routes};
use crate::repositories::Repository;
use crate::{Service, runs};

pub fn routes() -> Routes {
    Routes::new().answer::<AbiQuery>()
}

impl Answer for AbiQuery {
    async fn answer(self, viewer: &Viewer) -> HttpResult<AbiReport> {
        let repository = viewer.choose(self.repository.as_deref()).await?;
        let git = Commits::of(&viewer.service, &repository).await?;
        Ok(report(&git, &git.range(&self.from, &self.to).await?).await?)
    }
}

pub async fn report(git: &Commits<'_>, Range { from, to, commits }: &Range) -> Result<AbiReport> {
    let (service, repository) = (git.service, git.repository);
    let mut unchecked = git.between(from, to, &header_paths(service, repository)).await?;
    let connection = &mut *service.database.read().await?;
    let (mut changes, mut checked) = (Vec::new(), HashSet::new());
    let positions: HashMap<_, usize> = commits.iter().zip(0..).collect();
    let mut standing = commits::runs_for(connection, repository.id, commits).await?;
    standing.retain(|run| run.is_merged_pull() || !run.is_cancelled);
    standing.sort_by_key(|run| (positions.get(&run.commit).copied(), run.id));
    let mut records = records_of(connection, standing.iter().map(|run| run.id)).await?;
    for of_commit in standing.chunk_by(|a, b| a.commit == b.commit) {
        let (commit, mut seen) = (&of_commit[0].commit, HashSet::new());
        let position = positions[commit];
        checked.insert(position);
        for run in of_commit.iter().map(|run| &run.id) {
            let Some(records) = records.remove(run) else { continue };
            let of_run = runs::get(connection, *run).await?;
            let facts = Facts::load(connection, of_run).await?;
            let verdict = facts.verdict();
            for record in records {
                // A push of several commits is checked as one.
                let first = positions.get(&record.since).map_or(0, |since| since + 1);
                checked.extend(if facts.run.about.pull.is_some() { position..=position } else { first..=position });
                for change in record.changes {
                    let fingerprint = identity(&record.surface, &change).fingerprint;
                    let decision = verdict.excused.iter().find(|(finding, _)| finding.fingerprint == fingerprint);
                    let accepted = decision.map(|(_, by)| Acceptance {
                        actor: by.actor.clone(),
                        reason: by.reason.clone(),
                        at: by.created_at,
                    });
                    // A merged PR's run comes first, and the push of its merge finds the same again.
                    if seen.insert(fingerprint) {
                        let (commit, pull, surface) = (commit.clone(), facts.run.about.pull, record.surface.clone());
                        changes.push(ReportedChange { commit, pull, run: *run, surface, change, accepted });
                    }
                }
            }
        }
    }
    drop_repeats(&mut changes);
    unchecked.retain(|commit| positions.get(commit).is_some_and(|position| !checked.contains(position)));
    Ok(AbiReport { from: from.clone(), to: to.clone(), commits: commits.len(), changes, unchecked })
}

/// A library's change shows up in each run until one that has it becomes the baseline. The first is its cause, unless
/// a later one is a PR of its own.
fn drop_repeats(changes: &mut Vec<ReportedChange>) {
    // Where headers show a rename, a library may show only a new name.
    let renames = changes.iter().filter(|entry| entry.change.kind == ChangeKind::FunctionRenamed);
    let successors: HashSet<_> = renames
        .filter_map(|entry| Some((entry.commit.clone(), entry.change.message.rsplit(' ').next()?.to_owned())))
        .collect();
    changes.retain(|entry| {
        entry.change.kind != ChangeKind::FunctionAdded
            || !successors.contains(&(entry.commit.clone(), entry.change.subject.clone()))
    });
    let mut seen = HashSet::new();
    changes
        .retain(|entry| seen.insert(identity(&entry.surface, &entry.change).fingerprint) || entry.accepted.is_some());
}

fn header_paths(service: &Service, repository: &Repository) -> Vec<String> {
    let surfaces = service
        .config
        .policy
        .iter()
        .filter(|policy| policy.covers(&repository.name))
        .flat_map(|policy| &policy.surfaces);
    let headers = surfaces.flat_map(|surface| {
        surface
            .directories()
            .flat_map(|directory| surface.headers.iter().map(move |name| format!("{directory}/{name}")))
    });
    // With no path at all, git would list every commit.
    headers.chain([".git".to_owned()]).collect()
}

async fn records_of(
    connection: &mut Connection,
    runs: impl Iterator<Item = RunId>,
) -> Result<HashMap<RunId, Vec<Record>>> {
    let select = format!("SELECT run_id, record FROM abi_changes WHERE run_id IN ({}) ORDER BY id", list(runs));
    let mut records = HashMap::<RunId, Vec<Record>>::new();
    for (run, Packed(record)) in Binds::default().rows(connection, select).await? {
        records.entry(run).or_default().push(record);
    }
    Ok(records)
}

//! Every ABI change between two commits, with its PR and with who accepted it.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use axum::Json;
use axum::extract::{Query, State};
use axum::routing::get;
use lockstep_abi::ChangeKind;
use lockstep_git::{Mirror, text};
use lockstep_protocol::{AbiQuery, AbiReport, Acceptance, ReportedChange, RunId, Secret, Sha};

use super::{Record, identity};
use crate::access::Viewer;
use crate::database::{Connection, Packed};
use crate::gate::Facts;
use crate::http::{HttpError, HttpResult, Routes, Shared};
use crate::repositories::Repository;
use crate::{Service, runs};

const MAX_COMMITS: usize = 50_000;

pub fn routes() -> Routes {
    Routes::new().route("/abi-report", get(report))
}

async fn report(State(service): Shared, viewer: Viewer, Query(query): Query<AbiQuery>) -> HttpResult<Json<AbiReport>> {
    let repository = viewer.choose(query.repository.as_deref()).await?;
    let mirror = service.mirrors.open(&repository.id.to_string()).await?;
    let header = if repository.private { Some(service.github()?.at(&repository)?.git_header().await?) } else { None };
    let resolve = |name| resolve(&mirror, &repository, header.as_ref().map(Secret::expose), name);
    let (from, to) = (resolve(&query.from).await?, resolve(&query.to).await?);
    let commits = between(&mirror, &from, &to, &[]).await?;
    if commits.len() > MAX_COMMITS {
        return Err(HttpError::bad_request(format!(
            "there are over {MAX_COMMITS} commits between the two; ask for a part"
        )));
    }
    if commits.is_empty() && from != to {
        return Err(HttpError::bad_request(format!(
            "{} comes before {}; name the older one first",
            query.to, query.from
        )));
    }

    let connection = &mut *service.database.read().await?;
    let (mut changes, mut checked) = (Vec::new(), HashSet::new());
    let (runs, positions) =
        (runs_by_commit(connection, &repository).await?, commits.iter().zip(0..).collect::<HashMap<_, usize>>());
    for (commit, position) in commits.iter().zip(0..) {
        let mut seen = HashSet::new();
        for run in runs.get(commit).into_iter().flatten() {
            checked.insert(position);
            let records = records_of(connection, *run).await?;
            if records.is_empty() {
                continue;
            }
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
    let mut unchecked = between(&mirror, &from, &to, &header_paths(&service, &repository)).await?;
    unchecked.retain(|commit| positions.get(commit).is_some_and(|position| !checked.contains(position)));
    Ok(Json(AbiReport { from, to, commits: commits.len(), changes, unchecked }))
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

/// Along first parents, oldest first. With `paths`, only the commits that change one of them.
async fn between(mirror: &Mirror, from: &Sha, to: &Sha, paths: &[String]) -> Result<Vec<Sha>> {
    let (range, limit) = (format!("{from}..{to}"), format!("--max-count={}", MAX_COMMITS + 1));
    let listing =
        text(mirror.git().args(["rev-list", "--first-parent", "--reverse", &limit, &range, "--"]).args(paths)).await?;
    listing.lines().map(|line| Ok(line.to_owned().try_into()?)).collect()
}

async fn resolve(mirror: &Mirror, repository: &Repository, header: Option<&str>, name: &str) -> HttpResult<Sha> {
    let refs = mirror.remote_refs(&repository.url, header, &["--tags", "--heads"]).await?;
    let named = ["tags", "heads"].iter().find_map(|kind| refs.get(&format!("refs/{kind}/{name}")));
    let whole = named.cloned().unwrap_or_else(|| name.to_owned());
    if let Ok(commit) = Sha::try_from(whole.clone()) {
        // If it can't be had, the look-up below says so.
        drop(mirror.fetch(&repository.url, header, &[commit.to_string()]).await);
    }
    let is_commit = whole.len() >= 7 && whole.bytes().all(|digit| digit.is_ascii_hexdigit());
    let found = if is_commit { mirror.commit(&whole).await.ok() } else { None };
    let found = found
        .ok_or_else(|| HttpError::not_found(format!("{} has no tag, branch or commit {name:?}", repository.name)))?;
    Ok(found.try_into()?)
}

/// For each commit, the runs that stand for it: that of the PR that it merged, then its own.
async fn runs_by_commit(connection: &mut Connection, repository: &Repository) -> Result<HashMap<Sha, Vec<RunId>>> {
    let select = sqlx::query_as(
        "SELECT commit_sha, run_id FROM merges WHERE repository_id = $1
         UNION SELECT head_sha, id FROM runs WHERE repository_id = $1 AND event <> 'pull_request' AND cancelled IS NULL
         ORDER BY 2",
    );
    let mut runs = HashMap::<Sha, Vec<RunId>>::new();
    for (commit, run) in select.bind(repository.id).fetch_all(connection).await? {
        runs.entry(commit).or_default().push(run);
    }
    Ok(runs)
}

async fn records_of(connection: &mut Connection, run: RunId) -> Result<Vec<Record>> {
    let select = sqlx::query_scalar("SELECT record FROM abi_changes WHERE run_id = $1 ORDER BY id").bind(run);
    Ok(select.fetch_all(connection).await?.into_iter().map(|Packed(record)| record).collect())
}

//! Headers come from git, at the exact base. A PR's are hostile input, so a worker compiles them, in a job of
//! Lockstep's own; a run that leaves them alone has no such job.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;
use lockstep_abi::{Change, ChangeKind, Headers, diff_headers};
use lockstep_git::{Mirror, text};
use lockstep_protocol::{Finding, FindingKind, HeaderSource, HeaderTask, Report, Sha, Version};

use super::{Judgement, Promise, Record};
use crate::policy::Surface;
use crate::runs::{About, Run};
use crate::{Policy, RunRequest, findings};

const SOURCE: &str = "its headers";

pub enum HeaderCheck<'a> {
    Compile(HeaderTask),
    /// The headers are in none of the surface's directories any more.
    Vanished {
        surface: &'a Surface,
        since: Sha,
    },
}

/// `changed` are the paths in which `new` differs from `old`.
pub async fn plan_header_checks<'a>(
    mirror: &Mirror,
    policy: &'a Policy,
    request: &RunRequest,
    about: &About,
    (old, new): (&Sha, &Sha),
    changed: &[String],
) -> Result<Vec<HeaderCheck<'a>>> {
    let mut checks = Vec::new();
    for surface in &policy.surfaces {
        if !changed.iter().any(|path| surface.directories().any(|directory| Path::new(path).starts_with(directory))) {
            continue;
        }
        let Some(base) = locate(mirror, surface, Version::Base, old, None).await? else { continue };
        // The base's directory goes first, or an untouched copy in another could stand in for the real headers.
        let Some(head) = locate(mirror, surface, Version::Head, new, Some(&base.directory)).await? else {
            checks.push(HeaderCheck::Vanished { surface, since: old.clone() });
            continue;
        };
        if base.tree == head.tree {
            continue;
        }
        let (mut sources, mut is_in_release) = (vec![base, head], true);
        if let Some(release) = &about.release.0 {
            drop(mirror.fetch(&request.origin.url, request.header(), &[release.commit.to_string()]).await?);
            let released = locate(mirror, surface, Version::Release, &release.commit, None).await?;
            is_in_release = released.is_some();
            sources.extend(released);
        }
        checks.push(HeaderCheck::Compile(HeaderTask {
            surface: surface.name.clone(),
            since: old.clone(),
            is_in_release,
            sources,
        }));
    }
    Ok(checks)
}

/// The first of the surface's directories that has any of its headers in that commit.
async fn locate(
    mirror: &Mirror,
    surface: &Surface,
    version: Version,
    commit: &Sha,
    first: Option<&str>,
) -> Result<Option<HeaderSource>> {
    let files = surface
        .directories()
        .flat_map(|directory| surface.headers.iter().map(move |name| format!("{directory}/{name}")));
    let mut list = mirror.git();
    // With -t it also lists the trees that it passes through.
    list.args(["ls-tree", "-z", "-t", "--format=%(objectname) %(path)", commit.as_str(), "--"]).args(files);
    let listing = text(list.env("GIT_LITERAL_PATHSPECS", "1")).await?;
    let objects: HashMap<_, _> =
        listing.split('\0').filter_map(|entry| entry.split_once(' ')).map(|(id, path)| (path, id)).collect();
    for directory in first.into_iter().chain(surface.directories()) {
        let has = |name: &&String| objects.contains_key(format!("{directory}/{name}").as_str());
        let headers: Vec<_> = surface.headers.iter().filter(has).cloned().collect();
        if let Some(tree) = objects.get(directory).filter(|_| !headers.is_empty()) {
            let (tree, directory) = ((*tree).to_owned().try_into()?, directory.to_owned());
            return Ok(Some(HeaderSource { version, tree, directory, headers }));
        }
    }
    Ok(None)
}

impl Judgement {
    pub fn headers_vanished(&mut self, run: &Run, surface: &Surface, since: Sha) {
        let places = surface.directories().collect::<Vec<_>>().join(", ");
        let predicate =
            format!("has no headers any more in {places}; if they have moved, the policy has to name their place");
        let changes =
            vec![Change::new(ChangeKind::HeadersRemoved, &surface.name, lockstep_abi::Surface::Stable, &predicate)];
        let record = Record { surface: surface.name.clone(), source: SOURCE.to_owned(), since, changes };
        self.add(surface, record, &Promise::of(run, None));
    }
}

/// If the head's headers don't compile there is nothing to judge: their job has failed.
pub fn judge_headers(policy: &Policy, run: &Run, task: &HeaderTask, report: &Report) -> Judgement {
    let mut judgement = Judgement::default();
    let model = |version: Version| report.headers.get(&version);
    let (Some(surface), Some(Ok(new))) = (policy.surface(&task.surface), model(Version::Head)) else {
        return judgement;
    };
    let compare = |old: &Headers| diff_headers(old, new, &surface.rules);
    let head = task.sources.iter().find(|source| source.version == Version::Head);
    let Some(Ok(old)) = model(Version::Base) else {
        let message =
            format!("The headers of {} don't compile at the base, so this change to them is unchecked.", surface.name);
        let identity = [head.map_or("", |head| head.tree.as_str())];
        let evidence = model(Version::Base).and_then(|model| model.clone().err()).unwrap_or_default();
        judgement.findings.push(Finding {
            evidence,
            ..findings::finding(FindingKind::NoBaseline, &surface.name, &identity, message)
        });
        return judgement;
    };

    let mut changes = compare(old);
    for (file, head) in changes.iter_mut().filter_map(|change| change.file.as_mut().zip(head)) {
        *file = format!("{}/{file}", head.directory);
    }
    let since_release = match model(Version::Release) {
        Some(Ok(released)) => Some(compare(released)),
        _ => (!task.is_in_release).then(Vec::new),
    };
    let record =
        Record { surface: surface.name.clone(), source: SOURCE.to_owned(), since: task.since.clone(), changes };
    judgement.add(surface, record, &Promise::of(run, since_release));
    judgement
}

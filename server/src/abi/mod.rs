//! The ABI gate: what a run changes on each of its policy's surfaces, and who has to accept it.

mod headers;
mod libraries;
mod release;
mod report;

use std::collections::HashSet;

use anyhow::Result;
use lockstep_abi::{Change, ChangeKind, Verdict};
use lockstep_protocol::{AbiDetail, Finding, FindingKind, JobId, Sha};
use serde::{Deserialize, Serialize};

pub use headers::{HeaderCheck, judge_headers, plan_header_checks};
pub use libraries::judge_libraries;
pub use release::{Release, last_release};
pub use report::{report, routes};

use crate::database::{Connection, Packed, Write, pack};
use crate::findings;
use crate::policy::Surface;
use crate::runs::{LockedRun, Run};

/// All that changed on a surface, breaking or not.
#[derive(Serialize, Deserialize)]
pub struct Record {
    pub surface: String,
    /// What was compared: "headers", or a library's name.
    pub source: String,
    /// The commit that it was compared with.
    pub since: Sha,
    pub changes: Vec<Change>,
}

#[derive(Default)]
pub struct Judgement {
    pub findings: Vec<Finding>,
    pub records: Vec<Record>,
}

/// How the last release stands to the commit under test.
enum Promise<'a> {
    NoRelease,
    /// Nothing is on record of the release, so any stable break may be one of it.
    Unknown(&'a Release),
    /// The release's stable identifiers that the commit breaks.
    Broken(&'a Release, HashSet<String>),
}

impl<'a> Promise<'a> {
    fn of(run: &'a Run, since_release: Option<Vec<Change>>) -> Self {
        match (run.about.release.0.as_ref(), since_release) {
            (None, _) => Self::NoRelease,
            (Some(release), None) => Self::Unknown(release),
            (Some(release), Some(changes)) => Self::Broken(
                release,
                changes.into_iter().filter(breaks_stable).flat_map(|change| change.affected).collect(),
            ),
        }
    }

    /// The tag of the release whose stable ABI the change breaks, and a sentence on that.
    fn judge(&self, change: &Change) -> (Option<String>, String) {
        match self {
            Self::NoRelease => (None, String::new()),
            _ if !breaks_stable(change) => (None, String::new()),
            Self::Unknown(Release { tag, .. }) => {
                (Some(tag.clone()), format!(" Nothing is on record of {tag}, so it counts as a break of that release."))
            }
            Self::Broken(Release { tag, .. }, broken) if change.affected.iter().any(|name| broken.contains(name)) => {
                (Some(tag.clone()), format!(" It breaks the release {tag}."))
            }
            Self::Broken(Release { tag, .. }, _) => (None, format!(" It does not break the release {tag}.")),
        }
    }
}

fn breaks_stable(change: &Change) -> bool {
    change.verdict == Verdict::Breaking && change.surface == lockstep_abi::Surface::Stable
}

/// What an override of the change is tied to.
fn identity(surface: &str, change: &Change) -> Finding {
    // A header and its library both tell of a function that is gone. That is one break, for one decision.
    let identity = match change.kind {
        ChangeKind::FunctionRemoved | ChangeKind::FunctionRenamed => "function gone".to_owned(),
        _ => change.identity(),
    };
    findings::finding(FindingKind::AbiBreak, &change.subject, &[surface, &identity], String::new())
}

impl Judgement {
    fn add(&mut self, surface: &Surface, record: Record, promise: &Promise) {
        for change in record.changes.iter().filter(|change| change.verdict == Verdict::Breaking) {
            let (release, verdict) = promise.judge(change);
            let (source, since) = (&record.source, record.since.short());
            self.findings.push(Finding {
                message: format!("{} ({}; in {source}, against {since}).{verdict}", change.message, change.surface),
                owners: surface.owners.as_ref().filter(|_| release.is_some()).map(ToString::to_string),
                abi: Some(AbiDetail { surface: surface.name.clone(), change: change.clone(), release }),
                ..identity(&surface.name, change)
            });
        }
        self.records.extend(Some(record).filter(|record| !record.changes.is_empty()));
    }
}

pub async fn store_records(write: &mut Write, run: &LockedRun, job: Option<JobId>, records: &[Record]) -> Result<()> {
    for record in records {
        let insert = sqlx::query("INSERT INTO abi_changes (run_id, job_id, record) VALUES ($1, $2, $3)");
        insert.bind(run.id).bind(job).bind(pack(record)?).execute(&mut **write).await?;
    }
    Ok(())
}

pub async fn records_of_job(connection: &mut Connection, run: &Run, job: JobId) -> Result<Vec<Record>> {
    let select = sqlx::query_scalar("SELECT record FROM abi_changes WHERE run_id = $1 AND job_id = $2 ORDER BY id");
    Ok(select.bind(run.id).bind(job).fetch_all(connection).await?.into_iter().map(|Packed(record)| record).collect())
}

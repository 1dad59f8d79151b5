//! Everything that Lockstep has to say of a run. Workers report facts; the findings are made here.

mod assessment;
mod baseline;
mod dropped;
mod environment;
pub mod lineage;

use std::borrow::Cow;

use anyhow::Result;
use indexmap::IndexMap;
use lockstep_protocol::{Finding, FindingKind, JobId, RunId};
use lockstep_store::Digest;
use serde::de::DeserializeOwned;
use sqlx::AssertSqlSafe;

pub use assessment::{Assessment, assess};
pub use baseline::{Found, baselines_of, record_merge};
pub use environment::{differences, facts};

use crate::Team;
use crate::database::{Connection, Flag, Json, Millis, ROWS_AT_ONCE, Write, rows};
use crate::queue::Job;
use crate::runs::{LockedRun, Run};

const FINDINGS_IN_A_PAGE: usize = 512;

/// A blocking finding. `identity` is all, besides its kind and subject, that an override of it is tied to.
pub fn finding(kind: FindingKind, subject: &str, identity: &[&str], message: String) -> Finding {
    let named = serde_json::json!([kind, subject, identity]).to_string();
    Finding {
        kind,
        subject: subject.to_owned(),
        blocking: true,
        message,
        evidence: String::new(),
        fingerprint: Digest::of(named.as_bytes()).to_string().chars().take(32).collect(),
        caused_by: None,
        job: None,
        owners: None,
        abi: None,
        triage: None,
    }
}

/// A finding about one job on one commit, so that overriding it excuses no later push.
pub fn job_finding(kind: FindingKind, subject: &str, run: &Run, job: &Job, detail: &str, message: String) -> Finding {
    let identity = [run.about.head_sha.as_str(), &job.check_name, detail];
    Finding { job: Some(job.id), ..finding(kind, subject, &identity, message) }
}

pub fn infrastructure(run: &Run, job: &Job, cause: &str) -> Finding {
    let message = format!("The job could not run, through no fault of this change. {cause}");
    Finding {
        blocking: !job.terms.continue_on_error,
        ..job_finding(FindingKind::Infrastructure, &job.name, run, job, "", message)
    }
}

pub fn pipeline_changed(path: &str, new_state: &str, owners: Option<&Team>) -> Finding {
    let message = "This pull request changes a file that decides how it is tested.".to_owned();
    Finding {
        owners: owners.map(Team::to_string),
        ..finding(FindingKind::PipelineChanged, path, &[new_state], message)
    }
}

pub async fn insert(write: &mut Write, run: &LockedRun, findings: &[Finding]) -> Result<()> {
    // Several jobs, or steps, can come upon the same finding. If it blocks for any of them, it blocks.
    let mut distinct = IndexMap::<&str, Cow<Finding>>::new();
    for finding in findings {
        // What was pushed is merged already: there is nothing left to decide.
        let is_moot = run.about.event.is_of_branch() && finding.kind.asks_for_decision();
        let blocking = finding.blocking && !is_moot;
        if distinct.get(&*finding.fingerprint).is_none_or(|known| blocking && !known.blocking) {
            let mut finding_here = Cow::Borrowed(finding);
            if blocking != finding.blocking {
                finding_here.to_mut().blocking = blocking;
            }
            distinct.insert(&finding.fingerprint, finding_here);
        }
    }
    const STRONGER: &str = "findings.blocking < excluded.blocking";
    for batch in Vec::from_iter(distinct.into_values()).chunks(ROWS_AT_ONCE) {
        let sql = format!(
            "INSERT INTO findings (run_id, created_at, kind, blocking, unrelated, fingerprint, finding) VALUES {}
             ON CONFLICT (run_id, fingerprint) DO UPDATE
             SET shared = 1, blocking = CASE WHEN {STRONGER} THEN 1 ELSE findings.blocking END,
                 unrelated = findings.unrelated * excluded.unrelated,
               finding = CASE WHEN {STRONGER} THEN excluded.finding ELSE findings.finding END,
                 created_at = CASE WHEN {STRONGER} THEN excluded.created_at ELSE findings.created_at END",
            rows(batch.len(), 2, 5)
        );
        let mut insert = sqlx::query(AssertSqlSafe(sql)).bind(run.id).bind(Millis::now());
        for finding in batch {
            insert = insert.bind(finding.kind).bind(Flag::from(finding.blocking));
            insert = insert.bind(Flag::from(finding.looks_unrelated()));
            insert = insert.bind(&finding.fingerprint).bind(Json(finding));
        }
        insert.execute(&mut **write).await?;
    }
    Ok(())
}

/// Takes back what only these jobs have found, and what was found of the run's shards as a whole.
pub async fn withdraw(write: &mut Write, run: &LockedRun, jobs: &[JobId]) -> Result<()> {
    for finding in findings_of(write, run.id, None).await? {
        let is_of_shards = finding.job.is_none() && finding.kind == FindingKind::IncompleteTests;
        if is_of_shards || finding.job.is_some_and(|job| jobs.contains(&job)) {
            let delete = sqlx::query("DELETE FROM findings WHERE run_id = $1 AND fingerprint = $2 AND shared <= $3");
            delete.bind(run.id).bind(&finding.fingerprint).bind(Flag::from(is_of_shards)).execute(&mut **write).await?;
        }
    }
    Ok(())
}

/// Causes come before their effects. With a time, only the findings that were known by then.
pub async fn findings_of(connection: &mut Connection, run: RunId, known_by: Option<Millis>) -> Result<Vec<Finding>> {
    let mut findings: Vec<Finding> = stored_as(connection, run, known_by).await?;
    findings.sort_by_key(|finding| (finding.kind, finding.triage.as_ref().map(|triage| triage.class)));
    Ok(findings)
}

/// A run's findings, oldest first, each read as a `T`. They come joined into pages, since a row costs the driver more
/// than a finding costs to parse.
pub async fn stored_as<T: DeserializeOwned + Send + Unpin>(
    connection: &mut Connection,
    run: RunId,
    known_by: Option<Millis>,
) -> Result<Vec<T>> {
    let select = sqlx::query_scalar(
        "SELECT '[' || COALESCE(string_agg(CAST(id AS TEXT), ','), '') || ']' FROM findings
         WHERE run_id = $1 AND ($2 = 0 OR created_at <= $3)",
    );
    let select = select.bind(run).bind(Flag::from(known_by.is_some())).bind(known_by.unwrap_or_else(Millis::now));
    let Json(mut ids): Json<Vec<i64>> = select.fetch_one(&mut *connection).await?;
    ids.sort_unstable();
    let mut findings = Vec::with_capacity(ids.len());
    for ids in ids.chunks(FINDINGS_IN_A_PAGE) {
        let sql = format!(
            "SELECT '[' || string_agg('[' || id || ',' || finding || ']', ',') || ']' FROM findings WHERE id IN ({})",
            ids.iter().map(i64::to_string).collect::<Vec<_>>().join(",")
        );
        let select = sqlx::query_scalar(AssertSqlSafe(sql)).persistent(false);
        let Json(mut page): Json<Vec<(i64, T)>> = select.fetch_one(&mut *connection).await?;
        page.sort_unstable_by_key(|(id, _)| *id);
        findings.extend(page.into_iter().map(|(_, finding)| finding));
    }
    Ok(findings)
}

/// The first blocking finding of each kind, among those that look unrelated and among the others.
pub async fn blocking_examples(connection: &mut Connection, run: RunId) -> Result<Vec<Finding>> {
    let select = sqlx::query_scalar(
        "SELECT finding FROM findings
         WHERE id IN (SELECT MIN(id) FROM findings WHERE run_id = $1 AND blocking = 1 GROUP BY kind, unrelated)",
    );
    Ok(select.bind(run).fetch_all(connection).await?.into_iter().map(|Json(finding)| finding).collect())
}

pub async fn any_blocks(connection: &mut Connection, run: RunId, job: JobId) -> Result<bool> {
    Ok(findings_of(connection, run, None).await?.iter().any(|finding| finding.blocking && finding.job == Some(job)))
}

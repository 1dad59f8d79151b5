//! Everything that Lockstep has to say of a run. Workers report facts; the findings are made here.

mod abi;
mod assessment;
mod baseline;
mod environment;
mod failures;
mod features;
mod test_steps;

use anyhow::Result;
use lockstep_protocol::{Finding, FindingKind, JobId, RunId};
use lockstep_store::Digest;

pub use assessment::{Assessment, assess};
pub use baseline::{baselines_of, record_merge};
pub use environment::{differences, facts};
pub use test_steps::{record_of, results_of, test_steps_of};

use crate::database::{Connection, Flag, Millis, Write, plain};
use crate::queue::Job;
use crate::runs::{LockedRun, Run};

/// A blocking finding. `identity` is all, besides its kind and subject, that an override of it is tied to.
fn finding(kind: FindingKind, subject: &str, identity: &[&str], message: String) -> Finding {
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
    }
}

/// A finding about one job on one commit, so that overriding it excuses no later push.
fn job_finding(kind: FindingKind, subject: &str, run: &Run, job: &Job, detail: &str, message: String) -> Finding {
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

pub fn pipeline_changed(path: &str, new_state: &str) -> Finding {
    let message = "This pull request changes a file that decides how it is tested.".to_owned();
    finding(FindingKind::PipelineChanged, path, &[new_state], message)
}

pub async fn insert(write: &mut Write, run: &LockedRun, findings: &[Finding]) -> Result<()> {
    for finding in findings {
        // Several jobs can come upon the same finding. If it blocks for any of them, it blocks.
        sqlx::query(
            "INSERT INTO findings (run_id, job_id, kind, subject, blocking, message, evidence, fingerprint, caused_by,
                                   created_at)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
             ON CONFLICT (run_id, fingerprint) DO UPDATE SET blocking = $5, created_at = $10 WHERE findings.blocking < $5",
        )
        .bind(run.id)
        .bind(finding.job)
        .bind(finding.kind)
        .bind(plain(&finding.subject))
        .bind(Flag::from(finding.blocking))
        .bind(plain(&finding.message))
        .bind(plain(&finding.evidence))
        .bind(&finding.fingerprint)
        .bind(&finding.caused_by)
        .bind(Millis::now())
        .execute(&mut **write)
        .await?;
    }
    Ok(())
}

#[derive(sqlx::FromRow)]
struct Row {
    kind: FindingKind,
    subject: String,
    #[sqlx(try_from = "Flag")]
    blocking: bool,
    message: String,
    evidence: String,
    fingerprint: String,
    caused_by: Option<String>,
    job_id: Option<JobId>,
}

/// Causes come before their effects. With a time, only the findings that were known by then.
pub async fn findings_of(connection: &mut Connection, run: RunId, known_by: Option<Millis>) -> Result<Vec<Finding>> {
    let select = sqlx::query_as("SELECT * FROM findings WHERE run_id = $1 AND created_at <= $2 ORDER BY id");
    let until = known_by.unwrap_or(jiff::Timestamp::MAX.into());
    let rows: Vec<Row> = select.bind(run).bind(until).fetch_all(connection).await?;
    let finding = |Row { kind, subject, blocking, message, evidence, fingerprint, caused_by, job_id: job }| Finding {
        kind,
        subject,
        blocking,
        message,
        evidence,
        fingerprint,
        caused_by,
        job,
    };
    let mut findings: Vec<_> = rows.into_iter().map(finding).collect();
    findings.sort_by_key(|finding| finding.kind);
    Ok(findings)
}

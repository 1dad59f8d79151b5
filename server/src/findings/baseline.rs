//! Finds the toolchain to compare with: the one of the same name at the nearest first-parent ancestor that has one.

use std::collections::HashSet;

use anyhow::Result;
use lockstep_protocol::{Baseline, RunId, Sha, ToolchainModel};

use super::lineage::{self, Lineage, runs_for_commit};
use crate::Service;
use crate::database::{Connection, Packed, Write, plain};
use crate::queue::Job;
use crate::runs::{LockedRun, Run};

pub struct Found {
    pub choice: Baseline,
    pub model: ToolchainModel,
    /// Fingerprints of the breaks and lost libraries that trunk has taken since that toolchain was built. They are not the PR's.
    pub accepted: HashSet<String>,
}

pub async fn find(
    service: &Service,
    lineage: &Lineage<'_>,
    run: &Run,
    job: &Job,
    toolchain: &str,
) -> Result<Option<Found>> {
    let ancestors = lineage.ancestors().await?;
    let connection = &mut *service.database.read().await?;
    for (distance, commit) in ancestors.iter().enumerate() {
        let Some((baseline, built_on, Packed(model))) = at(connection, run, job, toolchain, commit).await? else {
            continue;
        };

        let taken = lineage::taken_in(connection, run, lineage::since(ancestors, distance, built_on.as_ref())).await?;
        let accepted = taken.into_iter().map(|finding| finding.fingerprint).collect();
        let (toolchain, commit, distance) = (toolchain.to_owned(), commit.clone(), distance.try_into()?);
        return Ok(Some(Found { choice: Baseline { toolchain, run: baseline, commit, distance }, model, accepted }));
    }
    Ok(None)
}

/// The toolchain that stands for a commit: its run, that run's base, and its model.
pub async fn at(
    connection: &mut Connection,
    run: &Run,
    job: &Job,
    toolchain: &str,
    commit: &Sha,
) -> Result<Option<(RunId, Option<Sha>, Packed<ToolchainModel>)>> {
    // A push built exactly this commit, so it goes first. The job's name only breaks ties.
    let select = sqlx::query_as(concat!(
        "SELECT runs.id, runs.base_sha, model
             FROM publications JOIN jobs ON jobs.id = publications.job_id JOIN runs ON runs.id = jobs.run_id
             WHERE publications.name = $3 AND model IS NOT NULL AND publications.run_id IN ",
        runs_for_commit!(),
        "ORDER BY runs.pull IS NULL DESC, jobs.workflow = $4 DESC, jobs.name = $5 DESC, publications.id DESC LIMIT 1"
    ));
    let select = select.bind(run.repository_id).bind(commit).bind(plain(toolchain)).bind(&job.workflow).bind(&job.name);
    Ok(select.fetch_optional(connection).await?)
}

pub async fn record(write: &mut Write, run: &LockedRun, baseline: &Baseline) -> Result<()> {
    sqlx::query(
        "INSERT INTO baselines (run_id, toolchain, baseline_run_id, commit_sha, distance) VALUES ($1, $2, $3, $4, $5)
         ON CONFLICT DO NOTHING",
    )
    .bind(run.id)
    .bind(plain(&baseline.toolchain))
    .bind(baseline.run)
    .bind(&baseline.commit)
    .bind(baseline.distance)
    .execute(&mut **write)
    .await?;
    Ok(())
}

pub async fn baselines_of(connection: &mut Connection, run: RunId) -> Result<Vec<Baseline>> {
    let select = sqlx::query_as(
        "SELECT toolchain, baseline_run_id, commit_sha, distance FROM baselines WHERE run_id = $1 ORDER BY toolchain",
    );
    let baseline = |(toolchain, run, commit, distance)| Baseline { toolchain, run, commit, distance };
    Ok(select.bind(run).fetch_all(connection).await?.into_iter().map(baseline).collect())
}

pub async fn record_merge(write: &mut Write, run: &Run, commit: &Sha) -> Result<()> {
    let insert = sqlx::query(
        "INSERT INTO merges (repository_id, commit_sha, run_id) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING",
    );
    insert.bind(run.repository_id).bind(commit).bind(run.id).execute(&mut **write).await?;
    Ok(())
}

//! Finds the toolchain to compare with: the one of the same name at the nearest first-parent ancestor that has one.

use std::collections::HashSet;

use anyhow::Result;
use lockstep_protocol::{Baseline, EventKind, FindingKind, RunId, Sha, ToolchainModel};

use crate::database::{Connection, Packed, Write, plain};
use crate::queue::Job;
use crate::runs::{LockedRun, Run};
use crate::{Service, planner};

/// How far back to look. Trunk is tested far more often than this.
const MAX_DISTANCE: usize = 1000;

/// The runs that count for commit `$2` of repository `$1`: its own, and the last run of the PR that it merged.
macro_rules! runs_for_commit {
    () => {
        "(SELECT id FROM runs WHERE repository_id = $1 AND head_sha = $2 AND event <> 'pull_request'
          UNION SELECT run_id FROM merges WHERE repository_id = $1 AND commit_sha = $2)"
    };
}

pub struct Found {
    pub choice: Baseline,
    pub model: ToolchainModel,
    /// Fingerprints of the breaks and lost libraries that trunk has taken since that toolchain was built. They are not the PR's.
    pub accepted: HashSet<String>,
}

pub async fn find(service: &Service, run: &Run, job: &Job, toolchain: &str) -> Result<Option<Found>> {
    let mirror = service.mirrors.open(&run.repository_id.to_string()).await?;
    let start = run.about.base_sha.as_ref().unwrap_or(&run.about.head_sha);
    let ancestors = planner::first_parents(&mirror, start, MAX_DISTANCE).await?;
    // A push is compared with what came before it.
    let ancestors = ancestors.get(usize::from(run.about.event == EventKind::Push)..).unwrap_or_default();

    let connection = &mut *service.database.read().await?;
    for (distance, commit) in ancestors.iter().enumerate() {
        let Some((baseline, built_on, Packed(model))) = at(connection, run, job, toolchain, commit).await? else {
            continue;
        };

        // A merged PR's toolchain was built on that PR's base, which may be older than the commit that it counts for.
        let age = built_on.and_then(|base| ancestors.iter().position(|ancestor| *ancestor == base)).unwrap_or(distance);
        let accepted = breaks_in(connection, run, &ancestors[..age]).await?;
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

async fn breaks_in(connection: &mut Connection, run: &Run, commits: &[Sha]) -> Result<HashSet<String>> {
    let mut fingerprints = HashSet::new();
    for commit in commits {
        let select = sqlx::query_scalar(concat!(
            "SELECT fingerprint FROM findings WHERE kind IN ($3, $4) AND run_id IN ",
            runs_for_commit!()
        ));
        let select =
            select.bind(run.repository_id).bind(commit).bind(FindingKind::AbiBreak).bind(FindingKind::Environment);
        fingerprints.extend::<Vec<String>>(select.fetch_all(&mut *connection).await?);
    }
    Ok(fingerprints)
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

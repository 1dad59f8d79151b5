//! Jobs that GitHub Actions runs, as rows beside our own. None is ever in a queue, and none has a check of ours.

use anyhow::Result;
use jiff::Timestamp;
use lockstep_protocol::{AttemptId, AttemptState, JobConclusion, JobState, Secret, StepReport};
use serde::{Deserialize, Serialize};

use super::jobs::{self, Job, NewJob, Outcome};
use super::{Attempt, Terms, again};
use crate::database::{Json, Millis, Write, plain};
use crate::findings;
use crate::runs::LockedRun;

const POOL_PREFIX: &str = "github:";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Hosted {
    /// GitHub's ids of its workflow run, of that run's attempt, and of itself. A row with none stands for a whole
    /// workflow, for as long as that is under way or lacks something.
    pub ids: Option<(i64, i64, i64)>,
    pub url: Option<String>,
    /// The run's answer waits for it, and rests on it.
    pub counts: bool,
}

/// Runners with the same labels are as alike as the workers of a pool.
fn hosted_pool(labels: &[String]) -> String {
    let mut labels =
        Vec::from_iter(labels.iter().map(|label| label.to_lowercase()).filter(|label| label != "self-hosted"));
    labels.sort();
    let pool = plain(&format!("{POOL_PREFIX}{}", labels.join("+").replace([' ', ','], "-")));
    pool[..pool.floor_char_boundary(200)].to_owned()
}

pub fn is_hosted_pool(name: &str) -> bool {
    name.starts_with(POOL_PREFIX)
}

/// As `jobs.workflow` has it: apart from the same file's jobs, should Lockstep run that too.
pub fn hosted_workflow(file: &str) -> String {
    plain(&format!("GitHub Actions: {file}"))
}

/// Give it a state next.
pub async fn add_hosted(
    write: &mut Write,
    run: &LockedRun,
    file: &str,
    name: &str,
    labels: &[String],
    hosted: Hosted,
) -> Result<Job> {
    let name = plain(&name[..name.floor_char_boundary(300)]);
    let (workflow, check_name) = (&hosted_workflow(file), &format!("{file} / {name} ({}, on GitHub)", run.about.event));
    let pools = Vec::from_iter((!labels.is_empty()).then(|| hosted_pool(labels)));
    let terms =
        Terms { labels: labels.to_vec(), continue_on_error: !hosted.counts, hosted: Some(hosted), ..Terms::default() };
    let mut job =
        jobs::insert(write, run, NewJob { workflow, key: &name, name: &name, check_name, terms, spec: None }).await?;
    job.pools = Json(pools);
    Ok(job)
}

/// A workflow that is still to run, or to end.
pub async fn await_workflow(write: &mut Write, run: &LockedRun, file: &str, hosted: Hosted, why: &str) -> Result<Job> {
    let mut job = add_hosted(write, run, file, file, &[], hosted).await?;
    job.wait(write, run, JobState::Queued, Some(why.to_owned())).await.map(|()| job)
}

impl Job {
    pub fn is_hosted(&self) -> bool {
        self.terms.hosted.is_some()
    }

    /// It stands for a whole workflow of GitHub Actions.
    pub fn is_hosted_workflow(&self) -> bool {
        self.terms.hosted.as_ref().is_some_and(|hosted| hosted.ids.is_none())
    }

    /// GitHub runs it, and it is only there for the history.
    pub fn is_onlooker(&self) -> bool {
        self.terms.hosted.as_ref().is_some_and(|hosted| !hosted.counts)
    }

    pub async fn wait(
        &mut self,
        write: &mut Write,
        run: &LockedRun,
        state: JobState,
        why: Option<String>,
    ) -> Result<()> {
        if (self.state, &self.message) == (state, &why) {
            return Ok(());
        }
        self.message = why;
        self.set_state(write, run, state).await
    }

    pub async fn conclude(
        &mut self,
        write: &mut Write,
        run: &LockedRun,
        end: JobConclusion,
        why: Option<String>,
        explained: bool,
    ) -> Result<()> {
        self.end(write, run, Outcome { explained, ..Outcome::new(end, why) }).await
    }

    pub async fn store_terms(&self, write: &mut Write) -> Result<()> {
        sqlx::query("UPDATE jobs SET terms = $2 WHERE id = $1")
            .bind(self.id)
            .bind(&self.terms)
            .execute(&mut **write)
            .await?;
        Ok(())
    }

    /// It stays on record only if it has run.
    pub async fn give_way(&self, write: &mut Write, run: &LockedRun) -> Result<()> {
        again::replace(write, self.id, false).await?;
        findings::withdraw(write, run, &[self.id]).await?;
        let delete = "DELETE FROM jobs WHERE id = $1 AND (state <> 'ended' OR NOT EXISTS (SELECT 1 FROM attempts WHERE job_id = $1))";
        sqlx::query(delete).bind(self.id).execute(&mut **write).await?;
        Ok(())
    }

    /// Its one attempt, which was over before we heard of it. `times` are its queueing, its start and its end.
    pub async fn past_attempt(
        &self,
        write: &mut Write,
        worker: Option<&str>,
        times: [Timestamp; 3],
    ) -> Result<Attempt> {
        let pool = self.pools.first().cloned().unwrap_or_else(|| hosted_pool(&[]));
        let insert = sqlx::query_as(
            "INSERT INTO attempts (job_id, run_id, number, pool, worker, lease, state, queued_at, started_at, ended_at)
             VALUES ($1, $2, 1, $3, $4, $5, $6, $7, $8, $9) ON CONFLICT (job_id, number) DO UPDATE SET state = $6 RETURNING *",
        );
        let insert = insert.bind(self.id).bind(self.run_id).bind(&pool).bind(plain(worker.unwrap_or(&pool)));
        let insert = insert.bind(Secret::random().expose().to_owned()).bind(AttemptState::Reported);
        Ok(times
            .into_iter()
            .fold(insert, |insert, time| insert.bind(Millis::from(time)))
            .fetch_one(&mut **write)
            .await?)
    }
}

pub async fn store_steps(write: &mut Write, attempt: AttemptId, steps: &[StepReport]) -> Result<()> {
    sqlx::query("UPDATE attempts SET steps = $2 WHERE id = $1")
        .bind(attempt)
        .bind(Json(steps))
        .execute(&mut **write)
        .await?;
    Ok(())
}

//! A branch's commits by jobs.

use std::collections::HashMap;

use anyhow::Result;
use indexmap::IndexSet;
use lockstep_protocol::{
    Commit, CommitGrid, CommitRow, CommitsQuery, EventKind, JobCell, JobColumn, JobConclusion, JobId, JobState,
    RepositoryId, RunId, Sha,
};

use super::branch_of;
use crate::access::Viewer;
use crate::commits::{self, Commits, Standing};
use crate::database::{Binds, Connection, Json, list};
use crate::http::{Answer, HttpResult, page_size};

/// As much of a job as a view of many commits needs.
#[derive(sqlx::FromRow)]
pub struct Brief {
    pub id: JobId,
    pub run_id: RunId,
    pub job_key: String,
    pub name: String,
    pub check_name: String,
    pub pools: Json<Vec<String>>,
    pub state: JobState,
    pub conclusion: Option<JobConclusion>,
}

pub type Tested = Vec<(Standing, Vec<Brief>)>;

/// For each commit the runs that are `wanted`, oldest first, with the jobs that count.
pub async fn tested(
    connection: &mut Connection,
    repository: RepositoryId,
    commits: &[Commit],
    wanted: fn(&Standing) -> bool,
) -> Result<Vec<Tested>> {
    let shas = Vec::from_iter(commits.iter().map(|commit| commit.sha.clone()));
    let mut runs = commits::runs_for(connection, repository, &shas).await?;
    runs.retain(wanted);
    let select = format!(
        "SELECT id, run_id, job_key, name, check_name, pools, state, conclusion FROM jobs
         WHERE run_id IN ({}) AND replaced = 0 AND aside = 0 ORDER BY id",
        list(runs.iter().map(|run| run.id))
    );
    let mut jobs = HashMap::<RunId, Vec<Brief>>::new();
    for job in Binds::default().rows::<Brief>(connection, select).await? {
        jobs.entry(job.run_id).or_default().push(job);
    }
    let mut of_commit = |sha: &Sha| {
        let own = runs.extract_if(.., |run| run.commit == *sha);
        own.map(|run| (jobs.remove(&run.id).unwrap_or_default(), run)).map(|(jobs, run)| (run, jobs)).collect()
    };
    Ok(shas.iter().map(&mut of_commit).collect())
}

impl Answer for CommitsQuery {
    async fn answer(self, viewer: &Viewer) -> HttpResult<CommitGrid> {
        let (repository, branch) = branch_of(viewer, &self.repository, &self.branch).await?;
        let git = Commits::of(&viewer.service, &repository).await?;
        let (commits, next) = git.page(&branch, self.cursor, page_size(self.limit, 30)?).await?;
        let tested = tested(&mut *viewer.service.database.read().await?, repository.id, &commits, |_| true).await?;

        let mut columns = IndexSet::new();
        for (run, jobs) in tested.iter().flatten() {
            let ran = jobs.iter().filter(|job| job.conclusion != Some(JobConclusion::Skipped));
            columns.extend(ran.map(|job| JobColumn {
                job: job.check_name.clone(),
                name: job.name.clone(),
                event: run.event,
            }));
        }
        columns
            .sort_by_key(|column| (column.event == EventKind::PullRequest, !column.event.is_of_branch(), column.event));
        let row = |(commit, runs): (Commit, &Tested)| {
            // A later run's job takes the place of an earlier one's.
            let jobs: HashMap<_, _> =
                runs.iter().flat_map(|(_, jobs)| jobs).map(|job| (&job.check_name, job)).collect();
            let cell =
                |job: &&Brief| JobCell { run: job.run_id, job: job.id, state: job.state, conclusion: job.conclusion };
            let cells = columns.iter().map(|column| jobs.get(&column.job).map(cell)).collect();
            CommitRow { commit, runs: runs.iter().map(|(run, _)| run.id).collect(), cells }
        };
        let rows = commits.into_iter().zip(&tested).map(row).collect();
        Ok(CommitGrid { repository: repository.name, branch, columns: columns.into_iter().collect(), rows, next })
    }
}

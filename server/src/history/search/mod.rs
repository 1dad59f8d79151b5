//! Searches runs, jobs and test results by the same filters.

mod filter;
mod results;
mod scan;

use anyhow::{Context, Result};
use lockstep_protocol::{
    AttemptId, Conclusion, JobConclusion, JobId, JobQuery, JobRow, JobSearch, JobState, Paged, RunId, RunSearch,
    RunSummary,
};

pub use scan::{Cursor, Scan};

use super::{briefs, summary};
use crate::access::Viewer;
use crate::database::{Binds, Connection, Millis, list, unindexed};
use crate::http::{Answer, HttpError, HttpResult};
use crate::runs::Run;
use filter::{Filter, Index};

impl Answer for RunSearch {
    async fn answer(self, viewer: &Viewer) -> HttpResult<Paged<RunSummary>> {
        let (search, mut filter) = (&self.0, Filter::of(viewer, &self.0).await?);
        match search.result.as_deref().map(|word| (word.to_lowercase(), word.parse())) {
            None => {}
            Some((_, Ok(Conclusion::Success))) => {
                filter.on_runs.push("conclusion = 'success' AND excused = 0".to_owned())
            }
            Some((_, Ok(conclusion))) => filter.require(4, format!("conclusion = '{conclusion}'")),
            Some((word, _)) if word == "running" => filter.require(1, "conclusion IS NULL".to_owned()),
            Some((word, _)) if word == "excused" => filter.require(3, "excused = 1".to_owned()),
            Some((_, Err(cause))) => {
                return Err(HttpError::bad_parameter("result", format!("{cause}, excused, running")));
            }
        }
        if let Some(name) = &search.name {
            filter.on_runs.push(filter.binds.holds("title", name));
        }
        let weight = if filter.on_jobs("").is_empty() { 4 } else { 1 };
        let (mut scan, mut runs) = (filter.scan(viewer, search, weight).await?, Vec::<Run>::new());
        let connection = &mut *viewer.service.database.read().await?;
        while runs.len() <= filter.limit
            && let Some(candidates) = scan.next(connection, &filter.binds).await?
        {
            let (mut conditions, on_jobs) = (filter.on_runs.clone(), filter.on_jobs(&candidates));
            if !on_jobs.is_empty() {
                conditions
                    .push(format!("EXISTS (SELECT 1 FROM jobs WHERE run_id = runs.id AND {})", unindexed(&on_jobs)));
            }
            let (conditions, limit) = (unindexed(&conditions), filter.limit + 1 - runs.len());
            let select = format!(
                "SELECT * FROM runs WHERE id IN ({candidates}) AND {conditions} ORDER BY id DESC LIMIT {limit}"
            );
            runs.extend(filter.binds.rows(connection, select).await?);
        }
        let summarise =
            |run: &Run| Some(summary(run, filter.repositories.iter().find(|it| it.id == run.repository_id)?));
        Ok(scan.page(runs.iter().filter_map(summarise).collect(), filter.limit, |run| Cursor::after(run.id.0)))
    }
}

impl Answer for JobSearch {
    async fn answer(self, viewer: &Viewer) -> HttpResult<Paged<JobRow>> {
        let (search, mut filter, mut own) = (&self.0, Filter::of(viewer, &self.0).await?, vec!["aside = 0".to_owned()]);
        if let Some(word) = &search.result {
            let (index, condition) = match (word.parse::<JobConclusion>(), word.parse::<JobState>()) {
                (Ok(conclusion), _) => (format!("conclusion = '{conclusion}'"), format!("conclusion = '{conclusion}'")),
                (_, Ok(state)) if state != JobState::Ended => {
                    ("conclusion IS NULL".to_owned(), format!("state = '{state}'"))
                }
                (Err(cause), _) => {
                    return Err(HttpError::bad_parameter("result", format!("{cause}, held, queued, running")));
                }
            };
            if word.parse::<JobConclusion>().ok() != Some(JobConclusion::Success) {
                filter.offer(4, Index::Of("jobs", index, 1));
            }
            own.push(condition);
        }
        own.extend(search.name.as_ref().map(|name| filter.binds.holds("name", name)));
        own.push(format!("(run_id <> {} OR id >= {})", filter.cursor.id, filter.cursor.item));

        let (mut scan, mut ids) = (filter.scan(viewer, search, 1).await?, Vec::<(JobId,)>::new());
        let connection = &mut *viewer.service.database.read().await?;
        while ids.len() <= filter.limit
            && let Some(candidates) = scan.next(connection, &filter.binds).await?
        {
            let (runs, conditions) =
                (filter.runs(&candidates), unindexed(&[own.clone(), filter.on_jobs(&candidates)].concat()));
            let limit = filter.limit + 1 - ids.len();
            let select = format!(
                "SELECT id FROM jobs WHERE run_id IN ({runs}) AND {conditions} ORDER BY run_id DESC, id LIMIT {limit}"
            );
            ids.extend(filter.binds.rows::<(JobId,)>(connection, select).await?);
        }
        let jobs = job_rows(connection, &list(ids.into_iter().map(|(id,)| id))).await?;
        Ok(scan.page(jobs, filter.limit, |job| Cursor { id: job.run.id.0, item: job.number.0 + 1, row: 0 }))
    }
}

impl Answer for JobQuery {
    async fn answer(self, viewer: &Viewer) -> HttpResult<JobRow> {
        let job = job_rows(&mut *viewer.service.database.read().await?, &self.id.to_string()).await?.pop();
        let absent = || HttpError::not_found("there is no such job, or you may not see it");
        viewer.run(job.as_ref().map(|job| job.run.id)).await.map_err(|_| absent())?;
        job.ok_or_else(absent)
    }
}

pub async fn job_row(connection: &mut Connection, job: JobId) -> Result<JobRow> {
    job_rows(connection, &job.to_string()).await?.pop().with_context(|| format!("job {job} is not in the database"))
}

#[derive(sqlx::FromRow)]
struct Row {
    id: JobId,
    run_id: RunId,
    name: String,
    state: JobState,
    conclusion: Option<JobConclusion>,
    attempt: Option<AttemptId>,
    pool: Option<String>,
    worker: Option<String>,
    queued_at: Option<Millis>,
    started_at: Option<Millis>,
    ended_at: Option<Millis>,
}

async fn job_rows(connection: &mut Connection, ids: &str) -> Result<Vec<JobRow>> {
    let select = format!(
        "SELECT jobs.id, jobs.run_id, name, jobs.state, conclusion, attempts.id AS attempt, pool, worker, queued_at,
           started_at, ended_at
         FROM jobs LEFT JOIN attempts ON attempts.id = (SELECT MAX(id) FROM attempts WHERE job_id = jobs.id)
         WHERE jobs.id IN ({ids}) ORDER BY jobs.run_id DESC, jobs.id"
    );
    let rows: Vec<Row> = Binds::default().rows(connection, select).await?;
    let runs = briefs(connection, rows.iter().map(|row| row.run_id).collect()).await?;
    let job = |row: Row| {
        let Row { id: number, name, state, conclusion, attempt, pool, worker, .. } = row;
        let [queued_at, started_at, ended_at] =
            [row.queued_at, row.started_at, row.ended_at].map(|it| it.map(Into::into));
        let run = runs.get(&row.run_id)?.clone();
        Some(JobRow { number, run, name, state, conclusion, attempt, pool, worker, queued_at, started_at, ended_at })
    };
    Ok(rows.into_iter().filter_map(job).collect())
}

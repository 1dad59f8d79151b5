//! Picks a bisection's job and toolchains, or says why there can be none before it takes a worker.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use axum::http::StatusCode;
use lockstep_protocol::{Act, Bisect, Bisection, RunId, Sha};

use super::{Candidate, Plan, describe, start_probe};
use crate::access::Viewer;
use crate::audit::Deed;
use crate::commits::{self, Commits, Standing};
use crate::database::{Binds, Connection, list, pack};
use crate::http::{Answer, HttpError, HttpResult};
use crate::queue::{self, MAX_REPEATS, Model};
use crate::repositories::Repository;
use crate::runs;

/// Each holds a worker that others are waiting for.
const MAX_AT_ONCE: i64 = 5;
const RUNS_SEARCHED: usize = 30;

impl Answer for Bisect {
    async fn answer(self, viewer: &Viewer) -> HttpResult<Bisection> {
        let (service, (actor, repository)) = (&*viewer.service, viewer.dispatcher(self.repository.as_deref()).await?);
        let times = self.times.unwrap_or(1);
        if !(1..=MAX_REPEATS).contains(&times) {
            return Err(HttpError::bad_parameter("times", format!("it has to be from 1 to {MAX_REPEATS}")));
        }
        let refusal = |cause: String| HttpError::new(StatusCode::UNPROCESSABLE_ENTITY, cause);
        let range = Commits::of(service, &repository).await?.range(&self.good, &self.bad).await?;
        let commits = [vec![range.from], range.commits].concat();

        let mut connection = service.database.read().await?;
        let mut standing = commits::runs_for(&mut connection, repository.id, &commits).await?;
        standing.retain(Standing::is_exact);
        let (run, model) =
            find_model(&mut connection, &self, &repository, &commits, &standing).await?.ok_or_else(|| {
                let place = self.pool.as_ref().map(|pool| format!(" on {pool}")).unwrap_or_default();
                refusal(format!(
                    "no recent job of a branch has run {:?}{place} with a toolchain that another job published; \
                 `lockstep tests --name` shows where it has run",
                    self.test
                ))
            })?;
        let candidates = candidates(&mut connection, &model, &commits, &standing).await?;
        drop(connection);
        if candidates.len() < 2 {
            let (good, bad) = (&self.good, &self.bad);
            return Err(refusal(format!(
                "from {good} to {bad}, fewer than two commits have a stored toolchain; see the server's [retention]"
            )));
        }

        let (plan, mut write) = (Plan { model, times, candidates }, service.database.write().await?);
        let run = runs::lock(&mut write, run).await?;
        let under_way = sqlx::query_scalar::<_, i64>(
            "SELECT COUNT(*) FROM jobs JOIN runs ON runs.id = run_id WHERE jobs.conclusion IS NULL
               AND CASE WHEN aside = 1 AND pull IS NULL AND repository_id = $1 THEN 1 END = 1",
        );
        if under_way.bind(repository.id).fetch_one(&mut *write).await? >= MAX_AT_ONCE {
            let message = format!("{MAX_AT_ONCE} bisections are under way in {}; wait for one to end", repository.name);
            return Err(HttpError::new(StatusCode::TOO_MANY_REQUESTS, message));
        }
        let insert = sqlx::query_scalar("INSERT INTO bisections (run_id, plan) VALUES ($1, $2) RETURNING id");
        let id = insert.bind(run.id).bind(pack(&plan)?).fetch_one(&mut *write).await?;
        start_probe(&mut write, &service.config, &run, id, &plan, plan.candidates.len() - 1).await?;
        // The probe has ended already if its pool is no longer in the config.
        queue::advance(&mut write, &service.config, &run).await?;
        let summary = format!("began bisection {id}, of {} from {} to {}", plan.model.test, self.good, self.bad);
        Deed::by(&actor, Some(repository.id), "").on(&run).record(&mut write, Act::Bisect, &summary).await?;
        write.commit().await?;
        Ok(describe(service, &repository, id, run.id, &plan).await?)
    }
}

/// The job that ran the test nearest to the bad commit or, if none in the range did, lately on the default branch.
async fn find_model(
    connection: &mut Connection,
    asked: &Bisect,
    repository: &Repository,
    commits: &[Sha],
    standing: &[Standing],
) -> Result<Option<(RunId, Model)>> {
    let places: HashMap<_, usize> = commits.iter().zip(0..).collect();
    let mut inside = Vec::from_iter(standing.iter().filter(|run| run.conclusion.is_some() && !run.is_cancelled));
    inside.sort_by_key(|run| std::cmp::Reverse((places.get(&run.commit), run.id)));
    let mut binds = Binds::default();
    let select = format!(
        "SELECT id AS n FROM runs WHERE repository_id = {} AND git_ref = {} AND conclusion IS NOT NULL AND cancelled IS NULL
         ORDER BY id DESC LIMIT {RUNS_SEARCHED}",
        repository.id,
        binds.text(format!("refs/heads/{}", repository.default_branch))
    );
    let lately = binds.numbers(connection, &select).await?;
    let runs = Vec::from_iter(inside.iter().take(RUNS_SEARCHED).map(|run| run.id).chain(lately.into_iter().map(RunId)));
    for run in runs {
        let jobs = queue::jobs_of(connection, run).await?;
        let mut models = queue::find_models(connection, run, &jobs, &asked.test).await?;
        models.retain(|it| {
            !it.toolchains.is_empty() && asked.pool.as_ref().is_none_or(|pool| pool.eq_ignore_ascii_case(&it.pool))
        });
        if let Some(model) = models.into_iter().min_by_key(|model| !model.has_failed) {
            return Ok(Some((run, model)));
        }
    }
    Ok(None)
}

/// The commits of which some run still has all the toolchains that the model needs.
async fn candidates(
    connection: &mut Connection,
    model: &Model,
    commits: &[Sha],
    standing: &[Standing],
) -> Result<Vec<Candidate>> {
    let select = format!(
        "SELECT run_id, name FROM publications WHERE run_id IN ({}) AND CASE WHEN model IS NOT NULL AND expired_at IS NULL THEN 1 END = 1",
        list(standing.iter().map(|run| run.id))
    );
    let stored: HashSet<(RunId, String)> = Binds::default().rows(connection, select).await?.into_iter().collect();
    let whole =
        standing.iter().filter(|run| model.toolchains.iter().all(|name| stored.contains(&(run.id, name.clone()))));
    let newest: HashMap<_, _> = whole.map(|run| (&run.commit, run.id)).collect();
    let candidate = |(distance, commit): (usize, &Sha)| {
        Some(Candidate { commit: commit.clone(), run: *newest.get(commit)?, distance })
    };
    Ok(commits.iter().enumerate().filter_map(candidate).collect())
}

//! Each pool's workers and queue as they are now. A job or a device of a repository that the viewer may not see is
//! left out.

use std::collections::HashMap;

use anyhow::Result;
use lockstep_protocol::{
    AttemptId, Hold, JobBrief, JobId, PoolStatus, PoolsQuery, Profile, RepositoryId, RunId, Sickness, Waiting,
    WorkerState, WorkerStatus, machine_of,
};

use super::holds::may_operate;
use super::workers::{Machine, lately};
use crate::access::Viewer;
use crate::database::{Binds, Connection, Flag, Json, Millis, list};
use crate::history;
use crate::http::{Answer, HttpError, HttpResult};
use crate::queue::{self, Entry};

/// Workers, and places in the queue: of each pool, and of one that is asked for by name.
const SHOWN: [usize; 2] = [20, 500];

#[derive(sqlx::FromRow)]
struct Worker {
    name: String,
    seen_at: Millis,
    #[sqlx(try_from = "Flag")]
    is_gone: bool,
    features: Json<Vec<String>>,
    profile: Json<Profile>,
    sickness: Option<Json<Sickness>>,
    quarantined_until: Option<Millis>,
    losses: i64,
    last_loss: Option<AttemptId>,
    machine: Option<Json<Machine>>,
    repository_id: Option<RepositoryId>,
}

/// What is the same for all pools.
struct Scene {
    visible: Vec<RepositoryId>,
    /// Both by pool and worker.
    holds: HashMap<(String, String), Hold>,
    running: HashMap<(String, String), JobId>,
    shown: usize,
}

impl Answer for PoolsQuery {
    async fn answer(self, viewer: &Viewer) -> HttpResult<Vec<PoolStatus>> {
        let (service, visible) = (&viewer.service, Vec::from_iter(viewer.repositories().await?.iter().map(|it| it.id)));
        let is_wanted = |name: &str| self.pool.as_ref().is_none_or(|pool| pool.eq_ignore_ascii_case(name));
        let pools =
            Vec::from_iter(service.config.pools.iter().filter(|(name, _)| !visible.is_empty() && is_wanted(name)));
        if pools.is_empty() && self.pool.is_some() {
            return Err(HttpError::bad_parameter(
                "pool",
                format!("there is no pool {:?}", self.pool.as_deref().unwrap_or_default()),
            ));
        }
        let shown = SHOWN[usize::from(self.pool.is_some())];
        let (scene, mut all) = (Scene::load(&mut *service.database.read().await?, visible, shown).await?, Vec::new());
        for (name, pool) in pools {
            let may_operate = match viewer.person() {
                Some(person) => may_operate(service, person, name).await.unwrap_or_default(),
                None => false,
            };
            let status = scene.status(&mut *service.database.read().await?, name, may_operate).await?;
            all.push(PoolStatus { labels: pool.labels.clone(), ..status });
        }
        Ok(all)
    }
}

impl Scene {
    async fn load(connection: &mut Connection, visible: Vec<RepositoryId>, shown: usize) -> Result<Self> {
        let select = sqlx::query_as("SELECT pool, worker, action, actor, reason, created_at FROM holds");
        let hold = |(pool, worker, action, actor, reason, since): (_, String, _, _, _, Millis)| {
            (
                (pool, worker.clone()),
                Hold {
                    worker: Some(worker).filter(|name| !name.is_empty()),
                    action,
                    actor,
                    reason,
                    since: since.into(),
                },
            )
        };
        let holds = select.fetch_all(&mut *connection).await?.into_iter().map(hold).collect();
        let select = sqlx::query_as("SELECT pool, worker, job_id FROM attempts WHERE expires_at IS NOT NULL");
        let running = select.fetch_all(connection).await?.into_iter().map(|(pool, worker, job)| ((pool, worker), job));
        Ok(Self { visible, holds, running: running.collect(), shown })
    }

    async fn status(&self, connection: &mut Connection, pool: &str, may_operate: bool) -> Result<PoolStatus> {
        let key = |worker: &str| (pool.to_owned(), worker.to_owned());
        let select = sqlx::query_as("SELECT * FROM workers WHERE pool = $1 ORDER BY name").bind(pool);
        let mut workers: Vec<Worker> = select.fetch_all(&mut *connection).await?;
        let state = |worker: &Worker| match self.running.contains_key(&key(&worker.name)) {
            true => WorkerState::Busy,
            false if worker.is_gone || worker.seen_at <= lately() => WorkerState::Silent,
            false if worker.sickness.is_some() || worker.quarantined_until > Some(Millis::now()) => {
                WorkerState::Quarantined
            }
            false => WorkerState::Idle,
        };
        let hold_on =
            |worker: &str| [worker, machine_of(worker), ""].iter().find_map(|name| self.holds.get(&key(name)));
        workers
            .sort_by_cached_key(|it| (hold_on(&it.name).is_none(), it.losses == 0 && it.sickness.is_none(), state(it)));
        let worker_count = workers.len();
        workers.truncate(self.shown);

        let queue = queue::front(connection, pool, self.shown).await?;
        let count = sqlx::query_scalar("SELECT COUNT(*) FROM queue WHERE pool = $1").bind(pool);
        let queued = count.fetch_one(&mut *connection).await?;
        let job_of = |worker: &Worker| self.running.get(&key(&worker.name)).copied();
        let wanted = Vec::from_iter(workers.iter().filter_map(job_of).chain(queue.iter().map(|entry| entry.job_id)));
        let jobs = self.jobs(connection, wanted).await?;

        let worker = |worker: Worker| {
            let (state, job) = (state(&worker), job_of(&worker).and_then(|job| jobs.get(&job).cloned()));
            let is_visible = worker.repository_id.is_some_and(|id| self.visible.contains(&id));
            let Machine { image, devices } = worker.machine.filter(|_| is_visible).unwrap_or_default().0;
            let Worker { name, seen_at, losses, last_loss, features: Json(features), profile: Json(profile), .. } =
                worker;
            // A hook may print anything that it finds on the machine.
            let shown =
                |Json(it): Json<Sickness>| if may_operate { it } else { Sickness { evidence: String::new(), ..it } };
            WorkerStatus {
                hold: hold_on(&name).cloned(),
                seen_at: seen_at.into(),
                devices: if profile.devices.is_empty() { devices } else { profile.devices },
                sickness: worker.sickness.map(shown),
                quarantined_until: worker.quarantined_until.filter(|end| *end > Millis::now()).map(Into::into),
                version: profile.version,
                leaks: profile.leaks,
                name,
                state,
                job,
                image,
                losses,
                last_loss,
                features,
            }
        };
        let waiting = |(entry, position): (Entry, _)| {
            let job = jobs.get(&entry.job_id).cloned();
            let needs = entry.line.needs.iter().filter(|_| job.is_some()).cloned().collect();
            Waiting { position, is_urgent: entry.line.repository.is_none(), needs, since: entry.queued_at.into(), job }
        };
        Ok(PoolStatus {
            name: pool.to_owned(),
            labels: Vec::new(),
            hold: self.holds.get(&key("")).cloned(),
            workers: workers.into_iter().map(worker).collect(),
            worker_count,
            running: self.running.keys().filter(|(of, _)| of == pool).count(),
            queue: queue.into_iter().zip(1..).map(waiting).collect(),
            queued,
            may_operate,
        })
    }

    async fn jobs(&self, connection: &mut Connection, jobs: Vec<JobId>) -> Result<HashMap<JobId, JobBrief>> {
        let select = format!(
            "SELECT jobs.id, name, run_id, repository_id FROM jobs JOIN runs ON runs.id = run_id WHERE jobs.id IN ({})",
            list(jobs)
        );
        let mut rows: Vec<(JobId, String, RunId, RepositoryId)> = Binds::default().rows(connection, select).await?;
        rows.retain(|row| self.visible.contains(&row.3));
        let runs = history::briefs(connection, rows.iter().map(|row| row.2).collect()).await?;
        let brief = |(number, name, run, _)| Some((number, JobBrief { number, name, run: runs.get(&run)?.clone() }));
        Ok(rows.into_iter().filter_map(brief).collect())
    }
}

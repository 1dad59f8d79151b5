//! One task for each pool hands jobs to the claims that wait on this server. So a new job costs one look at the
//! queue, however many workers are idle.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use anyhow::Result;
use futures_util::future::join_all;
use lockstep_protocol::{Claim, JobId, JobState, RepositoryId, RunId, machine_of};
use tokio::sync::{mpsc, oneshot};

use super::attempts::{self, Attempt};
use super::order::{self, Entry, Matching, PUBLISHER_IS_BACK};
use super::{entries, jobs};
use crate::database::{Millis, Topic};
use crate::{Service, pools, runs};

/// How many jobs start together. On SQLite they share a commit.
const BATCH: usize = 32;
/// How far past those it looks, since a job may be meant for another worker.
const SLACK: usize = 8;

pub struct Waiter {
    pub claim: Claim,
    pub answer: oneshot::Sender<Attempt>,
}

/// By pool.
pub type Desks = HashMap<String, mpsc::UnboundedSender<Waiter>>;

struct Desk<'a> {
    service: &'a Service,
    pool: &'a str,
    /// Oldest first.
    waiters: Vec<Waiter>,
    last_served: Option<RepositoryId>,
}

pub async fn dispatch(service: Arc<Service>, pool: String, mut arrivals: mpsc::UnboundedReceiver<Waiter>) {
    let mut desk = Desk { service: &service, pool: &pool, waiters: Vec::new(), last_served: None };
    let (mut queued, mut passed_over) = (service.database.subscribe(Topic::Queue), HashSet::new());
    while !service.stopping.is_cancelled() {
        queued.mark_unchanged();
        desk.waiters.extend(std::iter::from_fn(|| arrivals.try_recv().ok()));
        let pause = match desk.hand_out(&mut passed_over).await {
            Ok(Round::GoOn) => continue,
            Ok(Round::AwaitPublisher) => PUBLISHER_IS_BACK / 4,
            Ok(Round::Done) => service.config.timing.sweep,
            Err(error) => {
                tracing::error!(pool, "cannot hand out jobs: {error:#}");
                service.config.timing.first_retry
            }
        };
        passed_over.clear();
        tokio::select! {
            waiter = arrivals.recv() => desk.waiters.extend(waiter),
            _ = queued.changed() => {}
            () = tokio::time::sleep(pause) => {}
            () = service.stopping.cancelled() => {}
        }
    }
}

enum Round {
    GoOn,
    AwaitPublisher,
    Done,
}

impl Desk<'_> {
    /// The jobs that it tries and can't start go into `passed_over`.
    async fn hand_out(&mut self, passed_over: &mut HashSet<JobId>) -> Result<Round> {
        self.waiters.retain(|waiter| !waiter.answer.is_closed());
        let Matching { pairs, awaits_publisher } = self.choose(passed_over).await?;
        if pairs.is_empty() {
            return Ok(if awaits_publisher { Round::AwaitPublisher } else { Round::Done });
        }
        self.last_served = pairs.iter().rev().find_map(|(entry, _)| entry.line.repository).or(self.last_served);
        passed_over.extend(pairs.iter().map(|(entry, _)| entry.job_id));
        let mut by_run = BTreeMap::<_, Vec<_>>::new();
        pairs.into_iter().for_each(|pair| by_run.entry(pair.0.run_id).or_default().push(pair));

        let mut answers = Vec::new();
        for (run, started) in
            by_run.keys().zip(join_all(by_run.iter().map(|(run, pairs)| self.start(*run, pairs))).await)
        {
            // One run that can't be moved on must not hold up the others.
            match started {
                Ok(started) => answers.extend(started),
                Err(error) => tracing::error!(%run, "cannot start a job: {error:#}"),
            }
        }
        answers.sort_by_key(|(index, ..)| std::cmp::Reverse(*index));
        for (index, job, attempt) in answers {
            passed_over.remove(&job);
            let waiter = self.waiters.remove(index);
            if let Some(attempt) = attempt {
                drop(waiter.answer.send(attempt));
            }
        }
        Ok(Round::GoOn)
    }

    /// The pairs' places are among all waiters.
    async fn choose(&self, passed_over: &HashSet<JobId>) -> Result<Matching> {
        if self.waiters.is_empty() {
            return Ok(Matching::default());
        }
        let connection = &mut *self.service.database.read().await?;
        let mut lines = entries::lines(connection, self.pool).await?;
        if lines.is_empty() {
            return Ok(Matching::default());
        }
        let barred = pools::barred(connection, self.pool).await?;
        let is_free =
            |name: &str| barred.is_empty() || ["", name, machine_of(name)].iter().all(|it| !barred.contains(*it));
        let free =
            self.waiters.iter().map(|waiter| &waiter.claim).enumerate().filter(|(_, claim)| is_free(&claim.worker));
        let (places, claims): (Vec<_>, Vec<_>) = free.unzip();
        lines.retain(|line| claims.iter().any(|claim| line.needs.is_subset(&claim.features)));
        lines.sort_by_key(|line| line.turn(self.last_served));

        let (wanted, mut found) = (claims.len().min(BATCH), Vec::new());
        let mut matching = Matching::default();
        let mut rest = &lines[..];
        while !rest.is_empty() {
            // Enough repositories to give each worker a job, with all of their lines.
            let count = rest.chunk_by(|a, b| a.repository == b.repository).take(wanted).map(<[_]>::len).sum();
            for line in rest.split_off(..count).unwrap_or_default() {
                for mut entry in entries::head(connection, self.pool, line, wanted + SLACK + passed_over.len()).await? {
                    let avoid = &mut entry.wishes.0.avoid;
                    // With no other left, a worker that has lost the job may try again.
                    if !avoid.is_empty()
                        && pools::takers(connection, &[self.pool], &line.needs, avoid, 1).await?.is_empty()
                    {
                        avoid.clear();
                    }
                    found.extend((!passed_over.contains(&entry.job_id)).then_some(entry));
                }
            }
            matching = order::pair_up(order::in_order(found.clone(), self.last_served), &claims, wanted, Millis::now());
            if !matching.pairs.is_empty() {
                break;
            }
        }
        matching.pairs.iter_mut().for_each(|(_, index)| *index = places[*index]);
        Ok(matching)
    }

    /// Returns the waiters that are done. One that gets no attempt has to ask again.
    async fn start(&self, run: RunId, pairs: &[(Entry, usize)]) -> Result<Vec<(usize, JobId, Option<Attempt>)>> {
        let (mut write, mut held, mut answers) = (self.service.database.write().await?, Vec::new(), Vec::new());
        for pair in pairs {
            held.extend(entries::hold(&mut write, pair.0.job_id, self.pool).await?.then_some(pair));
        }
        if held.is_empty() {
            return Ok(answers);
        }
        let run = runs::lock(&mut write, run).await?;
        for (entry, index) in held {
            let mut job = jobs::get_job(&mut write, entry.job_id).await?;
            if job.state != JobState::Queued {
                entries::remove(&mut write, job.id).await?;
                continue;
            }
            let until = Millis::now().plus(self.service.config.timing.lease);
            let attempt = attempts::start(&mut write, entry, self.pool, &self.waiters[*index].claim, until).await?;
            if attempt.is_some() {
                job.pools.0 = vec![self.pool.to_owned()];
                job.set_state(&mut write, &run, JobState::Running).await?;
            }
            answers.push((*index, job.id, attempt));
        }
        write.commit().await?;
        for attempt in answers.iter().filter_map(|(.., attempt)| attempt.as_ref()) {
            tracing::info!(run = %run.id, job = %attempt.job_id, worker = attempt.worker, "a worker took a job");
        }
        Ok(answers)
    }
}

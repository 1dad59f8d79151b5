//! Concurrency groups. They span runs, and a run's write may lock no other run, so a run only asks for a turn and
//! gives it back. The usher, a task for each repository, decides whose turn it is, and moves those runs on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use lockstep_protocol::{RepositoryId, RunId, TurnState};
use lockstep_workflow::{Manner, Turn};

use super::{Job, advance};
use crate::database::{Json, Topic, Write, plain};
use crate::runs::{self, LockedRun};
use crate::{Service, lanes, repositories};

/// As on GitHub.
const MAX_WAITING: usize = 100;

#[derive(Clone, Debug, PartialEq, sqlx::FromRow)]
struct Ticket {
    id: i64,
    run_id: RunId,
    name: String,
    holder: String,
    manner: Json<Manner>,
    state: TurnState,
    /// Why its jobs have to stop. An active one blocks its group until they have.
    cancelled: Option<String>,
}

/// One run's tickets.
pub(super) struct Turns(Vec<Ticket>);

impl Turns {
    pub async fn of(write: &mut Write, run: &LockedRun, jobs: &[Job]) -> Result<Self> {
        if jobs.iter().all(|job| job.terms.turns.is_empty()) {
            return Ok(Self(Vec::new()));
        }
        Ok(Self(
            sqlx::query_as("SELECT * FROM turns WHERE run_id = $1 AND state <> 'over'")
                .bind(run.id)
                .fetch_all(&mut **write)
                .await?,
        ))
    }

    /// Whether the job has all of its turns. It asks for one only when it has those further out.
    pub async fn admit(&mut self, write: &mut Write, run: &LockedRun, job: &Job) -> Result<bool> {
        for turn in &job.terms.turns {
            match self.find(job, turn) {
                Some(ticket) if ticket.state == TurnState::Active && ticket.cancelled.is_none() => {}
                Some(_) => return Ok(false),
                None => {
                    // Anyone can write a workflow, so an outsider's may wait in a group but put nobody out of it.
                    let manner = if run.about.trusted { turn.manner } else { Manner::Queues };
                    let insert = sqlx::query_as(
                        "INSERT INTO turns (repository_id, run_id, name, holder, manner, state)
                         VALUES ($1, $2, $3, $4, $5, $6) RETURNING *",
                    );
                    let insert = insert.bind(run.repository_id).bind(run.id).bind(plain(&turn.group));
                    let insert = insert.bind(holder(job, turn)).bind(Json(manner)).bind(TurnState::Asked);
                    self.0.push(insert.fetch_one(&mut **write).await?);
                    write.wake(Topic::Turns);
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    pub fn cancellation(&self, job: &Job) -> Option<&str> {
        job.terms.turns.iter().find_map(|turn| self.find(job, turn)?.cancelled.as_deref())
    }

    /// Gives back the turns that no unfinished job has. Call it once all jobs that are due have been created.
    pub async fn finish(&self, write: &mut Write, jobs: &[Job]) -> Result<()> {
        let unfinished = jobs.iter().filter(|job| job.conclusion.is_none());
        let held: BTreeSet<_> =
            unfinished.flat_map(|job| job.terms.turns.iter().map(|turn| holder(job, turn))).collect();
        for ticket in self.0.iter().filter(|ticket| ticket.state != TurnState::Over && !held.contains(&ticket.holder)) {
            save(write, &Ticket { state: TurnState::Over, ..ticket.clone() }).await?;
            write.wake(Topic::Turns);
        }
        Ok(())
    }

    fn find(&self, job: &Job, turn: &Turn) -> Option<&Ticket> {
        let holder = holder(job, turn);
        self.0.iter().find(|ticket| ticket.holder == holder)
    }
}

fn holder(job: &Job, turn: &Turn) -> String {
    format!("{} {}", job.workflow, turn.holder).trim_end().to_owned()
}

async fn save(write: &mut Write, ticket: &Ticket) -> Result<()> {
    let update = sqlx::query("UPDATE turns SET state = $2, cancelled = $3 WHERE id = $1");
    update.bind(ticket.id).bind(ticket.state).bind(&ticket.cancelled).execute(&mut **write).await?;
    Ok(())
}

pub async fn usher(service: Arc<Service>) {
    let pending = "SELECT DISTINCT repository_id, CAST(0 AS BIGINT) FROM turns WHERE state IN ('asked', 'over')";
    lanes::run(service, Topic::Turns, pending, usher_next).await;
}

async fn usher_next(service: Arc<Service>, repository: i64) -> Result<bool> {
    let repository = RepositoryId(repository);
    let mut write = service.database.write().await?;
    repositories::lock(&mut write, repository).await?;
    let select =
        sqlx::query_scalar("SELECT name FROM turns WHERE repository_id = $1 AND state IN ('asked', 'over') LIMIT 1");
    let Some(name): Option<String> = select.bind(repository).fetch_optional(&mut *write).await? else {
        return Ok(false);
    };
    let tickets = || {
        let select =
            sqlx::query_as::<_, Ticket>("SELECT * FROM turns WHERE repository_id = $1 AND name = $2 ORDER BY id");
        select.bind(repository).bind(&name)
    };
    let mut locked = BTreeMap::new();
    for run in tickets().fetch_all(&mut *write).await?.iter().map(|ticket| ticket.run_id).collect::<BTreeSet<_>>() {
        locked.insert(run, runs::lock(&mut write, run).await?);
    }
    // Only now do they stand still. One that has come meanwhile is for the next round.
    let mut before = tickets().fetch_all(&mut *write).await?;
    before.retain(|ticket| locked.contains_key(&ticket.run_id));
    let mut after = before.clone();
    decide(&mut after);

    let mut moved = BTreeSet::new();
    for (old, new) in before.iter().zip(&after) {
        if new.state == TurnState::Over {
            sqlx::query("DELETE FROM turns WHERE id = $1").bind(new.id).execute(&mut *write).await?;
        } else if new != old {
            save(&mut write, new).await?;
            moved.insert(new.run_id);
        }
    }
    for run in moved {
        advance(&mut write, &service.config, &locked[&run]).await?;
    }
    write.commit().await.map(|()| true)
}

/// `tickets` are those of one group, oldest first.
fn decide(tickets: &mut [Ticket]) {
    let waits = |ticket: &Ticket| ticket.state == TurnState::Waiting && ticket.cancelled.is_none();
    loop {
        if tickets.iter().all(|ticket| ticket.state != TurnState::Active)
            && let Some(next) = tickets.iter_mut().find(|ticket| waits(ticket))
        {
            next.state = TurnState::Active;
        }
        let Some(index) = tickets.iter().position(|ticket| ticket.state == TurnState::Asked) else { return };
        let Ticket { run_id, name, holder, manner: Json(manner), .. } = tickets[index].clone();
        let gives_way = |other: &&mut Ticket| match manner {
            Manner::CancelsAll => matches!(other.state, TurnState::Waiting | TurnState::Active),
            Manner::ReplacesWaiter => other.state == TurnState::Waiting && other.manner.0 != Manner::Queues,
            Manner::Queues => false,
        };
        for other in tickets.iter_mut().filter(gives_way) {
            other
                .cancelled
                .get_or_insert(format!("{holder} of run {run_id} took its place in the concurrency group {name:?}."));
        }
        if manner == Manner::Queues && tickets.iter().filter(|ticket| waits(ticket)).count() >= MAX_WAITING {
            tickets[index].cancelled = Some(format!("{MAX_WAITING} are waiting in the concurrency group {name:?}."));
        }
        tickets[index].state = TurnState::Waiting;
    }
}

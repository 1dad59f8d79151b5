//! Background work that waits in the database: one task at a time in each lane, on whichever server is first,
//! and the lanes side by side.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use tokio::task::JoinSet;

use crate::Service;
use crate::database::{Millis, Topic};

/// Runs until the server stops. `pending` selects each lane with the time its next item is due; `work` does one item of a lane
/// and says whether there was one.
pub async fn run<Work>(service: Arc<Service>, topic: Topic, pending: &'static str, work: fn(Arc<Service>, i64) -> Work)
where
    Work: Future<Output = Result<bool>> + Send + 'static,
{
    let mut wake_ups = service.database.subscribe(topic);
    let mut busy = HashSet::new();
    let mut tasks = JoinSet::new();
    loop {
        wake_ups.mark_unchanged();
        let mut pause = service.config.timing.sweep;
        match pending_lanes(&service, pending).await {
            Err(error) => tracing::error!("cannot look for work in the {topic:?}: {error:#}"),
            Ok(lanes) => {
                for (lane, due) in lanes {
                    if due > Millis::now() {
                        pause = pause.min(due.time_left());
                    } else if busy.insert(lane) {
                        tasks.spawn(take(service.clone(), topic, lane, work));
                    }
                }
            }
        }
        tokio::select! {
            () = service.stopping.cancelled() => return tasks.shutdown().await,
            _ = wake_ups.changed() => {}
            () = tokio::time::sleep(pause) => {}
            Some(ended) = tasks.join_next() => match ended {
                Ok(lane) => drop(busy.remove(&lane)),
                Err(crash) => return tracing::error!("a task of the {topic:?} crashed: {crash}"),
            },
        }
    }
}

async fn pending_lanes(service: &Service, pending: &'static str) -> Result<Vec<(i64, Millis)>> {
    Ok(sqlx::query_as(pending).fetch_all(&mut *service.database.read().await?).await?)
}

/// Runs work that never ends on one server at a time. Another takes it up when that one has gone.
pub async fn alone<Work: Future<Output = ()>>(service: Arc<Service>, topic: Topic, work: fn(Arc<Service>) -> Work) {
    let mut is_first_try = true;
    loop {
        match service.database.monopoly(topic, 0).await {
            Some(monopoly) => monopoly.run(work(service.clone())).await,
            // What a server does when it starts, the other has to do for it.
            None if is_first_try => service.database.wake(topic),
            None => tokio::time::sleep(service.config.timing.sweep).await,
        }
        is_first_try = false;
    }
}

async fn take<Work>(service: Arc<Service>, topic: Topic, lane: i64, work: fn(Arc<Service>, i64) -> Work) -> i64
where
    Work: Future<Output = Result<bool>>,
{
    match service.database.monopoly(topic, lane).await {
        Some(monopoly) => monopoly.run(drain(&service, lane, work)).await,
        // The server that has it hears of new work too.
        None => tokio::time::sleep(service.config.timing.sweep).await,
    }
    lane
}

async fn drain<Work>(service: &Arc<Service>, lane: i64, work: fn(Arc<Service>, i64) -> Work)
where
    Work: Future<Output = Result<bool>>,
{
    loop {
        match work(service.clone(), lane).await {
            Ok(true) => {}
            Ok(false) => return,
            Err(error) => {
                tracing::error!("background work failed, and will be tried again: {error:#}");
                tokio::time::sleep(service.config.timing.sweep).await;
            }
        }
    }
}

//! GitHub never repeats a delivery by itself. At its start, and then now and again, the server asks for those that it
//! has missed, and compares its runs with the open pull requests.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;

use super::remind;
use crate::database::{Flag, Millis, Topic};
use crate::github::Github;
use crate::github::events::Event;
use crate::repositories::{self, Repository};
use crate::runs::{self, Run};
use crate::{Service, outbox};

/// GitHub lists a delivery late at times, and its clock is not ours.
const OVERLAP: Duration = Duration::from_mins(5);

pub async fn recover(service: Arc<Service>) {
    let Ok(github) = service.github() else { return std::future::pending().await };
    let (mut asked, timing) = (service.database.subscribe(Topic::Recovery), &service.config.timing);
    let (mut failures, mut is_after_a_change) = (0, true);
    loop {
        let missed = ask_for_missed(&service, github).await;
        if missed.as_ref().is_ok_and(|count| *count > 0) {
            // Those say who pushed, which the pull requests themselves don't.
            tokio::time::sleep(timing.sweep).await;
        }
        let pause = match reconcile(&service, github, is_after_a_change).await.and(missed) {
            Ok(_) => {
                tracing::info!("caught up with GitHub");
                (failures, is_after_a_change) = (0, false);
                timing.reconcile
            }
            Err(error) => {
                tracing::warn!("cannot catch up with GitHub yet: {error:#}");
                failures += 1;
                timing.retry_pause(failures).min(timing.reconcile)
            }
        };
        is_after_a_change |= tokio::time::timeout(pause, asked.changed()).await.is_ok();
    }
}

/// Returns how many it has asked for.
async fn ask_for_missed(service: &Service, github: &Github) -> Result<usize> {
    let started = Millis::now();
    let select = sqlx::query_scalar("SELECT checked_at FROM recovery");
    let checked: Option<Millis> = select.fetch_optional(&mut *service.database.read().await?).await?;
    // A new server has missed nothing.
    let (mut missed, mut cursor) = (BTreeMap::new(), None::<String>);
    while let Some(since) = checked.map(|checked| Timestamp::from(checked.minus(OVERLAP))) {
        let (page, next) = github.deliveries(cursor.as_deref()).await?;
        let is_last = next.is_none() || page.iter().any(|delivery| delivery.delivered_at < since);
        for delivery in page.into_iter().filter(|it| it.delivered_at >= since && Event::is_used(&it.event)) {
            let select = sqlx::query("SELECT id FROM deliveries WHERE guid = $1").bind(&delivery.guid);
            // These two say that it arrived, and that there was nothing to keep.
            let is_settled = matches!(delivery.status_code, 200 | 400)
                || select.fetch_optional(&mut *service.database.read().await?).await?.is_some();
            let (first_try, was_settled) = missed.entry(delivery.guid).or_insert((delivery.id, false));
            (*first_try, *was_settled) = (delivery.id, *was_settled || is_settled);
        }
        if is_last {
            break;
        }
        cursor = next;
    }
    let mut oldest_first = Vec::from_iter(missed.into_values().filter(|(_, is_settled)| !is_settled));
    oldest_first.sort_unstable();
    for (delivery, _) in &oldest_first {
        github.redeliver(*delivery).await?;
        tokio::time::sleep(service.config.timing.write_interval).await;
    }
    let mut write = service.database.write().await?;
    let upsert = "INSERT INTO recovery (id, checked_at) VALUES (1, $1) ON CONFLICT (id) DO UPDATE SET checked_at = $1";
    sqlx::query(upsert).bind(started).execute(&mut *write).await?;
    write.commit().await.map(|()| oldest_first.len())
}

async fn reconcile(service: &Service, github: &Github, is_after_a_change: bool) -> Result<()> {
    let mut served = Vec::new();
    for installation in github.installations().await?.iter().filter(|it| it.suspended_at.is_none()) {
        for repository in github.repositories_of(installation.id).await? {
            if service.config.policy.iter().any(|policy| policy.covers(&repository.full_name)) {
                served.push(repositories::register(&service.database, &repository.origin(installation.id)).await?);
            }
        }
    }
    let mut write = service.database.write().await?;
    for repository in repositories::all(&mut write).await? {
        let is_detached = Flag::from(served.iter().all(|other| other.id != repository.id));
        let update = sqlx::query("UPDATE repositories SET detached = $2 WHERE id = $1 AND detached <> $2");
        update.bind(repository.id).bind(is_detached).execute(&mut *write).await?;
    }
    outbox::resume(&mut write, is_after_a_change).await?;
    write.commit().await?;

    // One repository's trouble must not keep the others behind.
    let mut outcome = Ok(());
    for repository in &served {
        outcome = outcome.and(reconcile_pulls(service, github, repository).await);
    }
    outcome
}

async fn reconcile_pulls(service: &Service, github: &Github, repository: &Repository) -> Result<()> {
    let open = github.at(repository)?.open_pulls().await?;
    let live: Vec<Run> = runs::of_open_pulls(&mut *service.database.read().await?, repository.id).await?;
    let mut behind: HashSet<_> = live.iter().filter_map(|run| run.about.pull).collect();
    for pull in &open {
        let is_current = match live.iter().find(|run| run.about.pull == Some(pull.number)) {
            Some(run) => run.tests(&pull.head.sha, &pull.base.branch) && run.about.pairing.is_settled(),
            // Or a new server would build every pull request that has ever been left open.
            None => {
                repository.was_first_seen_after(pull.updated_at)
                    || service.config.policy_for(&repository.name, &pull.base.branch).is_none()
            }
        };
        _ = if is_current { behind.remove(&pull.number) } else { behind.insert(pull.number) };
    }
    for pull in behind {
        remind(service, repository.id, pull).await?;
    }
    Ok(())
}

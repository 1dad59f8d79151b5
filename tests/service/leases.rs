//! The queue's races. Here the test is the worker, and speaks the protocol itself.

use std::collections::BTreeSet;

use lockstep_protocol::{Assignment, Claim, Client, Ending, Lease, Report};
use tokio::task::JoinSet;

use crate::queue::SHORT_LEASE;
use crate::world::samples::{note, pull_workflow};
use crate::world::{Database, World, assert_has, http, job, jobs, pool_token, soon};

const ONE_JOB: &str = " { a: { runs-on: build, steps: [run: 'true'] } }";

fn claim() -> Claim {
    Claim::new("by-hand")
}

async fn take(client: &Client, claim: &Claim) -> (Assignment, Lease) {
    loop {
        if let Some(assignment) = client.claim(&pool_token("build"), claim).await.unwrap() {
            return (assignment, client.lease(claim.lease.clone()));
        }
    }
}

fn frame(text: &str) -> Vec<u8> {
    zstd::bulk::compress(text.as_bytes(), 1).unwrap()
}

async fn racing_workers_get_each_job_once_and_its_dependant_is_created_once(database: Database) {
    let world = World::start(database).await;
    let legs: Vec<_> = (0..20).collect();
    let workflow = pull_workflow(&format!(
        "
  leg: {{ strategy: {{ matrix: {{ number: {legs:?} }} }}, runs-on: Linux, steps: [run: 'true'] }}
  after: {{ needs: leg, runs-on: build, steps: [run: 'true'] }}"
    ));
    let (taken, mut all_taken) = tokio::sync::mpsc::unbounded_channel();
    let mut workers = JoinSet::new();
    for _ in 0..12 {
        let (client, taken) = (world.client.clone(), taken.clone());
        workers.spawn(async move {
            loop {
                let (assignment, lease) = take(&client, &claim()).await;
                taken.send(assignment.job).unwrap();
                lease.report(&Report::default()).await.unwrap();
            }
        });
    }

    let first = world.try_out(&[workflow]).await;
    let second = world.open(&note("at the same time")).await;

    for pull in [first, second] {
        assert_eq!(world.gate(&pull, "success").await.title, "Passed: 21 jobs");
    }
    assert!(workers.try_join_next().is_none(), "a worker was refused");
    workers.shutdown().await;
    let mut ids = Vec::new();
    all_taken.recv_many(&mut ids, 1000).await;
    assert_eq!((ids.len(), BTreeSet::from_iter(ids).len()), (42, 42));
    world.finish().await;
}

async fn a_claim_a_log_chunk_and_a_report_can_each_be_repeated(database: Database) {
    let world = World::start(database).await;
    let pull = world.try_out(&[pull_workflow(ONE_JOB)]).await;
    let claim = claim();

    let (assignment, lease) = soon(take(&world.client, &claim)).await;
    assert_eq!(soon(take(&world.client, &claim)).await.0.job, assignment.job);
    for (offset, text) in [(0, "one\n"), (0, "one\n"), (4, "two\n")] {
        lease.append_log(offset, frame(text).into()).await.unwrap();
    }
    assert_has(
        &lease.append_log(100, frame("a gap\n").into()).await.unwrap_err().to_string(),
        &["the log has 8 bytes"],
    );
    assert_eq!(world.log(&pull.head(), "a").await, "one\ntwo\n");
    let metrics = http().get(format!("{}/metrics", world.url)).send().await.unwrap().text().await.unwrap();
    assert_has(&metrics, &["lockstep_jobs_running{pool=\"build\"} 1", "lockstep_jobs_queued{pool=\"build\"} 0"]);
    lease.report(&Report::default()).await.unwrap();
    lease.report(&Report::only(Ending::Failed("a second opinion".to_owned()))).await.unwrap();

    world.gate(&pull, "success").await;
    let run = world.run(&pull.head()).await;
    assert_eq!((jobs(&run), job(&run, "a").attempts.len()), (vec!["a: success".to_owned()], 1));
    assert_eq!(world.client.log(job(&run, "a").attempts[0].id, 5).await.unwrap(), "wo\n");
    world.finish().await;
}

async fn a_silent_workers_late_report_is_refused_while_a_beating_one_keeps_its_job(database: Database) {
    let world = World::with(database, SHORT_LEASE).await;
    let pull = world.try_out(&[pull_workflow(ONE_JOB)]).await;
    let (_, silent) = soon(take(&world.client, &claim())).await;

    let (again, beating) = soon(take(&world.client, &claim())).await;

    assert_eq!(again.attempt, 2);
    assert!(silent.report(&Report::default()).await.unwrap_err().is_lease_lost());
    assert!(silent.heartbeat(false).await.unwrap_err().is_lease_lost());
    assert!(silent.append_log(0, frame("late").into()).await.unwrap_err().is_lease_lost());
    // Each beat returns after a third of the lease, so these outlast it.
    for _ in 0..4 {
        assert_eq!(beating.heartbeat(false).await.unwrap().cancel, None);
    }
    beating.report(&Report::only(Ending::Failed("It failed.".to_owned()))).await.unwrap();
    world.gate(&pull, "failure").await;
    world.finish().await;
}

async fn a_push_that_races_with_reports_leaves_no_job_of_the_older_run_behind(database: Database) {
    let world = World::start(database).await;
    let workflow = "
  first: { strategy: { matrix: { number: [1, 2, 3, 4] } }, runs-on: build, steps: [run: 'true'] }
  second: { needs: first, runs-on: cuda, steps: [run: 'true'] }";
    let pull = world.try_out(&[pull_workflow(workflow)]).await;

    for round in 0..5 {
        let mut leases = Vec::new();
        for _ in 0..4 {
            leases.push(soon(take(&world.client, &claim())).await.1);
        }
        let older = pull.head();
        let report = async |lease: Lease| lease.report(&Report::default()).await.unwrap();
        let reports = async { JoinSet::from_iter(leases.into_iter().map(report)).join_all().await };
        tokio::join!(reports, async { pull.push("Again", &note(&round.to_string())).await.unwrap() });

        assert_eq!(world.check(&older, crate::world::GATE).await.conclusion.as_deref(), Some("cancelled"));
        let older = world.run(&older).await;
        assert!(older.jobs.iter().all(|job| job.conclusion.is_some()), "{:?}", jobs(&older));
    }
    world.finish().await;
}

on_both_databases!(
    racing_workers_get_each_job_once_and_its_dependant_is_created_once,
    a_claim_a_log_chunk_and_a_report_can_each_be_repeated,
    a_silent_workers_late_report_is_refused_while_a_beating_one_keeps_its_job,
    a_push_that_races_with_reports_leaves_no_job_of_the_older_run_behind,
);

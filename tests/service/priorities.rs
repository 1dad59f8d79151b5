//! Who goes next. Mostly the test is the worker, and takes the jobs one by one.

use lockstep_fake_github::{Change, CheckRun, Pull, Visibility};
use lockstep_protocol::{Claim, Report};
use serde_json::json;

use crate::toolchains::BUILD;
use crate::world::samples::{WORKFLOW, note, pull_workflow, workflow};
use crate::world::{Balancer, Database, GATE, World, assert_has, blocking, job, soon};

fn legs(name: &str, count: usize) -> String {
    let matrix = format!("strategy: {{ matrix: {{ n: {:?} }} }}", Vec::from_iter(0..count));
    format!(" {{ a: {{ name: '{name}', {matrix}, runs-on: cuda, steps: [run: 'true'] }} }}")
}

async fn queued(world: &World, count: usize) {
    world.pool_when("cuda", |pool| pool["queued"] == count).await;
}

/// Its jobs are named by its title.
async fn open(world: &World, title: &str) -> Pull {
    world.repository.open_pull("author", "main", title, &note(title)).await.unwrap()
}

const BY_TITLE: &str = "${{ github.event.pull_request.title }} ${{ matrix.n }}";

async fn the_merge_queue_leads_then_pushes_pull_requests_and_nightlies_unless_one_has_waited_long(database: Database) {
    for (head_start, order) in [
        ("1h", ["merge_group", "push", "pull_request", "schedule"]),
        ("1ms", ["schedule", "pull_request", "push", "merge_group"]),
    ] {
        let mut world = World::with(database, &format!("timing.head_start = '{head_start}'")).await;
        let events = "{ schedule: [cron: '0 3 1 1 *'], pull_request: , merge_group: , push: { branches: [release] } }";
        let jobs = "{ a: { name: '${{ github.event_name }}', runs-on: cuda, steps: [run: 'true'] } }";
        world.commit(&[Change::file(WORKFLOW, format!("on: {events}\njobs: {jobs}"))]).await;
        let pull = world.open(&note("to be merged")).await;
        world.work_off("cuda", 1).await;
        world.gate(&pull, "success").await;
        world.server.kill().await;
        world.count("UPDATE schedules SET time = 1, due_at = 1 RETURNING time").await;
        world.restart_server().await;
        queued(&world, 1).await;
        world.open(&note("another")).await;
        queued(&world, 2).await;
        world.repository.commit("release", "A fix", &note("a fix")).await.unwrap();
        queued(&world, 3).await;
        pull.enqueue(None).await.unwrap();
        queued(&world, 4).await;

        assert_eq!(world.work_off("cuda", 4).await, order);
        world.finish().await;
    }
}

async fn an_urgent_fix_passes_two_hundred_jobs_and_stays_ahead_over_its_next_push(database: Database) {
    let world = World::start(database).await;
    world.commit(&[pull_workflow(&legs(BY_TITLE, 200))]).await;
    open(&world, "large").await;
    let fix = world.open(&[pull_workflow(&legs("fix ${{ matrix.n }}", 3))]).await;
    queued(&world, 203).await;
    let first = &world.api("/pools?pool=cuda").await[0]["queue"][0];
    assert_eq!(
        (&first["job"]["name"], &first["position"], first["since"].is_string()),
        (&json!("large 0"), &json!(1), true)
    );

    assert_has(&world.ask(&fix, "author", "/lockstep urgent").await, &["Only members of the team"]);
    world.command(&fix, "gatekeeper", "/lockstep urgent trunk is red").await;

    assert_eq!(world.api("/pools?pool=cuda").await[0]["queue"][2]["is_urgent"], true);
    assert_eq!(world.work_off("cuda", 4).await, ["fix 0", "fix 1", "fix 2", "large 0"]);
    fix.push("Better", &note("better")).await.unwrap();
    queued(&world, 202).await;
    assert_eq!(world.work_off("cuda", 3).await, ["fix 0", "fix 1", "fix 2"]);
    assert_eq!(world.api("/audit?action=urgent").await["items"][0]["reason"], "trunk is red");
    world.finish().await;
}

async fn pull_requests_take_turns_and_one_that_keeps_pushing_holds_nobody_up(database: Database) {
    let world = World::start(database).await;
    world.commit(&[pull_workflow(&legs(BY_TITLE, 3))]).await;
    let restless = open(&world, "restless").await;
    open(&world, "patient").await;
    queued(&world, 6).await;
    assert_eq!(world.work_off("cuda", 2).await, ["restless 0", "patient 0"]);

    let mut taken = Vec::new();
    for push in 0..3 {
        restless.push("Again", &note(&push.to_string())).await.unwrap();
        world.catch_up(&restless).await;
        taken.extend(world.work_off("cuda", 1).await);
    }

    assert_eq!(taken, ["patient 1", "restless 0", "patient 2"]);
    world.finish().await;
}

async fn repositories_take_turns_and_a_gatekeeper_can_hurry_a_branchs_run(database: Database) {
    let world = World::start(database).await;
    let loader = world.github.create_repository("example/loader", Visibility::Public).await.unwrap();
    for _ in 0..2 {
        world
            .commit(&[
                workflow(&legs("runtime ${{ github.run_id }}${{ matrix.n }}", 2)),
                note(&rand::random::<u64>().to_string())[0].clone(),
            ])
            .await;
    }
    queued(&world, 4).await;
    loader.commit("main", "Start", &[pull_workflow(&legs("loader ${{ matrix.n }}", 2))]).await.unwrap();
    loader.grant_write_access("author");
    loader.open_pull("author", "main", "A change", &note("a change")).await.unwrap();
    queued(&world, 6).await;

    assert_eq!(world.work_off("cuda", 3).await, ["runtime 10", "loader 0", "runtime 20"]);
    assert_has(&world.person("author").await.command(&["urgent", "2"]).await.stderr, &["Only members of the team"]);
    assert_eq!(world.person("gatekeeper").await.command(&["urgent", "2"]).await.code, Some(0));
    assert_eq!(world.work_off("cuda", 3).await, ["runtime 21", "loader 1", "runtime 11"]);
    world.finish().await;
}

#[tokio::test]
async fn a_job_goes_to_the_worker_that_has_its_toolchain_and_not_to_the_one_that_has_waited_longest() {
    let mut world = World::start(Database::Sqlite).await;
    let barrier = world.barrier("between");
    for pool in ["cuda", "build"] {
        world.add_worker(pool, "").await;
    }
    let install = "uses: lockstep/install-toolchain@v1";
    let jobs = format!(
        "{BUILD}
  first: {{ needs: build, runs-on: cuda, steps: [{install}] }}
  between: {{ needs: first, runs-on: build, steps: [run: {barrier}] }}
  second: {{ needs: between, runs-on: cuda, steps: [{install}] }}"
    );
    let pull = world.try_out(&[pull_workflow(&jobs), Change::file("NOTES", "")]).await;
    let waiting = barrier.reached().await;
    world.add_worker("cuda", "").await;
    world.worker_is("cuda", "cuda-3", "idle").await;
    // This sends the holder to the back of those that wait.
    let other = world.open(&[pull_workflow(&legs("other", 1))]).await;
    world.gate(&other, "action_required").await;
    assert_eq!(world.workers_of(&other.head(), &world.run(&other.head()).await.jobs[0].name).await, ["cuda-1"]);
    world.catch_up(&other).await;

    drop(waiting);

    world.gate(&pull, "success").await;
    assert_eq!(world.workers_of(&pull.head(), "second").await, ["cuda-1"]);
    world.finish().await;
}

async fn a_job_that_no_worker_matches_says_so_at_once_holds_up_no_other_and_ends_at_its_deadline(database: Database) {
    let world = World::start(database).await;
    let jobs = "\n  picky: { runs-on: [cuda, 'has:sg-23'], steps: [run: 'true'] }\n  plain: { runs-on: cuda, steps: [run: 'true'] }";
    let pull = world.try_out(&[pull_workflow(jobs)]).await;
    let (assignment, lease) =
        world.take("cuda", &Claim { features: ["sg-32".to_owned()].into(), ..Claim::new("gpu") }).await;
    assert_eq!(assignment.name, "plain");
    lease.report(&Report::default()).await.unwrap();

    let says = |gate: &CheckRun| gate.title.contains("no worker matches") && gate.summary.contains("has sg");
    soon(world.repository.wait_for_check(&pull.head(), GATE, says)).await;
    let message = job(&world.run(&pull.head()).await, "picky").message.clone().unwrap();
    assert_eq!(message, "No worker of the pool cuda is in service and has sg-23. It fails after waiting for 1day.");

    let mut world = world;
    world.server.kill().await;
    world.change_settings("timing = { queue_timeout = '1ms', lease = '10ms', sweep = '10ms' }");
    world.restart_server().await;
    world.gate(&pull, "failure").await;
    assert_eq!(blocking(&world.run(&pull.head()).await), ["infrastructure picky"]);
    world.finish().await;
}

#[tokio::test]
async fn ten_jobs_end_with_one_attempt_each_though_the_connection_is_cut_whenever_one_is_handed_out() {
    let mut world = World::start(Database::Sqlite).await;
    let balancer = Balancer::start(&[&world.url]).await;
    world.add_worker("cuda", &format!("server = {:?}", balancer.url)).await;
    let pull = world.try_out(&[pull_workflow(&legs("leg ${{ matrix.n }}", 10))]).await;

    for job in 1..=10 {
        world.server.says(&format!("a worker took a job run=1 job={job} ")).await;
        balancer.cut();
    }

    world.gate(&pull, "success").await;
    assert!(world.run(&pull.head()).await.jobs.iter().all(|job| job.attempts.len() == 1));
    world.finish().await;
}

on_both_databases!(
    the_merge_queue_leads_then_pushes_pull_requests_and_nightlies_unless_one_has_waited_long,
    an_urgent_fix_passes_two_hundred_jobs_and_stays_ahead_over_its_next_push,
    pull_requests_take_turns_and_one_that_keeps_pushing_holds_nobody_up,
    repositories_take_turns_and_a_gatekeeper_can_hurry_a_branchs_run,
    a_job_that_no_worker_matches_says_so_at_once_holds_up_no_other_and_ends_at_its_deadline,
);

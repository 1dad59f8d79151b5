//! Several servers on one PostgreSQL database and one store.

use lockstep_fake_github::{Change, Visibility};

use crate::toolchains::BUILD;
use crate::world::samples::{note, pull_workflow, suite};
use crate::world::{Balancer, Browser, Database, World, assert_has, create_database, http, open_directory, s3_store};

/// With no sweep, only what one server tells the other moves anything on.
async fn a_run_that_one_server_has_planned_is_served_by_another(store: &str) {
    let mut world = World::with(Database::Postgres, &format!("{store}\ntiming.sweep = '1h'")).await;
    let loader = world.github.create_repository("example/loader", Visibility::Public).await.unwrap();
    loader.grant_write_access("author");
    let action =
        Change::file("action.yml", "runs: { using: composite, steps: [{ run: echo from an action, shell: bash }] }");
    loader.commit("main", "Start", &[Change::file("loader", "broken"), action]).await.unwrap();
    let fix = loader.open_pull("author", "main", "The fix", &[Change::file("loader", "fixed")]).await.unwrap();
    let e2e = "
  e2e:
    needs: build
    runs-on: cuda
    steps:
      - uses: actions/checkout@v4
      - { uses: actions/checkout@v4, with: { repository: example/loader, path: other } }
      - uses: example/loader@main
      - uses: lockstep/install-toolchain@v1
      - { uses: lockstep/test@v1, with: { suite: e2e, run: lit suite } }";
    let header = |text: &str| Change::file("include/ur_api.h", text);
    let files = vec![pull_workflow(&format!("{BUILD}{e2e}")), header("void urInit(void);"), note("")[0].clone()];
    world.commit(&[suite(&[("a", "RUN: grep fixed %S/../other/loader")]), files].concat()).await;
    let pull = world.open(&[header("void urInit(void);\nvoid urMore(void);")]).await;
    pull.describe(&format!("Depends-On: {}", fix.html_url())).await;
    world.catch_up(&pull).await;

    let (second, url) = world.other_server("second", "").await;
    world.add_worker("cuda", &format!("server = {url:?}")).await;
    world.check(&pull.head(), "lockstep / ABI of Unified Runtime on pull_request").await;
    world.add_worker("build", "").await;

    assert_has(&world.gate_turns(&pull, "action_required").await.title, &["Waits for the pull requests"]);
    assert_has(&world.log(&pull.head(), "e2e").await, &["from an action", "1 PASS"]);
    assert_has(&Browser::new(&url).get("/commits?repository=example/runtime").await.text, &["A change on trunk"]);
    assert_eq!(http().get(format!("{url}/readyz")).send().await.unwrap().status(), 200);
    let checks = world.repository.all_check_runs();
    assert_eq!(
        std::collections::HashSet::<_>::from_iter(checks.iter().map(|check| &check.external_id)).len(),
        checks.len()
    );
    let ended = second.stop().await;
    assert!(!ended.stderr.contains(" ERROR "), "{}", ended.stderr);
    world.finish().await;
}

#[tokio::test]
async fn servers_share_a_directory() {
    let store = open_directory();
    a_run_that_one_server_has_planned_is_served_by_another(&format!("store.directory = {:?}", store.path())).await;
}

#[tokio::test]
#[ignore = "needs an S3 server; run scripts/test --real"]
async fn servers_share_a_bucket() {
    a_run_that_one_server_has_planned_is_served_by_another(&s3_store()).await;
}

#[tokio::test]
async fn a_job_goes_on_when_its_server_dies_and_hears_of_its_cancellation_through_another() {
    let store = open_directory();
    let settings = format!("store.directory = {:?}\ntiming.sweep = '100ms'", store.path());
    let mut world = World::with(Database::Postgres, &settings).await;
    let (mut doomed, url) = world.other_server("doomed", "").await;
    let (third, last) = world.other_server("third", "").await;
    let (balancer, barrier) = (Balancer::start(&[&url, &last]).await, world.barrier("running"));
    world.add_worker("cuda", &format!("server = {:?}", balancer.url)).await;
    let steps = format!("run: seq 1000; {barrier}; seq 1001 2000, run: {barrier}2");
    let (later, pull) = (world.barrier("running2"), crate::health::one_job(&world, &steps).await);
    let waiting = barrier.reached().await;

    doomed.kill().await;
    drop(waiting);
    let waiting = later.reached().await;
    world.command(&pull, "author", "/lockstep cancel").await;

    waiting.dies().await;
    world.check(&pull.head(), "CI / a (pull_request)").await;
    assert_has(&world.log(&pull.head(), "a").await, &[&(1..=2000).map(|line| format!("{line}\n")).collect::<String>()]);
    assert_eq!(world.workers_of(&pull.head(), "a").await, ["cuda-1"]);
    third.stop().await;
    world.finish().await;
}

#[tokio::test]
async fn a_server_refuses_anothers_data_directory_and_a_store_that_is_not_its_databases() {
    let world = World::start(Database::Postgres).await;
    let foreign =
        format!("database = {:?}\nstore.directory = {:?}", create_database().await, world.path("server/store"));
    for (name, settings, cause) in [
        ("server", "", "another Lockstep is using"),
        ("second", "", "All servers have to share one"),
        ("third", &foreign, "the store belongs to another database"),
    ] {
        let ended = world.with_config(&["server"], &world.settings_for(name, settings)).await;
        assert_eq!(ended.code, Some(2));
        assert_has(&ended.stderr, &[cause]);
    }
    world.other_server("second", "store.replaces_lost_one = true").await.0.stop().await;
    world.finish().await;
}

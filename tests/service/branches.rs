//! What a release engineer asks of a branch.

use lockstep_fake_github::Change;
use serde_json::{Value, json};

use crate::abi::with_baseline;
use crate::search::{features, with_two_pools};
use crate::world::samples::{loader, note, test, test_job, tested, workflow};
use crate::world::{Database, World, assert_has, column};

async fn the_grids_follow_first_parents_and_green_excuses_nothing(database: Database) {
    let (world, first) = with_two_pools(database, "").await;
    let pull = world.open(&[test("one", "REQUIRES: pvc\nRUN: false")]).await;
    world.gate(&pull, "failure").await;
    world.ask(&pull, "gatekeeper", "/lockstep override it is expected").await;
    let merge = pull.merge().await.unwrap();
    world.trunk_ends(&merge, "failure").await;
    let last = world.commit(&[test("all", "RUN: false")]).await;
    world.trunk_ends(&last, "failure").await;

    let grid = world.api("/commits").await;
    assert_eq!(column(&grid["rows"], "/commit/sha"), json!([last, merge, first]));
    assert_eq!(column(&grid["rows"], "/commit/pull"), json!([null, 1, null]));
    assert_eq!(column(&grid["columns"], "/event"), json!(["push", "push", "pull_request", "pull_request"]));
    assert_eq!(column(&grid["rows"][1]["cells"], "/conclusion"), json!(["success", "failure", "success", "failure"]));
    let older = world
        .api(&format!("/commits?limit=1&cursor={}", world.api("/commits?limit=1").await["next"].as_str().unwrap()))
        .await;
    assert_eq!((column(&older["rows"], "/commit/sha"), &older["next"]), (json!([merge]), &json!(first)));

    for (pools, commit) in
        [("", json!(first)), ("CUDA", json!(merge)), ("cuda, pvc", json!(first)), ("build", Value::Null)]
    {
        assert_eq!(world.api(&format!("/green?pools={pools}")).await["commit"]["sha"], commit, "{pools}");
    }
    assert_eq!(world.api("/green?pools=cuda").await["passed_over"], json!([[last, "cuda ended as failure"]]));

    let tests = world.api("/test-grid?job=CI / pvc (push)").await;
    assert_eq!(column(&tests["rows"], "/codes"), json!([["FAIL", "PASS", "PASS"], ["FAIL", "FAIL", "PASS"]]));
    assert_eq!(column(&world.api("/test-grid").await["rows"], "/name"), json!(["Suite :: all.test"]));
    assert_eq!(
        world.api("/test-grid?name=ONE").await["rows"][0]["codes"],
        json!(["UNSUPPORTED", "UNSUPPORTED", "UNSUPPORTED"])
    );
    world.finish().await;
}

#[tokio::test]
async fn a_commit_is_not_green_on_a_pool_whose_other_job_never_got_to_run_or_lost_a_feature() {
    let (world, first) =
        with_two_pools(Database::Sqlite, "policy = [{ repository = 'example/*', watched_features = ['linux'] }]").await;
    let lost = world.commit(&[features(&[])]).await;
    world.trunk_ends(&lost, "failure").await;
    let jobs = " { a: { runs-on: pvc, steps: [run: 'false'] }, b: { needs: a, runs-on: cuda, steps: [run: 'true'] },
                   c: { runs-on: cuda, steps: [run: 'true'] } }";
    world.trunk_ends(&world.commit(&[workflow(jobs)]).await, "failure").await;

    for pool in ["cuda", "pvc"] {
        let green = world.api(&format!("/green?pools={pool}")).await;
        assert_eq!(green["commit"]["sha"], json!(first), "{green}");
        assert_eq!(green["passed_over"][1][1], "it has a finding on linux");
    }
    assert_eq!(world.api("/green?pools=cuda").await["passed_over"][0][1], "b ended as blocked");
    world.finish().await;
}

async fn a_features_history_says_when_and_where_even_if_runs_end_out_of_order(database: Database) {
    let (mut world, first) = with_two_pools(database, "").await;
    world.add_worker("cuda", "").await;
    let barrier = world.barrier("slow");
    let second =
        world.commit(&[features(&["linux", "fp16"]), test("all", &format!("REQUIRES: cuda\nRUN: {barrier}"))]).await;
    let waiting = barrier.reached().await;
    let third = world.commit(&[features(&["fp16"]), test("all", "RUN: true")]).await;
    world.trunk_passes(&third).await;
    drop(waiting);
    world.check(&second, crate::world::BRANCH).await;

    let fp16 = world.api("/feature-changes?name=fp16").await;
    assert_eq!(column(&fp16["items"], "/run/head"), json!([second, second]));
    assert_eq!(column(&fp16["items"], "/before"), json!([first, first]));
    let linux = world.api("/feature-changes?name=linux&limit=1").await;
    let rest = world.api(&format!("/feature-changes?name=linux&cursor={}", linux["next"].as_str().unwrap())).await;
    for page in [linux, rest] {
        assert_eq!(column(&page["items"], "/appeared"), json!([false]));
        assert_eq!(column(&page["items"], "/before"), json!([second]));
    }
    for table in [world.api("/features").await, world.api("/runs/3/features").await] {
        assert_eq!((&table["features"][0]["name"], &table["features"][1]["name"]), (&json!("cuda"), &json!("pvc")));
        assert_eq!(table["features"].as_array().unwrap().last().unwrap()["present"], json!([true, true]));
    }
    world.finish().await;
}

async fn a_tests_history_has_its_flake_rate_and_the_lists_rank_the_flaky_and_the_slow(database: Database) {
    let mut world = World::start(database).await;
    world.add_worker("cuda", "").await;
    let flaky = format!("ALLOW_RETRIES: 1\n{}", crate::history::flaky(&world));
    world
        .trunk_passes(
            &world.commit(&tested(&[("racy", &flaky), ("slow", "RUN: sleep 1"), ("sound", "RUN: true")])).await,
        )
        .await;
    world.set_machine("faults", "once\n");
    world.trunk_passes(&world.commit(&note("flakes")).await).await;

    let history = world.api("/test-history?name=racy.test").await;
    assert_eq!((&history["name"], &history["flake_rate"]), (&json!("Suite :: racy.test"), &json!(0.5)));
    assert_eq!(column(&history["places"][0]["results"], "/code"), json!(["FLAKYPASS", "PASS"]));
    assert_eq!(world.api("/test-history?name=racy.test&cursor=1").await["executed"], 1);
    assert_eq!(world.api("/test-history?name=absent").await["places"], json!([]));
    let flakiest = world.api("/flaky-tests").await;
    assert_eq!((column(&flakiest, "/name"), &flakiest[0]["last_run"]), (json!(["Suite :: racy.test"]), &json!(2)));
    let slowest = world.api("/slow-tests").await;
    let took = |name: &str| {
        slowest.as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()["seconds"].as_f64().unwrap()
    };
    assert!(took("Suite :: slow.test") >= 1.0, "{slowest}");
    assert!(slowest.as_array().unwrap().is_sorted_by(|a, b| a["seconds"].as_f64() >= b["seconds"].as_f64()));
    world.finish().await;
}

async fn two_tags_are_compared_by_tests_features_abi_and_overrides(database: Database) {
    let mut world = with_baseline(database, "").await;
    world.add_worker("cuda", "").await;
    let jobs =
        format!("{}{}", crate::world::samples::BUILD_LOADER, test_job("e2e", "cuda", "run: lit -v suite -Dgpu=cuda"));
    let tests = crate::world::samples::suite(&[("breaks", "RUN: true"), ("goes", "RUN: true"), ("stays", "RUN: true")]);
    let old = world.commit(&[tests, vec![workflow(&jobs), features(&["sg-16"])]].concat()).await;
    world.trunk_passes(&old).await;
    let pull = world.open(&[loader(&["urInit", "urFinish"])]).await;
    world.gate(&pull, "action_required").await;
    world.ask(&pull, "gatekeeper", "/lockstep override it was experimental").await;
    world.trunk_passes(&pull.merge().await.unwrap()).await;
    let changes = [
        test("breaks", "RUN: false"),
        test("comes", "RUN: true"),
        Change::remove("suite/goes.test"),
        features(&["sg-32"]),
    ];
    let new = world.commit(&changes).await;
    world.trunk_ends(&new, "failure").await;
    world.github.hold_webhooks();
    world.repository.tag("v1", &old).await.unwrap();
    world.repository.tag("v2", &new).await.unwrap();

    let it = world.api("/comparison?from=v1&to=v2").await;

    assert_eq!(
        column(&it["tests"], "/name"),
        json!(["Suite :: breaks.test", "Suite :: goes.test", "Suite :: comes.test"])
    );
    assert_eq!(column(&it["tests"], "/after"), json!(["FAIL", null, "PASS"]));
    assert_eq!(
        (column(&it["features"], "/feature"), column(&it["features"], "/appeared")),
        (json!(["sg-16", "sg-32"]), json!([false, true]))
    );
    assert_eq!(column(&it["abi"]["changes"], "/change/subject"), json!(["urEnqueueExp"]));
    assert_eq!(column(&it["decisions"], "/subjects"), json!([["abi-break urEnqueueExp"]]));
    let untested =
        world.api(&format!("/comparison?from={}&to=v1", world.client.runs().await.unwrap().last().unwrap().head)).await;
    assert_eq!((&untested["tests"], column(&untested["only_to"], "/pool")), (&json!([]), json!(["cuda"])));
    assert_has(&world.api("/comparison?from=v2&to=v1").await.to_string(), &["name the older one first"]);
    world.finish().await;
}

on_both_databases!(
    the_grids_follow_first_parents_and_green_excuses_nothing,
    a_features_history_says_when_and_where_even_if_runs_end_out_of_order,
    a_tests_history_has_its_flake_rate_and_the_lists_rank_the_flaky_and_the_slow,
    two_tags_are_compared_by_tests_features_abi_and_overrides,
);

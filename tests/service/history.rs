//! What many runs show together: flakes, broken tests, the commit that broke a branch, and tests that never run.

use lockstep_fake_github::Change;
use lockstep_protocol::NeverRan;
use lockstep_results::{Code, TestResult};

use crate::world::samples::{WORKFLOW, note, suite, test, test_job, tested, workflow};
use crate::world::{Database, World, assert_has, classes, http, job, soon};

/// A test that fails once for each line that is put into the machines' `faults`.
pub fn flaky(world: &World) -> String {
    world.set_machine("faults", "");
    format!("RUN: sh -c 'test ! -s $0 || {{ sed -i 1d $0; echo a race; exit 1; }}' {}/faults", world.shared.display())
}

async fn a_test_that_fails_and_then_passes_on_one_commit_is_flaky_from_then_on(database: Database) {
    let mut world = World::start(database).await;
    world.add_worker("cuda", "").await;
    world.trunk_passes(&world.commit(&tested(&[("t", &flaky(&world))])).await).await;
    world.set_machine("faults", "once\n");
    let pull = world.open_by_member("member", &note("one")).await;
    world.gate(&pull, "failure").await;
    let first = world.run(&pull.head()).await;

    pull.close().await.unwrap();
    pull.reopen().await.unwrap();
    world.gate_turns(&pull, "success").await;
    world.set_machine("faults", "again\n");
    let later = world.open(&note("two")).await;

    assert_has(&world.gate(&later, "failure").await.summary, &["test-failure, known-flaky", "/runs/3)"]);
    let attempt = &job(&first, "e2e").attempts[0];
    assert_has(&String::from_utf8_lossy(&world.client.log(attempt.id, 0).await.unwrap()), &["a race"]);
    assert_eq!(world.environment(job(&first, "e2e").tests[0].id).await.worker, "cuda-1");
    world.finish().await;
}

#[tokio::test]
async fn a_pass_on_lits_own_retry_is_green_and_counts_as_a_flake() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("cuda", "").await;
    let trunk = tested(&[("t", &format!("ALLOW_RETRIES: 1\n{}", flaky(&world)))]);
    world.set_machine("faults", "once\n");
    let trunk = world.commit(&trunk).await;
    world.trunk_passes(&trunk).await;
    assert_eq!(job(&world.run(&trunk).await, "e2e").tests[0].counts, [(Code::FlakyPass, 1)].into());

    world.set_machine("faults", "once\ntwice\n");
    let pull = world.open(&note("a change")).await;

    assert_has(&world.gate(&pull, "failure").await.summary, &["test-failure, known-flaky"]);
    world.finish().await;
}

#[tokio::test]
async fn retries_repeat_only_what_failed_and_keep_every_attempt() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("cuda", "").await;
    let counted = format!("RUN: echo ran >> {}/tally", world.shared.display());
    let tests = suite(&[("flaky", &flaky(&world)), ("sound", &counted)]);
    world.set_machine("faults", "once\ntwice\n");
    let trunk = [tests, vec![workflow(&test_job("e2e", "cuda", "run: lit -v suite, retries: 2"))]].concat();

    let trunk = world.commit(&trunk).await;

    world.trunk_passes(&trunk).await;
    assert_eq!(std::fs::read_to_string(world.shared.join("tally")).unwrap(), "ran\n");
    let run = world.run(&trunk).await;
    let step = &job(&run, "e2e").tests[0];
    assert_eq!(step.counts, [(Code::Pass, 1), (Code::FlakyPass, 1)].into());
    let url = format!("{}/api/v1/test-steps/{}/results?retried=true", world.url, step.id);
    let earlier: Vec<TestResult> = http().get(url).send().await.unwrap().json().await.unwrap();
    assert_eq!(Vec::from_iter(earlier.iter().map(|test| test.output.contains("a race"))), [true, true]);

    let pull = world.open(&[test("sound", "RUN: false")]).await;
    world.gate(&pull, "failure").await;
    assert_eq!(classes(&world.run(&pull.head()).await), ["new Suite :: sound.test"]);
    world.finish().await;
}

#[tokio::test]
async fn a_retry_that_passes_hides_no_tests_that_the_first_try_never_came_to() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("cuda", "").await;
    let scripts = [
        Change::file("stops.sh", "set -e; lit suite/flaky.test; lit suite/fails.test"),
        Change::file("goes-on.sh", "lit suite/flaky.test; lit suite/sound.test"),
    ];
    let tests = suite(&[("flaky", &flaky(&world)), ("fails", "RUN: false"), ("sound", "RUN: true")]);
    let trunk = [tests, scripts.into()].concat();

    for (script, conclusion) in [("stops", "failure"), ("goes-on", "success")] {
        world.set_machine("faults", "once\n");
        let job = workflow(&test_job("e2e", "cuda", &format!("run: sh {script}.sh, retries: 1")));
        let check = world.trunk_ends(&world.commit(&[trunk.clone(), vec![job]].concat()).await, conclusion).await;
        assert_eq!(check.summary.contains("had stopped short of"), script == "stops");
    }
    world.finish().await;
}

#[tokio::test]
async fn a_test_that_fails_on_twenty_commits_in_a_row_is_broken_and_not_flaky() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("cuda", "").await;
    world.trunk_passes(&world.commit(&tested(&[("t", "RUN: true")])).await).await;
    let first_bad = world.commit(&[test("t", "RUN: false")]).await;
    let mut last = world.trunk_ends(&first_bad, "failure").await;
    for number in 1..20 {
        last = world.trunk_ends(&world.commit(&note(&number.to_string())).await, "failure").await;
    }

    world.person("author").await.post("/decisions", &serde_json::json!({ "run": 21, "action": "retry" })).await;

    let pull = world.open(&note("a change")).await;

    assert_has(&world.gate(&pull, "success").await.summary, &["It is broken, not flaky: 20 pushes have failed so"]);
    let typo = world
        .ask(&pull, "gatekeeper", &format!("/lockstep waive test u.test until {} typo", jiff::Timestamp::now()))
        .await;
    assert_has(&typo, &["No test of that name"]);
    assert_has(&last.summary, &[&format!("the first bad commit is {}", &first_bad[..7])]);
    world.finish().await;
}

async fn the_pull_request_that_turns_a_branch_red_is_told_once(database: Database) {
    let mut world = World::start(database).await;
    world.add_worker("cuda", "").await;
    let trunk = tested(&[("t", "RUN: test ! -e %S/../a || test ! -e %S/../b")]);
    world.trunk_passes(&world.commit(&trunk).await).await;
    let file = |name| [Change::file(name, "")];
    let (innocent, guilty) = (world.open(&file("a")).await, world.open(&file("b")).await);
    for pull in [&innocent, &guilty] {
        world.gate(pull, "success").await;
    }
    world.trunk_passes(&innocent.merge().await.unwrap()).await;

    let merge = guilty.merge().await.unwrap();

    let told = soon(guilty.wait_for_reply(0)).await.body;
    assert_has(&told, &["has turned red", "is the first bad commit", "Suite :: t.test", &merge[..7]]);
    assert_has(&world.trunk_ends(&world.commit(&note("later")).await, "failure").await.summary, &["from PR 2"]);
    assert_eq!((innocent.comments().len(), guilty.comments().len()), (0, 1));
    world.finish().await;
}

#[tokio::test]
async fn commits_that_were_not_tested_make_the_blame_a_range() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("cuda", "").await;
    let only_notes = Change::file(
        WORKFLOW,
        format!("on: {{ push: {{ paths: [NOTES] }} }}\njobs:{}", test_job("e2e", "cuda", "run: lit -v suite")),
    );
    let good = world.commit(&[suite(&[("t", "RUN: true")]), vec![only_notes], note("one").into()].concat()).await;
    world.trunk_passes(&good).await;
    world.commit(&[test("t", "RUN: false")]).await;

    let bad = world.commit(&note("two")).await;

    let range = format!("one of the 2 in {}..{}", &good[..7], &bad[..7]);
    assert_has(&world.trunk_ends(&bad, "failure").await.summary, &[&range]);
    world.finish().await;
}

async fn a_test_that_no_pool_runs_is_on_the_never_ran_list(database: Database) {
    let mut world = World::start(database).await;
    world.add_worker("cuda", "").await;
    world.add_worker("pvc", "").await;
    let tests = [("all", "RUN: true"), ("one", "REQUIRES: pvc\nRUN: true"), ("typo", "REQUIRES: cdua\nRUN: true")];
    let jobs = ["cuda", "pvc"].map(|pool| test_job(pool, pool, &format!("run: lit -v suite -Dgpu={pool}"))).concat();
    let config = "config.available_features.add(lit_config.params['gpu'])";
    let extra = vec![workflow(&jobs), Change::file("suite/lit.local.cfg", config)];
    world.trunk_passes(&world.commit(&[suite(&tests), extra].concat()).await).await;
    world.trunk_passes(&world.commit(&note("again")).await).await;

    let get = async |path: &str| http().get(format!("{}{path}", world.url)).send().await.unwrap();
    let list: NeverRan = get("/api/v1/never-ran").await.json().await.unwrap();

    assert_eq!((list.runs.len(), Vec::from_iter(list.tests.keys().cloned())), (2, vec!["Suite :: typo.test".into()]));
    assert_has(&get("/never-ran").await.text().await.unwrap(), &["Suite :: typo.test", "cdua"]);
    assert_eq!(get("/api/v1/never-ran?runs=0").await.status(), 400);
    world.finish().await;
}

on_both_databases!(
    a_test_that_fails_and_then_passes_on_one_commit_is_flaky_from_then_on,
    the_pull_request_that_turns_a_branch_red_is_told_once,
    a_test_that_no_pool_runs_is_on_the_never_ran_list
);

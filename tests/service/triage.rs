//! Is this failure the pull request's fault?

use lockstep_fake_github::Change;

use crate::world::samples::{note, pull_workflow, suite, test, test_job, tested, workflow};
use crate::world::{Database, World, assert_has, blocking, classes, jobs};

const HANGS: &str = "RUN: sh -c 'echo the kernel $0 in process $$; exit 1' hung";

/// A test that fails while the machines' `fault` names its worker's pool or says `all`.
fn sensitive(world: &World) -> String {
    world.set_machine("fault", "");
    format!("RUN: sh -c '! grep -x -e all -e \"$0\" {}/fault' %{{where}}", world.shared.display())
}

/// As [`tested`], with `%{where}` for the worker's variable `WHERE`.
fn tested_by_place(tests: &[(&str, &str)]) -> Vec<Change> {
    let config = "import os\nconfig.substitutions.append(('%{where}', os.environ.get('WHERE', 'here')))\n";
    [tested(tests), vec![Change::file("suite/lit.local.cfg", config)]].concat()
}

async fn a_failure_that_the_base_shares_is_a_note_and_a_new_one_blocks(database: Database) {
    let mut world = World::start(database).await;
    world.add_worker("cuda", "").await;
    let trunk = world.commit(&tested(&[("old", HANGS), ("other", "RUN: true")])).await;
    world.trunk_ends(&trunk, "failure").await;

    let harmless = world.open(&note("harmless")).await;
    let harmful = world.open(&[test("other", "RUN: echo a wrong sum && false")]).await;
    let different = world.open(&[test("old", &HANGS.replace("hung", "crashed"))]).await;

    let gate = world.gate(&harmless, "success").await;
    assert_has(
        &gate.summary,
        &["For information", "**test-failure, failing-on-base** `Suite :: old.test`", "/runs/1)"],
    );
    let gate = world.gate(&harmful, "failure").await;
    let run = world.run(&harmful.head()).await;
    assert_eq!(blocking(&run), ["test-failure Suite :: other.test"]);
    assert_eq!(classes(&run), ["failing-on-base Suite :: old.test", "new Suite :: other.test"]);
    assert!(gate.summary.starts_with("**Failed: 1 failing test**"));
    assert_has(&gate.summary, &["It was PASS at", "a wrong sum", "--filter="]);
    let check = world.check(&harmful.head(), "CI / e2e (pull_request)").await;
    let marks: Vec<_> = check.annotations.iter().map(|mark| (&*mark.path, &*mark.annotation_level)).collect();
    assert_eq!(marks, [("suite/other.test", "failure"), ("suite/old.test", "notice")]);
    assert_has(&world.gate(&different, "failure").await.summary, &["too, but in another way"]);
    assert_eq!(world.client.runs().await.unwrap().len(), 4, "the base is not run again for the comparison");
    world.finish().await;
}

#[tokio::test]
async fn the_command_under_a_failure_runs_that_test_alone() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("cuda", "").await;
    let name = "it's (a+b)";
    let pull = world.try_out(&tested(&[(name, "RUN: false"), ("it's (a+b) too", "RUN: true")])).await;
    world.gate(&pull, "success").await;
    let run = world.run(&pull.head()).await;
    let checkout = world.path("checkout");
    let git = ["clone", "-q", &world.repository.clone_url(), checkout.to_str().unwrap()];
    assert!(tokio::process::Command::new("git").args(git).status().await.unwrap().success());

    let command = &run.findings[0].finding.triage.as_ref().unwrap().reproduce;
    let path = format!("{}/bin:/usr/bin:/bin", crate::world::from_scripts("TEST_LIT_HOME"));
    let ran = std::process::Command::new("sh").args(["-c", command]).env("PATH", path).current_dir(checkout).output();

    assert_has(&String::from_utf8(ran.unwrap().stdout).unwrap(), &["FAIL: Suite :: it's (a+b).test (1 of 1)"]);
    world.finish().await;
}

#[tokio::test]
async fn a_failure_that_the_base_shares_hides_nothing_that_comes_after_it() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("cuda", "slots = 2").await;
    let scripts = [
        ("stops", "lit suite/old.test; lit suite/other.test"),
        ("loops", "for name in old other; do (lit suite/$name.test); done"),
        ("packs", "lit suite || true; test ! -e NOTES"),
        ("whole", "trap 'echo tidied' EXIT; run() { lit suite | cat; }; run # all of it"),
    ];
    let all = scripts.map(|(name, script)| test_job(name, "cuda", &format!("run: {script:?}")).replace("e2e", name));
    let trunk = [suite(&[("old", HANGS), ("other", "RUN: true")]), vec![workflow(&all.concat())]].concat();
    world.trunk_ends(&world.commit(&trunk).await, "failure").await;

    let pull = world.open(&note("breaks the packing")).await;

    let gate = world.gate(&pull, "failure").await;
    let incomplete = ["loops", "packs", "stops"].map(|name| format!("incomplete-tests {name}"));
    assert_eq!(blocking(&world.run(&pull.head()).await), incomplete);
    assert_has(&gate.summary, &["stopped before \\`lit suite/other.test", "in packs ended with exit status 1"]);
    assert_has(&world.log(&pull.head(), "whole").await, &["\ntidied\n"]);
    world.finish().await;
}

#[tokio::test]
async fn a_policy_can_make_the_bases_failures_block_too() {
    let policy =
        "policy = [{ repository = 'example/*', gatekeepers = 'example/gatekeepers', excuse_base_failures = false }]";
    let mut world = World::with(Database::Sqlite, policy).await;
    world.add_worker("cuda", "").await;
    let pull = world.try_out(&tested(&[("old", HANGS)])).await;

    assert_has(&world.gate(&pull, "failure").await.summary, &["failing-on-base"]);

    world.ask(&pull, "gatekeeper", "/lockstep override trunk has it too").await;
    world.gate_turns(&pull, "success").await;
    world.finish().await;
}

async fn the_same_failure_on_an_unrelated_pull_request_is_linked_unless_an_outsider_had_it(database: Database) {
    let mut world = World::start(database).await;
    world.add_worker("cuda", "").await;
    world.trunk_passes(&world.commit(&tested_by_place(&[("t", &sensitive(&world))])).await).await;
    world.set_machine("fault", "all");
    let outsiders = world.open_by_outsider(&note("by an outsider")).await;
    world.approve(&outsiders).await;
    world.gate(&outsiders, "failure").await;

    let first = world.open_by_member("first", &note("one")).await;
    world.gate(&first, "failure").await;
    let second = world.open_by_member("second", &note("two")).await;
    let gate = world.gate(&second, "failure").await;

    let earlier = world.run(&first.head()).await;
    assert_eq!(classes(&earlier), ["new Suite :: t.test"]);
    assert_eq!(classes(&world.run(&second.head()).await), ["also-elsewhere Suite :: t.test"]);
    assert_has(&gate.summary, &["last for number 2", &format!("{}/runs/4)", world.url)]);
    assert!(!gate.summary.contains("/runs/3)"));
    world.finish().await;
}

#[tokio::test]
async fn a_failure_that_only_one_worker_has_is_tied_to_that_worker() {
    let mut world = World::start(Database::Sqlite).await;
    let sound = world.worker("cuda", "env.WHERE = 'sound'").await;
    world.trunk_passes(&world.commit(&tested_by_place(&[("t", &sensitive(&world))])).await).await;
    sound.stop().await;
    world.set_machine("fault", "worn");
    world.add_worker("cuda", "env.WHERE = 'worn'").await;

    let mut summaries = Vec::new();
    for text in ["one", "two", "three"] {
        summaries.push(world.gate(&world.open_by_member("member", &note(text)).await, "failure").await.summary);
    }

    assert_has(&summaries[0], &["test-failure, new"]);
    assert_has(&summaries[2], &["test-failure, machine", "only on the worker cuda-2", "/runs/3)", "/runs/3)"]);
    world.finish().await;
}

#[tokio::test]
async fn a_new_driver_stands_beside_what_it_changed_unless_the_pull_request_brought_it() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("cuda", "").await;
    let shared = world.shared.display().to_string();
    let listing = |driver: &str| format!("[cuda:gpu] NVIDIA CUDA BACKEND, NVIDIA A10 8.6 [CUDA {driver}]\n");
    world.set_machine("devices", &listing("12.6"));
    let job = format!(
        "
  e2e:
    runs-on: cuda
    steps:
      - uses: actions/checkout@v4
      - run: cp -n {shared}/devices .; cat devices
      - {{ uses: lockstep/test@v1, with: {{ suite: e2e, run: lit -v suite }} }}"
    );
    let tests = suite(&[("stale", "XFAIL: *\nRUN: not grep 12.6 %S/../devices"), ("sum", "RUN: true")]);
    world.trunk_passes(&world.commit(&[tests, vec![workflow(&job)]].concat()).await).await;

    let own = world.open_by_member("member", &[Change::file("devices", listing("13.0"))]).await;
    world.gate(&own, "failure").await;
    world.set_machine("devices", &listing("12.8"));
    let nightly = world.trunk_ends(&world.commit(&note("nothing of weight")).await, "failure").await;

    assert_eq!(classes(&world.run(&own.head()).await), ["new Suite :: stale.test"]);
    assert_has(&nightly.summary, &["test-failure, machine", "XPASS in e2e", "CUDA 12.6", "CUDA 12.8"]);
    assert_has(
        &world.check(&own.head(), "CI / e2e (pull_request)").await.summary,
        &["on `cuda:gpu NVIDIA A10 CUDA 13.0`"],
    );
    world.finish().await;
}

#[tokio::test]
async fn a_full_disk_is_called_infrastructure_and_still_blocks() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("cuda", "").await;
    world.trunk_passes(&world.commit(&tested(&[("t", "RUN: true")])).await).await;

    let pull = world.open(&[test("t", "RUN: cp %s /dev/full")]).await;

    assert_has(&world.gate(&pull, "failure").await.summary, &["test-failure, infrastructure", "worker cuda-1"]);
    world.finish().await;
}

#[tokio::test]
async fn what_fails_in_one_configuration_excuses_nothing_in_another() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("cuda", "env.WHERE = 'cuda'").await;
    world.add_worker("pvc", "env.WHERE = 'pvc'").await;
    let both = [test_job("a", "cuda", "run: lit -v suite"), test_job("b", "pvc", "run: lit -v suite")].concat();
    let trunk = [tested_by_place(&[("t", &sensitive(&world))]), vec![workflow(&both)]].concat();
    world.set_machine("fault", "cuda");
    world.trunk_ends(&world.commit(&trunk).await, "failure").await;
    world.set_machine("fault", "pvc");

    let pull = world.open(&note("a change")).await;

    world.gate(&pull, "failure").await;
    let run = world.run(&pull.head()).await;
    assert_eq!(
        (jobs(&run), classes(&run)),
        (vec!["a: success".into(), "b: failure".into()], vec!["new Suite :: t.test".into()])
    );
    world.finish().await;
}

#[tokio::test]
async fn without_history_green_stays_green_and_red_stays_red() {
    let mut world = World::start(Database::Sqlite).await;
    let worker = world.worker("cuda", "").await;
    world.trunk_ends(&world.commit(&tested(&[("old", HANGS)])).await, "failure").await;
    worker.stop().await;
    let (red, green) = (world.open(&note("harmless")).await, world.open(&[test("old", "RUN: true")]).await);
    world.catch_up(&green).await;
    let database = format!("sqlite://{}", world.path("server/lockstep.db").display());
    let mut database = <sqlx::SqliteConnection as sqlx::Connection>::connect(&database).await.unwrap();
    sqlx::query("UPDATE test_steps SET verdicts = x'00'").execute(&mut database).await.unwrap();

    world.add_worker("cuda", "").await;

    world.gate(&green, "success").await;
    world.gate(&red, "failure").await;
    assert_eq!(classes(&world.run(&red.head()).await), ["unclassified Suite :: old.test"]);
    world.finish().await;
}

async fn ten_thousand_failures_fit_the_checks_and_one_comment_overrides_them(database: Database) {
    let mut world = World::start(database).await;
    world.add_worker("cuda", "").await;
    let script = "import json\nfails = lambda n: dict(name=f'Suite :: t{n}.cpp', code='FAIL', elapsed=1, output=f'<wrong> ``` {n}\\n' * 30)\n\
                  json.dump(dict(tests=[fails(n) for n in range(10_000)]), open('r.json', 'w'))\n";
    let job = test_job("e2e", "cuda", "run: python3 report.py, results: r.json");
    let pull = world.try_out(&[Change::file("report.py", script), pull_workflow(&job)]).await;

    let gate = world.gate(&pull, "failure").await;

    assert!(gate.summary.starts_with("**Failed: 10000 failing tests**") && gate.summary.len() < 65_536);
    assert_has(&gate.summary, &["more entries do not fit here", "[The whole run]"]);
    assert_eq!(blocking(&world.run(&pull.head()).await).len(), 10_000);
    assert_has(&world.ask(&pull, "gatekeeper", "/lockstep override the device was down").await, &["10000"]);
    world.gate_turns(&pull, "success").await;
    world.finish().await;
}

on_both_databases!(
    a_failure_that_the_base_shares_is_a_note_and_a_new_one_blocks,
    the_same_failure_on_an_unrelated_pull_request_is_linked_unless_an_outsider_had_it,
    ten_thousand_failures_fit_the_checks_and_one_comment_overrides_them
);

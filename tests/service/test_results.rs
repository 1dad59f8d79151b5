//! A test step is green only if its results say so, whatever its command's exit status.

use lockstep_fake_github::Change;
use lockstep_protocol::RunDetail;
use lockstep_results::Code;

use crate::world::samples::{pull_workflow, suite};
use crate::world::{Database, World, assert_has, blocking, job, jobs};

/// Runs a test step with each of these inputs, in jobs named `case0` and so on.
async fn run_cases(world: &mut World, cases: &[&str], conclusion: &str) -> RunDetail {
    world.add_worker("build", "slots = 2").await;
    let job = |(number, with)| {
        let test = format!("{{ uses: lockstep/test@v1, with: {{ suite: s{number}, {with} }} }}");
        format!("\n  case{number}: {{ runs-on: build, steps: [uses: actions/checkout@v4, {test}] }}")
    };
    let tests = [
        ("passes", "RUN: true"),
        ("fails", "RUN: echo the kernel hung && false"),
        ("expected", "XFAIL: *\nRUN: false"),
        ("unexpected", "XFAIL: *\nRUN: true"),
        ("unsupported", "REQUIRES: a-gpu\nRUN: true"),
    ];
    let workflow = pull_workflow(&cases.iter().enumerate().map(job).collect::<String>());
    let cut = Change::file("cut.json", r#"{"tests": [{"na"#);
    let stale = Change::file("stale.json", r#"{"tests": [{"name": "Suite :: old.test", "code": "PASS"}]}"#);
    let pull = world.try_out(&[suite(&tests), vec![workflow, cut, stale]].concat()).await;
    world.gate(&pull, conclusion).await;
    world.run(&pull.head()).await
}

#[tokio::test]
async fn a_failure_in_any_lit_call_blocks_though_the_script_hides_it() {
    let mut world = World::start(Database::Sqlite).await;

    let run = run_cases(&mut world, &["run: 'lit suite || true; lit suite/passes.test'"], "failure").await;

    assert_eq!(blocking(&run), ["test-failure Suite :: fails.test", "test-failure Suite :: unexpected.test"]);
    assert!(run.findings.iter().any(|detail| detail.finding.evidence.contains("the kernel hung")));
    let counts = [(Code::Pass, 2), (Code::Xfail, 1), (Code::Unsupported, 1), (Code::Fail, 1), (Code::Xpass, 1)];
    assert_eq!(job(&run, "case0").tests[0].counts, counts.into());
    world.finish().await;
}

#[tokio::test]
async fn results_that_are_missing_empty_or_cut_short_are_never_green() {
    let mut world = World::start(Database::Sqlite).await;
    let cases = [
        "run: echo lit was never called",
        "run: LIT_OPTS=-q lit suite/passes.test",
        "run: lit suite/unsupported.test",
        "run: cp cut.json r.json, results: r.json",
        "run: 'true', results: absent/*.json",
        "run: lit suite/passes.test -o a.json, results: \"a.json\\nb.json\"",
        "run: lit suite/passes.test; lit absent || true",
        "run: lit suite/passes.test; echo import absent >> suite/lit.cfg.py; lit suite || true",
        "run: 'true', results: stale.json",
    ];

    let run = run_cases(&mut world, &cases, "failure").await;

    assert_eq!(
        blocking(&run),
        (0..cases.len()).map(|number| format!("incomplete-tests s{number}")).collect::<Vec<_>>()
    );
    assert_has(job(&run, "case3").message.as_ref().unwrap(), &["r.json", "truncated"]);
    assert_has(
        job(&run, "case7").message.as_ref().unwrap(),
        &["gave up before it ran any test", "unable to parse config file"],
    );
    world.finish().await;
}

#[tokio::test]
async fn a_command_that_fails_after_its_tests_have_passed_still_fails() {
    let mut world = World::start(Database::Sqlite).await;

    let run = run_cases(&mut world, &["run: lit suite/passes.test; exit 7"], "failure").await;

    assert_has(job(&run, "case0").message.as_ref().unwrap(), &["exit status 7"]);
    world.finish().await;
}

#[tokio::test]
async fn reports_and_feature_notes_can_come_from_files() {
    let mut world = World::start(Database::Sqlite).await;
    let script = r"mkdir out; lit suite/passes.test -o out/r.json; printf 'lit: a.py:1: note: Global features: linux zstd\r\n' > notes";

    let run = run_cases(&mut world, &[&format!("results: out/*.json, log: notes, run: {script:?}")], "success").await;

    assert_eq!(jobs(&run), ["case0: success"]);
    assert_eq!(Vec::from_iter(&job(&run, "case0").features.global), ["linux", "zstd"]);
    world.finish().await;
}

//! One environment in every stage, and what happens when a script defeats it.

use lockstep_fake_github::Change;
use lockstep_protocol::{FindingKind, Stage};
use lockstep_results::Code;

use crate::world::samples::{WORKFLOW, demo, demo_path, pull_workflow, suite};
use crate::world::{Database, World, assert_has, blocking, job, jobs};

const BIN: &str = "/opt/toolchains/default/bin";
const LIB: &str = "/opt/toolchains/default/lib";

/// Three pools, each with trunk's loader on its library path. Returns that directory.
async fn add_workers_with_stale_loader(world: &mut World) -> String {
    let stale = world.shared.join("stale").display().to_string();
    let built = std::process::Command::new("sh").arg(demo_path("repository/loader/build.sh")).arg(&stale).status();
    assert!(built.unwrap().success());
    for pool in ["build", "cuda", "pvc"] {
        world.add_worker(pool, &format!("env.LD_LIBRARY_PATH = {stale:?}")).await;
    }
    stale
}

#[tokio::test]
async fn a_pull_request_that_needs_a_new_loader_function_is_green_despite_a_stale_loader() {
    let mut world = World::start(Database::Sqlite).await;
    let stale = add_workers_with_stale_loader(&mut world).await;
    world.trunk_passes(&world.commit(&demo("repository")).await).await;

    let pull = world.open(&demo("pulls/add-loader-function")).await;

    assert_eq!(world.gate(&pull, "success").await.title, "Passed: 3 jobs");
    let run = world.run(&pull.head()).await;
    assert_eq!(jobs(&run), ["build: success", "e2e (cuda): success", "e2e (pvc): success"]);
    assert!(run.findings.is_empty());
    let (built, ran) = (&job(&run, "build").tests[0], &job(&run, "e2e (cuda)").tests[0]);
    assert_eq!((built.stage, ran.stage, &*ran.pool), (Stage::BuildOnly, Stage::RunOnly, "cuda"));
    assert_eq!(built.environment, ran.environment);
    assert_eq!(ran.environment.ld_library_path, format!("{LIB}:{stale}"));
    for step in [built, ran] {
        assert!(step.features.as_ref().unwrap().global.contains("cuda_dev_kit"));
    }
    assert!(ran.features.as_ref().unwrap().devices["cuda:gpu"].contains("sg-32"));
    let results = world.results(ran.id).await;
    let code = |name: &str| results.iter().find(|test| test.name == name).unwrap().code;
    assert_eq!(code("Runtime :: cuda_interop.c"), Code::Pass);
    assert_eq!(code("Runtime :: level_zero_interop.c"), Code::Unsupported);
    let check = world.check(&pull.head(), "CI / e2e (cuda) (pull_request)").await;
    assert_eq!(check.conclusion.as_deref(), Some("success"));
    assert_has(&check.summary, &["4 PASS", "1 UNSUPPORTED"]);
    world.finish().await;
}

async fn a_script_that_puts_the_stale_loader_first_loses_features_and_is_not_blamed_on_the_abi(database: Database) {
    let mut world = World::start(database).await;
    let stale = add_workers_with_stale_loader(&mut world).await;
    let workflow = std::fs::read_to_string(demo_path("repository").join(WORKFLOW)).unwrap();
    let build = "lit -v e2e --param test-mode=build-only";
    let workflow = workflow.replace(build, &format!("LD_LIBRARY_PATH={stale} {build}"));
    world
        .trunk_passes(&world.commit(&[demo("repository"), vec![Change::file(WORKFLOW, workflow)]].concat()).await)
        .await;

    let pull = world.open(&demo("pulls/add-loader-function")).await;

    let gate = world.gate(&pull, "failure").await;
    assert_has(
        &gate.summary,
        &[
            "**feature-lost** `cuda_dev_kit`",
            "a fault of the environment",
            &format!("  {stale}/libur_loader.so.0."),
            "It silenced 1: Runtime :: cuda\\_interop.c. For want of their binaries, 1 then failed",
        ],
    );
    assert!(!gate.summary.contains("abi-break"));
    let run = world.run(&pull.head()).await;
    assert_eq!(jobs(&run)[0], "build: success");
    let of_kind = |kind| run.findings.iter().map(|detail| &detail.finding).filter(move |finding| finding.kind == kind);
    let lost: Vec<_> = of_kind(FindingKind::FeatureLost).map(|finding| (&*finding.subject, finding.blocking)).collect();
    assert_eq!(
        lost,
        [("cuda_dev_kit", true), ("level_zero_dev_kit", true), ("preview-breaking-changes-supported", true)]
    );
    assert_eq!(of_kind(FindingKind::TestFailure).filter(|failure| failure.caused_by.is_some()).count(), 4);
    world.finish().await;
}

#[tokio::test]
async fn a_probe_a_compile_and_a_test_see_the_toolchain_first_in_both_stages() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("build", "env.LD_LIBRARY_PATH = ':/from/build/host:'").await;
    world.add_worker("cuda", "").await;
    let show = |who: &str| format!("echo \"{who} sees $PATH and $LD_LIBRARY_PATH.\"");
    let config = format!(
        "import lit.formats, subprocess\nconfig.name = 'Suite'\nconfig.suffixes = ['.test']\n\
         config.test_format = lit.formats.ShTest()\nsubprocess.run('{}', shell=True)\n",
        show("probe")
    );
    let trunk = [
        suite(&[("show", "RUN: compiler\nRUN: sh %S/program")]),
        vec![
            Change::file("suite/lit.cfg.py", config),
            Change::file("suite/program", show("test")),
            Change::executable("install/bin/compiler", format!("#!/bin/sh\n{}\n", show("compile"))),
            Change::file("install/lib/libruntime.so", ""),
            pull_workflow(
                "
  build:
    runs-on: build
    env: { LD_LIBRARY_PATH: /from/job }
    steps:
      - uses: actions/checkout@v4
      - uses: lockstep/publish-toolchain@v1
        with: { path: install }
      - run: |
          echo /from/path/file >> $GITHUB_PATH
          echo LD_LIBRARY_PATH=/from/env/file >> $GITHUB_ENV
      - uses: lockstep/test@v1
        env: { LD_LIBRARY_PATH: /from/step }
        with: { suite: e2e, stage: build-only, run: lit -a suite }
  run:
    needs: build
    runs-on: cuda
    steps:
      - uses: actions/checkout@v4
      - uses: lockstep/install-toolchain@v1
      - uses: lockstep/test@v1
        with: { suite: e2e, stage: run-only, run: lit -a suite }",
            ),
        ],
    ];

    let pull = world.try_out(&trunk.concat()).await;

    world.gate(&pull, "success").await;
    let run = world.run(&pull.head()).await;
    let in_build = format!("{LIB}:/from/step:/from/env/file:/from/job:/from/build/host");
    for (name, path, library_path) in
        [("build", format!("{BIN}:/from/path/file:"), &*in_build), ("run", format!("{BIN}:"), LIB)]
    {
        let stored = &job(&run, name).tests[0].environment;
        assert!(stored.path.starts_with(&path) && stored.path.ends_with(":/usr/bin:/bin"), "{stored:?}");
        assert_eq!(stored.ld_library_path, library_path);
        let log = world.log(&pull.head(), name).await;
        for who in ["probe", "compile", "test"] {
            assert_has(&log, &[&format!("{who} sees {} and {library_path}.", stored.path)]);
        }
    }
    let steps = &job(&run, "build").attempts[0].steps;
    let leads = |index: usize| steps[index].environment.as_ref().unwrap().path.starts_with(BIN);
    assert_eq!([0, 1, 2, 3].map(leads), [false, false, true, true]);
    world.finish().await;
}

#[tokio::test]
async fn only_a_link_probe_that_the_build_stage_lacked_is_a_lost_feature() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("build", "").await;
    let stage = |suite: &str, stage: &str, features: &str| {
        format!(
            "
      - uses: lockstep/test@v1
        with:
          suite: {suite}
          stage: {stage}
          run: |
            echo 'lit.py: suite/lit.cfg.py:1: note: Global features: {features}'
            lit suite"
        )
    };
    let build =
        stage("e2e", "build-only", "build-mode hip_dev_kit preview-mode") + &stage("other", "build-only", "zstd");
    let run = stage("e2e", "run-only", "run-mode any-device-is-gpu zstd preview-breaking-changes-supported");
    let start = "runs-on: build\n    steps:\n      - uses: actions/checkout@v4";
    let workflow =
        pull_workflow(&format!("\n  build:\n    {start}{build}\n  run:\n    needs: build\n    {start}{run}"));

    let pull = world.try_out(&[suite(&[("passes", "RUN: true")]), vec![workflow]].concat()).await;

    // Every job passed, which is what makes this the dangerous case.
    assert_eq!(world.gate(&pull, "failure").await.title, "Failed: 1 lost feature");
    assert_eq!(blocking(&world.run(&pull.head()).await), ["feature-lost zstd"]);
    world.finish().await;
}

#[tokio::test]
async fn a_run_stage_whose_suite_was_not_built_under_that_name_is_not_passed_uncompared() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("build", "").await;
    let test = |suite, stage| {
        format!("{{ uses: lockstep/test@v1, with: {{ suite: {suite}, stage: {stage}, run: lit suite }} }}")
    };
    let steps =
        format!("[uses: actions/checkout@v4, {}, {}]", test("e2e-build", "build-only"), test("e2e", "run-only"));
    let workflow = pull_workflow(&format!(" {{ a: {{ runs-on: build, steps: {steps} }} }}"));

    let pull = world.try_out(&[suite(&[("passes", "RUN: true")]), vec![workflow]].concat()).await;

    assert_has(&world.gate(&pull, "failure").await.summary, &["has no build stage of the same", "built: e2e-build"]);
    world.finish().await;
}

on_both_databases!(a_script_that_puts_the_stale_loader_first_loses_features_and_is_not_blamed_on_the_abi);

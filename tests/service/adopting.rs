//! The guide in docs/adopting.md, followed with the incident in a workflow that GitHub runs.

use lockstep_fake_github::{Change, Occasion, Pull, WorkflowRun};
use lockstep_protocol::FindingKind;

use crate::world::runner::{Runner, zip};
use crate::world::samples::{WORKFLOW, demo, demo_path, files_under};
use crate::world::{Database, Process, World, assert_has, blocking, job, jobs, lockstep, shell};

const GUIDE: &str = include_str!("../../docs/adopting.md");
const FILE: &str = "sycl-linux-precommit.yml";
const LOST: [&str; 3] = ["cuda_dev_kit", "level_zero_dev_kit", "preview-breaking-changes-supported"];
const BUILD: &str = "lit -v e2e --param test-mode=build-only --param print_features=True";
const RUN: &str = "lit -v e2e --param test-mode=run-only --param gpu=cuda --param print_features=True";
const OWN_PATHS: &str = "PATH=$PWD/install/bin:$PATH LD_LIBRARY_PATH=$PWD/install/lib";

fn blocks(language: &str) -> Vec<&'static str> {
    GUIDE.split(&format!("```{language}\n")).skip(1).map(|rest| rest.split("```").next().unwrap()).collect()
}

/// The guide's policy after so many of its additions, with the demo on trunk and its loader stale on the machine.
async fn world_at(database: Database, additions: usize) -> World {
    let policy = format!(
        "[[policy]]\nrepository = 'example/*'\ngatekeepers = 'example/gatekeepers'\n{}",
        blocks("toml")[..additions].concat()
    );
    let world = World::with(database, &policy).await;
    shell("sh $1 $2", &[demo_path("repository/loader/build.sh").to_str().unwrap(), &stale(&world)]).await;
    let theirs = Change::file(
        format!(".github/workflows/{FILE}"),
        "on: pull_request\njobs: { a: { runs-on: any, steps: [run: 'true'] } }",
    );
    world.commit(&[demo("repository"), vec![Change::remove(WORKFLOW), theirs]].concat()).await;
    world
}

fn stale(world: &World) -> String {
    world.shared.join("stale").display().to_string()
}

async fn runner(world: &World, run: &WorkflowRun, name: &str) -> Runner {
    let mut runner = world.runner(run, name).await;
    runner.variables.insert("LD_LIBRARY_PATH".to_owned(), stale(world));
    runner
}

/// The workflow as it was: only its run stage sets LD_LIBRARY_PATH. Returns the two logs.
async fn the_incident(world: &World, pull: &Pull) -> [String; 2] {
    let run = world.repository.start_workflow(FILE, Occasion::Pull(pull)).await.unwrap();
    let mut build = runner(world, &run, "build").await;
    assert!(build.step(&format!("./build.sh install; PATH=$PWD/install/bin:$PATH {BUILD}; mkdir -p build-e2e")).await);
    shell("cp -a $1 $2", &[build.path("work").to_str().unwrap(), world.path("built").to_str().unwrap()]).await;
    let built = build.end().await;
    let mut e2e = runner(world, &run, "e2e (cuda)").await;
    assert!(
        !e2e.step(&format!("cp -a {}/{{install,build-e2e}} .; {OWN_PATHS} {RUN}", world.path("built").display())).await
    );
    let ran = e2e.end().await;
    run.end("failure").await;
    [built, ran]
}

#[tokio::test]
async fn the_two_saved_logs_of_the_incident_name_its_three_features_and_nothing_else() {
    let world = world_at(Database::Sqlite, 0).await;
    let [built, ran] = the_incident(&world, &world.open(&demo("pulls/add-loader-function")).await).await;
    std::fs::write(world.path("build.log"), &built).unwrap();
    std::fs::write(world.path("e2e.log"), &ran).unwrap();
    let entries = [("0_build.txt", &built), ("1_e2e (cuda).txt", &ran), ("build/2_Run.txt", &built)];
    std::fs::write(world.path("logs.zip"), zip(entries.map(|(name, log)| (name, log.as_bytes())))).unwrap();

    for files in [["build.log", "e2e.log"], ["e2e.log", "build.log"], ["logs.zip#build", "logs.zip#e2e"]] {
        let mut compare = lockstep(&["results", "--compare", "--csv"]);
        let ended = Process::start("results", compare.args(files).current_dir(world.path(""))).end().await;

        let having = files.iter().find(|file| file.contains("e2e")).unwrap();
        let rows = LOST.map(|feature| format!("feature,{feature},{having}\n")).concat();
        assert_eq!((ended.code, ended.stdout), (Some(1), format!("KIND,NAME,ONLY IN\n{rows}")));
    }
    world.finish().await;
}

#[tokio::test]
async fn with_the_workflow_unchanged_the_gate_names_the_three_features() {
    let world = world_at(Database::Sqlite, 3).await;
    let pull = world.open(&demo("pulls/add-loader-function")).await;

    the_incident(&world, &pull).await;

    assert_has(
        &world.gate(&pull, "failure").await.summary,
        &LOST.map(|it| format!("**feature-lost** `{it}`")).each_ref().map(String::as_str),
    );
    let run = world.run(&pull.head()).await;
    assert_eq!(jobs(&run), ["build: success", "e2e (cuda): failure"]);
    assert_has(&world.log(&pull.head(), "build").await, &["\n##[group]Run a step\n", "Global features"]);
    assert_eq!(world.repository.check_runs(&pull.head()).len(), 1, "GitHub's jobs have checks of their own");
    world.finish().await;
}

/// The workflow with Lockstep's steps. `before_build` goes in front of the build stage's lit. Returns the run job's summary.
async fn with_steps(world: &World, pull: &Pull, before_build: &str) -> String {
    let run = world.repository.start_workflow(FILE, Occasion::Pull(pull)).await.unwrap();
    let mut build = runner(world, &run, "build").await;
    assert!(build.step("./build.sh install; lockstep toolchain publish install").await);
    // As a step's own `env:` would.
    build.variables.insert("LD_LIBRARY_PATH".to_owned(), stale(world));
    assert!(
        build
            .step(&format!(
                "lockstep test --suite e2e --stage build-only -- {before_build} {BUILD}; mkdir -p build-e2e"
            ))
            .await
    );
    shell(
        "rm -rf $2; cp -a $1 $2",
        &[build.path("work/build-e2e").to_str().unwrap(), world.path("build-e2e").to_str().unwrap()],
    )
    .await;
    build.end().await;
    let mut e2e = runner(world, &run, "e2e (cuda)").await;
    e2e.download("lockstep-toolchain-default", "temp/lockstep/hand-over/default");
    e2e.download("lockstep-record", "temp/lockstep/records");
    assert!(e2e.step(&format!("cp -a {} .; lockstep toolchain install", world.path("build-e2e").display())).await);
    let has_passed = e2e.step(&format!("lockstep test --suite e2e --stage run-only -- {RUN}")).await;
    let summary = e2e.summary();
    e2e.end().await;
    run.end(if has_passed { "success" } else { "failure" }).await;
    summary
}

async fn the_steps_prevent_the_incident_for_a_branch_and_for_a_fork(database: Database) {
    let world = world_at(database, 3).await;
    let change = demo("pulls/add-loader-function");
    world.repository.commit("topic", "A change", &change).await.unwrap();
    let own = world.repository.open_pull_from("author", "main", "From a branch", "topic").await.unwrap();
    let forked = world.repository.open_pull("outsider", "main", "From a fork", &change).await.unwrap();

    assert_has(&with_steps(&world, &forked, "").await, &["Results of e2e (run-only): 4 PASS, 1 UNSUPPORTED"]);
    assert_eq!(world.gate(&forked, "success").await.title, "Passed: 2 jobs");
    assert_eq!(world.stored_bytes(), 0);

    with_steps(&world, &own, "").await;
    // Its toolchain is on the server, and the library's ABI has nothing to be compared with yet.
    world.gate(&own, "action_required").await;
    let run = world.run(&own.head()).await;
    assert!(blocking(&run).iter().all(|finding| finding.starts_with("no-baseline")), "{run:#?}");
    let (built, ran) = (&job(&run, "build").tests[0], &job(&run, "e2e (cuda)").tests[0]);
    assert_eq!(built.environment.toolchains["default"], ran.environment.toolchains["default"]);
    assert!(
        built.environment.ld_library_path.ends_with(&format!("/lockstep/toolchains/default/lib:{}", stale(&world)))
    );
    assert_eq!(world.environment(ran.id).await.command.replace('\'', ""), RUN);
    assert!(built.features.as_ref().unwrap().global.contains("cuda_dev_kit"));
    world.finish().await;
}

#[tokio::test]
async fn a_script_that_defeats_the_steps_is_named_in_the_summary_and_the_gate() {
    let world = world_at(Database::Sqlite, 3).await;
    let change = demo("pulls/add-loader-function");
    world.repository.commit("topic", "A change", &change).await.unwrap();
    let own = world.repository.open_pull_from("author", "main", "From a branch", "topic").await.unwrap();

    for pull in [own, world.open(&change).await] {
        let summary = with_steps(&world, &pull, &format!("env LD_LIBRARY_PATH={}", stale(&world))).await;

        assert_has(&summary, &LOST.map(|it| format!("Lost feature {it}:")).each_ref().map(String::as_str));
        assert_has(&world.gate(&pull, "failure").await.summary, &[&format!("{}/libur_loader.so.0.", stale(&world))]);
        let findings = world.run(&pull.head()).await.findings.into_iter().map(|it| it.finding);
        let (lost, failed): (Vec<_>, Vec<_>) = findings
            .filter(|it| it.kind != FindingKind::NoBaseline)
            .partition(|it| it.kind == FindingKind::FeatureLost);
        assert_eq!(Vec::from_iter(lost.iter().map(|it| &it.subject)), LOST);
        assert_eq!(failed.iter().filter(|it| it.caused_by.is_some()).count(), 2);
    }
    world.finish().await;
}

#[tokio::test]
async fn doctor_asks_for_what_the_app_needs_to_follow_workflows_and_at_last_for_the_gate() {
    let world = world_at(Database::Sqlite, 1).await;
    let settings = world.settings_for("server", &format!("public_url = {:?}", world.url));
    world.github.remove_app_permission("actions");

    let said = world.with_config(&["doctor"], &settings).await.stdout;

    assert_has(&said, &["the permission actions: read, the event workflow_job, the event workflow_run"]);
    assert_has(&said, &["a PR can merge without `lockstep / gate`"]);
    world.finish().await;
}

/// Only a worker of ours can run an `action.yml` here. It has no OIDC token, and so is like a fork's job.
#[tokio::test]
async fn the_guides_workflow_runs_with_the_shipped_actions() {
    let mut world = world_at(Database::Sqlite, 0).await;
    let program = std::path::Path::new(env!("CARGO_BIN_EXE_lockstep"));
    std::fs::copy(program, world.shared.join("lockstep")).unwrap();
    let path = format!("{}:{}/bin:/usr/bin:/bin", world.shared.display(), crate::world::from_scripts("TEST_LIT_HOME"));
    for pool in ["build", "cuda"] {
        world.add_worker(pool, &format!("env = {{ PATH = {path:?}, LD_LIBRARY_PATH = {:?} }}", stale(&world))).await;
    }
    let actions =
        files_under(&std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("actions"), ".github/actions/lockstep");
    world.commit(&[actions, vec![Change::file(WORKFLOW, blocks("yaml")[0])]].concat()).await;

    let pull = world.open(&demo("pulls/add-loader-function")).await;

    world.gate(&pull, "success").await;
    let log = world.log(&pull.head(), "e2e").await;
    assert_has(&log, &["Results of e2e (run-only): 4 PASS, 1 UNSUPPORTED", "The record is left in"]);
    let run = world.run(&pull.head()).await;
    assert!(job(&run, "e2e").publications[0].publication.name.starts_with("lockstep-record-"));
    world.finish().await;
}

on_both_databases!(the_steps_prevent_the_incident_for_a_branch_and_for_a_fork);

//! Tests that quietly stop running: lost features, new skips, and backends with no device.

use lockstep_fake_github::Change;
use lockstep_protocol::RunDetail;
use lockstep_results::Code;

use crate::world::samples::{WORKFLOW, demo, demo_path, note, suite, test, test_job, workflow};
use crate::world::{Database, World, assert_has, blocking, classes, job};

/// The suite's features are the words in the file `features`, in the parameter `more`, and in the worker's `HAS`.
const PROBES: &str = "
import os
words = open('features').read() + ' ' + lit_config.params.get('more', '') + ' ' + os.environ.get('HAS', '')
config.available_features = set(words.split())
if 'quiet' not in config.available_features:
    lit_config.note('Global features: ' + ' '.join(sorted(config.available_features)))
    if os.path.exists('devices'):
        lit_config.note('Per-device features:')
        for device in open('devices').read().split():
            lit_config.note(f'\\t{device}: sg-32')
";

fn features(words: &str) -> Change {
    Change::file("features", format!("linux {words}"))
}

/// Tests named after the feature that each needs, and one that needs none.
fn probing(words: &str, jobs: &str) -> Vec<Change> {
    let needing = words.split(' ').map(|feature| test(feature, &format!("REQUIRES: {feature}\nRUN: true")));
    let rest = [Change::file("suite/lit.local.cfg", PROBES), features(words), workflow(jobs)];
    suite(&[("plain", "RUN: true")]).into_iter().chain(needing).chain(rest).collect()
}

async fn probed_trunk(words: &str) -> World {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("cuda", "").await;
    world.trunk_passes(&world.commit(&probing(words, &test_job("e2e", "cuda", "run: lit -v suite"))).await).await;
    world
}

/// Each as "kind subject", in the order shown.
fn notes(run: &RunDetail) -> Vec<String> {
    let findings = run.findings.iter().map(|detail| &detail.finding).filter(|finding| !finding.blocking);
    findings.map(|finding| format!("{} {}", finding.kind, finding.subject)).collect()
}

#[tokio::test]
async fn a_watched_feature_that_the_baseline_had_is_lost_with_the_tests_that_it_silenced() {
    let world = probed_trunk("cuda_dev_kit").await;

    let pull = world.open(&[features("zstd")]).await;

    assert_has(&world.gate(&pull, "failure").await.summary, &[r"It silenced 1: Suite :: cuda\_dev\_kit.test."]);
    let run = world.run(&pull.head()).await;
    assert_eq!(
        (blocking(&run), notes(&run)),
        (vec!["feature-lost cuda_dev_kit".into()], vec!["feature-gained zstd".into()])
    );

    world.ask(&pull, "gatekeeper", "/lockstep override the kit is retired").await;
    world.gate_turns(&pull, "success").await;
    world.trunk_passes(&pull.merge().await.unwrap()).await;
    assert_eq!(world.gate(&world.open(&note("after it")).await, "success").await.title, "Passed: 1 job");
    world.finish().await;
}

#[tokio::test]
async fn dropping_the_feature_notes_hides_nothing() {
    let world = probed_trunk("cuda_dev_kit").await;

    let pull = world.open(&[features("quiet")]).await;

    world.gate(&pull, "failure").await;
    assert_eq!(
        blocking(&world.run(&pull.head()).await),
        ["incomplete-tests e2e", "newly-skipped Suite :: cuda_dev_kit.test"]
    );
    world.finish().await;
}

#[tokio::test]
async fn a_newly_skipped_test_blocks_unless_it_or_its_config_was_edited() {
    let world = probed_trunk("fp64").await;
    let skipped = ["newly-skipped Suite :: fp64.test"];

    let quietly = world.open(&[features("")]).await;
    let by_test = world.open(&[test("fp64", "XFAIL: *\nRUN: false")]).await;
    let by_config = world.open(&[features(""), Change::file("suite/lit.local.cfg", format!("{PROBES}# edited"))]).await;
    let by_other_config = world.open(&[features(""), Change::file("suite/other/lit.local.cfg", "")]).await;

    for (pull, is_excused) in [(quietly, false), (by_test, true), (by_config, true), (by_other_config, false)] {
        let gate = world.gate(&pull, if is_excused { "success" } else { "failure" }).await;
        let run = world.run(&pull.head()).await;
        assert_eq!(if is_excused { notes(&run) } else { blocking(&run) }, skipped);
        assert_eq!(gate.summary.contains("has been edited"), is_excused);
    }
    world.finish().await;
}

#[tokio::test]
async fn selecting_fewer_tests_raises_nothing() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("cuda", "").await;
    let job = test_job("e2e", "cuda", "run: 'lit suite --filter \"$(cat selection)\"'");
    world
        .trunk_passes(&world.commit(&[probing("fp64", &job), vec![Change::file("selection", ".")]].concat()).await)
        .await;

    let pull = world.open(&[Change::file("selection", "plain")]).await;

    world.gate(&pull, "success").await;
    assert!(world.run(&pull.head()).await.findings.is_empty());
    world.finish().await;
}

#[tokio::test]
async fn a_skip_that_another_change_had_on_the_same_worker_is_only_shown() {
    let mut world = World::start(Database::Sqlite).await;
    let able = world.worker("cuda", "env.HAS = 'fp64'").await;
    let trunk = [probing("fp64", &test_job("e2e", "cuda", "run: lit suite")), vec![features("")]].concat();
    world.trunk_passes(&world.commit(&trunk).await).await;
    able.stop().await;
    world.add_worker("cuda", "").await;

    world.gate(&world.open_by_member("member", &note("the first to come upon it")).await, "failure").await;
    let gate = world.gate(&world.open(&note("the next")).await, "success").await;

    assert_has(&gate.summary, &["**newly-skipped** `Suite :: fp64.test`", "Run 2 skipped it too"]);
    world.finish().await;
}

#[tokio::test]
async fn a_run_on_two_devices_is_not_the_baseline_of_a_run_on_one() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("cuda", "").await;
    let trunk = probing("fp64", &test_job("e2e", "cuda", "run: lit suite"));
    let on_two = vec![Change::file("devices", "cuda:gpu opencl:cpu"), test("plain", "RUN: false")];
    let trunk = world.commit(&[trunk, on_two].concat()).await;
    world.trunk_ends(&trunk, "failure").await;

    let pull = world.open(&[Change::file("devices", "cuda:gpu")]).await;

    world.gate(&pull, "failure").await;
    let run = world.run(&pull.head()).await;
    assert_eq!(classes(&run), ["new Suite :: plain.test"]);
    let devices = &job(&run, "e2e").tests[0].devices;
    assert_eq!(
        Vec::from_iter(devices.iter().map(|device| (&*device.selector, &*device.sub_group_sizes))),
        [("cuda:gpu", &[32][..])]
    );
    world.finish().await;
}

#[tokio::test]
async fn any_feature_is_lost_once_a_test_misses_the_binary_that_it_cost() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("cuda", "").await;
    let stage = |stage: &str, more: &str| {
        format!("{{ uses: lockstep/test@v1, with: {{ suite: e2e, stage: {stage}, run: lit -v suite -Dmore={more} }} }}")
    };
    let steps =
        format!("uses: actions/checkout@v4, {}, {}", stage("build-only", ""), stage("run-only", "'vulkan gpu'"));
    let trunk = probing("gpu", &format!("\n  e2e: {{ runs-on: cuda, steps: [{steps}] }}"));
    world.trunk_passes(&world.commit(&[trunk, vec![features("")]].concat()).await).await;

    let pull = world.open(&[test("interop", "REQUIRES: vulkan\nRUN: env %t.out")]).await;

    let gate = world.gate(&pull, "failure").await;
    assert_eq!(blocking(&world.run(&pull.head()).await), ["feature-lost vulkan", "test-failure Suite :: interop.test"]);
    assert_has(&gate.summary, &["a fault of the build stage's environment", "1 then failed: `Suite :: interop.test`"]);
    assert!(!gate.summary.contains("**test-failure"), "it is told with its cause");
    world.finish().await;
}

#[tokio::test]
async fn a_test_that_fails_to_build_and_then_cannot_run_is_one_failure() {
    let mut world = World::start(Database::Sqlite).await;
    for pool in ["build", "cuda", "pvc"] {
        world.add_worker(pool, "").await;
    }
    let goes_on = std::fs::read_to_string(demo_path("repository").join(WORKFLOW))
        .unwrap()
        .replace("needs: build", "needs: build\n    if: always()")
        .replace("- uses: actions/upload", "- if: always()\n        uses: actions/upload");
    world
        .trunk_passes(&world.commit(&[demo("repository"), vec![Change::file(WORKFLOW, goes_on)]].concat()).await)
        .await;

    let broken = "// RUN: %{build} -o %t.out\n// RUN: %{run} %t.out\nint main(void) { return undeclared; }\n";
    let pull = world.open(&[Change::file("e2e/broken.c", broken)]).await;

    assert_has(&world.gate(&pull, "failure").await.summary, &["undeclared"]);
    let run = world.run(&pull.head()).await;
    assert_eq!(blocking(&run), ["test-failure Runtime :: broken.c"]);
    assert_eq!(job(&run, "e2e (cuda)").tests[0].counts[&Code::Pass], 4, "the other tests still run");
    world.finish().await;
}

async fn gtest_job(world: &World, source: &str) -> String {
    let (file, binary) = (world.path("unit.cpp"), world.shared.join("unit"));
    std::fs::write(&file, source).unwrap();
    let mut compiler = tokio::process::Command::new("g++");
    assert!(compiler.arg(file).args(["-lgtest_main", "-lgtest", "-o"]).arg(&binary).status().await.unwrap().success());
    test_job("unit", "cuda", &format!("run: '{} --gtest_output=json:r.json', results: r.json", binary.display()))
}

#[tokio::test]
async fn a_suite_whose_set_up_breaks_is_one_failure_and_no_new_skips() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("cuda", "").await;
    let source = r#"#include <gtest/gtest.h>
        struct Queue : testing::Test { static void SetUpTestSuite() { ASSERT_EQ(access("device", F_OK), 0); } };
        TEST_F(Queue, finish) {}
        TEST(Queues, wait) { if (access("device", F_OK)) GTEST_SKIP(); }
        TEST(Host, add) {}"#;
    let job = gtest_job(&world, source).await;
    world.trunk_passes(&world.commit(&[workflow(&job), Change::file("device", "")]).await).await;

    let pull = world.open(&[Change::remove("device")]).await;

    world.gate(&pull, "failure").await;
    assert_eq!(blocking(&world.run(&pull.head()).await), ["newly-skipped Queues.wait", "test-failure Queue"]);
    world.finish().await;
}

#[tokio::test]
async fn a_backend_whose_tests_all_pass_in_no_time_probably_has_no_device() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("cuda", "").await;
    let source = r#"#include <gtest/gtest.h>
        struct Queue : testing::TestWithParam<std::string> {};
        TEST_P(Queue, finish) { if (access(GetParam().c_str(), F_OK) == 0) usleep(60000); }
        INSTANTIATE_TEST_SUITE_P(, Queue, testing::Values("cuda", "opencl"), [](auto info) { return info.param; });"#;
    let job = gtest_job(&world, source).await;
    world
        .trunk_passes(&world.commit(&[workflow(&job), Change::file("cuda", ""), Change::file("opencl", "")]).await)
        .await;

    let pull = world.open(&[Change::remove("cuda")]).await;

    assert_has(&world.gate(&pull, "failure").await.summary, &["It probably has no device"]);
    assert_eq!(blocking(&world.run(&pull.head()).await), ["incomplete-tests cuda"]);
    world.finish().await;
}

use std::fs;
use std::process::Command;
use std::sync::LazyLock;

use lockstep_results::{Code, ReportError, TestResult, read_report};
use tempfile::TempDir;

use crate::suite::{Ran, Suite};

const SOURCE: &str = r#"
#include <gtest/gtest.h>
struct Event : testing::TestWithParam<std::string> {};
TEST_P(Event, info) {
  if (GetParam() == "cuda") GTEST_SKIP() << "no device";
  EXPECT_NE(GetParam(), "hip") << "<wrong> & odd";
}
INSTANTIATE_TEST_SUITE_P(, Event, testing::Values("opencl", "cuda", "hip"), [](auto p) { return p.param; });
TEST(Plain, DISABLED_old) {}
struct Fixture : testing::Test { static void SetUpTestSuite() { ASSERT_FALSE(getenv("BREAK")); } };
TEST_F(Fixture, works) {}
"#;

static BINARY: LazyLock<String> = LazyLock::new(|| {
    let scratch = TempDir::new().unwrap();
    let (source, binary) = (scratch.path().join("unit.cpp"), format!("{}/unit", env!("CARGO_TARGET_TMPDIR")));
    fs::write(&source, SOURCE).unwrap();
    let built = Command::new("g++").arg(source).args(["-lgtest_main", "-lgtest", "-pthread", "-o", &binary]).status();
    assert!(built.is_ok_and(|status| status.success()), "install g++ and libgtest-dev");
    binary
});

fn run(script: &str) -> Ran {
    let format = "config.test_format = lit.formats.GoogleTest('.', 'Tests')\n";
    Suite::configured(format, &[]).run(&format!("mkdir unit; cp {} unit/UnitTests; {script}", *BINARY))
}

#[test]
fn json_and_xml_tell_the_same_story() {
    let signatures = ["json", "xml"].map(|format| {
        let results = run(&format!("unit/UnitTests --gtest_output={format}:$REPORTS/r")).results();
        let read: Vec<_> = results.tests.iter().map(|test| (&*test.name, test.code, test.backend())).collect();
        let expected = [
            ("Event.info/cuda", Code::Unsupported, Some("cuda")),
            ("Event.info/hip", Code::Fail, Some("hip")),
            ("Event.info/opencl", Code::Pass, Some("opencl")),
            ("Fixture.works", Code::Pass, None),
            ("Plain.DISABLED_old", Code::Excluded, None),
        ];
        assert_eq!((&read[..], &results.incomplete), (&expected[..], &None));
        assert!(results.tests[1].output.ends_with("<wrong> & odd") && results.tests[2].seconds.is_some());
        results.tests[1].signature()
    });
    assert_eq!(signatures[0], signatures[1]);
}

#[test]
fn a_report_that_is_cut_or_only_lists_tests_is_refused() {
    for format in ["json", "xml"] {
        let command = format!("unit/UnitTests --gtest_output={format}:$REPORTS/r");
        run(&format!("{command} --gtest_list_tests")).assert_incomplete("--gtest_list_tests");
        let report = run(&command).reports.remove(0).1;
        for length in 0..report.trim_ascii_end().len() {
            let error = read_report(&report[..length]).unwrap_err();
            let is_in_cdata_mark = report[..length].ends_with(b"<!");
            assert!(matches!(error, ReportError::Truncated(_)) || is_in_cdata_mark, "{length}: {error}");
        }
    }
}

#[test]
fn a_suite_whose_set_up_fails_is_a_failure_though_its_tests_are_only_skipped() {
    let results = run("BREAK=1 unit/UnitTests --gtest_filter=-*hip --gtest_output=xml:$REPORTS/r").results();
    assert_eq!(results.failures().map(|test| &test.name).collect::<Vec<_>>(), ["Fixture"]);
}

#[test]
fn cases_that_skip_themselves_under_lit_do_not_cut_the_run_short() {
    for call in ["lit", "lit -s", "lit -sv --no-progress-bar", "LIT_OPTS= lit -v", "LIT_OPTS= lit -sv"] {
        let ran = run(&format!("{call} ."));
        let results = ran.results();
        assert_eq!((&results.incomplete, results.counts()[&Code::Pass]), (&None, 2), "{}", ran.log);
        assert!(!results.counts().contains_key(&Code::Skipped));
        let [failure] = results.failures().collect::<Vec<_>>()[..] else { panic!("{results:?}") };
        assert_eq!((failure.lit_path(), failure.backend()), (Some("unit/./UnitTests/Event/info/hip"), Some("hip")));
        assert!(failure.failing_command().unwrap().ends_with("UnitTests --gtest_filter=Event.info/hip"));
    }
}

#[test]
fn a_backend_is_found_only_in_a_parameter() {
    for (name, backend) in [
        ("All/Queue.flush/ext_oneapi_level_zero", Some("level_zero")),
        ("Launch.ok/Intel_R__oneAPI_Unified_Runtime_over_Level_Zero___Max_1100", Some("level_zero")),
        ("Launch.ok/SYCL_NATIVE_CPU___SYCL_Native_CPU", Some("native_cpu")),
        ("UR :: enqueue//enqueue-test/Launch/ok/UR_BACKEND_OFFLOAD__CUDA_ID0", Some("offload")),
        ("Memory.copy/ownership", None),
        ("cuda/Interop.cuda", None),
        ("SYCL :: Adapters/cuda.cpp", None),
        ("Unit :: a/./Tests/Interop/cuda_is_absent", None),
    ] {
        let test = TestResult { name: name.to_owned(), code: Code::Pass, seconds: None, output: String::new() };
        assert_eq!(test.backend(), backend, "{name}");
    }
}

#[test]
fn what_a_binary_prints_says_the_same_as_its_report() {
    let printed =
        |option: &str| String::from_utf8(Command::new(&*BINARY).arg(option).output().unwrap().stdout).unwrap();
    let read = |log: &str| lockstep_results::read_log(log.as_bytes(), Vec::new()).unwrap().unwrap();

    for option in ["--gtest_color=yes", "--gtest_print_time=0"] {
        let results = read(&printed(option));

        let ends = Vec::from_iter(results.tests.iter().map(|test| format!("{} {}", test.code, test.name)));
        assert_eq!(
            ends,
            ["UNSUPPORTED Event.info/cuda", "FAIL Event.info/hip", "PASS Event.info/opencl", "PASS Fixture.works"]
        );
        assert!(results.names_every_test() && results.tests[1].output.contains("<wrong> & odd"));
    }
    let brief = read(&printed("--gtest_brief=1"));
    assert_eq!((brief.counts()[&Code::Pass], brief.failures().count(), brief.names_every_test()), (2, 1, false));
    let whole = printed("--gtest_color=no");
    let crashed = read(whole.split("[       OK ] Fixture.works").next().unwrap());
    assert!(crashed.incomplete.is_some() && crashed.failures().any(|test| test.name == "Fixture.works"));
}

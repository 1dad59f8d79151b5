use lockstep_results::{Code, StepResults};

use crate::suite::{FAILS, PASSES, RAW_FORMAT, Suite};

#[test]
fn a_passing_suite_is_green_however_lit_prints_it() {
    let suite = Suite::new(&[("a", PASSES), ("b", "REQUIRES: gpu\nRUN: true")]);
    for options in ["", "-sv", "-a", "-q", "--time-tests", "--show-unsupported", "--filter a.test"] {
        let results = suite.run(&format!("lit . {options}")).results();
        assert!(results.is_green(), "{options}: {results:?}");
        assert_eq!(results.counts()[&Code::Pass], 1);
    }
}

#[test]
fn failures_of_several_lit_calls_are_all_kept() {
    let results = Suite::new(&[("a", FAILS), ("b", PASSES)]).run("lit -v a.test; lit b.test").results();
    assert_eq!(results.failures().map(|test| &test.name).collect::<Vec<_>>(), ["e2e :: a.test"]);
    assert_eq!((results.tests.len(), &results.incomplete, results.is_green()), (2, &None, false));
    assert_eq!(serde_json::from_value::<StepResults>(serde_json::to_value(&results).unwrap()).unwrap(), results);
}

#[test]
fn a_run_that_runs_out_of_time_is_incomplete_though_lit_succeeds() {
    let suite = Suite::new(&[("a", PASSES), ("b", "RUN: sleep 2"), ("c", "RUN: sleep 2")]);
    for options in ["", "-q", "-s 2>/dev/null", "-s --no-progress-bar 2>/dev/null"] {
        let ran = suite.run(&format!("lit . --max-time 1 {options}"));
        assert!(ran.succeeded, "{}", ran.log);
        ran.assert_incomplete("cut short");
    }
}

#[test]
fn a_run_that_stops_at_its_first_failure_is_incomplete() {
    let suite = Suite::new(&[("a", FAILS), ("b", PASSES), ("c", PASSES)]);
    suite.run("lit -v . --max-failures 1").assert_incomplete("skipped at least 2");
}

#[test]
fn a_test_that_skips_itself_does_not_cut_the_run_short() {
    for script in ["lit .", "lit -s ."] {
        let ran = Suite::configured(RAW_FORMAT, &[("a", "exit 77"), ("b", "true")]).run(script);
        assert!(ran.log.contains("Skipped") && ran.results().is_green(), "{}", ran.log);
    }
}

#[test]
fn a_suite_with_nothing_supported_is_incomplete_though_lit_succeeds() {
    let ran = Suite::new(&[("a", "REQUIRES: gpu\nRUN: true")]).run("lit .");
    assert!(ran.succeeded);
    ran.assert_incomplete("no test was executed");
}

#[test]
fn a_script_that_drops_the_request_for_a_report_is_incomplete() {
    let suite = Suite::new(&[("a", FAILS), ("b", PASSES)]);
    suite.run("LIT_OPTS=-q lit b.test").assert_incomplete("no test report");
    suite.run("LIT_OPTS=-v lit a.test; lit b.test").assert_incomplete("lit ran 2 times");
}

#[test]
fn a_report_that_hides_a_failure_is_incomplete() {
    let mut ran = Suite::new(&[("a", FAILS)]).run("lit .");
    ran.reports = Suite::new(&[("a", PASSES)]).run("lit .").reports;
    ran.assert_incomplete("more failures (1) than the reports hold (0)");
}

#[test]
fn an_unreadable_report_is_named_and_the_others_are_kept() {
    let mut ran = Suite::new(&[("a", PASSES)]).run("lit .");
    ran.reports.push(("second.json".to_owned(), Vec::new()));
    ran.assert_incomplete("second.json: it is truncated");
    assert_eq!(ran.results().tests.len(), 1);
}

#[test]
fn a_test_that_prints_another_lits_output_does_not_speak_for_the_step() {
    let inner = Suite::new(&[("a", FAILS), ("b", FAILS), ("c", PASSES)]);
    let quoted = inner.run("lit -v . --max-failures 2 -Dglobal=quoted -Ddevice=quoted:gpu").log;
    for (ending, failures) in [("false", 1), ("true", 0)] {
        let raw =
            Suite::configured(RAW_FORMAT, &[("a", &format!("cat <<'END'\n{quoted}END\n{ending}")), ("b", "true")]);
        let prefixed = Suite::new(&[("a", &format!("RUN: cat %S/log.test\nRUN: {ending}")), ("log", &quoted)]);
        for ran in [raw.run("lit -a . -Dglobal=linux"), prefixed.run("lit -a a.test -Dglobal=linux")] {
            assert!(ran.log.contains("Global features: quoted"), "{}", ran.log);
            let results = ran.results();
            assert_eq!((results.failures().count(), &results.incomplete), (failures, &None), "{}", ran.log);
            let features = results.features.unwrap();
            assert_eq!((features.global, features.devices.len()), (["linux".to_owned()].into(), 0));
        }
    }
}

#[test]
fn a_test_that_prints_half_a_failure_does_not_hide_the_real_summary() {
    let banner = "echo \"******************** TEST 'inner' FAILED ********************\"; false";
    let suite = Suite::configured(RAW_FORMAT, &[("a", banner), ("b", "true")]);
    suite.run("lit -v . --max-failures 1").assert_incomplete("cut short");
}

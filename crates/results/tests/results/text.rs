//! lit's printed output in place of a report.

use lockstep_results::{Code, StepResults, scan_lit_output};

use crate::suite::{FAILS, PASSES, Suite};

const OLD_LOG: &str = "\
-- Testing: 4 of 9 tests, 2 threads --
Testing Time: 0.50s
********************
Unexpected Passing Tests (1):
    old :: fixed.c

********************
Failing Tests (1):
    old :: dir/broken.c

  Expected Passes    : 2
  Unexpected Passes  : 1
  Unexpected Failures: 1
";

fn from_text(log: &str) -> StepResults {
    StepResults::assemble(scan_lit_output(log.as_bytes()).unwrap(), Vec::new())
}

fn mixed_suite() -> Suite {
    Suite::new(&[
        ("a", PASSES),
        ("b (1 of 2)", "RUN: seq 5000 && false"),
        ("c", "XFAIL: *\nRUN: true"),
        ("d", "REQUIRES: gpu\nRUN: true"),
        ("e", FAILS),
    ])
}

#[test]
fn the_text_gives_the_counts_and_failures_of_the_report() {
    let suite = mixed_suite();
    for (options, named) in [("", 5), ("-v", 5), ("-a --time-tests", 5), ("-sv", 3), ("-s --show-unsupported", 4)] {
        let ran = suite.run(&format!("lit . {options}"));
        let (report, text) = (ran.results(), from_text(&ran.log));
        assert_eq!((text.counts(), text.tests.len(), &text.incomplete), (report.counts(), named, &None), "{}", ran.log);
        for (printed, reported) in text.failures().zip(report.failures()) {
            assert_eq!(printed.name, reported.name);
            if options.contains(['v', 'a']) {
                assert_eq!(printed.signature(), reported.signature(), "{printed:?}\n{reported:?}");
            }
        }
    }
}

#[test]
fn a_passing_run_that_names_no_test_is_green_and_invents_none() {
    let results = Suite::new(&[("a", PASSES)]).run("export LIT_OPTS=-s; lit .; lit .").results();
    assert_eq!((results.is_green(), results.tests.len(), results.counts()), (true, 0, [(Code::Pass, 2)].into()));
}

#[test]
fn a_log_that_breaks_off_is_incomplete_and_keeps_its_failures() {
    let log = mixed_suite().run("lit .").log;
    for (end, _) in log.trim_end().match_indices('\n') {
        assert!(from_text(&log[..end]).incomplete.is_some(), "{}", &log[..end]);
    }
    assert_eq!(from_text(&log[..log.find("*****").unwrap()]).failures().count(), 3);
}

#[test]
fn a_call_that_never_ends_is_not_hidden_by_one_that_does() {
    let suite = Suite::new(&[("a", PASSES)]);
    suite.run("export LIT_OPTS=; lit . | sed -n 1,2p; lit .").assert_incomplete("without its summary");
    suite.run("lit .; LIT_OPTS= lit . | sed -n 1,2p").assert_incomplete("lit ran 2 times");
}

#[test]
fn failures_printed_again_are_not_another_call() {
    let ran = Suite::new(&[("a", FAILS)]).run("lit . | tee log; grep -A1 -e ^FAIL -e ^Failed log");
    assert_eq!((ran.results().failures().count(), ran.results().incomplete), (1, None));
    assert_eq!(from_text("FAIL: e2e :: a.test (1 of 2)\n").failures().count(), 1);
}

#[test]
fn the_old_wording_is_read() {
    let results = from_text(OLD_LOG);
    let tests: Vec<_> = results.tests.iter().map(|test| (test.lit_path().unwrap(), test.code)).collect();
    assert_eq!(tests, [("dir/broken.c", Code::Fail), ("fixed.c", Code::Xpass)]);
    assert_eq!((results.unnamed, results.incomplete), ([(Code::Pass, 2)].into(), None));
}

#[test]
fn a_summary_that_leaves_a_test_out_or_a_failure_unnamed_does_not_stand_in() {
    for (line, cause) in [("  Expected Passes    : 2\n", "every test"), ("    old :: fixed.c\n", "0 tests as XPASS")] {
        assert!(from_text(&OLD_LOG.replace(line, "")).incomplete.unwrap().contains(cause));
    }
}

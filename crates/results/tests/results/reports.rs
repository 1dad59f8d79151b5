use std::io::BufReader;

use lockstep_results::{Code, ReportError, read_report};

use crate::suite::{FAILS, PASSES, Suite};

fn report_of(suite: &Suite) -> Vec<u8> {
    suite.run("lit .").reports.remove(0).1
}

#[test]
fn each_code_is_read_and_spelled_as_lit_spells_it() {
    let ran = Suite::new(&[
        ("a", PASSES),
        ("b", "ALLOW_RETRIES: 1\nRUN: test -e %t || touch %t.first\nRUN: touch %t\nRUN: not rm %t.first"),
        ("c", "XFAIL: *\nRUN: false"),
        ("d", "REQUIRES: cuda_dev_kit\nRUN: true"),
        ("e", FAILS),
        ("f", "XFAIL: *\nRUN: true"),
        ("g", "no commands"),
    ])
    .run("lit .");
    let tests = ran.results().tests;
    let codes: Vec<_> = tests.iter().map(|test| test.code).collect();
    use Code::*;
    assert_eq!(codes, [Pass, FlakyPass, Xfail, Unsupported, Fail, Xpass, Unresolved], "{}", ran.log);
    for test in tests.iter() {
        assert!(ran.log.contains(&format!("\n{}: {} (", test.code, test.name)));
        assert!(test.seconds.is_some());
    }
    let with_output: Vec<_> = tests.iter().filter(|test| !test.output.is_empty()).map(|test| test.code).collect();
    assert_eq!(with_output, [Unsupported, Fail, Xpass, Unresolved]);
    assert!(tests[3].output.contains("cuda_dev_kit"));
}

#[test]
fn only_the_end_of_a_long_output_is_kept() {
    for padding in ["", "x", "xx"] {
        let output = format!("{}{padding}the cause", "€".repeat(5000));
        let report = serde_json::json!({ "tests": [{ "name": "t", "code": "TIMEOUT", "output": output }] });
        let kept = read_report(report.to_string().as_bytes()).unwrap().remove(0).output;
        assert!((4094..=4096).contains(&kept.len()) && output.ends_with(kept.strip_prefix("[...]\n").unwrap().trim()));
    }
}

#[test]
fn a_report_saved_on_windows_reads_the_same() {
    let report = String::from_utf8(report_of(&Suite::new(&[("a", FAILS)]))).unwrap();
    let saved = format!("\u{feff}{}", report.replace('\n', "\r\n"));
    let tests = read_report(BufReader::with_capacity(1, saved.as_bytes())).unwrap();
    assert_eq!(tests, read_report(report.as_bytes()).unwrap());
}

#[test]
fn a_report_cut_anywhere_is_refused() {
    let report = report_of(&Suite::new(&[("a", PASSES), ("b", FAILS)]));
    for length in 0..report.trim_ascii_end().len() {
        let error = read_report(&report[..length]).unwrap_err();
        assert!(matches!(error, ReportError::Truncated(_)), "{error}");
    }
}

#[test]
fn a_report_far_longer_than_the_buffer_is_read_whole() {
    let tests = (0..3000).map(|index| {
        let output = "é\n".repeat(if index == 1500 { 300_000 } else { index % 200 });
        serde_json::json!({ "name": index.to_string(), "code": "PASS", "elapsed": index as f64 / 8.0, "output": output })
    });
    let report = serde_json::json!({ "tests": tests.collect::<Vec<_>>(), "elapsed": 1.5 }).to_string();
    let read = read_report(report.as_bytes()).unwrap().into_iter().map(|test| (test.name, test.seconds));
    assert!(read.eq((0..3000).map(|index| (index.to_string(), Some(f64::from(index) / 8.0)))));
}

/// Each test has `metrics`, a list of objects that look just like tests.
fn report_with_decoys(count: usize, decoys: usize) -> String {
    let decoys = vec![serde_json::json!({ "name": "decoy", "code": "FAIL" }); decoys];
    let test = |index: usize| serde_json::json!({ "name": index.to_string(), "code": "PASS", "metrics": decoys });
    serde_json::json!({ "tests": (0..count).map(test).collect::<Vec<_>>(), "more": decoys }).to_string()
}

#[test]
fn nothing_within_a_test_or_after_the_list_is_taken_for_a_test() {
    for (count, decoys) in [(30_000, 0), (15_000, 2), (1_000, 50), (12, 5_000)] {
        let read = read_report(report_with_decoys(count, decoys).as_bytes()).unwrap();
        assert!(read.into_iter().map(|test| test.name).eq((0..count).map(|index| index.to_string())), "{decoys}");
    }
}

#[test]
fn a_fault_deep_in_a_long_report_is_refused_at_its_byte() {
    let report = report_with_decoys(30_000, 0);
    for index in [1, 2_000, 20_000, 29_999] {
        let start = report.find(&format!(r#"{{"name":"{index}""#)).unwrap();
        let error = read_report(format!("{},{}", &report[..start], &report[start..]).as_bytes()).unwrap_err();
        assert!(matches!(&error, ReportError::Malformed(why) if why.ends_with(&format!("at byte {start}"))), "{error}");
        assert!(matches!(read_report(&report.as_bytes()[..start]), Err(ReportError::Truncated(_))));
    }
}

#[test]
fn anything_else_is_refused_with_its_cause() {
    let nested = format!(r#"{{"tests": {}"#, "[".repeat(100_000));
    for (text, cause) in [
        (r#"{"tests": [{"name": "t", "code": "NOEXE"}]}"#, "NOEXE"),
        (r#"{"tests": [{"code": "PASS"}]}"#, "missing field `name`"),
        (r#"{"results": []}"#, "no list of `tests`"),
        (r#"{"tests": []} {"tests": []}"#, "trailing characters"),
        ("PASS: a", "neither"),
        (r#"{"tests": [{"name": "t", "code": "PASS"},]}"#, "at byte 41"),
        (&nested, "invalid type"),
    ] {
        let error = read_report(text.as_bytes()).unwrap_err();
        assert!(matches!(&error, ReportError::Malformed(why) if why.contains(cause)), "{error}");
    }
}

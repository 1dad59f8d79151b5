use std::collections::BTreeSet;

use lockstep_results::{Code, TestResult};
use proptest::prelude::*;

use crate::suite::Suite;

const SHELLS: [&str; 2] = ["", "config.test_format = lit.formats.ShTest(True, force_execute_external=True)\n"];

fn result_in(shell: &str, test: &str) -> TestResult {
    Suite::configured(shell, &[("a", test)]).run("lit .").results().tests.remove(0)
}

fn failure(output: &str) -> TestResult {
    TestResult { name: "e2e :: a".to_owned(), code: Code::Fail, seconds: None, output: output.to_owned() }
}

#[test]
fn the_failing_command_and_its_device_survive_a_long_output() {
    for shell in SHELLS {
        for lines in [1, 9000] {
            let command = format!("env ONEAPI_DEVICE_SELECTOR=cuda:gpu seq {lines} | sh -c 'cat >&2; exit 3'");
            let script = format!("RUN: env ONEAPI_DEVICE_SELECTOR=opencl:cpu true\nRUN: {command}\nRUN: true");
            let test = result_in(shell, &script);
            assert_eq!(
                (test.failing_command(), test.failing_device()),
                (Some(&*command), Some("cuda:gpu")),
                "{test:?}"
            );
            assert!(test.output.len() <= 4096 && test.output.starts_with("Exit Code: 3"));
        }
        assert_eq!(result_in(shell, "RUN: env ONEAPI_DEVICE_SELECTOR=hip:gpu true\nRUN: false").failing_device(), None);
    }
}

#[test]
fn an_absent_program_differs_from_an_absent_input() {
    for shell in SHELLS {
        for (command, lacks) in [
            ("%t.out", true),
            ("env A=b %t.out", true),
            ("%t.out | cat", true),
            ("cat %t.txt", false),
            ("cat < %t.txt", false),
            ("sh -c 'exit 127'", false),
        ] {
            let test = result_in(shell, &format!("RUN: true\nRUN: {command}"));
            assert_eq!(test.lacks_binary(), lacks, "{test:?}");
        }
    }
}

#[test]
fn missing_features_are_those_that_are_required() {
    let test =
        result_in("", "REQUIRES: zstd, (sg-32 || aspect-fp64) && !(hip || cuda), gpu-{{a|b}} || zstd\nRUN: true");
    assert_eq!(test.missing_features(), ["zstd", "sg-32", "aspect-fp64"]);
    let test = result_in("", "UNSUPPORTED: true\nRUN: true");
    assert_eq!((test.code, test.missing_features().len()), (Code::Unsupported, 0));
}

#[test]
fn a_signature_follows_the_failure_and_not_the_run() {
    let noise = "echo ==$$== %t at 0x7ffd$$0000 took $$ ms on $(date +%%T) in $(mktemp -u)";
    let long = "for i in $(seq 500); do echo %t $i; done";
    let endings = [
        "exit 1",
        "exit 2",
        "kill -TERM $$",
        "kill -KILL $$",
        "cat a.txt; exit 1",
        &format!("cat a.txt; {long}; exit 1"),
        &format!("cat b.txt; {long}; exit 1"),
    ];
    for shell in SHELLS {
        let signatures = endings.map(|ending| {
            let [first, second] = [("", "d"), ("\n\n", "longer/directory")].map(|(blank, directory)| {
                let script = format!("{noise}; {ending}").replace("%t", "$1").replace("%%", "%");
                let test = format!("{blank}RUN: sh %S/script.test %t");
                let prepare = "echo 'Assertion x failed' >a.txt; echo 'Assertion y failed' >b.txt";
                let call =
                    format!("mkdir -p {directory}; mv *.test {directory}; cd {directory}; {prepare}; lit a.test");
                Suite::configured(shell, &[("a", &test), ("script", &script)]).run(&call).results().tests.remove(0)
            });
            assert_eq!(first.signature(), second.signature(), "{first:?}\n{second:?}");
            first.signature()
        });
        assert_eq!(BTreeSet::from(signatures).len(), endings.len());
    }
}

#[test]
fn error_codes_values_and_source_lines_tell_failures_apart() {
    for (a, b) in [("error 0x78000001", "error 0x78000002"), ("got 3", "got 4"), ("/s/a.cpp:3: no", "/s/a.cpp:9: no")] {
        assert_ne!(failure(a).signature(), failure(b).signature());
    }
}

#[test]
fn an_older_lits_failure_is_understood() {
    let test = failure(concat!(
        "Script:\n--\n: 'RUN: at line 1';   env ONEAPI_DEVICE_SELECTOR='a:*;b:*' /o/t.out\n--\nExit Code: 127\n",
        "$ \":\" \"RUN: at line 1\"\n$ \"env\" \"ONEAPI_DEVICE_SELECTOR=a:*;b:*\" \"/o/t.out\"\n",
        "# command stderr:\n'/o/t.out': command not found\n",
    ));
    assert_eq!((test.failing_device(), test.lacks_binary()), (Some("a:*;b:*"), true));
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn any_output_is_kept_within_its_limit(
        pieces in prop::collection::vec((prop::sample::select(&[
            "# RUN: at line 1\n", " # RUN: at line 2\n", "Exit Code: ", "error", "€", "\n", "\r\n", "Script:\n--\n",
            "ONEAPI_DEVICE_SELECTOR=", "'é': command not found\n",
        ]), prop::sample::select(&[1, 1, 2, 700])), 0..16),
    ) {
        let output: String = pieces.iter().map(|(piece, times)| piece.repeat(*times)).collect();
        let report = serde_json::json!({ "tests": [{ "name": "t", "code": "FAIL", "output": output }] });
        let test = lockstep_results::read_report(report.to_string().as_bytes())?.remove(0);
        prop_assert!(test.output.len() <= 4096 && test.signature().len() == 16);
        prop_assert!(test.failing_device().is_none() || test.failing_command().is_some());
        prop_assert!(!test.lacks_binary() || output.contains("not found"));
    }
}

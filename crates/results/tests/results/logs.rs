use std::io::{self, BufReader, Read};
use std::sync::LazyLock;

use lockstep_results::{Code, Features, LitOutput, scan_lit_output};
use proptest::prelude::*;
use serde_json::json;

use crate::suite::{FAILS, PASSES, Suite};

/// Two lit calls on different devices, each with one failure.
static LOG: LazyLock<String> = LazyLock::new(|| {
    let script = "lit -v . -Dglobal=linux,zstd -Ddevice=level_zero:gpu; lit -sv . -Dglobal=host=None -Ddevice=cuda:gpu";
    Suite::new(&[("a", FAILS), ("b", PASSES)]).run(script).log
});

fn scan(log: impl AsRef<[u8]>) -> LitOutput {
    scan_lit_output(log.as_ref()).unwrap()
}

fn features(json: serde_json::Value) -> Features {
    serde_json::from_value(json).unwrap()
}

#[test]
fn the_notes_and_summaries_of_several_calls_are_united() {
    let expected = features(json!({
        "global": ["host=None", "linux", "zstd"],
        "devices": { "cuda:gpu": ["aspect-fp64"], "level_zero:gpu": ["aspect-fp64"] },
    }));
    let output = scan(&*LOG);
    assert_eq!((output.features, output.summaries, output.skipped, output.failed), (Some(expected), 2, 0, 2));
    assert_eq!(output.counts, [(Code::Pass, 2), (Code::Fail, 2)].into());
}

#[test]
fn no_notes_differ_from_notes_without_features() {
    let suite = Suite::new(&[("a", PASSES)]);
    assert_eq!(scan(suite.run("lit .").log).features, None);
    assert_eq!(scan(suite.run("lit . -Dglobal=").log).features, Some(Features::default()));
}

#[test]
fn merging_keeps_global_features_out_of_the_devices() {
    let mut merged = features(json!({ "global": ["a"], "devices": { "gpu": ["b", "c"] } }));
    merged.merge(&features(json!({ "global": ["b"], "devices": { "gpu": ["a", "d"], "cpu": [] } })));
    assert_eq!(merged, features(json!({ "global": ["a", "b"], "devices": { "gpu": ["c", "d"], "cpu": [] } })));
}

#[test]
fn an_older_lits_summary_is_counted() {
    let log = "Testing Time: 1.00s\n  Expected Passes    : 9\n  Unexpected Passes  : 1\n  Unexpected Failures: 2\n";
    assert_eq!(scan(log).counts, [(Code::Pass, 9), (Code::Fail, 2), (Code::Xpass, 1)].into());
}

#[test]
fn a_huge_line_is_passed_over() {
    let log = io::repeat(b'x').take(200 << 20).chain(&b"\n"[..]).chain(LOG.as_bytes());
    assert_eq!(scan_lit_output(BufReader::new(log)).unwrap(), scan(&*LOG));
}

#[test]
fn feature_notes_past_the_limit_are_refused_and_not_shortened() {
    let note = |names: String| format!("lit: lit.cfg.py:1: note: Global features: {names}\n");
    let long_line = note("linux ".repeat(200_000));
    let many_names: String = (0..2000).map(|index| note(format!("{index:01000}"))).collect();
    for log in [long_line, many_names] {
        assert!(scan_lit_output(log.as_bytes()).unwrap_err().to_string().contains("too large"));
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_log_reads_the_same_however_it_was_saved(
        start in prop::sample::select(&["", "\u{feff}"]),
        timestamp in prop::sample::select(&["", "2025-03-04T05:06:07.1234567Z ", "[2025-03-04T05:06:07Z] "]),
        colour in prop::sample::select(&["", "\x1b[1;31m", "\x1b[0m\x1b[K"]),
        ending in prop::sample::select(&["\n", "\r\n", " \n\n"]),
        noise in prop::collection::vec(any::<u8>(), 0..200),
        buffer in 1..100usize,
    ) {
        let lines: String = LOG.lines().map(|line| format!("{timestamp}{colour}{line}{colour}{ending}")).collect();
        let saved = [&noise, &b"\n"[..], start.as_bytes(), lines.as_bytes()].concat();
        prop_assert_eq!(scan_lit_output(BufReader::with_capacity(buffer, saved.as_slice()))?, scan(&*LOG));
    }
}

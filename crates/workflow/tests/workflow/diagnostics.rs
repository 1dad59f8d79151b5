use lockstep_workflow::parse;

use crate::{RUNS, assert_says, env, errors, first_jobs, one_job, spec, workflow};

const MISTAKEN: &str = "\
on: [push, pull-request]
jobs:
  build:
    runs_on: linux
    if: matrix.pool == 'cuda'
    needs: tset
    steps:
      - run: |
          echo ${{ '${{' }}
          echo é ${{ githb.sha }}
        RUN: again
  test:
    runs-on: linux
";

#[test]
fn one_pass_finds_every_error_however_the_file_was_saved() {
    let expected = [
        "ci.yml:1:12: error: unknown event `pull-request`; did you mean `pull_request`?",
        "ci.yml:4:5: error: unknown key `runs_on`; did you mean `runs-on`?",
        "ci.yml:5:9: error: the `matrix` context is not available here, only: github, inputs, vars, needs",
        "ci.yml:6:12: error: unknown job `tset`; did you mean `test`?",
        "ci.yml:10:18: error: unknown context `githb`; did you mean `github`?",
        "ci.yml:11:9: error: the key `RUN` is repeated; keys must differ by more than case",
        "ci.yml:13:5: error: the required key `steps` is missing",
    ];
    assert_eq!(errors(MISTAKEN), expected);
    let windows = format!("\u{feff}{}", MISTAKEN.replace('\n', "\r\n"));
    assert_eq!(errors(&windows), expected);
    assert_eq!(parse("ci.yml", windows.as_bytes()).unwrap_err()[1].excerpt(), "    runs_on: linux\n    ^");
}

#[test]
fn mistakes_in_a_job_are_named() {
    for (keys, cause) in [
        ("runs-on: [], steps: [run: a]", "`runs-on` takes a label"),
        ("runs-on: a, steps: [name: a]", "needs `run` or `uses`"),
        ("runs-on: a, steps: [{run: a, uses: a/b@v1}]", "`uses` cannot be used together with `run`"),
        ("runs-on: a, steps: [{run: a, id: x}, {run: b, id: X}]", "has the id `X`"),
        ("runs-on: a, steps: [uses: actions/checkout]", "is not `owner/name@version`"),
        ("runs-on: a, steps: [{uses: lockstep/test@v1, with: {run: lit}}]", "needs the input `suite`"),
        ("runs-on: a, steps: [run: '${{ always() }}']", "only in an `if`"),
        ("runs-on: a, steps: [run: '${{ github.sha']", "has no `}}`"),
        ("runs-on: a, steps: [{run: a, timeout-minutes: soon}]", "a number of minutes"),
        ("runs-on: a, steps: [run: a], strategy: {max-parallel: 0}", "a whole number"),
        ("runs-on: a, steps: [run: a], concurrency: {group: a, queue: long}", "expected one of: single, max"),
        ("runs-on: a, steps: [run: a], if: ! cancelled()", "put the value in quotes"),
        ("runs-on: a, steps: [run: a], container: {imag: x}", "did you mean `image`?"),
    ] {
        let errors = errors(one_job(keys));
        assert_eq!(errors.len(), 1, "{errors:?}");
        assert_says(&errors[0], cause);
    }
}

#[test]
fn a_cycle_is_spelled_out_once() {
    let jobs = [("a", "b"), ("b", "c"), ("c", "a"), ("after", "a")];
    let jobs = jobs.map(|(job, need)| format!("  {job}: {{ needs: {need}, {RUNS} }}\n")).concat();
    assert_eq!(
        errors(format!("on: push\njobs:\n{jobs}")),
        ["ci.yml:3:15: error: the jobs form a cycle, so none can start: `a` needs `b` needs `c` needs `a`"]
    );
}

#[test]
fn files_past_a_limit_or_not_yaml_are_refused() {
    let doubling = (1..60).map(|n| format!("k{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9)));
    let deepening = (1..60).map(|n| format!("k{n}: &a{n} [*a{}]\n", n - 1));
    for (source, cause) in [
        (format!("k: &a0 x\n{}", doubling.collect::<String>()), "with its aliases expanded"),
        (format!("k: &a0 x\n{}", deepening.collect::<String>()), "more than 50 levels"),
        ("- ".repeat(100_000), "more than 50 levels"),
        ("on: &loop [*loop]".into(), "inside the value that it refers to"),
        ("#".repeat((1 << 20) + 1), "larger than 1 MiB"),
        ("# nothing\n".into(), "the file is empty"),
        ("on: [push".into(), "invalid YAML"),
        ("on: { schedule: [cron: '0 25 * * *'] }".into(), "1:24: error: `0 25 * * *` is not minute, hour"),
        ("on: { schedule: [{ cron: '0 2 * * *', timezone: Mars }] }".into(), "`Mars` is no time zone"),
        (format!("{}---\non: push", one_job(RUNS)), "a second YAML document"),
        (format!("{}\0  more: x", one_job(RUNS)), "ci.yml:4:1: error: the file holds a NUL"),
    ] {
        assert_says(errors(source).join("\n"), cause);
    }
    assert_says(&errors(b"on: push\nname: caf\xe9")[0], "ci.yml:2:10: error: the file is not UTF-8");
}

#[test]
fn anchors_share_values() {
    let jobs = first_jobs(&format!("on: push\njobs:\n  a: &job {{ env: {{ CC: clang }}, {RUNS} }}\n  b: *job"));
    assert_eq!((jobs[1].key.as_str(), env(&jobs[1])["CC"].as_str()), ("b", Some("clang")));
}

#[test]
fn what_changes_no_jobs_work_only_warns() {
    let source = "on: [push, release]
permissions: { contnets: read }
jobs:
  a:
    runs-on: linux
    container: { image: ubuntu, ports: [80] }
    steps: [{ id: first, run: '${{ needs.b.result }}' }, run: '${{ steps.frist.outcome }} ${{ steps.first.outcome }}']";
    let workflow = workflow(source);
    assert_eq!(workflow.name, "ci");
    assert_eq!(Vec::from_iter(workflow.warnings.iter().map(|warning| warning.line)), [1, 2, 6, 7, 7]);
    assert_says(&workflow.warnings[4], "this is always empty here: unknown step `frist`; did you mean `first`?");
    assert_eq!(spec(&first_jobs(source)[0]).steps.len(), 2);
}

#[test]
fn brackets_and_quotes_may_end_as_far_left_as_their_key() {
    let source =
        "on: push\njobs:\n  a:\n    strategy:\n      matrix:\n        n: [\n        1,\n        0x2,\n        ]
    name: \"two\n    lines\"\n    runs-on: linux\n    steps: [run: make]";
    assert_eq!(Vec::from_iter(first_jobs(source).into_iter().map(|job| job.name)), ["two lines (1)", "two lines (2)"]);
}

#[test]
fn a_name_that_is_looked_up_in_vain_is_a_warning_even_beside_an_error() {
    for (expression, warning) in [
        ("matrix.oss", "did you mean `os`?"),
        ("needs.a.outputs.verison", "did you mean `version`?"),
        ("needs.a.output.version", "did you mean `outputs`?"),
        ("github.event_nam", "did you mean `event_name`?"),
        ("job.container.id", "unknown key `container`"),
    ] {
        let source = format!(
            "on: push\njobs:\n  a: {{ {RUNS}, outputs: {{ version: 1 }}, nonsense: 1 }}
  b: {{ needs: a, runs-on: a, strategy: {{ matrix: {{ os: [a] }} }}, steps: [run: '${{{{ {expression} || matrix.spare }}}}'] }}"
        );
        let said = parse("ci.yml", source.as_bytes()).unwrap_err();
        assert_eq!(said.len(), 2, "{said:?}");
        assert_says(&said[1], warning);
    }
}

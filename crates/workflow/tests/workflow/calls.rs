use std::collections::BTreeMap;

use lockstep_workflow::JobResult::{Failure, Skipped, Success};
use lockstep_workflow::{Access, Ended, Library, Plan, Planned, Progress, Reference, Workflow};
use serde_json::json;

use crate::{RUNS, assert_says, push, spec};

/// The first file is the one that an event starts.
fn link(files: &[(&str, &str)]) -> Result<Workflow, Vec<String>> {
    let mut library = Library::default();
    files.iter().for_each(|(path, text)| library.add(&Reference::local(path), Ok(text.as_bytes())));
    let root = Reference::local(files[0].0);
    library.uses(&root).wanted.iter().for_each(|file| library.add(file, Err("no such file".into())));
    library.link(&root).map_err(|errors| errors.iter().map(ToString::to_string).collect())
}

/// Every job succeeds with its key as the output `who`, but for those whose key ends in `failing`.
fn play(workflow: &Workflow) -> Vec<Planned> {
    let (mut progress, mut all) = (BTreeMap::new(), Vec::new());
    loop {
        let next = workflow.next_jobs(&push(), &progress);
        if next.is_empty() {
            return all;
        }
        for planned in next {
            let result = match planned.plan {
                Plan::Run { .. } if !planned.key.ends_with("failing") => Success,
                Plan::Run { .. } | Plan::Invalid { .. } => Failure,
                Plan::Skipped | Plan::Blocked { .. } => Skipped,
            };
            let outputs = [("who".to_owned(), planned.key.clone())].into();
            progress.insert(planned.key.clone(), Progress::Ended(Ended { result, outputs }));
            all.push(planned);
        }
    }
}

fn called() -> String {
    format!(
        "on:
  workflow_call:
    inputs:
      count: {{ type: number, required: true }}
      fast: {{ type: boolean }}
      text: {{ type: string, default: '${{{{ github.event_name }}}}' }}
    secrets: {{ KEY: {{ required: false }} }}
    outputs: {{ who: {{ value: '${{{{ jobs.last.outputs.who }}}}' }} }}
permissions: {{ contents: write, issues: write }}
jobs:
  last: {{ needs: first, {RUNS} }}
  first: {{ {RUNS} }}
  failing: {{ if: inputs.fast, {RUNS} }}"
    )
}

#[test]
fn a_call_has_typed_inputs_and_gives_its_outputs_and_its_worst_result() {
    let caller = format!(
        "on: push\npermissions: read-all\njobs:
  a: {{ uses: ./called.yml, with: {{ COUNT: '3' }} }}
  b: {{ needs: a, uses: $/called.yml, with: {{ count: 1, fast: true, text: '${{{{ needs.a.outputs.who }}}}' }} }}
  c: {{ needs: b, {RUNS} }}"
    );

    let jobs = play(&link(&[("ci.yml", &caller), ("called.yml", &called())]).unwrap());

    let keys: Vec<_> = jobs.iter().map(|job| job.key.as_str()).collect();
    assert_eq!(keys, ["a/first", "a/failing", "a/last", "b/first", "b/failing", "b/last", "c"]);
    assert_eq!(spec(&jobs[0]).contexts["inputs"], json!({ "count": 3, "fast": false, "text": "push" }));
    assert_eq!(spec(&jobs[3]).contexts["inputs"], json!({ "count": 1, "fast": true, "text": "a/last" }));
    assert_eq!((&*jobs[5].name, &jobs[5].ancestors[..]), ("b / last", &["a".to_owned(), "b/first".to_owned()][..]));
    assert_eq!(spec(&jobs[0]).permissions.as_ref().unwrap().get("contents"), Access::Read);
    assert!(matches!(&jobs[6].plan, Plan::Blocked { by } if by == &["b"]));
}

#[test]
fn a_call_that_does_not_fit_is_an_error_at_its_place() {
    for (keys, error) in [
        ("uses: ./called.yml", "ci.yml:3:14: error: `called.yml` needs the input `count`"),
        (
            "uses: ./called.yml, with: { count: 1, fats: true }",
            "3:46: error: unknown input `fats`; did you mean `fast`?",
        ),
        ("uses: ./called.yml, with: { count: many }", "the input `count` got `many`, but takes a number"),
        ("uses: ./called.yml, with: { count: 1 }, secrets: { KEI: x }", "unknown secret `KEI`; did you mean `KEY`?"),
        ("uses: ./absent.yml", "cannot read `absent.yml`: no such file"),
        ("uses: ./ci.yml", "3:14: error: the workflows form a cycle: `ci.yml` calls `ci.yml`"),
        ("uses: ./plain.yml", "lacks `workflow_call`"),
        (
            "uses: ./ping.yml",
            "pong.yml:2:20: error: the workflows form a cycle: `ping.yml` calls `pong.yml` calls `ping.yml`",
        ),
    ] {
        let calling = |other| format!("on: workflow_call\njobs: {{ a: {{ uses: ./{other}.yml }} }}");
        let files = [
            ("ci.yml", &*format!("on: push\njobs:\n  a: {{ {keys} }}")),
            ("called.yml", &called()),
            ("plain.yml", &crate::one_job(RUNS)),
            ("ping.yml", &calling("pong")),
            ("pong.yml", &calling("ping")),
        ];
        let errors = link(&files).unwrap_err();
        assert_eq!(errors.len(), 1, "{errors:?}");
        assert_says(&errors[0], error);
    }
}

#[test]
fn calls_that_go_too_deep_or_multiply_are_refused() {
    let chain = |levels: usize, strategy: &str| {
        let file = |level: usize| {
            let job = if level == levels { RUNS.to_owned() } else { format!("uses: ./{}.yml, {strategy}", level + 1) };
            (format!("{level}.yml"), format!("on: [push, workflow_call]\njobs: {{ a: {{ {job} }} }}"))
        };
        let files: Vec<_> = (1..=levels).map(file).collect();
        link(&Vec::from_iter(files.iter().map(|(path, text)| (path.as_str(), text.as_str()))))
    };

    assert_eq!(play(&chain(10, "").unwrap())[0].key, "a/a/a/a/a/a/a/a/a/a");
    assert_says(
        &chain(11, "").unwrap_err()[0],
        "10.yml:2:20: error: with `11.yml`, workflows call one another more than 10",
    );
    let jobs = play(&chain(10, "strategy: { matrix: { n: [1, 2, 3, 4, 5, 6, 7, 8, 9] } }").unwrap());
    let Plan::Invalid { message } = &jobs[0].plan else { panic!() };
    assert_says(message, "called more than 512 times");
}

#[test]
fn a_job_gets_only_the_secrets_that_it_is_handed_and_names() {
    let stored = [("A", "a"), ("B", "b")].map(|(name, value)| (name.to_owned(), value.to_owned()));
    for (handover, expression, expected, needs_token) in [
        ("inherit", "secrets.a", json!({ "A": "a" }), false),
        ("inherit", "secrets[matrix.name]", json!({ "A": "a", "B": "b", "GITHUB_TOKEN": "t" }), true),
        ("{}", "secrets.A || secrets.GITHUB_TOKEN", json!({ "GITHUB_TOKEN": "t" }), true),
        ("{ A: '${{ secrets.B }}-${{ github.token }}' }", "secrets.A", json!({ "A": "b-t" }), true),
    ] {
        let caller = format!("on: push\njobs: {{ a: {{ uses: ./called.yml, secrets: {handover} }} }}");
        let called = format!(
            "on: {{ workflow_call: {{ secrets: {{ A: {{}} }} }} }}\njobs: {{ a: {{ {RUNS}, env: {{ X: '${{{{ {expression} }}}}' }} }} }}"
        );
        let jobs = play(&link(&[("ci.yml", &caller), ("called.yml", &called)]).unwrap());
        assert_eq!(json!(spec(&jobs[0]).secrets(&push(), stored.clone().into(), Some("t")).unwrap()), expected);
        assert_eq!(spec(&jobs[0]).needs_token(), needs_token);
    }
}

#[test]
fn a_workflow_with_no_step_of_locksteps_is_told_what_it_goes_without() {
    let action = "runs: { using: composite, steps: [uses: lockstep/install-toolchain@v1] }";
    let with =
        |step| link(&[("ci.yml", &crate::one_job(&format!("runs-on: a, steps: [{step}]"))), ("a/action.yml", action)]);

    assert_says(&with("run: make").unwrap().warnings[0], "ci.yml:2:1: note: no step uses a `lockstep/*` action");
    assert_eq!(with("uses: ./a").unwrap().warnings, []);
}

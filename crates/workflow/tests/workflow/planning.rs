use std::collections::BTreeMap;

use lockstep_workflow::JobResult::{Cancelled, Failure, Skipped, Success};
use lockstep_workflow::{Ended, JobResult, Plan, Planned, Progress};
use serde_json::json;

use crate::{RUNS, assert_says, env, first_jobs, one_job, push, spec, workflow};

fn ended(result: JobResult, outputs: &[(&str, &str)]) -> Ended {
    Ended { result, outputs: outputs.iter().map(|&(name, value)| (name.into(), value.into())).collect() }
}

/// Plays the server's part. The job `build` ends with `result`, and the others that run succeed.
fn play(jobs: &[(&str, &str)], result: JobResult) -> Vec<String> {
    let jobs: String = jobs.iter().map(|(key, keys)| format!("  {key}: {{ {RUNS}, {keys} }}\n")).collect();
    let workflow = workflow(&format!("on: push\njobs:\n{jobs}"));
    let (mut progress, mut story) = (BTreeMap::new(), Vec::new());
    while let Some(Planned { key, plan, .. }) = workflow.next_jobs(&push(), &progress).into_iter().next() {
        let (result, outcome) = match plan {
            Plan::Run { .. } => (if key == "build" { result } else { Success }, "ran".to_owned()),
            Plan::Skipped => (Skipped, "skipped".to_owned()),
            Plan::Blocked { by } => (Skipped, format!("blocked by {}", by.join(", "))),
            Plan::Invalid { message } => panic!("{message}"),
        };
        story.push(format!("{key} {outcome}"));
        progress.insert(key, Progress::Ended(ended(result, &[])));
    }
    story
}

#[test]
fn a_failure_blocks_exactly_the_jobs_that_might_have_run() {
    let jobs = [
        ("build", ""),
        ("test", "needs: BUILD"),
        ("package", "needs: test"),
        ("guarded", "needs: build, if: \"!cancelled() && needs.build.result == 'success'\""),
        ("pr-only", "needs: build, if: github.event_name == 'pull_request'"),
        ("after-pr-only", "needs: pr-only"),
        ("alarm", "needs: package, if: failure()"),
        ("tidy", "needs: package, if: always()"),
    ];
    let story = |result| play(&jobs, result)[1..].join("; ");
    let blocked = "test blocked by build; package blocked by build; guarded blocked by build";
    let unwanted = "pr-only skipped; after-pr-only skipped";
    assert_eq!(story(Success), format!("test ran; package ran; guarded ran; {unwanted}; alarm skipped; tidy ran"));
    assert_eq!(story(Failure), format!("{blocked}; {unwanted}; alarm ran; tidy ran"));
    assert_eq!(story(Cancelled), format!("{blocked}; {unwanted}; alarm skipped; tidy ran"));
}

#[test]
fn a_matrix_waits_for_the_output_that_it_is_made_of() {
    let workflow = workflow(&format!(
        "name: CI
on: push
env: {{ WHO: workflow, NAME: '${{{{ github.workflow }}}}/${{{{ github.job }}}}' }}
jobs:
  detect: {{ {RUNS} }}
  e2e:
    needs: detect
    strategy:
      matrix: ${{{{ fromJSON(needs.detect.outputs.matrix) }}}}
    env: {{ WHO: '${{{{ matrix.pool }}}}' }}
    runs-on: linux
    steps: [run: lit]"
    ));
    let after = |detect| workflow.next_jobs(&push(), &BTreeMap::from([("detect".into(), detect)]));
    assert!(after(Progress::Unfinished).is_empty());

    let legs = after(Progress::Ended(ended(Success, &[("matrix", r#"{"pool": ["cuda", "pvc"]}"#)])));
    assert_eq!((legs.len(), legs[1].name.as_str(), &legs[1].ancestors), (2, "e2e (pvc)", &vec!["detect".into()]));
    let spec = spec(&legs[1]);
    assert_eq!(env(&legs[1]), json!({"WHO": "pvc", "NAME": "CI/e2e"}));
    assert_eq!(spec.contexts["needs"]["detect"]["result"], "success");
    assert_eq!((spec.contexts.len(), spec.timeout.as_secs()), (3, 360 * 60));

    let Plan::Invalid { message } = &after(Progress::Ended(ended(Success, &[])))[0].plan else { panic!() };
    assert_says(message, "ci.yml:9:15: in the expression `fromJSON(needs.detect.outputs.matrix)`");
}

#[test]
fn unsupported_syntax_fails_a_job_with_its_warning_unless_the_job_is_skipped() {
    for (top, keys) in [
        ("", format!("services: {{ db: postgres }}, {RUNS}")),
        ("", format!("environment: production, {RUNS}")),
        ("", format!("<<: {{ {RUNS} }}")),
        ("env: { <<: { CC: clang } }\n", RUNS.into()),
    ] {
        let source = |wanted| format!("{top}{}", one_job(&format!("if: {wanted}, {keys}")));
        let Plan::Invalid { message } = &first_jobs(&source(true))[0].plan else { panic!("{keys}") };
        assert_eq!(message, &workflow(&source(true)).warnings[0].to_string().replace("warning: ", ""));
        assert!(matches!(first_jobs(&source(false))[0].plan, Plan::Skipped));
    }
}

#[test]
fn legs_combine_into_the_worst_result_and_the_outputs_that_were_set() {
    let legs =
        [ended(Cancelled, &[("a", "1"), ("b", "")]), ended(Failure, &[("a", "")]), ended(Success, &[("b", "2")])];
    assert_eq!(Ended::combine(legs), ended(Failure, &[("a", "1"), ("b", "2")]));
    assert_eq!(Ended::combine([ended(Success, &[]), ended(Cancelled, &[])]).result, Cancelled);
}

#[test]
fn a_whole_strategy_and_the_keys_of_a_mapping_can_be_computed() {
    let jobs = first_jobs(
        r#"on: push
jobs:
  a:
    strategy: ${{ fromJSON('{"matrix":{"n":["A","B"]},"fail-fast":false}') }}
    runs-on: { group: gpus, labels: [linux] }
    env:
      ${{ matrix.n }}_ON: 1
      ${{ insert }}: ${{ fromJSON('{"MORE":2}') }}
    steps: [run: make]"#,
    );
    let Plan::Run { terms, .. } = &jobs[1].plan else { panic!("{jobs:?}") };
    assert_eq!((terms.labels.join(" "), terms.fail_fast), ("gpus linux".into(), false));
    assert_eq!(env(&jobs[1]), json!({"B_ON": "1", "MORE": "2"}));
}

#[test]
fn a_job_cannot_wait_for_its_own_workflows_concurrency_group() {
    let jobs = first_jobs(&format!("concurrency: Deploy\n{}", one_job(&format!("concurrency: deploy, {RUNS}"))));
    let Plan::Invalid { message } = &jobs[0].plan else { panic!() };
    assert_says(message, "ci.yml:4:25: the concurrency group `deploy` is held by the workflow around it");
}

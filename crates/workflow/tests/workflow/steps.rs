use lockstep_workflow::{Action, BuiltIn, JobSpec, Step};
use serde_json::json;

use crate::{assert_says, contexts, first_jobs, one_job, scope, spec};

/// The first job's steps as a worker has them, after a trip through JSON.
fn delivered(source: &str) -> Vec<Step> {
    serde_json::from_value::<JobSpec>(json!(spec(&first_jobs(source)[0]))).unwrap().steps
}

#[test]
fn steps_reach_the_worker_with_their_defaults() {
    let steps = delivered(
        "on: push
defaults: { run: { shell: bash, working-directory: outer } }
jobs:
  build:
    runs-on: linux
    defaults: { run: { working-directory: inner } }
    steps:
      - run: |
          echo ${{ env.CC }}
          make
      - uses: Actions/Checkout@main
        with: { Fetch-Depth: 0, clean: false }",
    );
    let contexts = contexts(json!({"env": {"CC": "clang"}}));
    let scope = &scope(&contexts);
    let names: Vec<_> = steps.iter().map(|step| step.name.render(scope).unwrap()).collect();
    assert_eq!(names, ["Run echo ${{ env.CC }}", "Run Actions/Checkout@main"]);

    let Action::Run { script, shell: Some(shell), working_directory: Some(folder) } = &steps[0].action else {
        panic!()
    };
    assert_eq!([script, shell, folder].map(|it| it.render(scope).unwrap()), ["echo clang\nmake\n", "bash", "inner"]);
    let Action::BuiltIn { action: BuiltIn::Checkout, with } = &steps[1].action else { panic!() };
    assert_eq!(with.render(scope).unwrap()["fetch-depth"], "0");
}

#[test]
fn an_unsupported_step_keeps_its_condition_and_spares_the_others() {
    for (keys, cause) in [
        ("uses: docker://alpine", "Docker actions"),
        ("uses: lockstep/tests@v1", "did you mean `lockstep/test`?"),
        ("uses: actions/checkout@v4, with: { ssh-key: x }", "input `ssh-key`"),
        ("uses: actions/checkout@v4, with: { lfs: true }", "`lfs`"),
        ("run: make, background: true", "`background`"),
        ("wait: server", "`wait`"),
    ] {
        let steps = delivered(&one_job(&format!("runs-on: a, steps: [{{ if: env.ON, {keys} }}, run: make]")));
        let Action::Unsupported { message } = &steps[0].action else { panic!("{keys}") };
        assert_says(message, "ci.yml:3:");
        assert_says(message, cause);
        let off = contexts(json!({}));
        assert_eq!(steps[0].condition.decide(&scope(&off)), Ok(Some(false)));
        assert!(steps[0].name.render(&scope(&off)).is_ok());
        assert!(matches!(steps[1].action, Action::Run { .. }));
    }
}

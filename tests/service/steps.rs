//! Steps behave as they do in Actions.

use lockstep_fake_github::Change;
use lockstep_protocol::StepOutcome::{Cancelled, Failure, Skipped, Success};

use crate::command_line::Project;
use crate::world::samples::{note, pull_workflow, workflow};
use crate::world::{Database, World, assert_has, job, jobs};

#[tokio::test]
async fn steps_pass_on_variables_outputs_and_failure() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("build", "").await;
    let workflow = pull_workflow(
        r#"
  a:
    runs-on: build
    env: { LEVEL: job }
    outputs: { text: "${{ steps.write.outputs.text }}" }
    steps:
      - id: write
        run: |
          printf 'text<<END\ntwo\nlines\nEND\n' >> $GITHUB_OUTPUT
          echo LEVEL=exported >> $GITHUB_ENV
          mkdir sub; false | true; printf 'no new line'
      - { id: strict, shell: bash, continue-on-error: true, run: false | true }
      - if: steps.strict.outcome == 'failure' && steps.strict.conclusion == 'success' && env.LEVEL == 'step'
        env: { LEVEL: step, BEFORE: "${{ env.LEVEL }}" }
        working-directory: sub
        run: echo "$BEFORE, $LEVEL, ${PWD##*/}, $GITHUB_JOB of $GITHUB_WORKFLOW, $(grep -c pull_request $GITHUB_EVENT_PATH)"
      - { shell: "python3 {0}", run: "raise SystemExit(4)" }
      - run: echo not reached
      - { if: failure(), run: "echo status ${{ job.status }}" }
      - { if: always(), working-directory: absent, run: "true" }
      - { if: always(), shell: fish, run: "true" }
      - { if: always(), run: echo nonsense >> $GITHUB_ENV }"#,
    );

    let pull = world.try_out(&[workflow]).await;

    assert_has(&world.gate(&pull, "failure").await.summary, &["exit status 4"]);
    let run = world.run(&pull.head()).await;
    let job = job(&run, "a");
    let outcomes: Vec<_> = job.attempts[0].steps.iter().map(|step| step.outcome).collect();
    assert_eq!(outcomes, [Success, Failure, Success, Failure, Skipped, Success, Failure, Failure, Failure]);
    assert_eq!(job.outputs["text"], "two\nlines");
    let log = world.log(&pull.head(), "a").await;
    assert_has(&log, &["no new line\n== ", "exported, step, sub, a of CI, 1\n", "status failure\n"]);
    assert_has(&log, &["runtime/absent does not exist", "the shell \"fish\" is unknown", "$GITHUB_ENV is malformed"]);
    world.finish().await;
}

#[tokio::test]
async fn a_step_or_a_job_that_runs_too_long_is_stopped_even_if_it_ignores_signals() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("build", "slots = 2\nstop_grace = '200ms'").await;
    let never = world.barrier("never");
    let workflow = pull_workflow(&format!(
        "
  step:
    runs-on: build
    steps:
      - {{ timeout-minutes: 0.005, run: \"trap '' INT TERM; {never}\" }}
      - {{ if: failure(), run: 'true' }}
  job:
    runs-on: build
    timeout-minutes: 0.02
    steps: [run: {never}, run: 'true', {{ if: always(), run: 'true' }}]"
    ));

    let pull = world.try_out(&[workflow]).await;

    assert_has(&world.gate(&pull, "failure").await.summary, &["ran past its timeout-minutes"]);
    let run = world.run(&pull.head()).await;
    assert_eq!(jobs(&run), ["step: failure", "job: timed_out"]);
    let outcomes = |name| job(&run, name).attempts[0].steps.iter().map(|step| step.outcome).collect::<Vec<_>>();
    assert_eq!((outcomes("step"), outcomes("job")), (vec![Failure, Success], vec![Cancelled, Skipped, Success]));
    assert_eq!(world.check(&pull.head(), "CI / job (pull_request)").await.conclusion.as_deref(), Some("timed_out"));
    world.finish().await;
}

#[tokio::test]
async fn checkout_gives_the_depth_and_the_place_that_are_asked_for() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("build", "").await;
    for text in ["one", "two", "three"] {
        world.commit(&note(text)).await;
    }
    let workflow = pull_workflow(
        "
  a:
    runs-on: build
    steps:
      - uses: actions/checkout@v4
      - { uses: actions/checkout@v4, with: { path: two, fetch-depth: 2 } }
      - { uses: actions/checkout@v4, with: { path: in/full, fetch-depth: 0 } }
      - { uses: actions/checkout@v4, with: { path: cone, sparse-checkout: docs/a } }
      - { uses: actions/checkout@v4, with: { path: listed, sparse-checkout: '*.md', sparse-checkout-cone-mode: false } }
      - run: echo sparse $(find cone/* listed/* -type f | sort)
      - { env: { GITHUB_REF: other }, run: 'echo against $GITHUB_REF $(git -C in/full diff --name-only origin/main...HEAD)' }
      - run: echo counts $(for tree in . two in/full; do git -C $tree rev-list --count HEAD; done) $(git -C two diff --name-only HEAD^)",
    );

    let files = ["docs/a/x.md", "docs/b/y.md", "src/z.c"].map(|path| Change::file(path, ""));

    let pull = world.try_out(&[&files[..], &[workflow]].concat()).await;

    world.gate(&pull, "success").await;
    let sparse = "sparse cone/NOTES cone/docs/a/x.md listed/docs/a/x.md listed/docs/b/y.md\n";
    assert_has(
        &world.log(&pull.head(), "a").await,
        &["counts 1 3 6 NOTES\n", "against refs/pull/1/merge NOTES\n", sparse],
    );
    world.finish().await;
}

#[tokio::test]
async fn checkout_fetches_submodules_and_download_takes_a_pattern() {
    let world = World::start(Database::Sqlite).await;
    let library = world.commit(&note("of the library\n")).await;
    let upload = |name| {
        format!("run: touch {name}, {{ uses: actions/upload-artifact@v4, with: {{ name: {name}, path: {name} }} }}")
    };
    let steps = format!(
        "{{ uses: actions/checkout@v4, with: {{ submodules: recursive }} }}, {}, {}, {},
          {{ uses: actions/download-artifact@v4, with: {{ pattern: 'log-*', merge-multiple: true, path: logs }} }},
          run: echo $(cat library/NOTES; ls logs; git branch --show-current)",
        upload("log-a"),
        upload("log-b"),
        upload("other"),
    );
    let modules = format!("[submodule \"library\"]\npath = library\nurl = {}\n", world.repository.clone_url());
    let project = Project::new(&[
        workflow(&format!(" {{ a: {{ runs-on: a, steps: [{steps}] }} }}")),
        Change::file(".gitmodules", modules),
    ]);
    project.git(&format!("update-index --add --cacheinfo 160000,{library},library"));
    project.git("commit --quiet --message=Submodule");

    let ended = project.lockstep("run").await;

    assert_has(&ended.stderr, &["[a] of the library log-a log-b main\n"]);
    world.finish().await;
}

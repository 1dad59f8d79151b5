//! Reusable workflows, and the branches that have pipelines of their own.

use lockstep_fake_github::{Change, Visibility};

use crate::world::samples::{BUILD_LOADER, loader, note, pull_workflow, workflow};
use crate::world::{Database, World, assert_has, blocking, jobs};

#[tokio::test]
async fn called_workflows_pass_on_toolchains_outputs_and_only_the_secrets_that_they_are_given() {
    let secrets =
        "secrets.all = { repository = '*/*', branches = ['main'], values = { A = 'secret-a', B = 'secret-b' } }";
    let mut world = World::with(Database::Sqlite, secrets).await;
    world.add_worker("build", "").await;
    world.add_worker("cuda", "").await;
    let shared = world.github.create_repository("others/shared", Visibility::Public).await.unwrap();
    let entry = "on: { workflow_call: { inputs: { pool: { type: string } }, secrets: { KEY: {} } } }
jobs: { inner: { uses: ./run.yml, with: { pool: '${{ inputs.pool }}' }, secrets: inherit } }";
    let run = r#"
on: { workflow_call: { inputs: { pool: { type: string } } } }
jobs:
  run:
    runs-on: ${{ inputs.pool }}
    steps:
      - uses: lockstep/install-toolchain@v1
      - run: echo "$GITHUB_JOB of $GITHUB_WORKFLOW, ${{ secrets.KEY == 'x secret-a' }}/${{ secrets.B }}/secret-a, $LD_LIBRARY_PATH""#;
    let pinned = shared
        .commit("main", "Shared", &[Change::file("entry.yml", entry), Change::file("run.yml", run)])
        .await
        .unwrap();
    let build = format!(
        "on: {{ workflow_call: {{ outputs: {{ pools: {{ value: '[\"cuda\", \"build\"]' }} }} }} }}\njobs:{BUILD_LOADER}"
    );
    let caller = workflow(
        "
  linux: { uses: ./ci/build.yml }
  e2e:
    needs: linux
    strategy: { matrix: { pool: '${{ fromJSON(needs.linux.outputs.pools) }}' } }
    uses: others/shared/entry.yml@main
    with: { pool: '${{ matrix.pool }}' }
    secrets: { KEY: 'x ${{ secrets.A }}' }",
    );

    let trunk = world.commit(&[caller, Change::file("ci/build.yml", build.clone()), loader(&["urInit"])]).await;

    world.trunk_passes(&trunk).await;
    let run = world.run(&trunk).await;
    assert_eq!(
        jobs(&run),
        ["linux / build: success", "e2e (cuda) / inner / run: success", "e2e (build) / inner / run: success"]
    );
    assert_eq!((&*run.jobs[2].id, &run.pins[0].value), ("e2e[2]/inner/run", &pinned));
    let log = world.log(&trunk, "e2e (cuda) / inner / run").await;
    assert_has(&log, &["run of CI, true//***, /opt/toolchains/default/lib\n"]);

    let pull = world.open(&[Change::file("ci/build.yml", format!("{build}# edited"))]).await;
    world.gate(&pull, "action_required").await;
    assert_eq!(blocking(&world.run(&pull.head()).await), ["pipeline-changed ci/build.yml"]);
    world.finish().await;
}

#[tokio::test]
async fn a_failure_in_one_leg_of_a_calling_matrix_stops_the_others() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("build", "slots = 2").await;
    let (failing, other) = (world.barrier("failing"), world.barrier("other"));
    let called = "on: { workflow_call: { inputs: { run: { type: string } } } }
jobs: { run: { runs-on: build, steps: [run: '${{ inputs.run }}'] } }";
    let caller = pull_workflow(&format!(
        "
  all:
    name: leg ${{{{ strategy.job-index }}}}
    strategy: {{ max-parallel: 2, matrix: {{ run: ['{failing}; false', '{other}', 'true'] }} }}
    uses: ./called.yml
    with: {{ run: '${{{{ matrix.run }}}}' }}
  after: {{ needs: all, runs-on: build, steps: [run: 'true'] }}"
    ));

    let pull = world.try_out(&[caller, Change::file("called.yml", called)]).await;
    let (failing, other) = (failing.reached().await, other.reached().await);
    drop(failing);

    other.dies().await;
    world.gate(&pull, "failure").await;
    let expected = ["leg 0 / run: failure", "leg 1 / run: cancelled", "leg 2 / run: cancelled", "after: blocked"];
    assert_eq!(jobs(&world.run(&pull.head()).await), expected);
    world.finish().await;
}

#[tokio::test]
async fn what_is_wrong_with_a_call_or_never_starts_is_named_in_the_gate() {
    let world = World::start(Database::Sqlite).await;
    let files = [
        pull_workflow("\n  a: { uses: ./absent.yml }\n  b: { uses: others/absent/ci.yml@v1 }"),
        Change::file(
            ".lockstep/workflows/label.yml",
            "on: pull_request_target\njobs: { a: { runs-on: build, steps: [run: a] } }",
        ),
    ];

    let pull = world.try_out(&files).await;

    let summary = world.gate(&pull, "failure").await.summary;
    assert_has(&summary, &["ci.yml:4:14: error: cannot read `absent.yml`", "cannot fetch others/absent@v1"]);
    assert_has(&summary, &["label.yml:1:5: warning: Lockstep never starts a workflow on `pull_request_target`"]);
    world.finish().await;
}

#[tokio::test]
async fn a_release_branch_is_tested_with_its_own_older_pipeline_and_baseline() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("build", "").await;
    let retired = "\n  old: { if: github.event_name == 'pull_request', runs-on: gen9, steps: [run: 'true'] }";
    world.commit(&[workflow(&format!("{BUILD_LOADER}{retired}")), loader(&["urInit"])]).await;
    let release = world.repository.commit("release", "Cut", &note("the release")).await.unwrap();
    let newer = format!("{BUILD_LOADER}\n  new: {{ runs-on: build, steps: [run: 'true'] }}");
    let trunk = world.commit(&[workflow(&newer), loader(&["urInit", "urNewOnTrunk"])]).await;
    world.trunk_passes(&release).await;
    world.trunk_passes(&trunk).await;

    let pull = world.repository.open_pull("author", "release", "A backport", &note("a fix")).await.unwrap();

    assert_has(
        &world.gate(&pull, "failure").await.summary,
        &["No pool has the labels \\[gen9\\]", "Its pools are: build"],
    );
    let run = world.run(&pull.head()).await;
    assert_eq!(jobs(&run), ["build: success", "old: failure"]);
    assert_eq!((run.baselines[0].commit.as_str(), blocking(&run).len()), (&*release, 0));
    world.finish().await;
}

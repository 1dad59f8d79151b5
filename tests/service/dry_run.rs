//! `lockstep run --dry-run`, and the ready pipelines in `workflows/`.

use lockstep_fake_github::Change;
use serde_json::Value;

use crate::command_line::Project;
use crate::world::assert_has;
use crate::world::samples::{files_under, note, workflow};

fn plans(json: &str) -> Vec<String> {
    let run: Value = serde_json::from_str(json).unwrap();
    let plan = |job: &Value| format!("{}: {}", job["name"].as_str().unwrap(), job["plan"].as_str().unwrap());
    let mut plans: Vec<_> = run["jobs"].as_array().unwrap().iter().map(plan).collect();
    plans.sort();
    plans
}

#[tokio::test]
async fn a_dry_run_starts_nothing_and_shows_what_only_a_step_could_give_as_unknown() {
    let project = Project::new(&note("start"));
    let trace = project.path("project/started");
    let jobs = r#"
  build:
    runs-on: build
    env: { CC: clang, MODE: usual }
    outputs: { pools: "${{ steps.detect.outputs.pools }}", fixed: known }
    steps:
      - { id: detect, run: "touch TRACE; echo MODE=$(uname) >> $GITHUB_ENV" }
      - { if: steps.detect.outputs.pools != '', run: "echo ${{ env.CC }} ${{ env.MODE }} ${{ env.MORE }} ${{ hashFiles('*') }}" }
      - { if: steps.detect.outputs.pools && github.event_name == 'schedule', run: echo never }
      - { uses: lockstep/publish-toolchain@v1, with: { path: install, lib: lib, env: 'SYCL={root}' } }
      - { uses: others/action@v1 }
      - { if: env.CC == 'gcc', run: make }
  e2e:
    needs: build
    strategy: { matrix: { pool: "${{ fromJSON(needs.build.outputs.pools) }}" } }
    runs-on: ${{ matrix.pool }}
    container: { image: ghcr.io/example/drivers, options: --gpus all }
    steps:
      - uses: lockstep/install-toolchain@v1
      - uses: actions/checkout@v4
      - uses: ./tests
        with: { key: "${{ secrets.KEY }}-${{ needs.build.outputs.fixed }}" }
  maybe: { needs: build, if: "contains(needs.build.outputs.pools, 'cuda')", runs-on: cuda, steps: [run: make] }
  after: { needs: maybe, if: always(), runs-on: cuda, steps: [run: "echo ${{ needs.maybe.result }}"] }
  never: { if: github.event_name == 'schedule', runs-on: build, steps: [run: make] }"#;
    let action = "inputs: { key: {} }
runs: { using: composite, steps: [{ uses: lockstep/test@v1, with: { suite: e2e, run: 'lit ${{ inputs.key }}' } }] }";
    project
        .commit(&[workflow(&jobs.replace("TRACE", trace.to_str().unwrap())), Change::file("tests/action.yml", action)]);

    let (text, json) = (project.lockstep("run --dry-run").await, project.lockstep("run --dry-run --json").await);

    assert_eq!((text.code, trace.exists()), (Some(0), false));
    assert_eq!(
        plans(&json.stdout),
        ["after: runs", "build: runs", "e2e (<unknown legs>): runs", "maybe: may_run", "never: skipped"]
    );
    assert!(!text.stdout.contains("echo never"));
    assert_has(
        &text.stdout,
        &[
            "Whether it runs is unknown: it depends on `steps.detect.outputs.pools != ''`",
            "| echo clang <unknown env.MODE> <unknown env.MORE> <unknown hashFiles('*')>\n",
            "skipped, unless an earlier step sets what `env.CC == 'gcc'` reads",
            "It would fetch and run others/action@v1",
            "runs on [<unknown matrix.pool>]",
            "run --gpus all ghcr.io/example/drivers@<unknown digest>",
            "PATH=/opt/toolchains/default/bin:<unknown the image's PATH>\n",
            "SYCL=/opt/toolchains/default\n",
            "| lit <unknown secrets.KEY>-known\n",
            "Whether this job runs is unknown: it depends on `contains(",
            "| echo <unknown needs.maybe.result>\n",
        ],
    );
}

#[tokio::test]
async fn a_dry_run_finds_a_job_that_lacks_a_need() {
    let project = Project::new(&[workflow(
        "
  build: { runs-on: build, steps: [{ uses: lockstep/publish-toolchain@v1, with: { path: install } }] }
  e2e: { runs-on: cuda, steps: [uses: lockstep/install-toolchain@v1] }
  early: { runs-on: cuda, steps: [uses: ./action] }",
    )]);

    let ended = project.lockstep("run --dry-run").await;

    assert_eq!(ended.code, Some(1));
    assert_has(&ended.stdout, &["Job e2e fails:", "no job in this one's `needs` has published the toolchain"]);
    assert_has(&ended.stdout, &["Job early fails:", "check the repository out first"]);
}

#[tokio::test]
async fn the_ready_pipelines_pass_check_and_plan_their_jobs() {
    let ready = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("workflows");
    let project = Project::new(&files_under(&ready, ".lockstep/workflows"));
    project.git("branch --move sycl");
    let names = ["pre-commit", "post-commit", "nightly", "compatibility", "build", "e2e"];

    let checked =
        project.lockstep(&format!("check {}", names.map(|it| format!(".lockstep/workflows/{it}.yml")).join(" "))).await;
    let pushed = project.lockstep("run --dry-run --json").await;
    let scheduled = project.lockstep("run --dry-run --json --event schedule").await;
    let started =
        project.lockstep("run compatibility --dry-run --event workflow_dispatch --input release=v6.2.0").await;
    project.git("switch --quiet --create topic");
    project.commit(&[Change::file("sycl/doc/index.md", "")]);
    let of_docs = project.lockstep("run --dry-run --json --base sycl").await;
    project.commit(&[Change::file("sycl/source/queue.cpp", "")]);
    let of_code = project.lockstep("run --dry-run --json --base sycl").await;

    assert_eq!((checked.code, &*checked.stdout), (Some(0), ""));
    let expected = |jobs: &[&str]| Vec::from_iter(jobs.iter().map(|job| format!("{job}: runs")));
    assert_eq!(plans(&pushed.stdout), expected(&["build / build", "e2e (cuda) / run", "e2e (pvc) / run"]));
    assert_eq!(
        plans(&of_code.stdout),
        expected(&["build / build", "e2e (cuda) / run", "e2e (hip) / run", "e2e (pvc) / run"])
    );
    assert_eq!((plans(&of_docs.stdout).len(), plans(&scheduled.stdout).len()), (0, 12));
    assert_eq!(started.code, Some(0));
    assert_has(&started.stdout, &["from: v6.2.0", "LD_LIBRARY_PATH=/opt/toolchains/default/lib"]);
}

//! Composite and JavaScript actions, and the commands that steps print.

use lockstep_fake_github::{Change, Visibility};
use lockstep_protocol::StepOutcome::{Failure, Skipped, Success};

use crate::world::samples::{files_under, note, pull_workflow, suite, workflow};
use crate::world::{Database, World, assert_has, blocking, from_scripts, http, job, soon};

const DEFINITION: &str = "
inputs:
  who: { required: true }
  Spoken Greeting: { default: 'hello from ${{ github.repository }}' }
  token: { default: '${{ github.token }}' }
runs: { using: node20, pre: pre.js, main: main.js, post: post.js }";

const MAIN: &str = r#"
import * as core from '@actions/core';
core.setSecret('made-up-at-run-time');
await core.group('Greeting', async () => core.info(`${core.getInput('Spoken Greeting')} to ${core.getInput('who')}`));
core.info(`pre said ${core.getState('fromPre')}; made-up-at-run-time; token ${core.getInput('token')}`);
core.warning('100% odd,\nreally', { file: 'NOTES', startLine: 1, title: 'A: b, c' });
core.setOutput('text', 'two\nlines');
core.exportVariable('EXPORTED', 'by the action');
core.addPath('/added');
core.saveState('fromMain', core.getInput('who'));
await core.summary.addRaw('| a |\n|---|\n| **bold** @gatekeeper <script>x</script> [link](https://example.org) |').write();
if (core.getInput('who') === 'nobody') core.setFailed('there is nobody to greet');
"#;

/// An action on GitHub's own toolkit, in `directory`.
fn greeter(directory: &str) -> Vec<Change> {
    let script = |line: &str| format!("import * as core from '@actions/core';\n{line}");
    let own = [
        ("action.yml", DEFINITION.to_owned()),
        ("package.json", r#"{ "type": "module" }"#.to_owned()),
        ("main.js", MAIN.to_owned()),
        ("pre.js", script("core.saveState('fromPre', 'ready');")),
        ("post.js", script("core.info(`goodbye, ${core.getState('fromMain')}`);")),
    ];
    let toolkit = files_under(from_scripts("TEST_ACTIONS_CORE").as_ref(), &format!("{directory}node_modules"));
    own.map(|(name, text)| Change::file(format!("{directory}{name}"), text)).into_iter().chain(toolkit).collect()
}

#[tokio::test]
async fn a_javascript_action_from_another_repository_runs_pre_main_and_post() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("build", "").await;
    let actions = world.github.create_repository("others/greeter", Visibility::Public).await.unwrap();
    let released = actions.commit("main", "The action", &greeter("")).await.unwrap();
    actions.tag("v1", &released).await.unwrap();
    let workflow = pull_workflow(
        r#"
  a:
    runs-on: build
    steps:
      - { name: First, run: "true" }
      - { id: greet, uses: others/greeter@v1, with: { WHO: you } }
      - { name: Look, run: 'echo "${{ steps.greet.outputs.text }}, $EXPORTED, ${PATH%%:*}, ${GITHUB_ACTION_PATH-outside}"' }
      - { uses: others/greeter@v1, with: { who: nobody } }"#,
    );

    let pull = world.try_out(&[workflow]).await;

    world.gate(&pull, "failure").await;
    let run = world.run(&pull.head()).await;
    let steps = job(&run, "a").attempts[0].steps.iter().map(|step| step.name.replace(" others/greeter@v1", ""));
    assert_eq!(
        Vec::from_iter(steps),
        ["Fetch the actions", "Pre", "Pre", "First", "Run", "Look", "Run", "Post", "Post"]
    );
    assert_eq!((&*run.pins[0].name, &run.pins[0].value), ("others/greeter@v1", &released));
    let log = world.log(&pull.head(), "a").await;
    assert_has(
        &log,
        &["##[group]Greeting\nhello from example/runtime to you\n##[endgroup]\npre said ready; ***; token ***\n"],
    );
    assert_has(
        &log,
        &["two\nlines, by the action, /added, outside\n", "goodbye, nobody\n== Post others/greeter@v1\ngoodbye, you"],
    );

    let check = world.check(&pull.head(), "CI / a (pull_request)").await;
    let annotation = &check.annotations[0];
    assert_eq!((&*annotation.path, &*annotation.message), ("NOTES", "100% odd,\nreally"));
    let cell = "<td><strong>bold</strong> @\u{2060}gatekeeper &lt;script&gt;x&lt;/script&gt; link</td>";
    assert_has(&check.summary, &["**error**: there is nobody to greet", "A: b, c", cell]);
    let page = http().get(format!("{}/runs/{}", world.url, run.summary.id)).send().await.unwrap().text().await.unwrap();
    assert_has(&page, &[cell, &released]);
    world.finish().await;
}

#[tokio::test]
async fn a_local_javascript_action_has_its_pre_and_post_too() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("build", "").await;
    let steps = "[uses: actions/checkout@v4, { uses: ./greeter, with: { who: us, whom: them } }]";
    let workflow = pull_workflow(&format!("\n  a: {{ runs-on: build, steps: {steps} }}"));

    let pull = world.try_out(&[greeter("greeter/"), vec![workflow]].concat()).await;

    assert_has(&world.gate(&pull, "success").await.summary, &["unknown input `whom`; did you mean `who`?"]);
    assert_has(&world.log(&pull.head(), "a").await, &["pre said ready", "goodbye, us"]);
    world.finish().await;
}

#[tokio::test]
async fn a_composite_action_has_inputs_steps_and_a_status_of_its_own() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("build", "").await;
    let outer = r#"
inputs: { word: { default: usual } }
outputs: { said: { value: "${{ steps.same.outputs.said }}" } }
runs:
  using: composite
  steps:
    - { id: same, uses: $/actions/inner, with: { word: "${{ inputs.word }}, nested ${{ endsWith(github.action_path, 'outer') }}" } }
    - { name: Fail, if: inputs.word == 'bad', shell: sh, run: exit 3 }
    - { name: After, shell: sh, run: "echo after in ${GITHUB_ACTION_PATH##*/}" }
    - { name: Tidy, if: failure(), shell: sh, run: "echo job is ${{ job.status }}" }"#;
    let inner = r#"
inputs: { word: {} }
outputs: { said: { value: "${{ steps.say.outputs.text }}" } }
runs: { using: composite, steps: [{ id: say, name: Say, shell: sh, run: 'echo "::set-output name=text::${{ inputs.word }} $PLACE"' }] }"#;
    let workflow = pull_workflow(
        r#"
  a:
    runs-on: build
    steps:
      - { id: same, name: One, uses: $/actions/outer, env: { PLACE: here } }
      - { id: bad, name: Two, uses: $/actions/outer, with: { word: bad }, continue-on-error: true }
      - { name: Look, run: "echo '${{ steps.same.outputs.said }}/${{ steps.bad.outcome }}/${{ inputs.word }}/${{ env.PLACE }}'" }"#,
    );
    let actions = [Change::file("actions/outer/action.yml", outer), Change::file("actions/inner/action.yaml", inner)];

    let pull = world.try_out(&[&actions[..], &[workflow]].concat()).await;

    world.gate(&pull, "success").await;
    let run = world.run(&pull.head()).await;
    let steps = &job(&run, "a").attempts[0].steps[1..];
    let outcomes: Vec<_> = steps.iter().map(|step| step.outcome).collect();
    assert_eq!(outcomes, [Success, Skipped, Success, Skipped, Success, Failure, Skipped, Success, Success]);
    assert_eq!(steps[0].name, "One / Run $/actions/inner / Say");
    let log = world.log(&pull.head(), "a").await;
    assert_has(&log, &["after in outer\n", "job is success\n", "usual, nested true here/failure//\n"]);
    world.finish().await;
}

#[tokio::test]
async fn tests_inside_an_action_are_triaged_and_repeated_and_its_definition_is_protected() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("cuda", "").await;
    let action = |run: &str| {
        let steps =
            format!("[{{ run: 'true', shell: sh }}, {{ uses: lockstep/test@v1, with: {{ suite: e2e, run: {run} }} }}]");
        Change::file("e2e/action.yml", format!("runs: {{ using: composite, steps: {steps} }}"))
    };
    let workflow =
        pull_workflow("\n  e2e: { runs-on: cuda, steps: [uses: actions/checkout@v4, uses: ./e2e, run: 'true'] }");
    world.commit(&[suite(&[("broken", "RUN: false")]), vec![action("lit suite"), workflow]].concat()).await;

    let pull = world.open_by_member("member", &[action("lit -v suite")]).await;

    assert!(!world.gate(&pull, "failure").await.summary.contains("goes without"));
    let found = blocking(&world.run(&pull.head()).await);
    assert_eq!(found, ["pipeline-changed e2e/action.yml", "test-failure Suite :: broken.test"]);
    world.ask(&pull, "member", "/lockstep repeat broken.test 2 pvc").await;
    let asked = pull.comments().last().unwrap().id;
    world.add_worker("pvc", "").await;
    assert_has(&soon(pull.wait_for_reply(asked)).await.body, &["2 of 2"]);
    world.finish().await;
}

#[tokio::test]
async fn an_action_that_cannot_run_fails_only_the_step_that_reaches_it() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("build", "").await;
    let private = world.github.create_repository("example/private", Visibility::Private).await.unwrap();
    private.commit("main", "An action", &[Change::file("action.yml", "runs: {}")]).await.unwrap();
    let uses =
        ["example/private@main", "./absent", "./docker", "./broken", "./endless", "others/..@v1", "./../../../etc"];
    let steps: String = uses.iter().map(|uses| format!("\n      - {{ if: always(), uses: {uses} }}")).collect();
    let first = "\n      - { if: false, uses: others/absent@v1 }\n      - uses: actions/checkout@v4";
    let files = [
        pull_workflow(&format!("\n  a:\n    runs-on: build\n    steps:{first}{steps}")),
        Change::file("docker/action.yml", "runs: { using: docker, image: Dockerfile }"),
        Change::file("broken/action.yml", "runs: { using: composite, steps: [run: make] }"),
        Change::file("endless/action.yml", "runs: { using: composite, steps: [uses: ./endless] }"),
    ];

    let pull = world.try_out(&files).await;

    let gate = world.gate(&pull, "failure").await;
    assert_has(&gate.summary, &["docker/action.yml:1:16: warning: Lockstep does not run Docker actions"]);
    let run = world.run(&pull.head()).await;
    let errors = Vec::from_iter(job(&run, "a").attempts[0].steps.iter().filter_map(|step| step.error.as_deref()));
    let causes = [
        "`private_repositories`",
        "./absent has no action.yml",
        "Docker actions",
        "broken/action.yml:1:35: error: the required key `shell`",
        "more than 10 levels deep",
        "is not a repository",
        "outside the workspace",
    ];
    assert_eq!(errors.len(), causes.len());
    errors.iter().zip(causes).for_each(|(error, cause)| assert_has(error, &[cause]));
    world.finish().await;
}

#[tokio::test]
async fn a_ref_is_pinned_for_a_whole_run_and_a_move_is_noted() {
    let mut world = World::with(
        Database::Postgres,
        "policy = [{ repository = 'example/runtime', private_repositories = ['example/*'] }]",
    )
    .await;
    world.add_worker("build", "").await;
    let tools = world.github.create_repository("example/tools", Visibility::Private).await.unwrap();
    let old = tools.commit("main", "Old", &note("old tools")).await.unwrap();
    world.repository.commit("side", "Side", &note("the side branch")).await.unwrap();
    let barrier = world.barrier("between");
    let steps = "{ uses: actions/checkout@v4, with: { repository: example/tools, ref: main } }, run: cat NOTES";
    let side = "{ uses: actions/checkout@v4, with: { ref: side, path: side } }, run: cat side/NOTES";
    let jobs = format!(
        "\n  a: {{ runs-on: build, steps: [{steps}, {{ if: github.event_name == 'push', run: {barrier} }}] }}\
         \n  b: {{ needs: a, runs-on: build, steps: [{steps}, {side}] }}"
    );

    let trunk = world.commit(&[workflow(&jobs)]).await;
    let waiting = barrier.reached().await;
    let new = tools.commit("main", "New", &note("new tools")).await.unwrap();
    drop(waiting);
    world.trunk_passes(&trunk).await;
    let pull = world.open(&note("a change")).await;

    assert_has(&world.log(&trunk, "b").await, &["old tools", "the side branch"]);
    assert_has(&world.gate(&pull, "success").await.summary, &["`example/tools@main`", &old, &new]);
    assert_has(&world.log(&pull.head(), "b").await, &["new tools"]);
    world.finish().await;
}

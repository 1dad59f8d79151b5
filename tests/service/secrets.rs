//! Secrets, `vars` and `GITHUB_TOKEN`.

use lockstep_fake_github::Change;

use crate::world::samples::{note, suite, workflow};
use crate::world::{BRANCH, Database, World, assert_has, job};

const KEY: &str = "first-line-of-the-deploy-key-which-is-long-enough-for-base64-to-wrap-it\nsecond \"line\"";

fn settings() -> String {
    format!(
        "policy = [{{ repository = 'example/*', vars = {{ REGION = 'north' }}, token_permissions = {{ contents = 'read', issues = 'write' }} }}]
         secrets.release = {{ repository = 'example/runtime', branches = ['main'], values = {{ DEPLOY_KEY = {KEY:?} }} }}
         secrets.other = {{ repository = 'example/other', branches = ['**'], values = {{ OTHER = 'of-another-repository' }} }}
         secrets.tests = {{ repository = 'example/*', branches = ['**'], events = ['push', 'pull_request'], values = {{ licence = 'the-licence' }} }}"
    )
}

#[tokio::test]
async fn secrets_reach_only_the_branches_and_events_that_they_are_for_and_never_a_fork() {
    let mut world = World::with(Database::Sqlite, &settings()).await;
    world.add_worker("build", "").await;
    let has = ["DEPLOY_KEY", "LICENCE", "OTHER"].map(|name| format!("${{{{ secrets.{name} && '{name}' }}}}")).join("/");
    let trunk = world
        .commit(&[workflow(&format!(
            "\n  a: {{ runs-on: build, steps: [run: \"echo has {has} in ${{{{ vars.region }}}}\"] }}"
        ))])
        .await;
    world.trunk_passes(&trunk).await;

    let lookalike = world.repository.commit("Main", "Not trunk", &note("lookalike")).await.unwrap();
    let fork = world.open_by_member("member", &note("from a fork")).await;
    world.repository.commit("topic", "A topic", &[Change::file("topic", "")]).await.unwrap();
    let own = world.repository.open_pull_from("member", "main", "From a branch", "topic").await.unwrap();

    world.trunk_passes(&lookalike).await;
    world.gate(&fork, "success").await;
    world.gate(&own, "success").await;
    assert_has(&world.log(&trunk, "a").await, &["has DEPLOY_KEY/LICENCE/ in north\n"]);
    assert_has(&world.log(&lookalike, "a").await, &["has /LICENCE/ in"]);
    assert_has(&world.log(&own.head(), "a").await, &["has /LICENCE/ in"]);
    assert_has(&world.log(&fork.head(), "a").await, &["has // in north\n", "from a fork or an outsider"]);
    world.finish().await;
}

#[tokio::test]
async fn no_secret_leaves_the_worker_or_is_stored() {
    let mut world = World::with(Database::Sqlite, &settings()).await;
    world.add_worker("build", "").await;
    let workflow = workflow(
        r#"
  a:
    runs-on: build
    env: { KEY: "${{ secrets.DEPLOY_KEY }}" }
    outputs: { leak: "x${{ env.KEY }}", plain: fine }
    steps:
      - uses: actions/checkout@v4
      - name: With ${{ secrets.DEPLOY_KEY }}
        run: |
          python3 -c 'import os, time; [(os.write(1, bytes([it])), time.sleep(0.001)) for it in os.environb[b"KEY"]]'
          echo; echo "user:$KEY" | base64; echo "$KEY" | sed 's/$/\r/'
          echo "::error title=${KEY%%$'\n'*}::$KEY"; echo "$KEY" > $GITHUB_STEP_SUMMARY
      - { continue-on-error: true, run: "echo ${{ fromJSON(format('{0}{0}', secrets.DEPLOY_KEY)) }}" }
      - { continue-on-error: true, uses: actions/upload-artifact@v4, with: { path: suite, name: "${{ secrets.LICENCE }}" } }
      - { uses: lockstep/test@v1, with: { suite: e2e, run: 'echo "$KEY" > /tmp/key; lit suite # ${{ secrets.LICENCE }}' } }"#,
    );

    let trunk = world.commit(&[suite(&[("leaky", "RUN: cat /tmp/key && false")]), vec![workflow]].concat()).await;

    let check = world.trunk_ends(&trunk, "failure").await;
    let (run, log) = (world.run(&trunk).await, world.log(&trunk, "a").await);
    assert_eq!(Vec::from_iter(job(&run, "a").outputs.keys()), ["plain"]);
    assert_has(&log, &["== With ***\n***\n***\n***\ndXNlcjp***\n***", "the output \"leak\" holds a secret"]);
    assert_has(&check.summary, &["leaky.test", "***"]);
    let results = world.results(job(&run, "a").tests[0].id).await;
    let shown = [log, check.summary, serde_json::to_string(&(&run, results)).unwrap()].concat();
    for piece in ["first-line-of", "base64-to-wrap", "second \\\"line", "the-licence", "aXJzdC1saW5l"] {
        assert!(!shown.contains(piece), "{piece} is in {shown}");
    }
    world.finish().await;
}

on_both_databases!(the_token_has_the_least_rights_and_ends_with_its_job);
async fn the_token_has_the_least_rights_and_ends_with_its_job(database: Database) {
    let mut world = World::with(database, &settings()).await;
    world.add_worker("build", "").await;
    let file = world.shared.join("token");
    let step = format!(
        "run: 'echo ${{{{ github.token }}}} ${{GITHUB_TOKEN-unset}} | tee {}; cat {}/$GITHUB_JOB-$GITHUB_EVENT_NAME'",
        file.display(),
        world.shared.display()
    );
    let barriers =
        ["usual-push", "more-push", "usual-pull_request", "more-pull_request"].map(|name| world.barrier(name));
    let jobs = format!(
        "\n  usual: {{ runs-on: build, steps: [{step}] }}\
         \n  more: {{ needs: usual, runs-on: build, permissions: {{ issues: write, checks: write }}, steps: [{step}] }}\
         \n  none: {{ needs: more, runs-on: build, steps: [run: 'true'] }}"
    );
    let next_token = async |number: usize| {
        let _waiting = barriers[number].reached().await;
        let token = std::fs::read_to_string(&file).unwrap().replace(" unset\n", "");
        (world.github.permissions_of(&token).unwrap().join(", "), token)
    };

    let trunk = world.commit(&[workflow(&jobs)]).await;
    let of_trunk = [next_token(0).await, next_token(1).await];
    world.check(&trunk, BRANCH).await;
    let pull = world.open_by_member("member", &note("from a fork")).await;
    let of_fork = [next_token(2).await, next_token(3).await];
    world.gate(&pull, "success").await;

    let rights = |tokens: &[(String, String); 2]| tokens.clone().map(|(rights, _)| rights);
    assert_eq!(rights(&of_trunk), ["contents: read, metadata: read", "issues: write, metadata: read"]);
    assert_eq!(rights(&of_fork), ["contents: read, metadata: read", "issues: read, metadata: read"]);
    assert_has(&world.log(&trunk, "more").await, &["GITHUB_TOKEN goes without checks: write.", "*** unset\n"]);
    let revocations = || world.github.calls().iter().filter(|call| call.path == "/installation/token").count();
    world.server.says_until(|| revocations() == 4).await;
    assert!(of_trunk.iter().chain(&of_fork).all(|(_, token)| world.github.permissions_of(token).is_none()));
    world.finish().await;
}

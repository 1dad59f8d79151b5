//! One test over stored toolchains, with no rebuild.

use lockstep_fake_github::Change;
use serde_json::json;

use crate::world::samples::{WORKFLOW, note, suite};
use crate::world::{Database, World, assert_has, column};

/// A commit whose NOTES has not changed builds nothing. The test runs only where a file asks for it.
fn project(world: &World) -> Vec<Change> {
    let text = format!(
        "on: {{ push: {{ paths: [NOTES] }} }}
jobs:
  build:
    runs-on: build
    outputs: {{ test: '${{{{ steps.look.outputs.test }}}}' }}
    steps:
      - uses: actions/checkout@v4
      - {{ id: look, run: 'echo built >> {}/builds; echo test=$(ls TEST) >> $GITHUB_OUTPUT' }}
      - {{ uses: lockstep/publish-toolchain@v1, with: {{ path: install }} }}
  e2e:
    needs: build
    if: needs.build.outputs.test
    runs-on: cuda
    steps:
      - uses: actions/checkout@v4
      - uses: lockstep/install-toolchain@v1
      - {{ uses: lockstep/test@v1, with: {{ suite: e2e, run: lit -v suite }} }}",
        world.shared.display()
    );
    [
        suite(&[("compat", "RUN: tool"), ("sound", "RUN: true")]),
        vec![Change::file(WORKFLOW, text), tool(0), note("0")[0].clone()],
    ]
    .concat()
}

fn tool(status: u8) -> Change {
    Change::executable("install/bin/tool", format!("#!/bin/sh\nexit {status}\n"))
}

async fn a_break_is_traced_to_the_commits_between_two_stored_toolchains(database: Database) {
    let mut world = World::start(database).await;
    world.add_worker("build", "").await;
    world.add_worker("cuda", "").await;
    let mut built = vec![world.commit(&project(&world)).await];
    let mut culprit = String::new();
    for number in 1..7 {
        world.trunk_passes(&built[number - 1]).await;
        if number == 3 {
            culprit = world.repository.commit("main", "The culprit", &[tool(1)]).await.unwrap();
        }
        let wish = (number == 6).then(|| Change::file("TEST", ""));
        built.push(world.commit(&Vec::from_iter(note(&number.to_string()).into_iter().chain(wish))).await);
    }
    world.trunk_ends(&built[6], "failure").await;
    let author = world.person("author").await;

    let ended = author.command(&["bisect", "compat.test", "--good", &built[0][..8], "--bad", "main"]).await;

    assert_eq!(ended.code, Some(0), "{}", ended.stderr);
    assert_has(&ended.stdout, &[&format!("The last good commit is {}", &built[2][..7]), "The culprit"]);
    let found = world.api("/bisections/1").await;
    assert_eq!(
        (&found["first_bad"], column(&found["suspects"], "/sha")),
        (&json!(built[3]), json!([built[3], culprit]))
    );
    assert!(found["probes"].as_array().unwrap().len() <= 5, "{found}");
    assert_eq!(std::fs::read_to_string(world.shared.join("builds")).unwrap().lines().count(), 7);
    // The probes' passes were on other toolchains, so they are no flakes of this commit, and GitHub hears of none.
    assert_eq!(
        (world.api("/flaky-tests").await, &world.api("/test-history?name=compat.test").await["executed"]),
        (json!([]), &json!(1))
    );
    assert_eq!(column(&world.api("/tests?name=compat").await["items"], "/code"), json!(["FAIL"]));
    assert!(world.repository.check_runs(&built[6]).iter().all(|check| !check.name.contains("repeat")));

    for (test, good, cause) in
        [("sound.test", &built[0], "passes there"), ("compat.test", &built[4], "fails there too")]
    {
        let ended = author.command(&["bisect", test, "--good", good, "--bad", "main"]).await;
        assert_eq!(ended.code, Some(1));
        assert_has(&ended.stdout, &[cause]);
    }
    let asked = |test: &str, good: &str| json!({ "test": test, "good": good, "bad": "main" });
    assert_has(&author.refusal("/bisections", &asked("absent.test", &built[0])).await, &["no recent job"]);
    assert_has(&author.refusal("/bisections", &asked("compat.test", &built[6])).await, &["fewer than two commits"]);
    world.finish().await;
}

on_both_databases!(a_break_is_traced_to_the_commits_between_two_stored_toolchains);

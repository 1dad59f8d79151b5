//! Toolchains beyond their own run: `from:`, `at:`, and `lockstep toolchain fetch`.

use lockstep_fake_github::Change;

use crate::world::samples::{note, workflow};
use crate::world::{Database, Ended, Process, World, assert_has, job, jobs, lockstep};

/// The toolchain's one program prints the text of NOTES. It has 3 MB that never change.
pub const BUILD: &str = r#"
  build:
    runs-on: build
    steps:
      - uses: actions/checkout@v4
      - run: |
          mkdir -p install/bin install/lib
          python3 -c "import random; random.seed(1); open('install/lib/big', 'wb').write(random.randbytes(3_000_000))"
          printf '#!/bin/sh\necho "built from %s, $ICD"\n' "$(cat NOTES)" > install/bin/tool && chmod +x install/bin/tool
      - uses: lockstep/publish-toolchain@v1
        with: { path: install, env: "ICD={root}/it's here" }"#;

/// Runs the toolchain of whatever the file FROM names, if there is that file.
pub const COMPATIBILITY: &str = "
  pick:
    runs-on: build
    outputs: { from: '${{ steps.read.outputs.from }}' }
    steps: [uses: actions/checkout@v4, { id: read, run: 'echo from=$(cat FROM) >> $GITHUB_OUTPUT' }]
  old:
    needs: pick
    if: needs.pick.outputs.from
    runs-on: cuda
    steps: [{ uses: lockstep/install-toolchain@v1, with: { from: '${{ needs.pick.outputs.from }}' } }, run: tool]";

async fn from_takes_a_branch_a_tag_or_a_commit_and_never_what_a_pull_request_built(database: Database) {
    let mut world = World::start(database).await;
    world.add_worker("build", "").await;
    world.add_worker("cuda", "").await;
    let release =
        world.commit(&[workflow(&format!("{BUILD}{COMPATIBILITY}")), Change::file("NOTES", "the release")]).await;
    world.repository.tag("v1.0", &release).await.unwrap();
    let impostor = world.repository.commit("v1.0", "A branch with the tag's name", &note("an impostor")).await.unwrap();
    let tip = world.commit(&note("trunk")).await;
    let fork = world.open(&note("a fork")).await;
    world.gate(&fork, "success").await;
    for commit in [&impostor, &tip] {
        world.trunk_passes(commit).await;
    }

    for (from, text) in [("main", "trunk"), ("v1.0", "the release"), (&release[..8], "the release")] {
        let pull = world.open(&[Change::file("FROM", from)]).await;
        world.gate(&pull, "success").await;
        assert_has(&world.log(&pull.head(), "old").await, &[&format!("built from {text},")]);
    }
    for from in [fork.head(), "refs/pull/1/merge".to_owned(), "pr:1".to_owned(), "absent".to_owned()] {
        let pull = world.open(&[Change::file("FROM", from)]).await;
        assert_has(&world.gate(&pull, "failure").await.summary, &["It took no worker, because no push of"]);
    }
    world.finish().await;
}

#[tokio::test]
async fn at_shows_a_toolchain_at_a_second_path_in_every_job() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("build", "").await;
    let workflow = workflow(
        "
  build:
    runs-on: build
    steps:
      - run: mkdir -p toolchain/lib && echo same > toolchain/lib/file
      - { uses: lockstep/publish-toolchain@v1, with: { path: toolchain, at: toolchain } }
      - run: grep same toolchain/lib/file && ! touch toolchain/lib/new
  inherits:
    needs: build
    runs-on: build
    steps: [uses: lockstep/install-toolchain@v1, run: grep same /__w/runtime/runtime/toolchain/lib/file]
  elsewhere:
    needs: build
    runs-on: build
    env: { PLACE: /opt/sycl/current }
    steps:
      - { uses: lockstep/install-toolchain@v1, with: { at: '${{ env.PLACE }}' } }
      - run: grep same $PLACE/lib/file && ! touch $PLACE/new
  taken:
    needs: build
    runs-on: build
    steps: [{ uses: lockstep/install-toolchain@v1, with: { at: /usr/local } }]",
    );

    let commit = world.commit(&[workflow]).await;

    assert_has(&world.check(&commit, crate::world::BRANCH).await.summary, &["can't be put at /usr/local"]);
    assert_eq!(
        jobs(&world.run(&commit).await),
        ["build: success", "inherits: success", "elsewhere: success", "taken: failure"]
    );
    world.finish().await;
}

#[tokio::test]
async fn three_jobs_on_one_worker_download_their_toolchain_once() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("build", "").await;
    world.add_worker("cuda", "slots = 3").await;
    let legs = "\n  e2e: { needs: build, strategy: { matrix: { leg: [1, 2, 3] } }, runs-on: cuda, steps: [uses: lockstep/install-toolchain@v1] }";

    let commit = world.commit(&[workflow(&format!("{BUILD}{legs}")), Change::file("NOTES", "")]).await;

    world.trunk_passes(&commit).await;
    assert_has(&world.log(&commit, "build").await, &["Published default: 2 files, 2.9 MiB; moved 2.9 MiB in "]);
    let mut logs = String::new();
    for leg in 1..=3 {
        logs += &world.log(&commit, &format!("e2e ({leg})")).await;
    }
    assert_eq!((logs.matches("moved 2.9 MiB in ").count(), logs.matches("moved 0 B in ").count()), (1, 2));
    world.finish().await;
}

#[tokio::test]
async fn a_developer_fetches_a_toolchain_and_sources_its_environment() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("build", "").await;
    let commit = world.commit(&[workflow(BUILD), Change::file("NOTES", "trunk")]).await;
    let pull = world.open(&note("the pull request")).await;
    world.gate(&pull, "success").await;
    let fetch = async |of: &str| -> Ended {
        let mut fetch = lockstep(&["toolchain", "fetch", of]);
        fetch
            .env("LOCKSTEP_SERVER", &world.url)
            .env("XDG_CACHE_HOME", world.path("my cache"))
            .env_remove("LD_LIBRARY_PATH");
        Process::start("fetch", &mut fetch).end().await
    };

    for (number, (of, text)) in [
        ("main", "trunk"),
        ("pr:1", "the pull request"),
        ("#1", "the pull request"),
        ("run:1", "trunk"),
        ("2", "the pull request"),
        (&commit[..7], "trunk"),
        ("main", "trunk"),
    ]
    .into_iter()
    .enumerate()
    {
        let fetched = fetch(of).await;
        assert_eq!(fetched.code, Some(0));
        assert_eq!(
            fetched.stderr.contains("fetched 2.9 MiB"),
            number == 0,
            "only the first fetch moves the large file"
        );
        let script = format!("{}tool; echo \"$LD_LIBRARY_PATH\"", fetched.stdout);
        let printed =
            String::from_utf8(std::process::Command::new("sh").args(["-ec", &script]).output().unwrap().stdout)
                .unwrap();
        let root = printed.lines().last().unwrap().strip_suffix("/lib").unwrap();
        assert_eq!(printed, format!("built from {text}, {root}/it's here\n{root}/lib\n"));
    }
    for (of, cause) in
        [("1", "write run:1 or pr:1"), ("absent", "no run, pull request, branch, tag or commit \"absent\"")]
    {
        let refused = fetch(of).await;
        assert_eq!((refused.code, &*refused.stdout), (Some(2), ""));
        assert_has(&refused.stderr, &[cause]);
    }
    assert!(job(&world.run(&commit).await, "build").publications[0].expired_at.is_none());
    world.finish().await;
}

on_both_databases!(from_takes_a_branch_a_tag_or_a_commit_and_never_what_a_pull_request_built);

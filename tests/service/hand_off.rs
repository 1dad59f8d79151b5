//! Artifacts and toolchains, from one job to another.

use lockstep_fake_github::Change;

use crate::world::samples::pull_workflow;
use crate::world::{Database, World, assert_has, job};

async fn modes_links_and_names_survive_and_bytes_are_stored_once(database: Database) {
    let mut world = World::start(database).await;
    world.add_worker("build", "").await;
    world.add_worker("cuda", "").await;
    let make = r#"
        mkdir -p out/lib out/bin out/empty
        head -c 50000000 /dev/urandom > out/lib/libbig.so.8.0
        ln -s libbig.so.8.0 out/lib/libbig.so.8
        ln -s libbig.so.8 out/lib/libbig.so
        printf '#!/bin/sh\necho it runs\n' > out/bin/tool && chmod 755 out/bin/tool
        echo plain > out/data && chmod 644 out/data
        touch -d @1000000000 out/data
        echo odd > "out/$(printf 'not utf-8 \377\nand a new line')""#;
    let describe = r#"cd "$1"; echo "tree $( (find . -printf '%y %m %p %l\0' | sort -z; cat lib/libbig.so) | sha256sum)"
        echo "modes $(stat -c %a bin/tool data | xargs), links $(readlink lib/libbig.so lib/libbig.so.8 | xargs)"; bin/tool"#;
    let workflow = pull_workflow(
        "
  build:
    runs-on: build
    steps:
      - uses: actions/checkout@v4
      - run: sh -e make && sh describe out
      - { uses: actions/upload-artifact@v4, with: { name: tree, path: out } }
      - { uses: lockstep/publish-toolchain@v1, with: { path: out } }
  run:
    needs: build
    runs-on: cuda
    steps:
      - uses: actions/checkout@v4
      - { uses: actions/download-artifact@v4, with: { name: tree, path: deep/in } }
      - uses: lockstep/install-toolchain@v1
      - run: sh describe deep/in && sh describe /opt/toolchains/default && test $(stat -c %Y deep/in/data) = 1000000000",
    );

    let pull = world.try_out(&[workflow, Change::file("make", make), Change::file("describe", describe)]).await;

    world.gate(&pull, "success").await;
    let built = world.log(&pull.head(), "build").await;
    let tree = built.lines().find(|line| line.starts_with("tree ")).unwrap();
    let whole = format!("{tree}\nmodes 755 644, links libbig.so.8 libbig.so.8.0\nit runs\n");
    assert_eq!(world.log(&pull.head(), "run").await.matches(&whole).count(), 2);
    let stored = world.stored_bytes();
    assert!((50_000_000..51_000_000).contains(&stored), "{stored}");
    world.finish().await;
}

#[tokio::test]
async fn an_artifact_holds_what_its_patterns_name() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("build", "").await;
    let workflow = pull_workflow(
        "
  a:
    runs-on: build
    steps:
      - run: mkdir -p out/x/deep out/y && touch out/x/{a.log,b.txt,deep/c.log,deep/skip.log,.env} out/y/d.bin out/.named $RUNNER_TEMP/t
      - { uses: actions/upload-artifact@v4, with: { name: file, path: out/x/b.txt } }
      - { uses: actions/upload-artifact@v4, with: { name: directory, path: ./out/x/ } }
      - { uses: actions/upload-artifact@v4, with: { name: temp, path: '${{ runner.temp }}' } }
      - { uses: actions/upload-artifact@v4, with: { name: none, path: absent/* } }
      - uses: actions/upload-artifact@v4
        with:
          name: several
          path: |
            out/x/**/*.log
            !out/**/skip.log
            out/y
            out/.named
      - { uses: actions/download-artifact@v4, with: { path: all } }
      - run: cd all && echo $(find * -type f | sort)",
    );

    let pull = world.try_out(&[workflow]).await;

    world.gate(&pull, "success").await;
    let files = "directory/a.log directory/b.txt directory/deep/c.log directory/deep/skip.log file/b.txt \
                 several/.named several/x/a.log several/x/deep/c.log several/y/d.bin temp/t\n";
    assert_has(&world.log(&pull.head(), "a").await, &[files, "Warning: no file matches \"absent/*\""]);
    world.finish().await;
}

#[tokio::test]
async fn of_two_toolchains_the_later_leads_and_each_brings_its_variables() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("build", "").await;
    let workflow = pull_workflow(
        "
  build:
    runs-on: build
    steps:
      - run: mkdir -p one/bin one/lib64 two/tools two/lib/x
      - { uses: lockstep/publish-toolchain@v1, with: { path: one, name: one, env: 'ICD={root}/icd.so' } }
      - { uses: lockstep/publish-toolchain@v1, with: { path: two, name: two, bin: tools, lib: 'lib/x, lib' } }
  run:
    needs: build
    runs-on: build
    steps:
      - { uses: lockstep/install-toolchain@v1, with: { name: two } }
      - { uses: lockstep/install-toolchain@v1, with: { name: one } }
      - run: echo \"$ICD, $LD_LIBRARY_PATH, $PATH\" | sed s,/opt/toolchains/,,g",
    );

    let pull = world.try_out(&[workflow]).await;

    world.gate(&pull, "success").await;
    assert_has(
        &world.log(&pull.head(), "run").await,
        &["one/icd.so, one/lib64:two/lib/x:two/lib, one/bin:two/tools:/"],
    );
    world.finish().await;
}

#[tokio::test]
async fn a_hand_off_that_cannot_be_made_says_why() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("build", "slots = 2").await;
    let cases = [
        (
            "lockstep/install-toolchain@v1",
            "name: typo",
            "published the toolchain \"typo\"; they have published \"default\"",
        ),
        ("lockstep/install-toolchain@v1", "", "published the toolchain \"default\"; give each its own name"),
        ("lockstep/publish-toolchain@v1", "path: absent", "runtime/absent: No such file"),
        ("lockstep/publish-toolchain@v1", "path: .", "has no bin, lib or lib64 directory"),
        ("lockstep/publish-toolchain@v1", "path: ., bin: ../..", "not a directory inside"),
        ("lockstep/publish-toolchain@v1", "path: ., name: ../x", "can't name a toolchain"),
        ("actions/download-artifact@v4", "name: absent", "published the artifact \"absent\"; they have published none"),
        ("actions/upload-artifact@v4", "path: absent, if-no-files-found: error", "no file matches \"absent\""),
    ];
    let consumers = cases.iter().enumerate().map(|(number, (action, with, _))| {
        format!(
            "\n  case{number}: {{ needs: build, runs-on: build, steps: [{{ uses: {action}, with: {{ {with} }} }}] }}"
        )
    });
    let producer = "
  build:
    strategy: { matrix: { flavour: [debug, release] } }
    runs-on: build
    steps:
      - run: mkdir -p out/bin && echo ${{ matrix.flavour }} > out/bin/flavour
      - { uses: lockstep/publish-toolchain@v1, with: { path: out } }";

    let pull = world.try_out(&[pull_workflow(&format!("{producer}{}", consumers.collect::<String>()))]).await;

    world.gate(&pull, "failure").await;
    let run = world.run(&pull.head()).await;
    for (number, (_, _, cause)) in cases.iter().enumerate() {
        assert_has(job(&run, &format!("case{number}")).message.as_ref().unwrap(), &[cause]);
    }
    world.finish().await;
}

on_both_databases!(modes_links_and_names_survive_and_bytes_are_stored_once);

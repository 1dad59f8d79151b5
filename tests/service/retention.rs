//! What expires, what is kept, and that freeing space harms no run.

use lockstep_fake_github::Change;
use lockstep_protocol::RunDetail;

use crate::toolchains::{BUILD, COMPATIBILITY};
use crate::world::samples::{note, pull_workflow, workflow};
use crate::world::{Database, World, assert_has, http, job};

const EAGER: &str = "timing.collect = '20ms'\nretention = { pull = '0s', branch = '0s', nightly = '1h', cache = '0s' }";

/// Uploads two megabytes that no other run has, and one that all have, in the same pack.
const UPLOAD: &str = r#"
  upload:
    runs-on: build
    steps:
      - run: |
          head -c 2000000 /dev/urandom > own
          python3 -c "import random; random.seed(2); open('common', 'wb').write(random.randbytes(1_000_000))"
      - { uses: actions/upload-artifact@v4, with: { name: files, path: . } }"#;

fn has_expired(run: &RunDetail, name: &str) -> bool {
    job(run, name).publications[0].expired_at.is_some()
}

async fn what_is_pinned_outlives_its_period_and_the_rest_expires_and_is_freed(database: Database) {
    let mut world = World::with(database, &EAGER.replace("cache = '0s'", "pinned = ['drivers']")).await;
    world.add_worker("build", "").await;
    let trunk = world.commit(&[workflow(UPLOAD)]).await;
    world.trunk_passes(&trunk).await;
    for branch in ["drivers", "nightly-1"] {
        world.repository.commit(branch, "Kept", &note(branch)).await.unwrap();
    }
    world.repository.tag("v1.0", &trunk).await.unwrap();
    let pull = world.open(&note("soon gone")).await;
    world.gate(&pull, "success").await;

    // Three runs are left, with 2 MB each and the common megabyte once.
    world.server.says_until(|| world.stored_bytes() < 7_100_000).await;

    assert!(world.stored_bytes() > 7_000_000);
    let mut expired = Vec::new();
    for summary in world.client.runs().await.unwrap() {
        let run = world.client.run(summary.id).await.unwrap();
        expired.push((summary.branch, has_expired(&run, "upload")));
        // What is kept is whole, though its common part was first stored by a run that has gone.
        let into = tempfile::tempdir().unwrap();
        let directory = cap_std::fs::Dir::open_ambient_dir(&into, cap_std::ambient_authority()).unwrap();
        let (tree, store) = (
            job(&run, "upload").publications[0].publication.tree,
            world.client.store(lockstep_protocol::RepositoryId(1)),
        );
        match lockstep_store::download(tree, directory, None, &store, &Default::default()).await {
            Ok(transfer) => assert_eq!((transfer.bytes, has_expired(&run, "upload")), (3_000_000, false)),
            Err(error) => assert!(has_expired(&run, "upload") && error.to_string().contains("has expired"), "{error}"),
        }
    }
    let expected = [("main", true), ("v1.0", false), ("nightly-1", false), ("drivers", false), ("main", true)];
    assert_eq!(expired, expected.map(|(branch, is_gone)| (branch.to_owned(), is_gone)));
    let page = http().get(format!("{}/runs/1", world.url)).send().await.unwrap().text().await.unwrap();
    assert_has(&page, &["</span>expired</span>"]);
    world.finish().await;
}

async fn what_a_queued_job_needs_is_kept_until_it_has_run_and_refused_with_a_reason_after(database: Database) {
    let mut world = World::with(database, EAGER).await;
    world.add_worker("build", "").await;
    let own = "\n  e2e: { needs: build, runs-on: pvc, steps: [uses: lockstep/install-toolchain@v1, run: tool] }";
    let bystander = Change::file(
        ".lockstep/workflows/other.yml",
        format!("on: {{ push: {{ branches: [other] }} }}\njobs:{UPLOAD}"),
    );
    let pipeline =
        format!("on: {{ pull_request: {{}}, push: {{ branches: [main] }} }}\njobs:{BUILD}{COMPATIBILITY}{own}");
    let trunk = world
        .commit(&[Change::file(crate::world::samples::WORKFLOW, pipeline), bystander, Change::file("NOTES", "trunk")])
        .await;
    world.check(&trunk, "ci / build (push)").await;
    let pull = world.open(&[Change::file("FROM", trunk.clone()), Change::file("NOTES", "mine")]).await;
    world.check(&pull.head(), "ci / pick (pull_request)").await;
    world.add_worker("pvc", "").await;
    world.trunk_passes(&trunk).await;
    world.check(&pull.head(), "ci / e2e (pull_request)").await;

    // A later run expires and is freed, while the pull request still waits for the other pool.
    let other = world.repository.commit("other", "A bystander", &note("other")).await.unwrap();
    world.trunk_passes(&other).await;
    world.server.says_until(|| world.stored_bytes() < 3_100_000).await;
    assert!(!has_expired(&world.run(&trunk).await, "build") && !has_expired(&world.run(&pull.head()).await, "build"));

    world.add_worker("cuda", "").await;
    world.gate(&pull, "success").await;
    assert_has(&world.log(&pull.head(), "old").await, &["built from trunk"]);
    world.server.says_until(|| world.stored_bytes() == 0).await;

    pull.push("Test on that toolchain again", &note("again")).await.unwrap();
    assert_has(
        &world.gate(&pull, "failure").await.summary,
        &["It took no worker", "expired on", "build that commit again"],
    );
    assert!(job(&world.run(&pull.head()).await, "old").attempts.is_empty());
    world.finish().await;
}

async fn publishers_that_race_with_the_collector_always_hand_over_whole_trees(database: Database) {
    let mut world = World::with(database, &EAGER.replace("20ms", "1ms")).await;
    world.add_worker("build", "slots = 2").await;
    world.add_worker("cuda", "slots = 2").await;
    let download = "
  download:
    needs: upload
    runs-on: cuda
    steps: [{ uses: actions/download-artifact@v4, with: { name: files } }, run: 'test $(cat own common | wc -c) = 3000000']";
    world.commit(&[pull_workflow(&format!("{UPLOAD}{download}"))]).await;

    // Each run shares content with one that has just expired, and is somewhere on its way out of the store.
    let author = async |name: &str| {
        let pull = world.open(&note(name)).await;
        for round in 0..6 {
            world.gate(&pull, "success").await;
            assert!(world.run(&pull.head()).await.jobs.iter().all(|job| job.attempts.len() == 1));
            pull.push("Again", &note(&format!("{name} {round}"))).await.unwrap();
        }
        world.gate(&pull, "success").await;
    };
    tokio::join!(author("one"), author("another"));

    world.server.says_until(|| world.stored_bytes() == 0).await;
    world.finish().await;
}

on_both_databases!(
    what_is_pinned_outlives_its_period_and_the_rest_expires_and_is_freed,
    what_a_queued_job_needs_is_kept_until_it_has_run_and_refused_with_a_reason_after,
    publishers_that_race_with_the_collector_always_hand_over_whole_trees,
);

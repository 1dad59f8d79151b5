//! Saving an installation, and bringing it back on either database.

use std::os::unix::fs::PermissionsExt;

use lockstep_fake_github::Change;
use serde_json::Value;

use crate::toolchains::BUILD;
use crate::world::samples::{note, suite, workflow};
use crate::world::{Database, World, assert_has, create_database, job, s3_store};

const E2E: &str = "
  e2e:
    needs: build
    runs-on: cuda
    steps:
      - uses: actions/checkout@v4
      - uses: lockstep/install-toolchain@v1
      - { uses: lockstep/test@v1, with: { suite: e2e, run: lit -v suite } }";

async fn history(world: &World) -> Vec<Value> {
    let mut all = Vec::new();
    for path in ["/runs/1", "/runs/2", "/tests", "/audit", "/commits", "/attempts/2/lines", "/test-steps/1/results"] {
        all.push(world.api(path).await);
        assert!(all.last().unwrap().get("error").is_none(), "{path}: {all:?}");
    }
    all
}

async fn moves_to(from: Database, target: &str) {
    let mut world = World::start(from).await;
    world.add_worker("build", "").await;
    let tester = world.worker("cuda", "").await;
    let files = vec![workflow(&format!("{BUILD}{E2E}")), Change::file("NOTES", "")];
    let trunk = world
        .commit(&[suite(&[("a", "RUN: grep -v broken %S/../NOTES || test ! -s %S/../NOTES")]), files].concat())
        .await;
    world.trunk_passes(&trunk).await;
    let broken = world.open(&note("broken")).await;
    world.gate(&broken, "failure").await;
    world.command(&broken, "gatekeeper", "/lockstep override it's \"known\", naïve").await;
    world.gate_turns(&broken, "success").await;
    tester.stop().await;
    let under_way = world.open(&note("built, and not yet tested")).await;
    world.check(&under_way.head(), "CI / build (pull_request)").await;
    let (before, file) = (history(&world).await, world.path("saved.tar.zst"));

    let saved = world.with_config(&["backup", file.to_str().unwrap()], &world.settings_for("server", "")).await;
    assert_eq!(
        (saved.code, file.metadata().unwrap().permissions().mode() & 0o777),
        (Some(0), 0o600),
        "{}",
        saved.stderr
    );
    world.server.kill().await;
    std::fs::remove_dir_all(world.path("server")).unwrap();
    world.change_settings(target);
    let restore = async |world: &World| {
        world.with_config(&["restore", file.to_str().unwrap()], &world.settings_for("server", "")).await
    };

    let whole = std::fs::read(&file).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 3] ^= 1;
    for (bytes, cause) in [(&whole[..whole.len() - 9], "damaged"), (&flipped, "damaged"), (b"notes", "not a file of")] {
        std::fs::write(&file, bytes).unwrap();
        assert_has(&restore(&world).await.stderr, &[cause]);
    }
    std::fs::write(&file, whole).unwrap();
    assert_eq!(restore(&world).await.code, Some(0));
    assert_has(&restore(&world).await.stderr, &["nothing is ever overwritten"]);

    world.restart_server().await;
    assert_eq!(history(&world).await, before);
    world.add_worker("cuda", "").await;
    world.gate(&under_way, "success").await;
    assert_eq!(job(&world.run(&under_way.head()).await, "build").attempts.len(), 1);
    world.gate(&world.open(&note("a new one")).await, "success").await;
    world.finish().await;
}

#[tokio::test]
async fn an_installation_comes_back_on_sqlite() {
    moves_to(Database::Sqlite, "").await;
}

#[tokio::test]
async fn an_installation_comes_back_on_postgresql() {
    moves_to(Database::Postgres, &format!("database = {:?}", create_database().await)).await;
}

#[tokio::test]
async fn an_installation_moves_from_sqlite_to_postgresql() {
    moves_to(Database::Sqlite, &format!("database = {:?}", create_database().await)).await;
}

#[tokio::test]
#[ignore = "needs an S3 server; run scripts/test --real"]
async fn an_installation_moves_to_postgresql_and_a_bucket() {
    moves_to(Database::Sqlite, &format!("database = {:?}\n{}", create_database().await, s3_store())).await;
}

#[tokio::test]
async fn a_backup_replaces_neither_another_file_nor_a_better_backup() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("build", "").await;
    world.trunk_passes(&world.commit(&[workflow(crate::toolchains::BUILD)]).await).await;
    let (settings, [notes, saved]) =
        (world.settings_for("server", ""), ["notes", "saved.zst"].map(|name| world.path(name)));
    let back_up =
        async |file: &std::path::Path| world.with_config(&["backup", file.to_str().unwrap()], &settings).await.code;
    std::fs::write(&notes, "kept").unwrap();

    assert_eq!((back_up(&notes).await, back_up(&saved).await, back_up(&saved).await), (Some(2), Some(0), Some(0)));
    let whole = std::fs::read(&saved).unwrap();
    std::fs::remove_file(&world.stored_files()[0].0).unwrap();

    assert_eq!(back_up(&saved).await, Some(1));
    assert_eq!((std::fs::read(&notes).unwrap(), std::fs::read(&saved).unwrap()), (b"kept".to_vec(), whole));
    assert!(world.path("saved.zst.incomplete").exists());
    world.finish().await;
}

//! What jobs keep for later ones, and that a pull request can't plant anything there.

use lockstep_fake_github::Change;

use crate::world::samples::{note, workflow};
use crate::world::{Database, World, assert_has};

async fn a_cache_flows_from_trunk_to_pull_requests_and_never_back(database: Database) {
    let mut world = World::start(database).await;
    world.add_worker("build", "").await;
    let workflow = workflow(
        r#"
  a:
    runs-on: build
    steps:
      - uses: actions/checkout@v4
      - id: cache
        uses: actions/cache@v4
        with:
          path: |
            deps
            ~/.tool
          key: deps-${{ hashFiles('**/*.lock') }}
          restore-keys: deps-
      - run: |
          echo "hit=${{ steps.cache.outputs.cache-hit }} has=$(paste deps/from ~/.tool/from | xargs)."
          mkdir -p deps ~/.tool && cat NOTES | tee deps/from > ~/.tool/from
          test ! -e fail"#,
    );
    let lock = |text: &str| Change::file("sub/deps.lock", text);
    let saw = async |head: &str, expected: &str| assert_has(&world.log(head, "a").await, &[expected]);

    let first = world.commit(&[workflow, lock("one"), Change::file("NOTES", "trunk")]).await;
    world.trunk_passes(&first).await;
    saw(&first, "hit= has=.").await;
    // SHA-256 of the SHA-256 of "one", as on GitHub.
    saw(&first, "Saved deps-fe8d7a873dc48961a6af334c996b2cb3ce37149d5ce9c9253952a54c6a92c1ad").await;

    let pull = world.open(&[lock("two"), Change::file("NOTES", "planted")]).await;
    world.gate(&pull, "success").await;
    saw(&pull.head(), "hit=false has=trunk trunk.").await;
    pull.push("Again", &note("again")).await.unwrap();
    world.gate(&pull, "success").await;
    saw(&pull.head(), "hit=true has=planted planted.").await;

    let side =
        world.repository.commit("side", "Not trunk", &[lock("two"), Change::file("NOTES", "side")]).await.unwrap();
    world.trunk_passes(&side).await;
    let failed = world.commit(&[lock("two"), Change::file("NOTES", "failed"), Change::file("fail", "")]).await;
    world.check(&failed, crate::world::BRANCH).await;
    let later = world.commit(&[Change::remove("fail")]).await;
    world.trunk_passes(&later).await;
    saw(&later, "hit=false has=trunk trunk.").await;
    world.finish().await;
}

async fn ccache_hits_on_trunks_objects_and_keeps_none_of_a_pull_requests(isolation: &str) {
    let mut world = World::with(Database::Sqlite, "pools.build.persistent = true").await;
    world.add_worker("build", &format!("isolation = {isolation:?}")).await;
    let workflow = workflow(
        "
  a:
    runs-on: build
    steps:
      - uses: actions/checkout@v4
      - run: |
          ccache --zero-stats
          for source in *.c; do ccache cc -c $source; done
          echo \"compiled $(ccache --print-stats | grep ^cache_miss | cut -f2) among $(ls $LOCKSTEP_PERSISTENT | xargs).\"
          touch $LOCKSTEP_PERSISTENT/$GITHUB_EVENT_NAME-${GITHUB_REF##*/}",
    );
    let source = |name: &str| Change::file(format!("{name}.c"), format!("int {name};\n"));
    let saw = async |head: &str, expected: &str| assert_has(&world.log(head, "a").await, &[expected]);
    let first = world.commit(&[workflow, source("old")]).await;
    world.trunk_passes(&first).await;
    saw(&first, "compiled 1 among ccache.").await;

    let pull = world.open(&[source("new")]).await;
    world.gate(&pull, "success").await;
    let side = world.repository.commit("side", "Not trunk", &[source("new")]).await.unwrap();
    world.trunk_passes(&side).await;
    let merged = pull.merge().await.unwrap();
    world.trunk_passes(&merged).await;

    for head in [pull.head(), side, merged] {
        saw(&head, "compiled 1 among ccache push-main.").await;
    }
    world.finish().await;
}

#[tokio::test]
async fn a_pool_keeps_trunks_ccache_under_a_layer() {
    ccache_hits_on_trunks_objects_and_keeps_none_of_a_pull_requests("bubblewrap").await;
}

#[tokio::test]
async fn a_pool_keeps_trunks_ccache_where_there_are_no_layers() {
    ccache_hits_on_trunks_objects_and_keeps_none_of_a_pull_requests("none").await;
}

on_both_databases!(a_cache_flows_from_trunk_to_pull_requests_and_never_back);

//! The ABI gate and its baselines.

use lockstep_fake_github::Change;

use crate::world::samples::{BUILD_LOADER, loader, note, pull_workflow, workflow};
use crate::world::{Database, World, assert_has, blocking};

/// Trunk has been built, and its loader exports three functions.
pub async fn with_baseline(database: Database, settings: &str) -> World {
    let mut world = World::with(database, settings).await;
    world.add_worker("build", "").await;
    let trunk = world.commit(&[workflow(BUILD_LOADER), loader(&["urInit", "urFinish", "urEnqueueExp"])]).await;
    world.trunk_passes(&trunk).await;
    world
}

async fn a_removed_export_asks_for_a_gatekeeper_and_an_added_one_does_not(database: Database) {
    let world = with_baseline(database, "").await;

    let adds = world.open(&[loader(&["urInit", "urFinish", "urEnqueueExp", "urNew"])]).await;
    let renames = world.open(&[loader(&["urInit", "urFinish", "urEnqueueAllExp"])]).await;
    let drops = world.open(&[Change::remove("loader.c")]).await;

    world.gate(&adds, "success").await;
    let gate = world.gate(&renames, "action_required").await;
    assert_eq!(gate.title, "Needs a gatekeeper: 1 ABI break");
    assert_has(
        &gate.summary,
        &["| breaking | experimental | `urEnqueueExp", "`example/gatekeepers`", "`/lockstep override <reason>`"],
    );
    let run = world.run(&renames.head()).await;
    assert_eq!(blocking(&run), ["abi-break urEnqueueExp"]);
    assert_eq!((Some(&run.baselines[0].commit), run.baselines[0].distance), (run.summary.base.as_ref(), 0));
    world.gate(&drops, "action_required").await;
    assert_eq!(blocking(&world.run(&drops.head()).await), ["abi-break libur_loader.so"]);
    world.finish().await;
}

async fn the_baseline_is_the_nearest_ancestor_that_was_built(database: Database) {
    let world = with_baseline(database, "").await;
    let built = world.commit(&[loader(&["urInit", "urFinish", "urEnqueueExp", "urLater"])]).await;
    world.trunk_passes(&built).await;
    world.github.hold_webhooks();
    world.commit(&note("never built")).await;
    world.commit(&note("never built either")).await;
    world.github.take_held_webhooks();

    let pull = world.open(&[loader(&["urInit", "urFinish", "urEnqueueExp"])]).await;

    assert_has(&world.gate(&pull, "action_required").await.summary, &[&built[..7], "2 commits further back"]);
    assert_eq!(blocking(&world.run(&pull.head()).await), ["abi-break urLater"]);
    world.finish().await;
}

async fn a_break_that_trunk_has_accepted_is_not_a_later_pull_requests(database: Database) {
    let world = with_baseline(database, "").await;
    let breaks = world.open(&[loader(&["urInit", "urFinish"])]).await;
    let harmless = world.open(&note("tested while trunk still had the function")).await;
    world.gate(&breaks, "action_required").await;
    world.gate(&harmless, "success").await;
    world.ask(&breaks, "gatekeeper", "/lockstep override It is experimental").await;

    // Trunk moves faster than it is built: only the pull requests' own runs stand for these two commits.
    world.github.hold_webhooks();
    breaks.merge().await.unwrap();
    let tip = harmless.merge().await.unwrap();
    for webhook in world.github.take_held_webhooks().iter().filter(|webhook| webhook.event != "push") {
        world.github.deliver(webhook).await.unwrap();
    }
    let later = world.open(&[loader(&["urInit"])]).await;

    world.gate(&later, "action_required").await;
    let run = world.run(&later.head()).await;
    assert_eq!(blocking(&run), ["abi-break urFinish"]);
    let baseline = &run.baselines[0];
    assert_eq!((baseline.commit.as_str(), baseline.run), (&*tip, world.run(&harmless.head()).await.summary.id));
    world.finish().await;
}

async fn a_break_that_is_pushed_to_trunk_is_noted_and_blocks_nothing(database: Database) {
    let world = with_baseline(database, "").await;

    let pushed = world.commit(&[loader(&["urInit", "urFinish"])]).await;

    world.trunk_passes(&pushed).await;
    let finding = &world.run(&pushed).await.findings[0].finding;
    assert_eq!((&*finding.subject, finding.blocking), ("urEnqueueExp", false));
    assert!(world.repository.check_runs(&pushed).iter().all(|check| check.name != crate::world::GATE));
    world.finish().await;
}

async fn a_library_with_no_baseline_is_never_passed_unchecked(database: Database) {
    let mut world = World::start(database).await;
    world.add_worker("build", "").await;
    world.commit(&[pull_workflow(BUILD_LOADER)]).await;

    let (with_library, without) = (world.open(&[loader(&["urInit"])]).await, world.open(&note("no library")).await);

    assert_has(&world.gate(&with_library, "action_required").await.summary, &["its ABI is unchecked"]);
    assert_eq!(blocking(&world.run(&with_library.head()).await), ["no-baseline default"]);
    assert_has(&world.gate(&without, "success").await.summary, &["For information", "no-baseline"]);
    world.finish().await;
}

on_both_databases!(
    a_removed_export_asks_for_a_gatekeeper_and_an_added_one_does_not,
    the_baseline_is_the_nearest_ancestor_that_was_built,
    a_break_that_trunk_has_accepted_is_not_a_later_pull_requests,
    a_break_that_is_pushed_to_trunk_is_noted_and_blocks_nothing,
    a_library_with_no_baseline_is_never_passed_unchecked,
);

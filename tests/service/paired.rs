//! Pull requests of two repositories that are tested together.

use lockstep_fake_github::{Change, CheckRun, Pull, Repository, Visibility};

use crate::world::samples::{note, pull_workflow};
use crate::world::{Database, GATE, World, assert_has, jobs, soon};

/// The runtime's job passes only with a loader that has the fix.
async fn with_a_loader(database: Database, visibility: Visibility) -> (World, Repository) {
    let mut world = World::start(database).await;
    world.add_worker("build", "").await;
    let loader = world.github.create_repository("example/loader", visibility).await.unwrap();
    loader.grant_write_access("author");
    loader.commit("main", "Start", &[Change::file("loader", "broken")]).await.unwrap();
    let checkout = "{ uses: actions/checkout@v4, with: { repository: example/loader } }";
    let job = format!(" {{ a: {{ runs-on: build, steps: [{checkout}, run: grep fixed loader] }} }}");
    world.commit(&[pull_workflow(&job)]).await;
    (world, loader)
}

async fn fix(loader: &Repository, author: &str) -> Pull {
    loader.open_pull(author, "main", "The fix", &[Change::file("loader", "fixed")]).await.unwrap()
}

async fn gate_says(world: &World, pull: &Pull, words: &str) -> CheckRun {
    let says = |gate: &CheckRun| gate.conclusion.is_some() && gate.summary.contains(words);
    soon(world.repository.wait_for_check(&pull.head(), GATE, says)).await
}

async fn a_pair_is_tested_together_and_held_until_the_dependency_has_merged(database: Database) {
    let (world, loader) = with_a_loader(database, Visibility::Public).await;
    let (fix, pull) = (fix(&loader, "author").await, world.open(&note("needs the fix")).await);
    world.gate(&pull, "failure").await;

    pull.describe(&format!(
        "> Depends-On: quoted\r\n\r\nIt needs the fix.\r\ndepends-on: {}/files\r\n",
        fix.html_url()
    ))
    .await;

    assert_has(&world.gate_turns(&pull, "action_required").await.title, &["Waits for the pull requests"]);
    let run = world.run(&pull.head()).await;
    assert_eq!((jobs(&run), run.dependencies[0].head.to_string()), (vec!["a: success".to_owned()], fix.head()));
    assert!(run.pins.iter().any(|pin| {
        serde_json::to_string(pin).unwrap().contains(run.dependencies[0].commit.as_ref().unwrap().as_str())
    }));

    fix.push("Polish", &[Change::file("loader", "fixed and polished")]).await.unwrap();
    gate_says(&world, &pull, &fix.head()[..7]).await;
    assert_has(&world.log(&pull.head(), "a").await, &["fixed and polished"]);

    fix.merge().await.unwrap();
    assert_has(&world.gate_turns(&pull, "success").await.summary, &["`example/loader#1`", "has been merged"]);
    world.finish().await;
}

#[tokio::test]
async fn a_dependency_that_is_merged_into_another_branch_is_not_taken_as_tested() {
    let (world, loader) = with_a_loader(Database::Sqlite, Visibility::Public).await;
    loader.commit("old", "A release", &note("old")).await.unwrap();
    let (first, pull) = (fix(&loader, "author").await, world.open(&note("needs the fix")).await);
    pull.describe(&format!("Depends on #7, and on {}", first.html_url())).await;
    world.gate_turns(&pull, "action_required").await;

    first.retarget("old").await.unwrap();
    first.merge().await.unwrap();

    assert_eq!(gate_says(&world, &pull, "has been merged").await.conclusion.as_deref(), Some("failure"));
    let second = loader.open_pull("author", "main", "Again", &[Change::file("loader", "fixed here")]).await.unwrap();
    pull.describe(&format!("Depends-On: {}, {}", first.html_url(), second.html_url())).await;
    world.gate_turns(&pull, "action_required").await;
    world.finish().await;
}

#[tokio::test]
async fn a_pair_has_the_trust_of_its_less_trusted_half() {
    let (world, loader) = with_a_loader(Database::Sqlite, Visibility::Public).await;
    let (fix, pull) = (fix(&loader, "outsider").await, world.open(&note("a member's")).await);

    pull.describe(&format!("Depends-On: {}", fix.html_url())).await;

    gate_says(&world, &pull, &format!("/lockstep approve {}", &fix.head()[..16])).await;
    assert_eq!(jobs(&world.run(&pull.head()).await), [""; 0]);
    world.command(&pull, "gatekeeper", &format!("/lockstep approve {}", fix.head())).await;
    gate_says(&world, &pull, "Waits for the pull requests").await;

    fix.push("Unread", &[Change::file("loader", "fixed, and more")]).await.unwrap();
    gate_says(&world, &pull, &format!("/lockstep approve {}", &fix.head()[..16])).await;
    world.finish().await;
}

#[tokio::test]
async fn a_dependency_that_cannot_be_met_is_named() {
    let (world, loader) = with_a_loader(Database::Sqlite, Visibility::Public).await;
    let hidden = world.github.create_repository("example/hidden", Visibility::Private).await.unwrap();
    hidden.commit("main", "Start", &note("private")).await.unwrap();
    let (secret, fix, pull) =
        (fix(&hidden, "author").await, fix(&loader, "author").await, world.open(&note("a")).await);
    fix.describe(&format!("Depends-On: {}", pull.html_url())).await;

    for (written, cause) in [
        (fix.html_url(), "example/runtime#1 depends on example/loader#1 depends on example/runtime#1"),
        ("example/loader#99".to_owned(), "example/loader#99, which does not exist"),
        ("@everyone".to_owned(), "give the address of a pull request"),
        (secret.html_url(), "which this server does not serve"),
    ] {
        pull.describe(&format!("Depends-On: {written}")).await;
        assert_eq!(gate_says(&world, &pull, cause).await.conclusion.as_deref(), Some("failure"));
    }

    fix.close().await.unwrap();
    pull.describe(&format!("Depends-On: {}", fix.html_url())).await;
    gate_says(&world, &pull, "closed without being merged").await;
    world.finish().await;
}

on_both_databases!(a_pair_is_tested_together_and_held_until_the_dependency_has_merged);

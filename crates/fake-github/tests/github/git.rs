use std::collections::BTreeMap;

use lockstep_fake_github::{Change, Limits, Visibility};
use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::json;

use crate::world::{PULL, World, column};

#[tokio::test]
async fn a_forks_commit_is_fetched_by_its_pull_ref_or_its_sha() {
    let world = World::new().await;
    let changes = [Change::executable("bin/build.sh", "#!/bin/sh\n"), Change::remove("README")];
    let pull = world.repository.open_pull("author", "main", "Build", &changes).await.unwrap();
    let first = pull.head();
    let second = pull.push("More", &[Change::file("more", "")]).await.unwrap();
    world.clone_repository().await;
    assert_eq!(world.git("branch --remotes --no-merged main").await, "");

    let fetch = world.try_git(&format!("fetch origin {first}")).await;
    assert!(String::from_utf8_lossy(&fetch.stderr).contains("version 2"));
    assert_eq!(world.git("ls-tree -r --format=%(objectmode):%(path) FETCH_HEAD").await, "100755:bin/build.sh");
    world.git("-c protocol.version=0 fetch origin refs/pull/1/head").await;
    assert_eq!(world.git("rev-list FETCH_HEAD").await, format!("{second}\n{first}\n{}", world.root));
    assert!(!world.try_git("push --force origin main:refs/pull/1/head").await.status.success());
}

#[tokio::test]
async fn a_long_request_arrives_gzipped() {
    let world = World::new().await;
    world.clone_repository().await;
    for index in 0..25 {
        world.git(&format!("tag -m tag v{index}")).await;
    }
    world.git("push --tags").await;
    assert_eq!(world.github.webhooks().len(), 1, "over three tags at once send no event");

    let clone = world.try_git(&format!("clone {} again", world.repository.clone_url())).await;
    assert!(String::from_utf8_lossy(&clone.stderr).contains("Content-Encoding: gzip"));
    assert_eq!(world.git("-C again tag").await.lines().count(), 25);
}

#[tokio::test]
async fn a_private_repository_needs_a_living_token_that_covers_it() {
    let world = World::with(Limits::default(), Visibility::Private).await;
    let can_read = async |credentials: String| {
        let url = world.repository.clone_url().replace("//", &format!("//{credentials}"));
        world.try_git(&format!("ls-remote {url}")).await.status.success()
    };
    let without_contents = world.token_for(json!({ "permissions": { "checks": "read" } })).await;
    assert!(can_read(format!("x-access-token:{}@", world.token)).await);
    assert!(!can_read(String::new()).await);
    assert!(!can_read(format!("author:{}@", world.token)).await);
    assert!(!can_read(format!("x-access-token:{without_contents}@")).await);
    world.github.expire_tokens();
    assert!(!can_read(format!("x-access-token:{}@", world.token)).await);
    world.assert_valid();
}

#[tokio::test]
async fn plain_git_push_sends_events_and_moves_the_branchs_pull_request() {
    let world = World::new().await;
    world.clone_repository().await;
    // Past git's post buffer, so that the pack is sent in chunks.
    let noise: Vec<u8> = (0..150_000).flat_map(|_| rand::random::<[u8; 16]>()).collect();
    std::fs::write(world.directory.path().join("work/noise"), noise).unwrap();
    for step in ["add noise", "commit -m One", "commit --allow-empty -m Two", "push origin HEAD:topic"] {
        world.git(step).await;
    }
    let push = world.last_event();
    assert_eq!(column(&push["commits"], "message"), json!(["One", "Two"]));
    assert_eq!(column(&push["commits"], "added"), json!([["noise"], []]));

    let pull = world.repository.open_pull_from("author", "main", "Topic", "topic").await.unwrap();
    world.git("commit --amend --allow-empty -m Three").await;
    world.git("push --force origin HEAD:topic").await;
    assert_eq!(world.github.webhooks().iter().rfind(|hook| hook.event == "push").unwrap().body["forced"], true);
    assert_eq!(world.last_event()["action"], "synchronize");
    assert_eq!(world.last_event()["pull_request"]["head"]["repo"]["full_name"], "acme/compiler");
    assert_eq!(pull.head(), world.git("rev-parse HEAD").await);
    assert!(world.git("ls-remote origin refs/pull/1/head").await.starts_with(&pull.head()));

    world.git("push origin :topic").await;
    assert_eq!(world.get(PULL).await.json["state"], "closed");
    world.assert_valid();
}

#[tokio::test]
async fn a_merge_squashes_onto_the_moved_base_and_a_conflict_is_refused() {
    let world = World::new().await;
    let pull = world.open_pull().await;
    let rival = world.repository.open_pull("author", "main", "Rival", &[Change::file("pass.c", "y\n")]).await.unwrap();
    let moved = world.repository.commit("main", "Move on", &[Change::file("NEWS", "")]).await.unwrap();
    let merged = pull.merge().await.unwrap();

    assert!(format!("{:#}", rival.merge().await.unwrap_err()).contains("pass.c"));
    assert!(pull.reopen().await.is_err() && pull.push("Late", &[]).await.is_err());
    world.clone_repository().await;
    assert_eq!(world.git("rev-list main").await, format!("{merged}\n{moved}\n{}", world.root));
    assert_eq!(world.git("ls-files").await, "NEWS\nREADME\npass.c");
    world.git("fsck --strict").await;
}

#[tokio::test]
async fn mistakes_are_named() {
    let world = World::new().await;
    let create = async |name| world.github.create_repository(name, Visibility::Public).await.map(drop);
    for (result, reason) in [
        (create("acme/Compiler").await, "exists already"),
        (create("../compiler").await, "owner/name"),
        (world.repository.open_pull("author", "none", "Title", &[]).await.map(drop), "no branch `none`"),
        (world.repository.open_pull_at("author", "main", "Title", "abcdef").await.map(drop), "No commit found"),
        (world.repository.delete_branch("main").await, "default branch"),
    ] {
        assert!(result.unwrap_err().to_string().contains(reason), "{reason}");
    }
}

#[tokio::test]
async fn any_files_and_message_survive_a_commit() {
    let world = World::new().await;
    world.clone_repository().await;
    let files = prop::collection::btree_map("[a-z \"\\\\\né#]{1,8}", any::<Vec<u8>>(), 1..4);
    let (strategy, mut runner) = ((files, "[a-z#\n ]{0,20}[a-z]"), TestRunner::deterministic());
    for case in 0..12 {
        let (files, message): (BTreeMap<String, Vec<u8>>, String) = strategy.new_tree(&mut runner).unwrap().current();
        let changes: Vec<_> = files.iter().map(|(path, contents)| Change::file(path, contents.clone())).collect();
        world.repository.commit(&format!("case-{case}"), &message, &changes).await.unwrap();

        let commit = &world.last_event()["head_commit"];
        assert_eq!((&commit["message"], &commit["added"]), (&json!(message), &files.keys().cloned().collect()));
        world.git("fetch").await;
        world.git(&format!("switch case-{case}")).await;
        for (path, contents) in files {
            assert_eq!(std::fs::read(world.directory.path().join("work").join(path)).unwrap(), contents);
        }
    }
    world.assert_valid();
}

//! Validation must catch what is wrong; the other stories show that it passes what is right.

use lockstep_fake_github::Fault;
use serde_json::json;

use crate::world::{COMMENTS, PULL, World};

#[track_caller]
fn assert_violations(world: &World, expected: &[&str]) {
    let found = world.github.violations();
    assert_eq!(found.len(), expected.len(), "{found:#?}");
    for (found, expected) in found.iter().zip(expected) {
        assert!(found.contains(expected), "`{expected}` is not in `{found}`");
    }
}

#[tokio::test]
async fn wrong_requests_are_violations() {
    let world = World::new().await;
    world.open_pull().await;
    world.get("/repos/acme/compiler/check-results").await;
    world.post(PULL, json!({})).await;
    world.get("/repos/acme/compiler/pulls/first").await;
    world.get(&format!("{COMMENTS}?sort=created&per_page=many&since=yesterday")).await;
    world.post(COMMENTS, json!({ "text": "Hello" })).await;
    world.create_check(json!({ "details_url": null })).await;
    let expected = [
        "check-results, request: GitHub has no such route",
        "POST /repos/acme/compiler/pulls/1, request: GitHub has no such route",
        "`pull_number`",
        "no parameter `sort`",
        "`per_page`",
        "`since`",
        "\"body\" is a required property",
        "/details_url",
    ];
    assert_violations(&world, &expected);
}

#[tokio::test]
async fn wrong_responses_are_violations() {
    let world = World::new().await;
    for status in [200, 202] {
        world.github.fail(Fault::status(status).times(1));
        world.get(COMMENTS).await;
    }
    assert_violations(&world, &["is not of type \"array\"", "response 202: GitHub never answers"]);
}

#[tokio::test]
async fn wrong_webhooks_are_violations() {
    let world = World::new().await;
    world.open_pull().await;
    let opened = world.github.webhooks().pop().unwrap();
    for (pointer, value) in [("/pull_request/head/sha", json!(null)), ("/action", json!("invented"))] {
        let mut wrong = opened.clone();
        *wrong.body.pointer_mut(pointer).unwrap() = value;
        world.github.validate_webhook(&wrong);
    }
    // The stand-in's own events are checked unasked: the schema wants an address here.
    world.clone_repository().await;
    world.git("-c user.email=nobody commit --allow-empty -m Odd").await;
    world.git("push origin HEAD:refs/tags/odd").await;
    let found = world.github.violations().join("\n");
    for expected in ["/pull_request/head/sha", "pull-request-invented: GitHub has no such", "/head_commit/author/email"]
    {
        assert!(found.contains(expected), "`{expected}` is not in {found}");
    }
}

use axum::http::{HeaderMap, StatusCode};
use hmac::{Hmac, Mac};
use lockstep_fake_github::{Change, WebhookFormat, WebhookResponse};
use serde_json::{Value, json};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::world::{World, column};

/// Starts a receiver that answers with `status`.
async fn receive(world: &World, status: StatusCode) -> UnboundedReceiver<(HeaderMap, String)> {
    let (sender, received) = unbounded_channel();
    let take = async move |headers: HeaderMap, body: String| {
        sender.send((headers, body)).unwrap();
        (status, "noted")
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    world.github.set_webhook_url(&format!("http://{}/", listener.local_addr().unwrap()));
    tokio::spawn(axum::serve(listener, axum::Router::new().route("/", axum::routing::post(take))).into_future());
    received
}

#[tokio::test]
async fn the_raw_body_is_signed_in_either_format() {
    let world = World::new().await;
    let mut received = receive(&world, StatusCode::ACCEPTED).await;
    for (format, content_type) in
        [(WebhookFormat::Json, "application/json"), (WebhookFormat::Form, "application/x-www-form-urlencoded")]
    {
        world.github.set_webhook_format(format);
        world.repository.commit("main", "Grüße & 100% + more", &[]).await.unwrap();
        let (headers, body) = received.try_recv().unwrap();
        let recorded = world.github.webhooks().pop().unwrap();

        let signature = headers["x-hub-signature-256"].to_str().unwrap().strip_prefix("sha256=").unwrap();
        let mac = Hmac::<sha2::Sha256>::new_from_slice(world.github.app().webhook_secret.as_bytes()).unwrap();
        mac.chain_update(&body).verify_slice(&hex::decode(signature).unwrap()).unwrap();
        for (name, value) in [
            ("content-type", content_type),
            ("x-github-event", "push"),
            ("x-github-delivery", &recorded.guid),
            ("x-github-hook-installation-target-id", &world.github.app().id.to_string()),
            ("x-github-hook-installation-target-type", "integration"),
        ] {
            assert_eq!(headers[name], value);
        }
        let json = match format {
            WebhookFormat::Json => body,
            WebhookFormat::Form => {
                form_urlencoded::parse(body.as_bytes()).find(|it| it.0 == "payload").unwrap().1.into()
            }
        };
        assert_eq!(serde_json::from_str::<Value>(&json).unwrap(), recorded.body);
        assert_eq!(recorded.response, Some(WebhookResponse { status: 202, text: "noted".into() }));
    }
}

#[tokio::test]
async fn a_pull_requests_life_is_told_in_order() {
    let world = World::new().await;
    let release = world.repository.commit("release", "Branch off", &[]).await.unwrap();
    // From a task, since callers need these futures to be `Send`.
    let pull = world.open_pull().await;
    let first = pull.head();
    let life = tokio::spawn(async move {
        let second = pull.push("Again", &[Change::file("pass.c", "int y;\n")]).await?;
        pull.retarget("release").await?;
        pull.close().await?;
        pull.reopen().await?;
        anyhow::Ok((second, pull.merge().await?))
    });
    let (second, merged) = life.await.unwrap().unwrap();

    let events: Value = world.github.webhooks().into_iter().skip(2).map(|webhook| webhook.body).collect();
    let actions = json!(["opened", "synchronize", "edited", "closed", "reopened", null, "closed"]);
    assert_eq!(column(&events, "action"), actions);
    for (pointer, expected) in [
        ("/0/pull_request/head/repo/full_name", json!("author/compiler")),
        ("/0/pull_request/base/sha", json!(world.root)),
        ("/1/before", json!(first)),
        ("/1/pull_request/head/sha", json!(second)),
        ("/2/changes/base/ref/from", json!("main")),
        ("/2/pull_request/base/sha", json!(release)),
        ("/3/pull_request/merged", json!(false)),
        ("/4/pull_request/state", json!("open")),
        ("/5/ref", json!("refs/heads/release")),
        ("/5/after", json!(merged)),
        ("/6/pull_request/merged", json!(true)),
        ("/6/pull_request/merge_commit_sha", json!(merged)),
    ] {
        assert_eq!(events.pointer(pointer), Some(&expected), "{pointer}");
    }
    world.assert_valid();
}

#[tokio::test]
async fn pushes_tell_creation_tags_and_deletion() {
    let (world, zeros) = (World::new().await, "0".repeat(40));
    let sha = world.repository.commit("topic", "Edit", &[Change::file("README", "two\n")]).await.unwrap();
    let created = world.last_event();
    assert!(created["created"] == true && created["before"] == zeros && created["after"] == sha);
    assert_eq!(column(&created["commits"], "modified"), json!([["README"]]));

    world.repository.tag("v1", &sha).await.unwrap();
    let tagged = world.last_event();
    assert!(tagged["ref"] == "refs/tags/v1" && tagged["after"] != sha && tagged["head_commit"]["id"] == sha);

    world.repository.delete_branch("topic").await.unwrap();
    let deleted = world.last_event();
    assert!(deleted["deleted"] == true && deleted["after"] == zeros && deleted["head_commit"].is_null());
    assert_eq!(world.repository.open_pull_at("author", "main", "Edit", &sha).await.unwrap().head(), sha);
    world.assert_valid();
}

#[tokio::test]
async fn a_failed_delivery_is_not_retried_and_a_held_one_waits() {
    let world = World::new().await;
    let mut received = receive(&world, StatusCode::INTERNAL_SERVER_ERROR).await;
    let pull = world.open_pull().await;
    assert_eq!(world.github.webhooks().pop().unwrap().response.unwrap().status, 500);
    world.github.hold_webhooks();
    pull.close().await.unwrap();
    let held = world.github.take_held_webhooks();
    assert_eq!((received.len(), held.len()), (1, 1));

    received = receive(&world, StatusCode::OK).await;
    pull.reopen().await.unwrap();
    assert_eq!(world.github.deliver(&held[0]).await.unwrap().status, 200);
    assert!(received.try_recv().unwrap().1.contains("\"reopened\""));
    assert_eq!(received.try_recv().unwrap().0["x-github-delivery"], held[0].guid);
}

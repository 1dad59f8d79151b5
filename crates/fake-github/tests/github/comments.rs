use serde_json::json;

use crate::world::{COMMENTS, World, column};

#[tokio::test]
async fn the_app_replies_and_hears_itself_as_a_bot() {
    let world = World::new().await;
    let pull = world.open_pull().await;
    world.post(COMMENTS, json!({ "body": "Earlier" })).await;
    let command = pull.comment("gatekeeper", "/lockstep retry").await.unwrap();
    assert_eq!(world.last_event()["issue"]["pull_request"]["html_url"], pull.html_url());
    pull.comment("author", "Thanks").await.unwrap();

    let (reply, _) =
        tokio::join!(biased; pull.wait_for_reply(command), world.post(COMMENTS, json!({ "body": "Done" })));
    assert_eq!([reply.user, reply.body], ["lockstep[bot]", "Done"]);
    assert_eq!(world.last_event()["comment"]["user"]["type"], "Bot");

    pull.edit_comment(command, "/lockstep help").await.unwrap();
    assert_eq!(world.last_event()["changes"]["body"]["from"], "/lockstep retry");
    let listed = world.get(&format!("{COMMENTS}?since=2020-01-01T00:00:00Z&per_page=3")).await;
    assert_eq!(column(&listed.json, "body"), json!(["Earlier", "/lockstep help", "Thanks"]));
    assert_eq!(world.get(&format!("{COMMENTS}?since=2999-01-01T00:00:00Z")).await.json, json!([]));
    assert_eq!(world.get("/repos/acme/compiler/issues/2/comments").await.status, 404);
    world.assert_valid();
}

#[tokio::test]
async fn a_body_holds_65536_characters_and_is_never_blank() {
    let world = World::new().await;
    let pull = world.open_pull().await;
    for (body, status) in [("é".repeat(65536), 201), ("e".repeat(65537), 422), (" ".into(), 422)] {
        assert_eq!(world.post(COMMENTS, json!({ "body": body })).await.status, status);
    }
    assert_eq!(pull.comments().len(), 1);
    world.assert_valid();
}

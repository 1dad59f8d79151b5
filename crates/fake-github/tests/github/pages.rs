use serde_json::json;

use crate::world::{Answer, World, send};

async fn submit(world: &World, url: String, fields: &[(&str, &str)]) -> Answer {
    let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    send(world.client.post(url).header("content-type", "application/x-www-form-urlencoded").body(form)).await
}

#[tokio::test]
async fn a_pull_requests_page_shows_the_latest_checks_and_takes_comments_as_text() {
    let world = World::new().await;
    let pull = world.repository.open_pull("author", "main", "Fix <vector>", &[]).await.unwrap();
    for (name, conclusion, link) in [
        ("gate", "failure", "http://127.0.0.1/runs/1"),
        ("gate", "success", "http://127.0.0.1/runs/2"),
        ("build", "neutral", "javascript:void(0)"),
    ] {
        let output = json!({ "title": "Result", "summary": format!("<i>{conclusion}</i>") });
        let run = json!({
            "name": name, "head_sha": pull.head(), "conclusion": conclusion, "details_url": link, "output": output,
        });
        world.create_check(run).await;
    }
    let comments = format!("{}/comments", pull.html_url());
    let stranger = submit(&world, comments.clone(), &[("user", "gatekeeper"), ("body", "Hello")]).await;
    assert!(stranger.status == 422 && stranger.text.contains("choose one of author"));
    world.github.add_user("gatekeeper");

    let page = submit(&world, comments, &[("user", "gatekeeper"), ("body", "<b>Fine</b>")]).await.text;
    assert_eq!(world.last_event()["sender"]["login"], "gatekeeper");
    for shown in ["Fix &lt;vector&gt;", "&lt;i&gt;success", "/runs/2\"", "&lt;b&gt;Fine", "<option>gatekeeper"] {
        assert!(page.contains(shown), "{shown} is missing from {page}");
    }
    for hidden in ["failure", "javascript:", "<vector>", "<b>"] {
        assert!(!page.contains(hidden), "{hidden} is in {page}");
    }
}

#[tokio::test]
async fn the_repositorys_page_lists_pull_requests_and_opens_one_from_a_branch() {
    let world = World::new().await;
    world.open_pull().await.close().await.unwrap();
    let head = world.repository.commit("topic", "Try", &[]).await.unwrap();
    let (url, form) = (world.repository.html_url(), [("user", "author"), ("branch", "topic"), ("title", "Mine")]);

    assert!(submit(&world, format!("{url}/pulls"), &form).await.text.contains(&head));
    let list = send(world.client.get(&url)).await.text;
    assert!(list.contains("#1 Add a pass</a> · Closed") && list.contains("/pull/2\">#2 Mine</a> · Open"), "{list}");
    assert_eq!(send(world.client.get(format!("{url}/pull/3"))).await.status, 404);
}

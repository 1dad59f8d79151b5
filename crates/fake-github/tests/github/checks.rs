use serde_json::{Value, json};

use crate::world::{World, column};

fn output(fields: Value) -> Value {
    json!({ "output": with(json!({ "title": "Title", "summary": "Summary" }), fields) })
}

fn annotation(fields: Value) -> Value {
    with(json!({ "path": "a.c", "start_line": 1, "end_line": 1, "annotation_level": "notice", "message": "m" }), fields)
}

fn with(mut object: Value, fields: Value) -> Value {
    object.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    object
}

#[tokio::test]
async fn a_run_completes_once_and_a_waiter_sees_it() {
    let world = World::new().await;
    let waiter = world.repository.wait_for_check(&world.root, "gate", |run| run.conclusion.is_some());
    let app = async {
        let created = world.create_check(json!({ "external_id": "7", "details_url": "http://127.0.0.1/runs/7" })).await;
        assert_eq!(created.json["status"], "queued");
        world.update_check(&created, json!({ "status": "in_progress" })).await;
        world.update_check(&created, with(output(json!({})), json!({ "conclusion": "failure" }))).await;
        created
    };
    let (run, created) = tokio::join!(biased; waiter, app);
    assert_eq!([&run.status, &run.title, &run.summary], ["completed", "Title", "Summary"]);
    assert_eq!(run.external_id.as_deref(), Some("7"));

    for (write, status) in [
        (json!({ "status": "in_progress" }), 422),
        (json!({ "conclusion": "success" }), 422),
        (with(output(json!({ "summary": "Longer" })), json!({ "status": "completed", "conclusion": "failure" })), 200),
    ] {
        assert_eq!(world.update_check(&created, write).await.status, status);
    }
    let run = world.repository.check_runs(&world.root).remove(0);
    assert_eq!((run.conclusion.as_deref(), run.summary.as_str()), (Some("failure"), "Longer"));
    world.assert_valid();
}

#[tokio::test]
async fn writes_past_a_limit_are_refused_and_leave_nothing() {
    let world = World::new().await;
    let action = json!({ "label": "Override", "description": "Accept it", "identifier": "override" });
    let annotated = |fields| output(json!({ "annotations": [annotation(fields)] }));
    for (write, reason) in [
        (output(json!({ "summary": "é".repeat(32768) })), "summary has 65536 bytes"),
        (output(json!({ "text": "é".repeat(32768) })), "text has 65536 bytes"),
        (output(json!({ "annotations": vec![annotation(json!({})); 51] })), "annotations has 51"),
        (annotated(json!({ "title": "t".repeat(256) })), "title has 256"),
        (annotated(json!({ "message": "m".repeat(65537) })), "message has 65537"),
        (annotated(json!({ "end_line": 2, "start_column": 1 })), "columns across lines"),
        (json!({ "actions": vec![&action; 4] }), "actions has 4"),
        (json!({ "actions": [with(action.clone(), json!({ "label": "l".repeat(21) }))] }), "label has 21"),
        (json!({ "status": "waiting" }), "status is `waiting`"),
        (json!({ "status": "completed" }), "needs a conclusion"),
        (json!({ "conclusion": "stale" }), "conclusion is `stale`"),
        (json!({ "head_sha": "1".repeat(40) }), "No commit found"),
        (json!({ "head_sha": "main" }), "No commit found"),
        (json!({ "name": "" }), "needs a name"),
    ] {
        let answer = world.create_check(write).await;
        assert!(answer.status == 422 && answer.text.contains(reason), "{reason}: {}", answer.text);
    }
    assert!(world.repository.check_runs(&world.root).is_empty());

    let fullest = output(json!({ "summary": "s".repeat(65535), "annotations": vec![annotation(json!({})); 50] }));
    let created = world.create_check(with(fullest.clone(), json!({ "actions": vec![&action; 3] }))).await;
    assert_eq!(world.update_check(&created, fullest).await.json["output"]["annotations_count"], 100);
}

#[tokio::test]
async fn a_commits_runs_are_listed_newest_first_by_the_page() {
    let world = World::new().await;
    for (name, id) in [("gate", "1"), ("build", "2"), ("gate", "3")] {
        world.create_check(json!({ "name": name, "external_id": id })).await;
    }
    let list =
        async |query| world.get(&format!("/repos/acme/compiler/commits/{}/check-runs?{query}", world.root)).await;
    for (query, expected) in [
        ("", json!(["3", "2"])),
        ("filter=all", json!(["3", "2", "1"])),
        ("filter=all&check_name=gate", json!(["3", "1"])),
        ("filter=all&per_page=2&page=2", json!(["1"])),
        ("page=9", json!([])),
    ] {
        assert_eq!(column(&list(query).await.json["check_runs"], "external_id"), expected, "{query}");
    }
    let first = list("filter=all&per_page=2&page=1").await;
    assert_eq!(first.json["total_count"], 3);
    assert!(first.headers["link"].to_str().unwrap().contains("?filter=all&per_page=2&page=2>; rel=\"next\""));
    world.assert_valid();
}

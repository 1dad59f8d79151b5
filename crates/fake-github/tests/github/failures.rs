use std::time::Duration;

use lockstep_fake_github::{Fault, Limits, Rate, Visibility};
use serde_json::json;

use crate::world::{PULL, World};

const HOUR: Duration = Duration::from_secs(3600);

async fn limited(limits: Limits) -> World {
    let world = World::with(limits, Visibility::Public).await;
    world.open_pull().await;
    world
}

#[tokio::test]
async fn a_fault_hits_only_what_it_names_and_only_so_often() {
    let world = World::new().await;
    world.github.fail(Fault::status(502).on("check-runs").method("POST").times(2));
    assert_eq!(world.get("/repos/acme/compiler/commits/main/check-runs").await.status, 200);
    let calls = async {
        for status in [502, 502, 201] {
            assert_eq!(world.create_check(json!({})).await.status, status);
        }
    };
    tokio::join!(biased; world.github.wait_for_faults(2), calls);
    assert_eq!(world.repository.check_runs(&world.root).len(), 1);

    world.github.fail(Fault::status(500).after_effect().times(1));
    assert_eq!(world.create_check(json!({})).await.status, 500);
    assert_eq!(world.repository.check_runs(&world.root).len(), 2);
    world.assert_valid();
}

#[tokio::test]
async fn an_outage_lasts_until_recovery_and_spares_git_unless_it_is_named() {
    let world = limited(Limits::default()).await;
    world.github.fail(Fault::rate_limited(Duration::from_millis(1500)));
    for _ in 0..2 {
        let answer = world.get(PULL).await;
        assert!(answer.status == 403 && answer.headers["retry-after"] == "2");
    }
    world.clone_repository().await;
    world.github.fail(Fault::status(503).on(".git/"));
    assert!(!world.try_git("fetch").await.status.success());

    world.github.recover();
    world.git("fetch").await;
    assert_eq!(world.get(PULL).await.status, 200);
}

#[tokio::test]
async fn the_primary_limit_counts_down_for_the_whole_installation() {
    let mut world = limited(Limits { calls: Rate { amount: 2, per: HOUR }, ..Limits::default() }).await;
    for (status, remaining) in [(200, "1"), (200, "0"), (403, "0")] {
        world.token = world.token_for(json!({})).await;
        let answer = world.get(PULL).await;
        assert_eq!((answer.status, answer.headers["x-ratelimit-remaining"].to_str().unwrap()), (status, remaining));
        assert!(!answer.headers.contains_key("retry-after"));
        let reset: i64 = answer.headers["x-ratelimit-reset"].to_str().unwrap().parse().unwrap();
        assert!((3000..=3601).contains(&(reset - jiff::Timestamp::now().as_second())));
    }
}

#[tokio::test]
async fn a_limit_lifts_when_its_window_ends() {
    let world = limited(Limits { calls: Rate { amount: 1, per: Duration::from_nanos(1) }, ..Limits::default() }).await;
    assert_eq!([world.get(PULL).await.status, world.get(PULL).await.status], [200, 200]);
}

#[tokio::test]
async fn secondary_limits_stop_writes_before_reads() {
    for limits in [
        Limits { points: Rate { amount: 9, per: HOUR }, ..Limits::default() },
        Limits { content_creation: vec![Rate { amount: 1, per: HOUR }], ..Limits::default() },
    ] {
        let world = limited(limits).await;
        assert_eq!(world.create_check(json!({})).await.status, 201);
        let refused = world.create_check(json!({})).await;
        assert!(refused.status == 403 && refused.text.contains("secondary rate limit"));
        assert!(refused.headers.contains_key("retry-after"));
        for _ in 0..9 {
            assert_eq!(world.get(PULL).await.status, 200);
        }
    }
    let crowded = limited(Limits { concurrent_calls: 0, ..Limits::default() }).await;
    assert_eq!(crowded.get(PULL).await.status, 403);
}

#[tokio::test]
async fn the_server_lives_as_long_as_any_handle() {
    let world = World::new().await;
    let pull = world.open_pull().await;
    let World { client, github, repository, .. } = world;
    drop((github, repository));
    let url = pull.html_url();
    assert_eq!(client.get(&url).send().await.unwrap().status(), 200);
    drop(pull);
    assert!(client.get(&url).send().await.and_then(reqwest::Response::error_for_status).is_err());
}

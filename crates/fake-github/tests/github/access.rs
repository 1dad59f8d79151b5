use std::time::Duration;

use jsonwebtoken::{EncodingKey, Header};
use lockstep_fake_github::{Limits, Membership, Visibility};
use reqwest::Method;
use serde_json::{Value, json};

use crate::world::{PULL, World, send};

#[tokio::test]
async fn octocrab_signs_in_as_the_app_and_renews_an_expired_token() {
    let world = World::new().await;
    let pull = world.open_pull().await;
    let installation = world.last_event()["installation"]["id"].as_u64().unwrap();
    let app = octocrab::Octocrab::builder().base_uri(world.github.api_url()).unwrap();
    let app = app.app(world.github.app().id.into(), world.key()).build().unwrap();
    let client = app.installation(installation.into()).unwrap();

    let read: Value = client.get(PULL, None::<&()>).await.unwrap();
    assert_eq!(read["head"]["sha"], pull.head());
    assert_eq!(read["base"]["repo"]["clone_url"], world.repository.clone_url());
    world.github.expire_tokens();
    let typed = client.pulls("acme", "compiler").get(1).await.unwrap();

    assert_eq!(typed.head.sha, pull.head());
    let statuses: Vec<_> = world.github.calls().iter().skip(1).map(|call| call.status).collect();
    assert_eq!(statuses, [201, 200, 401, 201, 200]);
    assert_eq!(world.github.calls().pop().unwrap().path, PULL);
    world.assert_valid();
}

#[tokio::test]
async fn only_a_fresh_jwt_of_the_app_buys_a_token() {
    let world = World::new().await;
    let id = world.github.app().id;
    let now = jiff::Timestamp::now().as_second();
    let claims = json!({ "iss": id, "iat": now, "exp": now + 60 });
    let with_hmac = jsonwebtoken::encode(&Header::default(), &claims, &EncodingKey::from_secret(b"secret")).unwrap();
    let (good, other) = (world.jwt(id.to_string().into(), -60, 540), world.jwt(id.into(), 0, 60));
    let wrongly_signed = format!("{}.{}", good.rsplit_once('.').unwrap().0, other.rsplit_once('.').unwrap().1);

    for (jwt, reason) in [
        (world.jwt((id + 1).into(), -60, 540), "iss"),
        (world.jwt(id.into(), 120, 540), "iat"),
        (world.jwt(id.into(), -60, -1), "past"),
        (world.jwt(id.into(), -60, 720), "10 minutes"),
        (with_hmac, "decoded"),
        (wrongly_signed, "decoded"),
        (world.token.clone(), "decoded"),
    ] {
        let answer = world.trade(&jwt, json!({})).await;
        assert!(answer.status == 401 && answer.text.contains(reason), "{reason}: {}", answer.text);
    }
    assert_eq!(world.trade(&good, json!({})).await.status, 201);
    assert!(world.token.starts_with(&format!("ghs_{id}_")) && world.token.len() > 400);
    assert_eq!(send(world.request(Method::GET, PULL, &good)).await.status, 401);
    assert_eq!(send(world.request(Method::POST, "/app/installations/7/access_tokens", &good)).await.status, 404);
    world.assert_valid();
}

#[tokio::test]
async fn a_call_needs_a_user_agent_and_a_living_token() {
    let world = World::with(Limits { token_lifetime: Duration::ZERO, ..Limits::default() }, Visibility::Public).await;
    let nameless = send(world.client.get(world.github.api_url() + PULL).bearer_auth(&world.token)).await;
    assert!(nameless.status == 403 && nameless.text.contains("User-Agent"));
    assert_eq!(world.get(PULL).await.json["message"], "Bad credentials");
}

#[tokio::test]
async fn a_token_reaches_only_what_it_was_made_for() {
    let mut world = World::new().await;
    world.open_pull().await;
    world.github.create_repository("acme/runtime", Visibility::Public).await.unwrap();
    let foreign = world.github.create_repository("other/compiler", Visibility::Private).await.unwrap();
    foreign.commit("main", "Start", &[]).await.unwrap();
    assert_eq!(world.get("/repos/other/compiler/commits/main/check-runs").await.status, 404);
    assert_eq!(world.get("/repos/ACME/Compiler/commits/main/check-runs").await.status, 200);

    world.token = world.token_for(json!({ "permissions": { "pull_requests": "read" } })).await;
    assert_eq!((world.get(PULL).await.status, world.create_check(json!({})).await.status), (200, 403));
    world.token = world.token_for(json!({ "repositories": ["runtime"] })).await;
    assert_eq!(world.get(PULL).await.status, 404);

    let jwt = world.jwt(world.github.app().id.into(), -60, 540);
    for too_much in [json!({ "permissions": { "contents": "write" } }), json!({ "repository_ids": [foreign.id()] })] {
        assert_eq!(world.trade(&jwt, too_much).await.status, 422);
    }
    world.assert_valid();
}

#[tokio::test]
async fn pending_members_are_found_and_strangers_are_not() {
    let world = World::new().await;
    world.github.set_team_member("acme", "gatekeepers", "Gatekeeper", Membership::Active);
    world.github.set_team_member("acme", "gatekeepers", "invitee", Membership::Pending);
    world.github.set_team_member("other", "gatekeepers", "outsider", Membership::Active);
    let team = "/orgs/acme/teams/gatekeepers";

    assert_eq!(world.get(team).await.json["slug"], "gatekeepers");
    assert_eq!(world.get(&format!("{team}/memberships/gatekeeper")).await.json["state"], "active");
    assert_eq!(world.get(&format!("{team}/memberships/invitee")).await.json["state"], "pending");
    for hidden in [&format!("{team}/memberships/outsider"), "/orgs/acme/teams/none", "/orgs/other/teams/gatekeepers"] {
        assert_eq!(world.get(hidden).await.status, 404, "{hidden}");
    }
    world.assert_valid();
}

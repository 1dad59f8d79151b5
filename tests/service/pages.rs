//! The list of runs, and a run's page.

use lockstep_fake_github::Visibility;

use crate::abi::with_baseline;
use crate::world::samples::{loader, suite, workflow};
use crate::world::{BRANCH, Database, World, assert_has, http, soon};

async fn get(url: &str) -> (u16, String) {
    let response = http().get(url).send().await.unwrap();
    assert_has(response.headers()["content-security-policy"].to_str().unwrap(), &["default-src 'none'"]);
    (response.status().as_u16(), response.text().await.unwrap())
}

#[tokio::test]
async fn a_checks_link_leads_to_the_runs_page_where_peoples_text_stays_text() {
    let world = with_baseline(Database::Sqlite, "").await;
    let pull = world
        .repository
        .open_pull("author", "main", "<script>x</script>", &[loader(&["urInit", "urFinish"])])
        .await
        .unwrap();
    let link = world.gate(&pull, "action_required").await.details_url.unwrap();

    let (_, page) = get(&link).await;
    assert_has(
        &page,
        &["Needs a gatekeeper: 1 ABI break", "urEnqueueExp", "<code>example/gatekeepers</code>", &pull.head()],
    );
    assert_has(&page, &["LD_LIBRARY_PATH", "/attempts/2", "&lt;script&gt;x"]);
    world.ask(&pull, "gatekeeper", "/lockstep override <b>agreed</b>").await;
    let (_, page) = get(&link).await;
    assert_has(&page, &["Allowed by a gatekeeper", "excused", "&lt;b&gt;agreed"]);

    let (_, list) = get(&world.url).await;
    assert_has(
        &list,
        &["href=\"/runs/1\"", "A change on trunk", "href=\"/runs/2\"", "excused</span>", "&lt;script&gt;x"],
    );
    assert!(!list.contains("<script>") && !page.contains("<script>"));
    assert!(!get(&format!("{}/?cursor=2", world.url)).await.1.contains("/runs/2"));
    assert_eq!(get(&format!("{}/runs/99", world.url)).await.0, 404);
    assert_eq!(get(&format!("{}/healthz", world.url)).await, (200, "ok\n".to_owned()));
    world.finish().await;
}

#[tokio::test]
async fn a_private_repository_runs_and_nothing_of_it_is_shown() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("build", "").await;
    let private = world.github.create_repository("example/unreleased", Visibility::Private).await.unwrap();
    let test = "{ uses: lockstep/test@v1, with: { suite: s, run: lit suite } }";
    let workflow = workflow(&format!(" {{ a: {{ runs-on: build, steps: [uses: actions/checkout@v4, {test}] }} }}"));

    let commit =
        private.commit("main", "A secret", &[suite(&[("a", "RUN: true")]), vec![workflow]].concat()).await.unwrap();

    let check = soon(private.wait_for_check(&commit, BRANCH, |check| check.conclusion.is_some())).await;
    assert_eq!(check.conclusion.as_deref(), Some("success"));
    for path in ["runs/1", "api/v1/runs/1", "api/v1/attempts/1/log", "api/v1/test-steps/1/results"] {
        assert_eq!(get(&format!("{}/{path}", world.url)).await.0, 404, "{path}");
    }
    assert_eq!(get(&format!("{}/api/v1/lease/git/own/info/refs", world.url)).await.0, 401);
    assert!(world.client.runs().await.unwrap().is_empty());
    assert!(!get(&world.url).await.1.contains("unreleased"));
    world.finish().await;
}

//! Searching runs, jobs and test results, and paging through them.

use lockstep_fake_github::Change;
use serde_json::Value;

use crate::world::samples::{note, suite, test, test_job, workflow};
use crate::world::{Browser, Database, World, assert_has};

/// Two pools run one suite, and each has a feature of its own.
pub async fn with_two_pools(database: Database, settings: &str) -> (World, String) {
    let mut world = World::with(database, settings).await;
    world.add_worker("cuda", "").await;
    world.add_worker("pvc", "").await;
    let jobs = ["cuda", "pvc"].map(|pool| test_job(pool, pool, &format!("run: lit -v suite -Dgpu={pool}"))).concat();
    let tests = suite(&[("all", "RUN: true"), ("one", "REQUIRES: pvc\nRUN: true")]);
    let first = world.commit(&[tests, vec![workflow(&jobs), features(&["linux"])]].concat()).await;
    world.trunk_passes(&first).await;
    (world, first)
}

pub fn features(others: &[&str]) -> Change {
    let config = format!(
        "config.available_features |= {{lit_config.params['gpu'], *{others:?}}}\n\
         lit_config.note('Global features: ' + ' '.join(config.available_features))\n"
    );
    Change::file("suite/lit.local.cfg", config)
}

/// One field of each item, from all pages.
async fn found(world: &World, address: &str, field: &str) -> Vec<String> {
    let (mut values, mut cursor) = (Vec::new(), String::new());
    loop {
        let page = world.api(&format!("{address}&cursor={cursor}")).await;
        let items = page["items"].as_array().unwrap().iter().map(|item| item.pointer(field).unwrap());
        values.extend(items.map(|value| value.as_str().map_or(value.to_string(), str::to_owned)));
        let Value::String(next) = &page["next"] else { return values };
        cursor = next.clone();
    }
}

async fn each_filter_narrows_runs_jobs_and_results_and_pages_leave_nothing_out(database: Database) {
    let (world, first) = with_two_pools(database, "").await;
    let pull = world.open_by_member("Member", &[test("one", "REQUIRES: pvc\nRUN: false")]).await;
    world.gate(&pull, "failure").await;
    world.trunk_passes(&world.repository.commit("release", "100% of a_b", &[features(&["zstd"])]).await.unwrap()).await;

    let (commit, today) = (&first.to_uppercase()[..8], jiff::Timestamp::now().strftime("%Y/%m/%d"));
    for (filter, runs) in [
        ("", "3 2 1"),
        ("branch=release", "3"),
        (&format!("commit={commit}"), "1"),
        ("pull=1", "2"),
        ("author=%40member", "2"),
        ("event=Pull-Request", "2"),
        ("result=FAILURE", "2"),
        ("result=success&pool=PVC", "3 1"),
        ("result=excused", ""),
        ("worker=cuda-1", "3 2 1"),
        ("worker=cuda-1&pool=pvc", ""),
        ("feature=zstd", "3"),
        ("feature=linux&finding=test-failure", "2"),
        ("name=%25", "3"),
        ("name=A_B", "3"),
        ("name=a_c", ""),
        (&format!("since=7d&until={today}"), "3 2 1"),
        ("until=1h", ""),
        ("since=2999-01-01", ""),
        ("since=2020-01-02 14:30 UTC&until=now", "3 2 1"),
        ("since=30min&until=2999-01-01T10:00", "3 2 1"),
    ] {
        assert_eq!(found(&world, &format!("/runs?limit=1&{filter}"), "/id").await.join(" "), runs, "{filter}");
    }
    for (filter, jobs) in [
        ("", "cuda pvc cuda pvc cuda pvc"),
        ("result=failure", "pvc"),
        ("result=running", ""),
        ("feature=cuda&branch=main", "cuda cuda"),
        ("worker=pvc-2&run=1", "pvc"),
        ("name=CU&pull=1", "cuda"),
    ] {
        assert_eq!(found(&world, &format!("/jobs?limit=1&{filter}"), "/name").await.join(" "), jobs, "{filter}");
    }
    assert_eq!(found(&world, "/tests?limit=1", "/code").await, found(&world, "/tests?limit=200", "/code").await);
    for (filter, codes) in [
        ("name=ONE.test&pool=pvc", "PASS FAIL PASS"),
        ("result=failure&author=member", "FAIL"),
        ("result=unsupported&feature=linux", "UNSUPPORTED UNSUPPORTED"),
        ("run=1&worker=cuda-1", "PASS UNSUPPORTED"),
    ] {
        assert_eq!(found(&world, &format!("/tests?limit=1&{filter}"), "/code").await.join(" "), codes, "{filter}");
    }
    world.finish().await;
}

#[tokio::test]
async fn a_search_stops_after_a_stretch_of_history_and_its_cursor_goes_on_from_there() {
    let world = World::start(Database::Postgres).await;
    world.gate(&world.try_out(&note("no workflow")).await, "failure").await;
    let columns =
        "repository_id, event, pull, git_ref, branch, author, head_sha, problems, warnings, last_release, trusted,
                   unapproved, pairing, conclusion, created_at";
    world.sql(&format!(
        "INSERT INTO runs (request_key, title, retired_at, {columns}) SELECT n, 'Another', 1, {columns} FROM runs, generate_series(1, 3000) AS n"
    )).await;

    let first = world.api("/runs?name=change").await;

    assert_eq!((first["items"].as_array().unwrap().len(), first["next"].is_string()), (0, true));
    assert_eq!(found(&world, "/runs?name=change", "/id").await, ["1"]);
    assert_has(&Browser::new(&world.url).get("/?name=change").await.text, &["Search further back"]);
    world.finish().await;
}

#[tokio::test]
async fn a_bad_filter_gets_a_400_that_names_it_on_a_page_and_in_the_api() {
    let world = World::start(Database::Sqlite).await;
    world.gate(&world.try_out(&note("no workflow")).await, "failure").await;
    let mut browser = Browser::new(&world.url);

    for (page, api, name, value) in [
        ("/", "/runs", "since", "01/02/2027"),
        ("/", "/runs", "until", "2020-01-01&since=1d"),
        ("/", "/runs", "commit", "main"),
        ("/", "/runs", "pull", "-1"),
        ("/", "/runs", "limit", "0"),
        ("/", "/runs", "cursor", "1.x"),
        ("/", "/runs", "brnach", "main"),
        ("/", "/runs", "pool", "a&pool=b"),
        ("/", "/runs", "name", &"x".repeat(3000)),
        ("/jobs", "/jobs", "result", "pass"),
        ("/jobs", "/jobs", "finding", "abi"),
        ("/results", "/tests", "result", "green"),
        ("/inbox", "/inbox", "kind", "urgent"),
        ("/audit", "/audit", "action", "merge"),
        ("/commits", "/commits", "branch", "mian"),
        ("/commits", "/green", "pools", "cuda,amd"),
        ("/tests", "/test-grid", "job", "e2e"),
        ("/trends", "/trends", "since", "1999-01-01"),
        ("/pools", "/pools", "pool", "amd"),
    ] {
        let (page, answer) = (
            browser.get(&format!("{page}?{name}={value}")).await,
            browser.get(&format!("/api/v1{api}?{name}={value}")).await,
        );
        let error: Value = serde_json::from_str(&answer.text).unwrap();
        assert_eq!((page.status, answer.status), (400, 400), "{name}");
        assert_eq!((&error["code"], &error["parameter"]), (&"bad_request".into(), &name.into()));
        assert_has(&page.text, &[&format!("<code>{name}</code> is wrong")]);
    }
    world.finish().await;
}

on_both_databases!(each_filter_narrows_runs_jobs_and_results_and_pages_leave_nothing_out);

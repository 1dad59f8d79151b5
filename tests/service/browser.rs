//! Each person's path through the dashboard, in real Chromium.

use fantoccini::key::Key;
use serde_json::json;

use crate::abi::with_baseline;
use crate::world::chromium::{Chromium, Screen};
use crate::world::samples::{loader, note, workflow};
use crate::world::{Database, Process, World, assert_has, lockstep};

const SECTIONS: [&str; 17] = [
    "/",
    "/jobs",
    "/results",
    "/inbox",
    "/pools",
    "/trends",
    "/audit",
    "/commits",
    "/tests",
    "/test?name=sum.c",
    "/flaky",
    "/slow",
    "/never-ran",
    "/features",
    "/compare",
    "/bisect",
    "/account",
];

async fn press_enter(browser: &Chromium) {
    browser.press(&Key::Enter.to_string()).await;
}

#[tokio::test]
async fn the_demo_serves_a_gatekeeper_and_a_release_engineer_on_any_screen() {
    let demo = Process::start("demo", &mut lockstep(&["demo"]));
    demo.says("Adding history, 6 of").await;
    let ready = demo.says("Press Ctrl-C").await;
    let site = ready.split(' ').find(|word| word.starts_with("http")).unwrap().trim_end_matches('.');

    let details = [
        "/runs/4",
        "/runs/12",
        "/attempts/36",
        "/test-steps/2?against=1",
        "/compare?from=v1.0&to=v1.1",
        "/start",
        "/?since=x",
    ];
    for (screen, name) in [(Screen::Phone, "phone"), (Screen::Desk, "desk")] {
        let browser = Chromium::start(site, screen).await;
        browser.log_in("gatekeeper").await;
        if screen == Screen::Phone {
            browser.find("//button[@id='theme']").await.click().await.unwrap();
        }
        for path in SECTIONS.iter().chain(&details) {
            browser.open(path).await;
            browser.inspect(&format!("{name}{path}")).await;
        }
        let is_dark = browser.run("return getComputedStyle(document.documentElement).colorScheme == 'dark'").await;
        assert_eq!(is_dark, json!(screen == Screen::Phone));
    }

    let browser = Chromium::start(site, Screen::Desk).await;
    browser.log_in("gatekeeper").await;
    a_gatekeeper_empties_the_inbox(&browser).await;
    a_release_engineer_traces_a_failure_and_starts_a_workflow(&browser).await;
    let ended = demo.stop().await;
    assert_eq!(ended.code, Some(0), "{}", ended.stderr);
}

async fn a_gatekeeper_empties_the_inbox(browser: &Chromium) {
    browser.press("gi").await;
    browser.sees("What waits for you").await;
    let inbox = browser.text().await;
    let places = ["- urCommandBufferEnqueueExp", "No space left on device", "Approve "].map(|it| inbox.find(it));
    assert!(places.is_sorted() && places[0].is_some(), "{inbox}");

    browser.fill("reason", "Nobody calls the <old> name").await;
    press_enter(browser).await;
    browser.find("//main[count(.//article) = 2]").await;
    browser.click("Approve").await;
    browser.find("//main[count(.//article) = 1]").await;
    browser.press("j").await;
    press_enter(browser).await;
    browser.click("Waive this test").await;
    browser.fill("reason", "The disk is being replaced").await;
    browser.fill("until", "whenever").await;
    press_enter(browser).await;
    browser.find("//form//p[@role='alert'][contains(., 'until is wrong')]").await;
    browser.fill("until", "3d").await;
    press_enter(browser).await;
    browser.sees("Allowed by a gatekeeper").await;

    browser.click("Audit").await;
    browser.sees("Nobody calls the <old> name").await;
    browser.find("//li[contains(., 'kernel_cache.c')]//button").await.click().await.unwrap();
    browser.sees("revoked decision").await;
    browser.click("Pools").await;
    browser.click("Pause or drain the pool").await;
    browser.fill("reason", "New drivers").await;
    browser.find("//button[.='Pause']").await.click().await.unwrap();
    browser.click("Release the pool").await;
    browser.find("//main[not(contains(., 'New drivers'))]").await;
}

async fn a_release_engineer_traces_a_failure_and_starts_a_workflow(browser: &Chromium) {
    browser.click("Commits").await;
    browser.sees("The newest commit that is green").await;
    browser.find("//a[@aria-label='e2e (pvc): failure']").await.click().await.unwrap();
    browser.click("First error").await;
    browser.find("//div[@class='error'][contains(., 'FAIL: Runtime :: sum.c')]").await;
    assert_eq!(browser.run("return document.querySelector(':target').className").await, json!("error"));
    browser.client.back().await.unwrap();
    browser.click("Runtime :: sum.c").await;
    browser.click("Bisect from").await;
    browser.find("//button[.='Bisect']").await.click().await.unwrap();
    browser.sees("The last good commit is").await;
    assert_has(&browser.text().await, &["Launch in groups of four"]);
    browser.inspect("desk/bisection").await;

    browser.click("Commits").await;
    browser.click("Start a workflow").await;
    browser.fill("input.rounds", "2").await;
    browser.click("Start on main").await;
    browser.find("//h2[contains(., 'Passed: 1 job')]").await;
    browser.find("//main//a[.='Log']").await.click().await.unwrap();
    browser
        .find("//details[@class='group' and not(@open)][contains(., 'Round 2')]//span[@class='c2'][.='passed']")
        .await;
    browser.press("/round 1").await;
    press_enter(browser).await;
    browser.sees("1 line with").await;
}

#[tokio::test]
async fn every_page_is_sound_with_nothing_to_show() {
    let world = World::start(Database::Sqlite).await;
    let browser = Chromium::start(&world.url, Screen::Desk).await;
    browser.log_in("gatekeeper").await;
    let pull = world.try_out(&note("no workflow")).await;
    world.gate(&pull, "failure").await;

    for path in SECTIONS.iter().chain(&["/start", "/runs/1", "/runs/9"]) {
        browser.open(path).await;
        browser.inspect(&format!("empty{path}")).await;
    }
    drop(browser);
    world.finish().await;
}

#[tokio::test]
async fn a_log_grows_as_it_is_watched_and_what_it_says_stays_text() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("build", "").await;
    let barrier = world.barrier("halfway");
    let script = format!("echo '<img src=x onerror=document.title=1>'; {barrier}; echo the second $((1 + 1))");
    world
        .commit(&[workflow(&format!(" {{ a: {{ runs-on: build, steps: [{{ name: s, run: \"{script}\" }}] }} }}"))])
        .await;
    let (waiting, browser) = (barrier.reached().await, Chromium::start(&world.url, Screen::Desk).await);

    browser.open("/attempts/1").await;
    browser.sees("<img src=x").await;
    browser.run("window.hasStayed = true").await;
    drop(waiting);

    browser.sees("the second 2").await;
    browser.find("//h1[contains(., 'success')]").await;
    let injected =
        "const it = document.createElement('script'); it.text = 'window.hasRun = true'; document.body.append(it);";
    let facts = browser
        .run(&format!("{injected} return [window.hasStayed, window.hasRun, document.querySelector('main img')]"))
        .await;
    assert_eq!(facts, json!([true, null, null]));
    drop(browser);
    world.finish().await;
}

#[tokio::test]
async fn a_page_stands_still_under_a_reason_that_is_being_typed_and_the_stale_form_is_refused() {
    let world = with_baseline(Database::Sqlite, "").await;
    let pull = world.open(&[loader(&["urInit", "urFinish"])]).await;
    world.gate(&pull, "action_required").await;
    let browser = Chromium::start(&world.url, Screen::Desk).await;
    browser.log_in("gatekeeper").await;
    browser.open("/inbox").await;
    browser.fill("reason", "It is only experimental").await;

    pull.push("Drop a stable one too", &[loader(&["urInit"])]).await.unwrap();
    world.gate(&pull, "action_required").await;
    browser.sees("Paused while you decide").await;
    press_enter(&browser).await;

    browser.sees(&format!("has moved on to {}", &pull.head()[..7])).await;
    assert!(world.run(&pull.head()).await.decisions.is_empty());
    drop(browser);
    world.finish().await;
}

//! The ABI gate on headers: owners, releases, windows, the merge queue, and the release engineer's report.

use jiff::{SignedDuration, Timestamp};
use lockstep_fake_github::{Change, Membership, Pull};

use crate::world::samples::{BUILD_LOADER, WORKFLOW, loader, note, pull_workflow, workflow};
use crate::world::{Database, GATE, Process, World, assert_has, blocking, job, jobs, lockstep, soon};

const OVERRIDE: &str = "/lockstep override It is intended";
const CHECK: &str = "lockstep / ABI of Unified Runtime on pull_request";
const HEADER: &str = "unified-runtime/include/ur_api.h";
/// Ends at once, with no worker.
const NO_WORK: &str = " { a: { if: 'false', runs-on: build, steps: [run: 'true'] } }";

fn api(functions: &[&str], error_code: u32) -> String {
    let declarations: String = functions.iter().map(|name| format!("void {name}(void);\n")).collect();
    format!("typedef enum {{\n  UR_SUCCESS,\n  UR_ERROR = {error_code},\n}} ur_result_t;\n{declarations}")
}

fn header(functions: &[&str]) -> Change {
    Change::file(HEADER, api(functions, 1))
}

fn with_owners(windows: &str) -> String {
    format!(
        "timing.sweep = '50ms'
         [[policy]]
         repository = 'example/*'
         gatekeepers = 'example/gatekeepers'
         protected = [{{ paths = ['compatibility/exclusions'], owners = 'example/abi-owners' }}]
         [[policy.surfaces]]
         name = 'Unified Runtime'
         directories = ['unified-runtime/include']
         headers = ['ur_api.h']
         libraries = ['libur_loader.so']
         owners = 'example/abi-owners'
         windows = [{windows}]"
    )
}

/// v1.10 has `urReleased` and `urTrialExp`. Trunk has gained `urUnreleased` since.
async fn with_release(database: Database, settings: &str, workflow: Change) -> World {
    let mut world = World::with(database, settings).await;
    world.github.set_team_member("example", "abi-owners", "owner", Membership::Active);
    world.add_worker("build", "").await;
    let oldest = world.commit(&[workflow, header(&["urTrialExp"]), loader(&["urTrialExp"])]).await;
    let release = world.commit(&[header(&["urReleased", "urTrialExp"]), loader(&["urReleased", "urTrialExp"])]).await;
    let tip = world.commit(&[header(ALL), loader(ALL)]).await;
    for (tag, commit) in [("v1.9", &oldest), ("v1.10", &release), ("v2.0-rc1", &tip)] {
        world.repository.tag(tag, commit).await.unwrap();
    }
    world
}

const ALL: &[&str] = &["urReleased", "urTrialExp", "urUnreleased"];

async fn owners_of(world: &World, pull: &Pull) -> Vec<(String, Option<String>)> {
    let findings = world.run(&pull.head()).await.findings.into_iter().map(|detail| detail.finding);
    let mut owners: Vec<_> = findings.map(|finding| (finding.subject, finding.owners)).collect();
    owners.sort();
    owners
}

async fn the_author_hears_of_a_header_break_before_the_build_has_ended(database: Database) {
    let mut world = World::with(
        database,
        "policy = [{ repository = 'example/*', gatekeepers = 'example/gatekeepers', abi_pool = 'pvc' }]",
    )
    .await;
    for pool in ["build", "pvc"] {
        world.add_worker(pool, "").await;
    }
    let barrier = world.barrier("building");
    world
        .commit(&[pull_workflow(&format!(" {{ build: {{ runs-on: build, steps: [run: {barrier}] }} }}")), header(ALL)])
        .await;

    let pull = world.open(&[Change::file(HEADER, api(&[ALL, &["urNew"]].concat(), 2))]).await;

    let (building, check) = (barrier.reached().await, world.check(&pull.head(), CHECK).await);
    assert_eq!(check.conclusion.as_deref(), Some("action_required"));
    assert_has(
        &check.summary,
        &["| breaking | stable | `UR_ERROR", "| compatible | stable | `urNew", "`example/gatekeepers`"],
    );
    let annotations: Vec<_> = check.annotations.iter().map(|note| (&*note.path, note.start_line)).collect();
    assert_eq!(annotations, [(HEADER, 3)]);
    let has_table = |gate: &lockstep_fake_github::CheckRun| gate.summary.contains("| breaking | stable | `UR_ERROR");
    assert_eq!(
        soon(world.repository.wait_for_check(&pull.head(), GATE, has_table)).await.title,
        "Running; so far 1 ABI break"
    );
    world.ask(&pull, "gatekeeper", OVERRIDE).await;
    soon(world.repository.wait_for_check(&pull.head(), CHECK, |check| check.title == "1 finding, accepted")).await;
    drop(building);
    world.gate(&pull, "success").await;
    assert_eq!(job(&world.run(&pull.head()).await, "ABI of Unified Runtime").attempts[0].pool, "pvc");
    world.finish().await;
}

#[tokio::test]
async fn headers_may_move_stay_or_be_absent_but_not_vanish_or_stop_compiling() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("build", "").await;
    let absent = world.try_out(&[pull_workflow(NO_WORK), Change::file("include/other.h", "")]).await;
    absent.push("Another header", &[Change::file("include/other.h", "nonsense")]).await.unwrap();
    world.gate(&absent, "success").await;
    world.commit(&[header(ALL)]).await;
    let secret = world.shared.join("secret");
    std::fs::write(&secret, "the-secret-itself\n").unwrap();
    let moved = "unified-runtime/include/unified-runtime/ur_api.h";

    let untouched = world.open(&note("no header")).await;
    let moves = world.open(&[Change::remove(HEADER), Change::file(moved, api(ALL, 1))]).await;
    let hides = world.open(&[header(&[]), Change::file(moved, api(ALL, 1))]).await;
    let vanishes = world.open(&[Change::remove(HEADER)]).await;
    let invalid = world.open(&[Change::file(HEADER, "void urBroken(unknown_t);\nint x = ;\n")]).await;
    let pries = world.open(&[Change::file(HEADER, format!("#include {secret:?}\n"))]).await;

    for pull in [&absent, &untouched] {
        world.gate(pull, "success").await;
        assert_eq!(jobs(&world.run(&pull.head()).await), ["a: skipped"]);
    }
    world.gate(&moves, "success").await;
    assert_eq!(world.gate(&hides, "action_required").await.title, "Needs a gatekeeper: 3 ABI breaks");
    world.gate(&vanishes, "action_required").await;
    assert_eq!(blocking(&world.run(&vanishes.head()).await), ["abi-break Unified Runtime"]);
    assert_has(&world.gate(&invalid, "failure").await.summary, &["do not compile", "expected expression"]);
    let said = world.gate(&pries, "failure").await.summary + &world.log(&pries.head(), "ABI of Unified Runtime").await;
    assert!(!said.contains("the-secret-itself"), "{said}");
    assert_has(
        &world.ask(&invalid, "gatekeeper", "/lockstep waive job ABI of Unified Runtime please").await,
        &["Refused"],
    );
    world.finish().await;
}

async fn only_a_break_of_what_is_stable_and_released_needs_an_owner(database: Database) {
    let world = with_release(database, &with_owners(""), pull_workflow(NO_WORK)).await;
    let pull = world.open(&[header(&[])]).await;

    let gate = world.gate(&pull, "action_required").await;
    assert_eq!(gate.title, "Needs an owner: 3 ABI breaks");
    assert_has(&gate.summary, &["as released in `v1.10`. Needs `example/abi-owners`", "can accept the others"]);
    let owners = Some("example/abi-owners".to_owned());
    assert_eq!(
        owners_of(&world, &pull).await,
        [("urReleased".into(), owners), ("urTrialExp".into(), None), ("urUnreleased".into(), None)]
    );

    assert_has(
        &world.ask(&pull, "gatekeeper", OVERRIDE).await,
        &["overrode 2 findings", "Needs an owner: 1 ABI break"],
    );
    assert_has(&world.ask(&pull, "gatekeeper", OVERRIDE).await, &["Refused", "needs a member of `example/abi-owners`"]);
    assert_has(&world.ask(&pull, "owner", OVERRIDE).await, &["overrode 1 finding", "`urReleased`"]);
    world.gate_turns(&pull, "success").await;
    world.finish().await;
}

#[tokio::test]
async fn a_library_is_judged_against_the_release_too_and_shares_its_headers_decision() {
    let world = with_release(Database::Sqlite, &with_owners(""), workflow(BUILD_LOADER)).await;
    let tip = world.commit(&note("last")).await;
    world.trunk_passes(&tip).await;

    let in_library = world.open(&[loader(&["urTrialExp"])]).await;
    let in_both = world.open(&[header(&ALL[..2]), loader(&ALL[..2])]).await;

    world.gate(&in_library, "action_required").await;
    let owners = Some("example/abi-owners".to_owned());
    assert_eq!(owners_of(&world, &in_library).await, [("urReleased".into(), owners), ("urUnreleased".into(), None)]);
    assert_eq!(world.gate(&in_both, "action_required").await.title, "Needs a gatekeeper: 1 ABI break");
    world.finish().await;
}

async fn a_window_lets_a_gatekeeper_decide_and_ends_by_itself(database: Database) {
    let end = Timestamp::now() + SignedDuration::from_secs(15);
    let windows = format!("{{ from = 2020-01-01, until = '2020/1/31' }}, {{ from = 2021-01-01, until = '{end}' }}");
    let world = with_release(database, &with_owners(&windows), pull_workflow(NO_WORK)).await;
    let pull = world.open(&[header(&ALL[1..])]).await;
    assert_has(&world.gate(&pull, "action_required").await.summary, &["while the window is open"]);

    assert_has(&world.ask(&pull, "gatekeeper", OVERRIDE).await, &["Only until the window ends"]);
    world.gate_turns(&pull, "success").await;

    assert!(!world.gate_turns(&pull, "action_required").await.summary.contains("window"));
    assert!(Timestamp::now() >= end);
    assert_has(&world.ask(&pull, "gatekeeper", OVERRIDE).await, &["Refused", "`example/abi-owners`"]);
    world.finish().await;
}

async fn a_path_with_owners_stays_blocked_until_one_of_them_decides(database: Database) {
    let world =
        with_release(database, &with_owners("{ from = 2020-01-01, until = 2999-01-01 }"), pull_workflow(NO_WORK)).await;
    let pull = world.open(&[Change::file("compatibility/exclusions", "a test")]).await;
    assert_has(&world.gate(&pull, "action_required").await.summary, &["**Needs `example/abi-owners`.**"]);

    assert_has(&world.ask(&pull, "gatekeeper", OVERRIDE).await, &["Refused", "needs a member of `example/abi-owners`"]);
    world.gate(&pull, "action_required").await;
    world.ask(&pull, "owner", OVERRIDE).await;

    world.gate_turns(&pull, "success").await;
    world.finish().await;
}

async fn an_override_survives_a_rebase_but_not_another_break_or_a_revocation(database: Database) {
    let world = with_release(database, "", pull_workflow(NO_WORK)).await;
    let pull = world.open(&[Change::file(HEADER, api(ALL, 2))]).await;
    world.gate(&pull, "action_required").await;
    world.ask(&pull, "gatekeeper", OVERRIDE).await;

    // Trunk moves the enumerator to another line, and the author takes that in.
    let moved = |code| Change::file(HEADER, format!("/* A licence */\n\n\n\n\n\n{}", api(ALL, code)));
    world.commit(&[moved(1)]).await;
    pull.push("Rebase", &[moved(2)]).await.unwrap();
    world.gate(&pull, "success").await;
    pull.push("Another value", &[moved(3)]).await.unwrap();
    world.gate(&pull, "action_required").await;
    pull.push("Back", &[moved(2)]).await.unwrap();
    world.gate(&pull, "success").await;

    assert_has(&world.ask(&pull, "author", "/lockstep revoke").await, &["Refused"]);
    assert_has(&world.ask(&pull, "gatekeeper", "/lockstep revoke It was a mistake").await, &["revoked decision 1"]);
    world.gate_turns(&pull, "action_required").await;
    assert_has(&world.ask(&pull, "gatekeeper", "/lockstep revoke 1").await, &["Refused", "Decision 1 is not"]);
    assert_eq!(world.run(&pull.head()).await.decisions.len(), 4);
    world.finish().await;
}

async fn overrides_carry_into_the_merge_queue_and_only_those(database: Database) {
    let mut world = World::start(database).await;
    world.add_worker("build", "").await;
    let pipeline =
        Change::file(WORKFLOW, format!("name: CI\non: [pull_request, merge_group, push]\njobs:{BUILD_LOADER}"));
    world.trunk_passes(&world.commit(&[pipeline, header(ALL), loader(ALL)]).await).await;
    let accepted = world.open(&[Change::file(HEADER, api(ALL, 2)), loader(&ALL[1..])]).await;
    let harmless = world.open(&note("behind it")).await;
    let unaccepted = world.open(&[loader(&ALL[..2])]).await;
    world.gate(&accepted, "action_required").await;
    world.ask(&accepted, "gatekeeper", OVERRIDE).await;
    let conclusion = async |head: &str| world.check(head, GATE).await.conclusion.unwrap();

    let first = accepted.enqueue(None).await.unwrap();
    let second = harmless.enqueue(Some(&first)).await.unwrap();
    let alone = unaccepted.enqueue(None).await.unwrap();

    assert_eq!([conclusion(&first.head).await, conclusion(&second.head).await], ["success", "success"]);
    assert_eq!(world.check(&first.head, GATE).await.title, "Allowed by a gatekeeper: 2 findings excused");
    assert_eq!(conclusion(&alone.head).await, "action_required");
    alone.dequeue().await.unwrap();
    world.ask(&accepted, "gatekeeper", "/lockstep revoke").await;
    soon(
        world
            .repository
            .wait_for_check(&first.head, GATE, |gate| gate.conclusion.as_deref() == Some("action_required")),
    )
    .await;
    world.finish().await;
}

async fn the_report_has_each_change_with_its_pull_request_and_who_accepted_it(database: Database) {
    let world = with_release(database, "", workflow(BUILD_LOADER)).await;
    world.trunk_passes(&world.commit(&note("built")).await).await;
    let functions = ["urReleased", "urTrialAgainExp", "urUnreleased"];
    let pull = world.open(&[header(&functions), loader(&functions)]).await;
    world.gate(&pull, "action_required").await;
    world.ask(&pull, "gatekeeper", OVERRIDE).await;
    let merged = pull.merge().await.unwrap();
    world.trunk_passes(&merged).await;
    let report = async |from: &str, to: &str| {
        Process::start("report", &mut lockstep(&["abi", "report", "--server", &world.url, from, to])).end().await
    };

    let clean = report("v1.10", "main").await;
    assert_eq!(clean.code, Some(0), "{}", clean.stdout);
    assert_has(
        &clean.stdout,
        &["(pushed directly)\n  Unified Runtime: compatible, stable: urUnreleased", "commits 3, changes 2, breaking 1"],
    );
    let rename = "(PR #1)\n  Unified Runtime: breaking, experimental: urTrialExp is now urTrialAgainExp\n    accepted by gatekeeper on ";
    assert_has(&clean.stdout, &[rename, ": It is intended\n"]);

    let pushed = world.commit(&[Change::file(HEADER, api(&functions, 5))]).await;
    world.trunk_passes(&pushed).await;
    world.github.hold_webhooks();
    let unseen = world.commit(&[header(&[])]).await;
    let later = report(&merged[..8], &unseen).await;
    assert_eq!(later.code, Some(1));
    assert_has(
        &later.stdout,
        &[
            "UR_ERROR",
            "accepted by nobody",
            &format!("{} changes the headers, and no run has checked it", &unseen[..7]),
        ],
    );
    assert_has(&report("main", "v1.10").await.stderr, &["name the older one first"]);
    assert_has(&report("v0", "main").await.stderr, &["has no tag, branch or commit \"v0\""]);
    world.finish().await;
}

on_both_databases!(
    the_author_hears_of_a_header_break_before_the_build_has_ended,
    only_a_break_of_what_is_stable_and_released_needs_an_owner,
    a_window_lets_a_gatekeeper_decide_and_ends_by_itself,
    a_path_with_owners_stays_blocked_until_one_of_them_decides,
    an_override_survives_a_rebase_but_not_another_break_or_a_revocation,
    overrides_carry_into_the_merge_queue_and_only_those,
    the_report_has_each_change_with_its_pull_request_and_who_accepted_it,
);

//! `lockstep doctor`, beside a running server.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use lockstep_fake_github::Protection::{Classic, Ruleset};
use sqlx::Connection;

use crate::world::samples::{note, workflow};
use crate::world::{Database, Ended, GATE, Process, World, assert_has, lockstep};

const JOB: &str = " { a: { runs-on: build, steps: [run: 'true'] } }";

async fn doctor(world: &World, arguments: &str, variables: &[(&str, &str)]) -> Ended {
    let mut command = lockstep(&["doctor"]);
    command.args(arguments.split_whitespace()).current_dir(world.path("")).env("LOCKSTEP_PUBLIC_URL", &world.url);
    Process::start("doctor", command.envs(variables.iter().copied())).end().await
}

#[track_caller]
fn assert_misses(ended: &Ended, expected: &[&[&str]]) {
    let misses: Vec<_> = ended.stdout.lines().filter(|line| !line.starts_with("ok  ")).collect();
    assert_eq!((misses.len(), ended.code), (expected.len(), Some((!expected.is_empty()).into())), "{}", ended.stdout);
    misses.iter().zip(expected).for_each(|(miss, parts)| assert_has(miss, parts));
}

/// One with which nothing is amiss, once the default branch requires the gate.
async fn installation(database: Database, settings: &str) -> World {
    let mut world = World::with(database, settings).await;
    std::fs::set_permissions(world.path("app.pem"), Permissions::from_mode(0o600)).unwrap();
    for pool in ["build", "cuda", "pvc"] {
        world.add_worker(pool, "").await;
    }
    world.trunk_passes(&world.commit(&[workflow(JOB)]).await).await;
    world.repository.require_check("main", Ruleset, GATE, Some(world.github.app().id));
    world
}

async fn a_sound_installation_has_no_miss(database: Database) {
    let world = installation(database, "").await;
    world.repository.commit("a-feature", "Not gated", &[workflow(" {}")]).await.unwrap();

    let ended = doctor(&world, "--config server.toml --worker-config shared/cuda-2.toml", &[]).await;

    assert_misses(&ended, &[]);
    assert_has(&ended.stdout, &["team example/gatekeepers", "branch main of example/runtime", "pool pvc: \"pvc-3\""]);
    assert_has(&ended.stdout, &["the pool cuda", "sandbox: one starts", "accepts the client secret", "0 of the last"]);
    world.finish().await;
}

on_both_databases!(a_sound_installation_has_no_miss);

#[tokio::test]
async fn each_miss_at_github_and_in_the_pools_comes_with_its_remedy() {
    let settings = "policy = [{ repository = 'example/*', branches = ['main', 'rel/*'], gatekeepers = 'example/typo' },
                              { repository = 'other/compiler' }]
                    pools.idle = { labels = ['idle'], token = 'a-token-that-no-worker-has' }
                    pools.gone = { labels = ['gone'], token = 'a-token-that-a-worker-had' }";
    let world = installation(Database::Postgres, settings).await;
    for (branch, by, check, app) in [
        ("rel/classic", Classic, GATE, Some(world.github.app().id)),
        ("rel/job", Classic, "CI / a", None),
        ("rel/untied", Ruleset, GATE, None),
    ] {
        world.trunk_passes(&world.repository.commit(branch, "A release", &note(branch)).await.unwrap()).await;
        world.repository.require_check(branch, by, check, app);
    }
    world.github.remove_app_permission("merge_queues");
    world.github.set_webhook_url(&format!("{}/hooks", world.url));
    world.commit(&note("lost")).await;
    let mut database = sqlx::PgConnection::connect(world.database_url()).await.unwrap();
    sqlx::raw_sql("INSERT INTO workers (pool, name, seen_at) VALUES ('gone', 'gone-1', 0)")
        .execute(&mut database)
        .await
        .unwrap();
    std::fs::set_permissions(world.path("app.pem"), Permissions::from_mode(0o644)).unwrap();

    let ended = doctor(&world, "--config server.toml", &[("LOCKSTEP_GITHUB__CLIENT_SECRET", "hunter2")]).await;

    assert_misses(
        &ended,
        &[
            &["private key", "chmod 600"],
            &["login", "`github.client_secret`; make a new one"],
            &["permissions", "the permission merge_queues: read, the event merge_group; add"],
            &["webhook", &format!("set the App's webhook URL to {}/webhooks/github", world.url)],
            &["deliveries", "push at", "the status 404", "redeliver"],
            &["team example/typo", "slug"],
            &["branch rel/job", "can merge without `lockstep / gate`"],
            &["branch rel/untied", "others can post"],
            &["policy other/compiler", "/installations/new"],
            &["pool gone", "since \"gone-1\" did at 1970", "start `lockstep worker`"],
            &["pool idle", "has ever asked"],
        ],
    );
    assert!(!ended.stdout.contains("hunter2"));
    world.finish().await;
}

#[tokio::test]
async fn a_miss_on_the_machine_ends_with_1_and_a_file_that_cannot_be_read_with_2() {
    let world = installation(Database::Sqlite, "").await;
    let (server, worker) = ("--config server.toml", "--worker-config shared/build-1.toml");
    let case = async |arguments, variable, misses: &[&[&str]]| {
        assert_misses(&doctor(&world, arguments, &[variable]).await, misses);
    };

    case(server, ("LOCKSTEP_GITHUB__APP_ID", "1"), &[&["credentials", "401", "`github.app_id`"]]).await;
    case(server, ("LOCKSTEP_LIMITS__ATTEMPTS", "0"), &[&["the variable LOCKSTEP_LIMITS__ATTEMPTS", "1 or more"]]).await;
    case(server, ("LOCKSTEP_DATA", "new"), &[&["store", "start the server once"], &["database", "lockstep.db"]]).await;
    assert!(!world.path("new").exists());
    case(server, ("LOCKSTEP_PUBLIC_URL", "http://127.0.0.1:1"), &[&["server", "the proxy"], &["webhook"]]).await;
    case(worker, ("LOCKSTEP_TOKEN", "another"), &[&["worker token", "no pool has this token"]]).await;
    case(worker, ("PATH", "/absent"), &[&["sandbox", "install the package bubblewrap"]]).await;
    world.github.leave_unaccepted("members");
    assert_misses(&doctor(&world, server, &[]).await, &[&["installation", "not accepted the permission members"]]);
    world.repository.set_suspended(true).await;
    assert_misses(&doctor(&world, server, &[]).await, &[&["installation", "suspended"], &["policy example/*"]]);

    for arguments in ["", "--config absent.toml"] {
        assert_eq!(doctor(&world, arguments, &[]).await.code, Some(2));
    }
    world.finish().await;
}

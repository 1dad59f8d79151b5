//! The commands that ask a server.

use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use serde_json::Value;
use tokio::io::AsyncWriteExt;

use crate::search::with_two_pools;
use crate::world::samples::{test, workflow};
use crate::world::{Database, Process, World, assert_has, lockstep};

#[tokio::test]
async fn each_command_prints_a_table_json_and_csv_in_which_peoples_text_stays_text() {
    let (world, first) = with_two_pools(Database::Sqlite, "").await;
    let pull = world
        .repository
        .open_pull("author", "main", "=1+1 \"x\", \u{1b}[2Jy", &[test("all", "RUN: cp %s /dev/full")])
        .await
        .unwrap();
    world.gate(&pull, "failure").await;
    let gatekeeper = world.person("gatekeeper").await;

    for (command, shown) in [
        ("runs --since 7d --result failure", "=1+1"),
        ("jobs --pr 1 --pool pvc", "pvc-2"),
        ("tests --result fail -L 1", "Suite :: all.test"),
        ("tests history one.test", "UNSUPPORTED"),
        ("tests grid --name all", "PASS"),
        ("tests slow", "Suite :: one.test"),
        ("features", "linux"),
        ("features --run 2", "e2e full on pvc"),
        ("commits", "A change on trunk"),
        ("green --pools cuda", &first),
        ("inbox", "unrelated"),
        ("pools", "Linux cuda"),
        ("pools workers cuda", "cuda-1"),
        ("pools trends --since 2d", "pvc"),
    ] {
        for format in [None, Some("--csv"), Some("--json")] {
            let ended = gatekeeper.command(&Vec::from_iter(command.split(' ').chain(format))).await;
            assert_eq!(ended.code, Some(0), "{command}: {}", ended.stderr);
            assert!(!ended.stdout.contains('\u{1b}'));
            match format {
                Some("--json") => assert!(serde_json::from_str::<Value>(&ended.stdout).unwrap().to_string().len() > 50),
                _ => assert_has(&ended.stdout, &[shown]),
            }
        }
    }
    assert_has(&gatekeeper.command(&["runs", "--csv"]).await.stdout, &["run,result,", ",\"'=1+1 \"\"x\"\",  [2Jy\"\n"]);

    let red = gatekeeper.command(&["runs", "2"]).await;
    assert_eq!(red.code, Some(1));
    assert_has(&red.stdout, &["Failed: 2 failing tests", "blocking"]);
    for (command, said) in [
        ("override 2 -m @both", "On record as decision 1: gatekeeper overrode 2 findings."),
        ("revoke 2", "revoked decision 1"),
        ("waive 2 --pool pvc --until 1w -m lost", "waived the pool pvc"),
        ("audit --open", "lost"),
        ("audit --action override --csv", ",'@both,"),
        ("pools pause cuda -m later", "paused the pool cuda"),
        ("retry 2", "had 2 jobs run again"),
        ("pools queue cuda", "cuda"),
        ("cancel 2", "cancelled the run"),
    ] {
        let ended = gatekeeper.command(&Vec::from_iter(command.split(' '))).await;
        assert_has(&(ended.stdout + &ended.stderr), &[said]);
    }
    let wrong = gatekeeper.command(&["runs", "--since", "yesterday"]).await;
    assert_eq!((wrong.code, &*wrong.stdout), (Some(2), ""));
    assert_has(&wrong.stderr, &["`since` is wrong", "7d"]);
    world.finish().await;
}

#[tokio::test]
async fn a_log_is_followed_from_the_queue_to_its_jobs_end() {
    let mut world = World::start(Database::Sqlite).await;
    world
        .commit(&[workflow(" { a: { runs-on: cuda, steps: [{ name: s, run: 'echo the $((1 + 1)); false' }] } }")])
        .await;
    world.server.says("planned a run").await;

    let following = Process::start("logs", &mut lockstep(&["logs", "1", "--follow", "--server", &world.url]));
    following.says("Waiting for it to start").await;
    world.add_worker("cuda", "").await;

    let ended = following.end().await;
    assert_eq!((ended.code, ended.stdout.matches("the 2\n").count()), (Some(1), 1), "{}", ended.stdout);
    world.finish().await;
}

#[tokio::test]
async fn a_login_keeps_the_token_for_its_owner_and_its_server_alone() {
    let world = World::start(Database::Sqlite).await;
    let (token, home) = (world.person("gatekeeper").await.token, tempfile::tempdir().unwrap());
    let run = async |arguments: &[&str], input: &str| {
        let mut command = lockstep(arguments);
        command
            .env_clear()
            .env("HOME", home.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        drop(child.stdin.take().unwrap().write_all(input.as_bytes()).await);
        let output = child.wait_with_output().await.unwrap();
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
    };
    let pause = ["pools", "pause", "cuda", "-m", "why"];

    assert_has(&run(&["runs"], "").await, &["lockstep login URL"]);
    assert_has(&run(&["login", &world.url], "lockstep_wrong").await, &["unknown, expired or revoked"]);
    let pasted = format!("export LOCKSTEP_API_TOKEN={token}\r\n");
    assert_has(&run(&["login", &format!("{}/", world.url)], &pasted).await, &["as gatekeeper"]);
    assert_eq!(
        home.path().join(".config/lockstep/logins.toml").metadata().unwrap().permissions().mode() & 0o777,
        0o600
    );
    assert_has(&run(&pause, "").await, &["paused the pool"]);
    let elsewhere = format!("{}/elsewhere", world.url);
    assert_has(&run(&[&pause[..], &["--server", &elsewhere]].concat(), "").await, &["takes an API token"]);
    assert_has(&run(&["logout"], "").await, &["forgotten"]);
    assert_has(&run(&pause, "").await, &["takes an API token"]);
    assert_has(&run(&["completions", "bash"], "").await, &["never-ran", "--follow"]);
    world.finish().await;
}

#[tokio::test]
async fn each_command_has_the_help_that_the_list_of_commands_gives_it() {
    let help = async |words: &[&str]| {
        crate::world::Process::start("help", &mut crate::world::lockstep(words)).end().await.stdout
    };
    let list = help(&["--help"]).await;
    let commands =
        list.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.starts_with("  help"));
    let commands = Vec::from_iter(commands.filter_map(|line| line.trim().split_once(' ')));
    assert!(commands.len() > 30);
    for (command, about) in commands {
        assert_eq!(help(&[command, "--help"]).await.lines().next(), Some(about.trim()), "{command}");
    }
}

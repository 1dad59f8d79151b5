//! The server's and the worker's settings, and what they say when those are wrong.

use std::path::Path;

use crate::world::{Browser, Database, Ended, Process, World, assert_has, lockstep, open_directory, pool_token};

async fn start_with(command: &str, settings: &str) -> Ended {
    let directory = open_directory();
    std::fs::write(directory.path().join("settings.toml"), settings).unwrap();
    Process::start(command, lockstep(&[command, "--config", "settings.toml"]).current_dir(directory.path())).end().await
}

#[tokio::test]
async fn a_wrong_setting_is_named() {
    let github =
        "data = 'data'\ngithub = { app_id = 1, private_key_file = 'app.pem', webhook_secret = 'long-enough-to-pass' }";
    let policy = "policy = [{ repository = 'a/b' }]";
    for (command, settings, causes) in [
        ("server", "data = ".to_owned(), &["settings.toml is not valid TOML", "line 1"][..]),
        ("server", "secret = 'unclosed-hunter2".to_owned(), &["line 1"]),
        ("server", format!("{github}\npolicy = [{{ repository = 'llvm' }}]"), &["write it as \"intel/llvm\""]),
        ("server", format!("{github}\nlisen = 'x'"), &["line 3: `lisen`: unknown field"]),
        ("server", format!("{github}\n[pools]\n\ngpu = 'hunter2'"), &["line 5: `pools.gpu`: expected"]),
        ("server", format!("{github}\n[limits]\nattempts = 'hunter2'"), &["line 4: `limits.attempts`: expected"]),
        (
            "server",
            format!("{github}\n[[policy]]\n[[policy.surfaces]]"),
            &["`policy[0].surfaces[0].name`: it is missing"],
        ),
        ("server", format!("{github}\n\n[pools.gpu]\nlabels = []"), &["line 4: `pools.gpu.token`: it is missing"]),
        (
            "server",
            format!("\u{feff}{github}\r\n[[policy]]\r\nrepository = 'a/b'\r\n[[policy]]\r\nbranchs = []"),
            &["line 6: `policy[1].branchs`: unknown field"],
        ),
        (
            "server",
            format!("{policy}\n{}", github.replace("app_id", "client_secret = 'hunter2', app_id")),
            &["line 3: `github.client_id`: login needs both"],
        ),
        (
            "worker",
            "server = 'x'\ntoken = 'x'\ndata = 'x'\ndevices = [\n'/dev/null',\n'dri']".to_owned(),
            &["line 6: `devices[1]`"],
        ),
        ("server", format!("{github}\ntiming.lease = 'soon'"), &["line 3: `timing.lease`: expected a duration"]),
        ("server", github.to_owned(), &["there is no [[policy]]"]),
        (
            "server",
            format!("{github}\npolicy = [{{ repository = 'a/b', gatekeepers = 'x' }}]"),
            &["organisation/team-slug"],
        ),
        (
            "server",
            format!("{github}\n{policy}\npools.gpu = {{ labels = [], token = 'x' }}"),
            &["settings.toml, line 4: `pools.gpu.token`: it has fewer"],
        ),
        (
            "server",
            format!("\u{feff}{github}\r\n{policy}\r\n"),
            &["line 2: `github.private_key_file`: cannot read the App's private key app.pem"],
        ),
        ("worker", "server = 'http://127.0.0.1:1'".to_owned(), &["`token`: it is not set", "LOCKSTEP_TOKEN"]),
        ("worker", "server = 'ci'\ntoken = 'x'\ndata = 'data'".to_owned(), &["\"ci\" is not a server's address"]),
    ] {
        let ended = start_with(command, &settings).await;
        assert_eq!(ended.code, Some(2));
        assert_has(&ended.stderr, causes);
        assert!(!ended.stderr.contains("hunter2"));
    }
}

#[tokio::test]
async fn variables_go_over_the_file_and_a_wrong_token_is_refused() {
    let world = World::start(Database::Sqlite).await;
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("config/worker.toml");
    let start = |token: &str| {
        let mut worker = lockstep(&["worker", "--config"]);
        worker.arg(&example).env("LOCKSTEP_SERVER", &world.url).env("LOCKSTEP_DATA", world.path("worker"));
        Process::start(
            "worker",
            worker.envs([("LOCKSTEP_TOKEN", token), ("LOCKSTEP_SLOTS", "2"), ("LOCKSTEP_PORT", "tcp://x")]),
        )
    };

    let refused = start("not-a-token").end().await;
    assert_eq!(refused.code, Some(2));
    assert_has(&refused.stderr, &["no pool has this token"]);

    let worker = start(pool_token("cuda").expose());
    assert_has(&worker.says("waiting for jobs").await, &["cuda"]);
    assert_eq!(worker.stop().await.code, Some(0));
    world.finish().await;
}

#[tokio::test]
async fn the_example_server_starts_once_it_has_its_secrets_and_needs_no_login() {
    let world = World::start(Database::Sqlite).await;
    let mut server = lockstep(&["server", "--config"]);
    server.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("config/server.toml"));
    server.env("LOCKSTEP_DATA", world.path("example")).env("LOCKSTEP_LISTEN", "127.0.0.1:0");
    server
        .env("LOCKSTEP_GITHUB__PRIVATE_KEY_FILE", world.path("app.pem"))
        .env("LOCKSTEP_GITHUB__API_URL", world.github.api_url());
    assert_has(&Process::start("example", &mut server).end().await.stderr, &["has fewer than 16 characters"]);

    for secret in ["GITHUB__WEBHOOK_SECRET", "POOLS__BUILD__TOKEN", "POOLS__CUDA__TOKEN"] {
        server.env(format!("LOCKSTEP_{secret}"), format!("a-secret-for-{secret}"));
    }
    let server = Process::start("example", &mut server);

    let mut browser = Browser::new(server.says("listening on").await.rsplit(' ').next().unwrap());
    let list = browser.get("/").await;
    assert!(list.status == 200 && !list.text.contains("Log in"));
    assert_has(&browser.get("/login").await.text, &["This server has no login"]);
    assert_eq!(server.stop().await.code, Some(0));
    world.finish().await;
}

#[tokio::test]
async fn a_worker_refuses_to_start_without_a_sandbox() {
    let directory = open_directory();
    let mut worker = lockstep(&["worker"]);
    worker.envs([("LOCKSTEP_SERVER", "http://127.0.0.1:1"), ("LOCKSTEP_TOKEN", "x")]);

    let ended =
        Process::start("worker", worker.env("LOCKSTEP_DATA", directory.path()).env("PATH", "/absent")).end().await;

    assert_eq!(ended.code, Some(2));
    assert_has(&ended.stderr, &["install the package bubblewrap", "isolation = \"none\""]);
}

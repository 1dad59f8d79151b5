//! `lockstep init`, from its page on loopback to a first green check.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use lockstep_fake_github::Fault;

use crate::world::samples::workflow;
use crate::world::{Browser, Database, Process, World, assert_has, lockstep, open_directory};

fn init(world: &World, directory: &Path, more: &str) -> Process {
    let github = world.github.api_url().replace("/api/v3", "/");
    let mut command = lockstep(&["init", "--public-url", &world.url, "--repository", "example/*", "--github", &github]);
    Process::start("init", command.args(more.split(' ')).arg("--directory").arg(directory))
}

/// Opens the page and presses its button. Returns the address that GitHub sends the browser back to.
async fn register(init: &Process, browser: &mut Browser) -> String {
    let page = browser.get(init.says("Open this").await.rsplit(' ').next().unwrap()).await;
    let manifest = page.between("name=\"manifest\" value=\"", "\"").replace("&quot;", "\"");
    browser.post(page.between("action=\"", "\""), &[("manifest", &manifest)]).await.header("location").to_owned()
}

#[tokio::test]
async fn what_it_writes_is_private_and_runs_a_job_and_a_login() {
    let mut world = World::start(Database::Sqlite).await;
    world.github.set_webhook_url("http://127.0.0.1:1/until-the-manifest-sets-it");
    let (directory, mut browser) = (world.path("etc/lockstep"), Browser::new(&world.url));
    let init = init(&world, &directory, "--gatekeepers example/gatekeepers --pool build --pool gpu=Linux,cuda");

    let back = register(&init, &mut browser).await;
    assert_eq!(browser.get(&back.replace("state=", "state=0")).await.status, 403);
    world.github.fail(Fault::status(502).on("/conversions").times(1));
    assert_has(&browser.get(&back).await.text, &["502", "Reload this page"]);
    assert_has(&browser.get(&back).await.text, &["/apps/lockstep/installations/new"]);

    let ended = init.end().await;
    assert_eq!((ended.code, world.github.app_owner().as_deref()), (Some(0), Some("example")));
    let files = ["app.pem", "server.toml", "worker-build.toml", "worker-gpu.toml"].map(|name| directory.join(name));
    assert_eq!(Vec::from_iter(ended.stdout.lines().map(Path::new)), files);
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(&directory), files.each_ref().map(|file| mode(file))), (0o700, [0o600; 4]));
    let settings = std::fs::read_to_string(&files[1]).unwrap();
    assert_has(&settings, &["# How long a worker may be silent", "\ngatekeepers = \"example/gatekeepers\"\n"]);
    assert!(settings.lines().all(|line| line.starts_with('#') || !line.contains("intel")), "{settings}");

    world.server.kill().await;
    let start = |command: &str, file: &Path| {
        let mut process = lockstep(&[command, "--config"]);
        process.arg(file).env("LOCKSTEP_DATA", world.path(&format!("new-{command}")));
        Process::start(command, process.env("LOCKSTEP_LISTEN", world.url.trim_start_matches("http://")))
    };
    let (server, worker) = (start("server", &files[1]), start("worker", &files[3]));
    world.server = server;
    worker.says("waiting for jobs").await;
    let commit = world.commit(&[workflow(" { a: { runs-on: [Linux, cuda], steps: [run: 'true'] } }")]).await;
    world.trunk_passes(&commit).await;
    assert_has(&world.log_in("gatekeeper").await.get("/account").await.text, &["<td>gatekeeper</td>"]);
    worker.stop().await;
    world.finish().await;
}

#[tokio::test]
async fn a_user_can_own_the_app_and_no_file_is_written_over() {
    let world = World::start(Database::Sqlite).await;
    let (directory, mut browser) = (world.path("etc"), Browser::new(&world.url));
    let first = init(&world, &directory, "--user");
    let back = register(&first, &mut browser).await;
    browser.get(&back).await;
    assert_eq!((first.end().await.code, world.github.app_owner()), (Some(0), None));
    let settings = std::fs::read(directory.join("server.toml")).unwrap();
    std::fs::remove_file(directory.join("app.pem")).unwrap();

    let second = init(&world, &directory, "--user").end().await;

    assert_eq!(second.code, Some(2));
    assert_has(&second.stderr, &["server.toml exists already"]);
    assert_eq!(std::fs::read(directory.join("server.toml")).unwrap(), settings);
    world.finish().await;
}

#[tokio::test]
async fn wrong_arguments_are_refused_before_anything_is_registered() {
    let directory = open_directory();
    std::fs::write(directory.path().join("file"), "").unwrap();
    for (arguments, cause) in [
        ("--public-url 127.0.0.1 --repository a/b", "https://HOST"),
        ("--public-url http://127.0.0.1:1 --repository llvm", "intel/llvm"),
        ("--public-url http://127.0.0.1:1 --repository a/b --pool ../x", "a name has letters"),
        ("--public-url http://127.0.0.1:1 --repository a/b --pool a --pool a=b", "names a twice"),
        ("--public-url http://127.0.0.1:1 --repository a/b", "cannot write in"),
    ] {
        let mut command = lockstep(&["init", "--github", "http://127.0.0.1:1", "--directory", "file/below"]);
        let ended = Process::start("init", command.args(arguments.split(' ')).current_dir(&directory)).end().await;
        assert_eq!(ended.code, Some(2));
        assert_has(&ended.stderr, &[cause]);
    }
}

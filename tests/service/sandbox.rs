//! A job is untrusted.

use lockstep_fake_github::Change;

use crate::world::samples::pull_workflow;
use crate::world::{Database, World, assert_has, job, jobs};

#[tokio::test]
async fn a_job_reaches_neither_the_workers_secrets_nor_its_cache_nor_the_system() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("build", "").await;
    let (settings, data) = (world.shared.join("build-1.toml"), world.path("build-1"));
    let script = format!(
        r#"refused() {{ if ("$@") >/dev/null 2>&1; then echo "ALLOWED: $*"; exit 1; fi; }}
        refused grep token {settings:?}
        refused ls {data:?}/cache
        refused printenv A_WORKER_SECRET
        refused grep -a A_WORKER_SECRET /proc/1/environ
        refused ls /proc/1/fd/
        refused sh -c 'echo changed > /opt/toolchains/default/bin/tool'
        refused touch /opt/toolchains/another
        refused touch /usr/planted
        refused touch /planted
        refused touch /.lockstep/mirror.git/planted
        refused mount -o remount,rw /opt/toolchains
        refused head -c1 /etc/shadow
        test "$(id -u)" != 0
        test "$(ls -d /proc/[0-9]* | wc -l)" -lt 10
        kill -KILL 1 || true
        touch /tmp/own "$HOME/own" own
        echo "all is well in $PWD" > /dev/stderr"#
    );
    let workflow = pull_workflow(
        "
  a:
    runs-on: build
    steps:
      - uses: actions/checkout@v4
      - { uses: lockstep/publish-toolchain@v1, with: { path: install } }
      - run: bash -e script
      - run: mkdir -p locked/in && chmod 0 locked/in locked
  b: { needs: a, runs-on: build, steps: [run: 'test ! -e /tmp/own -a -z \"$(ls -A $HOME)$(ls -A)$(ls -A /opt/toolchains)\"'] }",
    );

    let pull = world.try_out(&[workflow, Change::file("script", script), Change::file("install/bin/tool", "")]).await;

    world.gate(&pull, "success").await;
    assert_has(&world.log(&pull.head(), "a").await, &["all is well in /__w/runtime/runtime"]);
    world.finish().await;
}

#[tokio::test]
async fn links_and_fifos_in_the_workspace_do_not_lead_the_worker_astray() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("build", "").await;
    let private = world.path("private");
    std::fs::create_dir_all(private.join("bin")).unwrap();
    std::fs::write(private.join("key"), "KEY=from-the-host\n").unwrap();
    let private = private.display();
    let steps = [
        format!("run: ln -s {private} out, {{ uses: actions/upload-artifact@v4, with: {{ path: out/key }} }}"),
        format!("{{ uses: actions/upload-artifact@v4, with: {{ path: {private}, if-no-files-found: error }} }}"),
        format!("run: ln -s {private} out, {{ uses: lockstep/publish-toolchain@v1, with: {{ path: out }} }}"),
        format!("run: ln -sf {private}/key $GITHUB_ENV"),
        "run: rm $GITHUB_OUTPUT && mkfifo $GITHUB_OUTPUT".to_owned(),
        "run: mkfifo pipe, { uses: actions/upload-artifact@v4, with: { path: . } }".to_owned(),
        format!(
            "run: touch planted && ln -s {private} out, {{ uses: actions/upload-artifact@v4, with: {{ path: planted }} }}, \
             {{ uses: actions/download-artifact@v4, with: {{ name: artifact, path: out }} }}"
        ),
    ];
    let cases = steps
        .iter()
        .enumerate()
        .map(|(number, steps)| format!("\n  case{number}: {{ runs-on: build, steps: [{steps}] }}"));

    let pull = world.try_out(&[pull_workflow(&cases.collect::<String>())]).await;

    assert_eq!(world.gate(&pull, "failure").await.title, format!("Failed: {} failed jobs", steps.len()));
    assert_eq!(std::fs::read_dir(world.path("private")).unwrap().count(), 2);
    assert!(world.stored_bytes() < 200, "only the empty file was stored");
    world.finish().await;
}

async fn no_process_outlives_its_job(isolation: &str) {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("build", &format!("isolation = {isolation:?}")).await;
    let (daemon, step) = (world.barrier("daemon"), world.barrier("step"));
    let steps = format!("[run: '(setsid {daemon} &)', run: {step}]");
    let pull = world.try_out(&[pull_workflow(&format!(" {{ a: {{ runs-on: build, steps: {steps} }} }}"))]).await;

    // The first step has ended although its child still holds its output open.
    let (daemon, step) = (daemon.reached().await, step.reached().await);
    drop(step);

    daemon.dies().await;
    world.gate(&pull, "success").await;
    world.finish().await;
}

#[tokio::test]
async fn no_process_outlives_its_sandbox() {
    no_process_outlives_its_job("bubblewrap").await;
}

#[tokio::test]
async fn no_process_outlives_a_job_without_a_sandbox() {
    no_process_outlives_its_job("none").await;
}

#[tokio::test]
async fn a_job_that_prints_without_end_is_stopped_at_the_limit() {
    let mut world = World::with(Database::Sqlite, "limits.log_size = '1 MB'").await;
    world.add_worker("build", "").await;

    let pull = world.try_out(&[pull_workflow(" { a: { runs-on: build, steps: [run: 'yes'] } }")]).await;

    assert_has(&world.gate(&pull, "failure").await.summary, &["Its log passed the limit"]);
    let run = world.run(&pull.head()).await;
    assert_eq!((jobs(&run), job(&run, "a").attempts[0].log_bytes), (vec!["a: failure".to_owned()], 1_000_000));
    world.finish().await;
}

//! Jobs with a `container`, on real Podman and a real registry.

use lockstep_fake_github::Change;
use tokio::process::Command;

use crate::world::samples::{BUILD_LOADER, loader, note, pull_workflow, workflow};
use crate::world::{Database, Process, World, assert_has, job, jobs, shell};

const PODMAN: &str = "containers.engine = 'podman'";
const PASSWORD: &str = "the-registry-password";
/// Its bcrypt hash.
const ACCOUNT: &str = "puller:$2y$04$Tm59Hgxw6..Rd0GNA51ShucN2izcUTxsVo6IoDb1H/nhvIpyEEiw2";

/// Makes an image of a few of this machine's programs. It has no git, and a PATH and LD_LIBRARY_PATH of its own.
const IMPORT: &str = r#"
name=$1 version=$2 root=$(mktemp -d)
chmod 755 "$root"
for program in sh bash cat id mkdir ln dirname touch ls env; do
    program=$(command -v "/usr/bin/$program")
    cp --parents -L "$program" $(ldd "$program" | grep -o '/[^ ]*') "$root"
done
cp --parents -L $(ldd "$(command -v node)" | grep -o '/[^ ]*') "$root"
echo "$version" > "$root/version"
tar -C "$root" -c . | podman import -q -c 'ENV PATH=/image/bin:/usr/bin' -c 'ENV LD_LIBRARY_PATH=/image/lib' -c 'USER 1234' - "$name"
rm -r "$root"
"#;

#[tokio::test]
#[ignore = "needs Podman; run scripts/test --real"]
async fn a_toolchain_leads_the_images_own_lists_and_the_job_works_as_any_other() {
    let mut world = World::with(Database::Sqlite, "pools.cuda.persistent = true").await;
    world.add_worker("build", "").await;
    world.add_worker("cuda", PODMAN).await;
    shell(IMPORT, &["localhost/plain:1", "one"]).await;
    let shared = world.shared.display();
    let contained = format!(
        r#"
  e2e:
    needs: build
    runs-on: cuda
    container:
      image: localhost/plain:1
      options: --shm-size 1m -e FROM_OPTION=option -e A_WORKER_SECRET
      env: {{ LD_LIBRARY_PATH: /container/lib }}
      volumes: ['{shared}:/data:ro']
    steps:
      - uses: actions/checkout@v4
      - uses: lockstep/install-toolchain@v1
      - uses: ./action
      - run: |
          echo "$(id -u) in $PWD: $PATH $LD_LIBRARY_PATH $FROM_OPTION ${{A_WORKER_SECRET-kept}}" > /dev/stderr
          echo "config: [$(cat /data/cuda-2.toml {shared}/cuda-2.toml)]"
          for place in /data /opt/toolchains/default /.lockstep/mirror.git; do touch $place/file && exit 1; done
          ls /opt/persistent; touch /opt/persistent/$GITHUB_EVENT_NAME made
      - uses: actions/upload-artifact@v4
        with: {{ path: made, if-no-files-found: error }}
      - uses: lockstep/test@v1
        with:
          suite: e2e
          results: out.xml
          run: echo '<testsuite name="s"><testcase name="t" classname="c"/></testsuite>' > out.xml
  root:
    runs-on: cuda
    container: {{ image: 'localhost/plain:1', options: -u 0 }}
    steps: [run: mkdir /installed]"#
    );
    let action = [
        Change::file("action/action.yml", "runs: { using: node20, main: main.js }"),
        Change::file("action/main.js", "console.log('from node')"),
    ];

    let trunk = world
        .commit(&[&action[..], &[workflow(&format!("{BUILD_LOADER}{contained}")), loader(&["urInit"])]].concat())
        .await;
    world.trunk_passes(&trunk).await;
    for text in ["one", "two"] {
        let pull = world.open(&note(text)).await;
        world.gate(&pull, "success").await;
        assert_has(&world.log(&pull.head(), "e2e").await, &["Read-only file system\npush\n=="]);
    }

    let lists = "/image/bin:/usr/bin /opt/toolchains/default/lib:/container/lib:/image/lib";
    let log = world.log(&trunk, "e2e").await;
    assert_has(
        &log,
        &[&format!("1234 in /__w/runtime/runtime: {lists} option kept\n"), "config: []", "from node", "has no git"],
    );
    let record = world.environment(job(&world.run(&trunk).await, "e2e").tests[0].id).await;
    assert_has(&record.image, &["localhost/plain:1@sha256:"]);
    world.finish().await;
}

#[tokio::test]
#[ignore = "needs Podman; run scripts/test --real"]
async fn a_tag_is_resolved_once_a_run_and_the_next_run_shows_that_it_has_moved() {
    let settings = format!(
        "secrets.registry = {{ repository = '*/*', branches = ['main'], values = {{ PASSWORD = {PASSWORD:?} }} }}"
    );
    let mut world = World::with(Database::Sqlite, &settings).await;
    world.add_worker("cuda", PODMAN).await;
    let (accounts, storage, config) = (world.path("accounts"), world.path("registry"), world.path("registry.yml"));
    std::fs::write(&accounts, ACCOUNT).unwrap();
    let auth = format!("auth: {{ htpasswd: {{ realm: test, path: {accounts:?} }} }}");
    let yaml = format!(
        "version: 0.1\nstorage: {{ filesystem: {{ rootdirectory: {storage:?} }} }}\nhttp: {{ addr: '127.0.0.1:0' }}\n{auth}"
    );
    std::fs::write(&config, format!("{yaml}\nlog: {{ accesslog: {{ disabled: true }} }}")).unwrap();
    let registry = Process::start("registry", Command::new("docker-registry").arg("serve").arg(config));
    let address = registry
        .says("listening on ")
        .await
        .split("listening on ")
        .nth(1)
        .unwrap()
        .split('"')
        .next()
        .unwrap()
        .to_owned();
    let image = format!("{address}/drivers:latest");
    let publish = async |version| {
        let push = format!("{IMPORT} podman push -q --creds puller:{PASSWORD} $name; podman rmi $name");
        shell(&push, &[&image, version]).await;
    };
    publish("old drivers").await;
    let barrier = world.barrier("between");
    let container =
        format!("{{ image: '{image}', credentials: {{ username: puller, password: '${{{{ secrets.PASSWORD }}}}' }} }}");
    let workflow = format!(
        "on: [push, pull_request, workflow_dispatch]\njobs:
  a: {{ runs-on: cuda, container: {container}, steps: [{{ if: github.event_name == 'push', run: {barrier} }}] }}
  b: {{ needs: a, runs-on: cuda, container: {container}, steps: [run: cat /version] }}"
    );

    let commit = world.commit(&[Change::file(".lockstep/workflows/ci.yml", workflow)]).await;
    let waiting = barrier.reached().await;
    publish("new drivers").await;
    drop(waiting);
    world.trunk_passes(&commit).await;
    assert_has(&world.log(&commit, "b").await, &["old drivers"]);
    let first = world.run(&commit).await;
    let again: lockstep_protocol::Dispatch = serde_json::from_str(r#"{ "workflow": "ci", "ref": "main" }"#).unwrap();
    world.repository.grant_write_access("release");
    let token = world.log_in("release").await.token(&["dispatch"], &["example/runtime"]).await;
    world.client.clone().with_token(token.into()).ask(&again).await.unwrap();

    let summary = world.check(&commit, "lockstep / dispatch").await.summary;
    let second = world.run(&commit).await;
    assert_ne!(first.pins, second.pins);
    assert_has(&summary, &["This image has moved", &first.pins[0].value, &second.pins[0].value]);
    assert_has(&world.log(&commit, "b").await, &["new drivers"]);
    // The worker has the image, but a fork has no password.
    assert_has(&world.gate(&world.open(&note("a change")).await, "failure").await.summary, &["can't be pulled"]);
    world.finish().await;
}

#[tokio::test]
#[ignore = "needs Podman; run scripts/test --real"]
async fn no_process_in_a_container_outlives_its_job_or_its_worker() {
    let mut world = World::start(Database::Sqlite).await;
    let mut worker = world.worker("cuda", PODMAN).await;
    shell(IMPORT, &["localhost/lingering:1", "one"]).await;
    let barrier = world.barrier("inside");
    let job = format!("\n  a: {{ runs-on: cuda, container: 'localhost/lingering:1', steps: [run: {barrier}] }}");
    let pull = world.try_out(&[pull_workflow(&job)]).await;

    let superseded = barrier.reached().await;
    pull.push("Again", &note("again")).await.unwrap();
    superseded.dies().await;
    let orphaned = barrier.reached().await;
    worker.kill().await;

    orphaned.dies().await;
    world.finish().await;
}

#[tokio::test]
async fn a_job_gets_only_the_options_volumes_and_images_that_the_workers_config_allows() {
    let mut world = World::start(Database::Sqlite).await;
    world.add_worker("build", "").await;
    let allowed =
        "containers = { engine = 'podman', images = ['ghcr.io/example/*'], options = ['--device=/dev/dri*'] }";
    world.add_worker("cuda", allowed).await;
    std::os::unix::fs::symlink("/", world.shared.join("root")).unwrap();
    let shared = world.shared.display();
    let cases = [
        ("options: --privileged".to_owned(), "does not allow \"--privileged\""),
        ("options: --cap-add SYS_ADMIN".to_owned(), "\"--cap-add=SYS_ADMIN\"; add it to its `containers.options`"),
        ("options: --device /dev/dri/../mem".to_owned(), "add it to its `devices`"),
        ("options: --env-file /etc/shadow".to_owned(), "does not allow \"--env-file=/etc/shadow\""),
        ("options: --cpus 1 other-image".to_owned(), "follows no option"),
        ("options: '-v/:/host'".to_owned(), "does not allow the volume"),
        ("volumes: ['cache:/cache']".to_owned(), "does not allow the volume"),
        (format!("volumes: ['{shared}/root:/host']"), "does not allow the volume"),
        (format!("volumes: ['{shared}:/opt']"), "clear of /__w"),
        ("options: --device /dev/dri".to_owned(), "does not allow the image docker.io/library/ubuntu:latest"),
    ];
    let job_of = |(number, (keys, _)): (usize, &(String, _))| {
        format!("\n  j{number}: {{ runs-on: cuda, container: {{ image: ubuntu, {keys} }}, steps: [run: 'true'] }}")
    };
    let others = "
  path: { runs-on: cuda, container: 'oci:/etc', steps: [run: 'true'] }
  off: { runs-on: build, container: ubuntu, steps: [run: 'true'] }
  none: { runs-on: build, container: '${{ vars.IMAGE }}', steps: [run: 'true'] }";

    let pull =
        world.try_out(&[pull_workflow(&(cases.iter().enumerate().map(job_of).collect::<String>() + others))]).await;

    world.gate(&pull, "failure").await;
    let run = world.run(&pull.head()).await;
    let causes = cases.iter().map(|(_, cause)| *cause).chain(["is not a name such as", "Set `containers.engine`"]);
    run.jobs.iter().zip(causes).for_each(|(job, cause)| assert_has(job.message.as_ref().unwrap(), &[cause]));
    assert_eq!(jobs(&run).last().unwrap(), "none: success");
    world.finish().await;
}

//! The image, and the files in `deploy/`.

use crate::health::one_job;
use crate::world::{Database, Process, World, assert_has, pool_token, shell};

/// Imports bases made of this machine's own programs. The builder's cargo hands over the binary under test, since a
/// second build of it would take longer than all other tests.
const BUILD: &str = r#"
root=$(mktemp -d)
chmod 755 "$root"
mkdir -p "$root"/{etc/ssl/certs,usr/local/bin,usr/bin,tmp,var/lib}
chmod 1777 "$root/tmp"
ln -s usr/bin "$root/bin"
touch "$root"/etc/{passwd,group}
cp /etc/ssl/certs/ca-certificates.crt "$root/etc/ssl/certs"
programs=$(printf '%s\n' /usr/bin/{sh,bash,install,id,mkdir,rm,cat,ls,git,git-upload-pack,bwrap} /usr/lib/git-core/git{,-remote-http})
cp --parents -L $programs $(ldd $programs "$1" | grep -o '[[:space:]]/[^ ]*' | sort -u) "$root"
tar -C "$root" -c . | podman import -q -c 'ENV PATH=/usr/local/bin:/usr/bin' - localhost/base
printf '#!/bin/sh\ntest -f Cargo.lock -a ! -e target && install -D /binary /built/bin/lockstep\n' >"$root/usr/bin/cargo"
chmod 755 "$root/usr/bin/cargo"
tar -C "$root" -c . | podman import -q -c 'ENV PATH=/usr/bin' - localhost/builder
rm -r "$root"
podman build -q --pull=never --network=none --volume="$1:/binary:ro" --build-arg=BASE=localhost/base --build-arg=BUILDER=localhost/builder -t localhost/lockstep .
"#;

#[tokio::test]
#[ignore = "needs Podman; run scripts/test --real"]
async fn the_image_runs_a_server_and_a_worker_for_one_job_without_root() {
    let mut world = World::start(Database::Sqlite).await;
    world.server.kill().await;
    shell(BUILD, &[env!("CARGO_BIN_EXE_lockstep")]).await;
    let mut settings = world.settings_for("unused", "github.private_key_file = '/etc/lockstep/app.pem'");
    settings.remove("data");
    std::fs::write(world.shared.join("server.toml"), settings.to_string()).unwrap();
    std::fs::copy(world.path("app.pem"), world.shared.join("app.pem")).unwrap();
    let run = |name, arguments: String| {
        let mut podman = tokio::process::Command::new("podman");
        Process::start(
            name,
            podman.args("run --rm --network=host --cap-drop=ALL".split(' ')).args(arguments.split(' ')),
        )
    };
    let (address, settings) = (world.url.trim_start_matches("http://"), world.shared.display());
    let server = run(
        "image",
        format!("--read-only -e LOCKSTEP_LISTEN={address} -v {settings}:/etc/lockstep:ro localhost/lockstep"),
    );
    server.says("caught up with GitHub").await;
    let pull = one_job(&world, "uses: actions/checkout@v4, run: echo I am $(id -u)").await;

    let joining = format!("-e LOCKSTEP_SERVER={} -e LOCKSTEP_TOKEN={}", world.url, pool_token("cuda").expose());
    let worker = run("pod", format!("{joining} -e LOCKSTEP_ISOLATION=none localhost/lockstep worker --once"));

    assert_eq!(worker.end().await.code, Some(0));
    world.gate(&pull, "success").await;
    assert_has(&world.log(&pull.head(), "a").await, &["I am 10001"]);
    assert_eq!(server.stop().await.code, Some(0));
}

#[tokio::test]
#[ignore = "needs systemd's tools; run scripts/test --real"]
async fn systemd_finds_no_fault_in_the_units() {
    let verify = "need_package systemd command -v systemd-analyze
        for unit in deploy/systemd/*; do sed \"s|/usr/local/bin/lockstep|$1|\" $unit > $2/${unit##*/}; done
        systemd-analyze verify $2/*.service 2>&1";
    let directory = tempfile::tempdir().unwrap();

    let complaints = shell(verify, &[env!("CARGO_BIN_EXE_lockstep"), directory.path().to_str().unwrap()]).await;

    assert!(!complaints.contains("lockstep"), "{complaints}");
}

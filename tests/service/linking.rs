//! The environment on record: which file each of a toolchain's libraries resolves to.

use lockstep_fake_github::Change;
use lockstep_protocol::StepOutcome;

use crate::world::samples::{suite, workflow};
use crate::world::{Database, World, assert_has, blocking, http, job, jobs};

const ROOT: &str = "/opt/toolchains/default";

/// A loader, a plug-in and a compiler that needs the loader. `twist.sh` may then spoil it.
const BUILD: &str = "
mkdir -p $1/lib $1/bin && cd $1
echo \"const char *built = \\\"$1\\\";\" > loader.c && echo 'int main(void) { return 0; }' > main.c
cc -shared -fPIC loader.c -Wl,-soname,libloader.so.1 -o lib/libloader.so.1.2
ln -s libloader.so.1.2 lib/libloader.so.1 && ln -s libloader.so.1 lib/libloader.so
cc -shared -fPIC loader.c -o lib/libplugin.so
link() { cc main.c -Llib -Wl,--no-as-needed -lloader -o bin/clang \"$@\"; }
link
if [ -f ../twist.sh ]; then . ../twist.sh; fi
";

const PIPELINE: &str = "
  build:
    runs-on: build
    steps:
      - uses: actions/checkout@v4
      - run: sh -e build.sh install
      - { uses: lockstep/publish-toolchain@v1, with: { path: install } }
      - { uses: lockstep/test@v1, with: { suite: unit, run: lit suite } }
  e2e:
    needs: build
    runs-on: cuda
    steps:
      - uses: actions/checkout@v4
      - run: if [ -f env ]; then cat env >> $GITHUB_ENV; fi
      - uses: lockstep/install-toolchain@v1
      - { if: always(), uses: lockstep/test@v1, with: { suite: e2e, run: lit suite } }";

/// Trunk has passed. The GPU pool has an older toolchain on its library path, whose directory is returned.
async fn with_stale_toolchain(settings: impl Fn(&str) -> String) -> (World, String, tempfile::TempDir) {
    let directory = crate::world::open_directory();
    let stale = directory.path().join("old").display().to_string();
    assert!(std::process::Command::new("sh").args(["-ec", BUILD, "build", &stale]).status().unwrap().success());
    let mut world = World::with(Database::Sqlite, &settings(&stale)).await;
    let lit = crate::world::from_scripts("TEST_LIT_HOME");
    let sees_stale = format!("mounts = [{{ path = {stale:?} }}, {{ path = {lit:?} }}]");
    world.add_worker("build", &sees_stale).await;
    world.add_worker("cuda", &format!("{sees_stale}\nenv.LD_LIBRARY_PATH = '{stale}/lib:/kept'")).await;
    let trunk = [suite(&[("passes", "RUN: true")]), vec![workflow(PIPELINE), Change::file("build.sh", BUILD)]];
    world.trunk_passes(&world.commit(&trunk.concat()).await).await;
    (world, stale, directory)
}

#[tokio::test]
async fn each_test_step_has_its_libraries_on_record_and_two_can_be_compared() {
    let (world, stale, _kept) = with_stale_toolchain(|_| String::new()).await;

    let run = world.client.run(world.client.runs().await.unwrap()[0].id).await.unwrap();

    assert!(run.findings.is_empty());
    let (built, ran) = (job(&run, "build").tests[0].id, job(&run, "e2e").tests[0].id);
    let record = world.environment(ran).await;
    assert_eq!(
        (&*record.worker, record.variables.toolchains["default"]),
        ("cuda-2", job(&run, "build").publications[0].publication.tree)
    );
    assert_has(&record.image, &["kernel"]);
    let found: Vec<_> =
        record.libraries.iter().map(|library| (&*library.name, library.found.clone().unwrap())).collect();
    let (loader, plugin) = (format!("{ROOT}/lib/libloader.so.1.2"), format!("{ROOT}/lib/libplugin.so"));
    let of_loader = ["libloader.so", "libloader.so.1", "libloader.so.1.2"].map(|name| (name, loader.clone()));
    assert_eq!(found, [&of_loader[..], &[("libplugin.so", plugin)]].concat());
    assert_eq!(record.libraries[0].other_copies, [format!("{stale}/lib/libloader.so.1.2")]);

    let page = http()
        .get(format!("{}/test-steps/{ran}?against={built}", world.url))
        .send()
        .await
        .unwrap()
        .text()
        .await
        .unwrap();
    let (differences, _) = page.split_once("On record").unwrap();
    assert_has(differences, &["build-1", &format!("<mark><code>{stale}/lib</code>"), "Other copies of libloader.so"]);
    assert!(!differences.contains("Toolchain default"), "what is equal is left out");
    world.finish().await;
}

#[tokio::test]
async fn a_library_that_resolves_outside_the_toolchain_is_a_finding_that_names_both_files() {
    let (world, stale, _kept) = with_stale_toolchain(|_| String::new()).await;
    let twist = |script: String| Change::file("twist.sh", script);
    let cases = [
        (
            twist(format!("link -Wl,--disable-new-dtags,-rpath,{stale}/lib")),
            "because of the RPATH of /opt/toolchains/default/bin/clang",
        ),
        (
            twist("rm lib/libloader.so lib/libloader.so.1; mv bin/clang bin/.clang; chmod -x bin/.clang".to_owned()),
            "has no file or link named libloader.so.1",
        ),
        (Change::file("env", format!("LD_PRELOAD={stale}/lib/libloader.so.1\n")), "because LD\\_PRELOAD names it"),
    ];

    for (change, cause) in cases {
        let pull = world.open(&[change]).await;

        let gate = world.gate(&pull, "failure").await;
        assert_has(
            &gate.summary.replace("\\.", "."),
            &[cause, &format!("{stale}/lib/libloader.so.1.2"), &format!("own {ROOT}/lib/libloader.so.1")],
        );
        let run = world.run(&pull.head()).await;
        assert_eq!(
            (blocking(&run), jobs(&run)[1].as_str()),
            (vec!["environment libloader.so.1".to_owned()], "e2e: success")
        );
    }
    // An RPATH that leads to the very files that were published does no harm, and a RUNPATH comes after ours.
    for flags in ["--disable-new-dtags,-rpath,$PWD/lib".to_owned(), format!("--enable-new-dtags,-rpath,{stale}/lib")] {
        world.gate(&world.open(&[twist(format!("link -Wl,{flags}"))]).await, "success").await;
    }
    world.finish().await;
}

#[tokio::test]
async fn a_library_that_the_toolchain_has_lost_and_the_machine_supplies_is_a_finding() {
    let (world, stale, _kept) = with_stale_toolchain(|_| String::new()).await;

    let loses = world.open(&[Change::file("twist.sh", "rm lib/libplugin.so")]).await;
    let renumbers = world.open(&[Change::file("twist.sh", "mv lib/libplugin.so lib/libplugin.so.2")]).await;

    assert_has(
        &world.gate(&loses, "failure").await.summary,
        &["no longer has", &format!("comes from {stale}/lib/libplugin.so")],
    );
    assert_eq!(blocking(&world.run(&loses.head()).await), ["environment libplugin.so"]);
    world.gate(&renumbers, "success").await;
    world.trunk_passes(&world.commit(&[Change::file("twist.sh", "echo 'INPUT(-lc)' > lib/libscript.so")]).await).await;
    world.gate(&world.open(&[Change::file("NOTES", "A linker script is not lost.")]).await, "success").await;
    world.finish().await;
}

#[tokio::test]
async fn the_policy_can_drop_a_directory_once_there_is_a_toolchain() {
    let policy = |stale: &str| format!("policy = [{{ repository = 'example/*', drop_directories = [{stale:?}] }}]");
    let (world, stale, _kept) = with_stale_toolchain(policy).await;

    let pull = world.open(&[Change::file("twist.sh", "rm lib/libplugin.so")]).await;

    world.gate(&pull, "success").await;
    let run = world.run(&pull.head()).await;
    let library_path =
        |step: usize| job(&run, "e2e").attempts[0].steps[step].environment.clone().unwrap().ld_library_path;
    assert_eq!([library_path(1), library_path(3)], [format!("{stale}/lib:/kept"), format!("{ROOT}/lib:/kept")]);
    world.finish().await;
}

#[tokio::test]
async fn a_toolchain_that_cannot_start_on_a_worker_is_a_set_up_error_before_any_test() {
    let mut world = World::start(Database::Sqlite).await;
    // The build machine has a newer system library than the GPU machine, as a newer distribution has a newer glibc.
    for (pool, version) in [("build", "SYSTEM_2.38"), ("cuda", "SYSTEM_2.31")] {
        let system = world.shared.join(pool).display().to_string();
        let make = format!(
            "mkdir {system} && cd {system} && echo '{version} {{ global: *; }};' > map && echo 'void call(void) {{}}' > s.c &&
             cc -shared -fPIC s.c -Wl,--version-script=map -o libsystem.so"
        );
        assert!(std::process::Command::new("sh").args(["-ec", &make]).status().unwrap().success());
        world.add_worker(pool, &format!("env = {{ LD_LIBRARY_PATH = {system:?}, LIBRARY_PATH = {system:?} }}")).await;
    }
    let twist = "echo 'void call(void); int main(void) { call(); }' > main.c; link -lsystem";
    let trunk = [
        suite(&[("passes", "RUN: clang")]),
        vec![workflow(PIPELINE), Change::file("build.sh", BUILD), Change::file("twist.sh", twist)],
    ];

    let commit = world.commit(&trunk.concat()).await;

    let check = world.check(&commit, crate::world::BRANCH).await;
    assert_has(
        &check.summary,
        &["Set-up error", "/opt/toolchains/default/bin/clang", "version `SYSTEM_2.38' not found"],
    );
    let run = world.run(&commit).await;
    assert_eq!(
        (jobs(&run), blocking(&run)),
        (vec!["build: success".into(), "e2e: failure".into()], vec!["environment default".into()])
    );
    let (e2e, last) = (job(&run, "e2e"), job(&run, "e2e").attempts[0].steps.last().unwrap());
    assert!(e2e.tests.is_empty() && last.outcome == StepOutcome::Failure && last.name.contains("install-toolchain"));
    world.finish().await;
}

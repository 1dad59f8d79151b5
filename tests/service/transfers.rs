//! A bad network, a rotten store and a full disk. Nothing ever runs on a partial tree.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use lockstep_fake_github::{Change, Pull};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::toolchains::BUILD;
use crate::world::samples::{note, pull_workflow};
use crate::world::{Database, World, assert_has, blocking, job, on_small_disk};

#[derive(Clone, Copy, PartialEq)]
enum Mishap {
    Cut,
    Stall,
    Flip,
}

/// A way to the server on which the first `times` large answers meet a mishap after their first megabyte.
/// Returns its address, and how many mishaps are left.
async fn bad_network(world: &World, mishap: Mishap, times: usize) -> (String, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (address, left) = (listener.local_addr().unwrap(), Arc::new(AtomicUsize::new(times)));
    let (server, shared) = (world.url.trim_start_matches("http://").to_owned(), left.clone());
    tokio::spawn(async move {
        loop {
            let (worker, server) = (listener.accept().await.unwrap().0, TcpStream::connect(&server).await.unwrap());
            tokio::spawn(relay(worker, server, mishap, shared.clone()));
        }
    });
    (format!("server = 'http://{address}'\nstall_timeout = '1s'"), left)
}

async fn relay(
    mut worker: TcpStream,
    mut server: TcpStream,
    mishap: Mishap,
    left: Arc<AtomicUsize>,
) -> std::io::Result<()> {
    let ((mut requests, mut to_worker), (mut answers, mut to_server)) = (worker.split(), server.split());
    let downstream = async {
        let (mut buffer, mut passed) = (vec![0; 64 << 10], 0);
        while let length @ 1.. = answers.read(&mut buffer).await? {
            passed += length;
            if (1_000_000..1_000_000 + length).contains(&passed)
                && left.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok()
            {
                match mishap {
                    Mishap::Cut => break,
                    Mishap::Stall => std::future::pending().await,
                    Mishap::Flip => buffer[0] ^= 1,
                }
            }
            to_worker.write_all(&buffer[..length]).await?;
        }
        Ok(())
    };
    tokio::select! {
        ended = downstream => ended,
        ended = tokio::io::copy(&mut requests, &mut to_server) => ended.map(drop),
    }
}

/// Its job `e2e` waits for a worker of the pool `cuda`.
async fn with_published_toolchain(settings: &str) -> (World, Pull) {
    let mut world = World::with(Database::Sqlite, settings).await;
    world.add_worker("build", "").await;
    let e2e = "
  e2e:
    needs: build
    runs-on: cuda
    steps: [uses: lockstep/install-toolchain@v1, { if: always(), name: Use it, run: 'tool; wc -c < $LOCKSTEP_TOOLCHAIN/lib/big' }]";
    let pull = world.try_out(&[pull_workflow(&format!("{BUILD}{e2e}")), Change::file("NOTES", "")]).await;
    world.check(&pull.head(), "CI / build (pull_request)").await;
    (world, pull)
}

async fn assert_nothing_ran(world: &World, pull: &Pull) {
    let run = world.run(&pull.head()).await;
    assert_eq!(blocking(&run), ["infrastructure e2e"]);
    assert!(job(&run, "e2e").attempts.iter().all(|attempt| attempt.steps.iter().all(|step| step.name != "Use it")));
}

#[tokio::test]
async fn a_transfer_that_is_cut_stalls_or_is_damaged_once_is_repeated() {
    for mishap in [Mishap::Cut, Mishap::Stall, Mishap::Flip] {
        let (mut world, pull) = with_published_toolchain("").await;
        let (settings, left) = bad_network(&world, mishap, 1).await;

        world.add_worker("cuda", &settings).await;

        world.gate(&pull, "success").await;
        assert_has(&world.log(&pull.head(), "e2e").await, &["\n3000000\n"]);
        assert_eq!((left.load(SeqCst), job(&world.run(&pull.head()).await, "e2e").attempts.len()), (0, 1));
        world.finish().await;
    }
}

#[tokio::test]
async fn a_transfer_that_always_stalls_ends_as_an_infrastructure_fault_and_frees_its_worker() {
    let (mut world, pull) = with_published_toolchain("limits.attempts = 1").await;
    let (settings, left) = bad_network(&world, Mishap::Stall, 1000).await;

    world.add_worker("cuda", &settings).await;

    assert_has(
        &world.gate(&pull, "failure").await.summary,
        &["no fault of this change", "the connection to the server stalled"],
    );
    assert_nothing_ran(&world, &pull).await;
    left.store(0, SeqCst);
    pull.push("Again", &note("again")).await.unwrap();
    world.gate(&pull, "success").await;
    world.finish().await;
}

#[tokio::test]
async fn a_pack_that_rots_or_vanishes_on_the_server_is_a_clear_error_and_the_next_build_mends_it() {
    for vanishes in [false, true] {
        let (mut world, pull) = with_published_toolchain("limits.attempts = 1").await;
        let (pack, _) = world.stored_files().into_iter().max_by_key(|(_, bytes)| *bytes).unwrap();
        let mut bytes = std::fs::read(&pack).unwrap();
        bytes[1_500_000] ^= 1;
        if vanishes { std::fs::remove_file(pack) } else { std::fs::write(pack, bytes) }.unwrap();

        world.add_worker("cuda", "").await;

        assert_has(&world.gate(&pull, "failure").await.summary, &["was damaged on the server's disk; build it again"]);
        assert_nothing_ran(&world, &pull).await;
        pull.push("Again", &note("again")).await.unwrap();
        world.gate(&pull, "success").await;
        world.finish().await;
    }
}

#[tokio::test]
async fn a_worker_with_a_full_disk_hands_the_job_back() {
    let (mut world, pull) = with_published_toolchain("limits.attempts = 1").await;
    let data = world.path("small");

    let mut worker = world
        .worker_through(
            on_small_disk(&data, 2_000_000),
            "cuda",
            &format!("data = {data:?}\nisolation = 'none'\ndisk_floor = 0"),
        )
        .await;

    assert_has(&world.gate(&pull, "failure").await.summary, &["no fault of this change", "No space left on device"]);
    assert_nothing_ran(&world, &pull).await;
    worker.kill().await;
    world.finish().await;
}

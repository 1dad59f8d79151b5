use std::fs;

use lockstep_store::Digest;

use crate::folder::*;
use crate::server::{Mishap, Server, UNLIMITED, Worker};

const ROOM_FOR_TWO: u64 = 5 * MIB as u64 / 2;

/// Three unrelated toolchains of 1 MiB each.
async fn published(server: &Server) -> [Digest; 3] {
    let builder = server.worker(UNLIMITED);
    let publish = async |seed| builder.publish(&Folder::with("clang", noise(seed, MIB))).await.unwrap().tree;
    [publish(1).await, publish(2).await, publish(3).await]
}

/// Runs a job on `tree`, and says whether the cache had its content.
async fn job_hits(worker: &Worker, tree: Digest) -> bool {
    let transfer = worker.install(tree, "job").await.unwrap();
    fs::remove_dir_all(worker.folder.join("job")).unwrap();
    transfer.moved_bytes < MIB as u64
}

#[tokio::test]
async fn the_least_recently_used_toolchain_goes_first() {
    let server = Server::new();
    let ([a, b, c], worker) = (published(&server).await, server.worker(ROOM_FOR_TWO));
    for (tree, hits) in [(a, false), (b, false), (a, true), (c, false), (a, true), (c, true), (b, false)] {
        assert_eq!(job_hits(&worker, tree).await, hits);
        assert!(file_bytes(&worker.folder.join("cache")) as u64 <= ROOM_FOR_TWO);
    }
}

#[tokio::test]
async fn a_restart_with_a_lower_limit_keeps_the_most_recently_used() {
    let server = Server::new();
    let ([a, b, c], worker) = (published(&server).await, server.worker(UNLIMITED));
    for tree in [a, b, c, a] {
        job_hits(&worker, tree).await;
    }
    let worker = worker.restart(ROOM_FOR_TWO);
    assert_eq!(
        [job_hits(&worker, a).await, job_hits(&worker, c).await, job_hits(&worker, b).await],
        [true, true, false]
    );
}

#[tokio::test]
async fn an_installed_toolchain_stays_however_old() {
    let server = Server::new();
    let ([a, b, c], worker) = (published(&server).await, server.worker(ROOM_FOR_TWO));
    worker.install(a, "long-job").await.unwrap();
    job_hits(&worker, b).await;
    job_hits(&worker, c).await;
    assert_eq!([job_hits(&worker, a).await, job_hits(&worker, b).await], [true, false]);
}

#[tokio::test]
async fn a_toolchain_larger_than_the_cache_still_works() {
    let worker = Server::new().worker(1000);
    let tree = worker.publish(&Folder::with("clang", noise(1, MIB))).await.unwrap().tree;
    assert!(job_hits(&worker, tree).await);
}

#[tokio::test]
async fn files_that_an_unfinished_install_counts_on_are_not_evicted() {
    let server = Server::new();
    let ([a, b, c], worker) = (published(&server).await, server.worker(ROOM_FOR_TWO));
    let build = Folder::with("clang", noise(1, MIB));
    let extended = server.worker(UNLIMITED).publish(build.file("new", "new")).await.unwrap().tree;
    job_hits(&worker, a).await;

    server.state().pack_mishaps.push_back(Mishap::Stall);
    let other_jobs = async {
        server.stalled.notified().await;
        job_hits(&worker, b).await;
        job_hits(&worker, c).await;
        job_hits(&worker, a).await
    };
    tokio::select! {
        outcome = worker.install(extended, "slow") => panic!("{outcome:?}"),
        hit = other_jobs => assert!(hit),
    }
}

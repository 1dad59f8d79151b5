use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::time::UNIX_EPOCH;

use lockstep_store::{Cache, Progress, Users};

use crate::folder::*;
use crate::server::{REPOSITORY, Server, UNLIMITED};

fn toolchain() -> Folder {
    let build = Folder::with("bin/clang", noise(1, 3 * MIB + 5));
    build.chmod("bin/clang", 0o755).link("bin/clang++", "clang").file("include/sycl.hpp", "#pragma once");
    build.file("include/empty.h", "").directory("share/empty").link("dangling", "/nowhere/../at/all");
    build.file(OsStr::from_bytes(b"latin-\xe9"), "not UTF-8").file("two\nlines", "newline");
    build
}

#[tokio::test]
async fn modes_links_empty_directories_and_odd_names_reach_another_worker() {
    let (server, build) = (Server::new(), toolchain());
    let published = server.worker(UNLIMITED).publish(&build).await.unwrap();
    let gpu = server.worker(UNLIMITED);
    let installed = gpu.install(published.tree, "sycl").await.unwrap();

    assert_eq!(contents(&gpu.folder.join("sycl")), contents(build.path()));
    assert_eq!(gpu.folder.metadata("sycl").mode() & 0o7777, 0o755);
    assert_eq!((installed.files, installed.bytes), (5, file_bytes(build.path()) as u64));
    assert_eq!(installed, published);
}

#[tokio::test]
async fn private_and_read_only_files_install_readable_by_all() {
    let (server, build) = (Server::new(), Folder::with("bin/tool", "same"));
    build.file("bin/data", "same").chmod("bin/tool", 0o4700).chmod("bin/data", 0o400).chmod("bin", 0o700);
    let worker = server.worker(UNLIMITED);
    worker.install(worker.publish(&build).await.unwrap().tree, "sycl").await.unwrap();

    let modes = ["sycl/bin", "sycl/bin/tool", "sycl/bin/data"].map(|path| worker.folder.metadata(path).mode() & 0o7777);
    assert_eq!(modes, [0o755, 0o755, 0o644]);
}

#[tokio::test]
async fn a_library_with_links_and_a_copy_is_stored_once() {
    let (server, library) = (Server::new(), noise(2, 50_000_000));
    let build = Folder::with("lib.so.8.0", &library);
    build.link("lib.so.8", "lib.so.8.0").link("lib.so", "lib.so.8").file("copy.so", &library);
    let tree = server.worker(UNLIMITED).publish(&build).await.unwrap().tree;
    let gpu = server.worker(UNLIMITED);
    gpu.install(tree, "sycl").await.unwrap();

    assert_eq!(contents(&gpu.folder.join("sycl")), contents(build.path()));
    assert!(gpu.folder.read("sycl/lib.so") == library);
    for stored in [file_bytes(server.folder.path()), file_bytes(&gpu.folder.join("cache"))] {
        assert!((50_000_000..50_100_000).contains(&stored), "{stored}");
    }
    let state = server.state();
    assert_eq!((state.chunks_received, state.chunks_served), (48, 48));
}

#[tokio::test]
async fn the_publisher_installs_without_moving_anything_and_apart_from_the_jobs_files() {
    let (server, build) = (Server::new(), toolchain());
    let (worker, expected) = (server.worker(UNLIMITED), contents(build.path()));
    let tree = worker.publish(&build).await.unwrap().tree;
    build.file("bin/clang", "overwritten by the job");

    for at in ["first", "second"] {
        assert_eq!(worker.install(tree, at).await.unwrap().moved_bytes, 0);
        assert_eq!(contents(&worker.folder.join(at)), expected);
    }
    assert_eq!(worker.folder.metadata("first/bin/clang").ino(), worker.folder.metadata("second/bin/clang").ino());
}

#[tokio::test]
async fn a_rebuild_with_new_times_is_the_same_tree_and_sends_no_chunk() {
    let (server, rebuild) = (Server::new(), toolchain());
    set_time(&rebuild.join("bin/clang"), UNIX_EPOCH);
    let first = server.worker(UNLIMITED).publish(&toolchain()).await.unwrap();
    server.state().chunks_received = 0;

    let other = server.worker(UNLIMITED);
    assert_eq!(other.publish(&rebuild).await.unwrap().tree, first.tree);
    assert_eq!(server.state().chunks_received, 0);
    assert_eq!(other.install(first.tree, "sycl").await.unwrap().moved_bytes, 0);
}

#[tokio::test]
async fn a_new_revision_stamp_moves_one_chunk_even_after_a_restart() {
    let (server, build) = (Server::new(), toolchain());
    let (builder, gpu) = (server.worker(UNLIMITED), server.worker(UNLIMITED));
    gpu.install(builder.publish(&build).await.unwrap().tree, "old").await.unwrap();
    let old = contents(build.path());
    let mut clang = build.read("bin/clang");
    clang[MIB + 100..][..40].fill(b'f');
    build.file("bin/clang", clang);
    (server.state().chunks_received, server.state().chunks_served) = (0, 0);

    let tree = builder.publish(&build).await.unwrap().tree;
    let gpu = gpu.restart(UNLIMITED);
    for worker in [&builder, &gpu] {
        worker.install(tree, "new").await.unwrap();
        assert_eq!(contents(&worker.folder.join("new")), contents(build.path()));
    }
    assert_eq!(contents(&gpu.folder.join("old")), old);
    let state = server.state();
    assert_eq!((state.chunks_received, state.chunks_served), (1, 1));
}

#[tokio::test]
async fn jobs_that_install_one_tree_at_once_fetch_it_once() {
    let (server, build) = (Server::new(), toolchain());
    let tree = server.worker(UNLIMITED).publish(&build).await.unwrap().tree;
    let gpu = server.worker(UNLIMITED);
    let jobs = ["a", "b", "c", "d"].map(|job| {
        let (cache, server, at) = (gpu.cache.clone(), server.clone(), gpu.folder.join(job));
        tokio::spawn(
            async move { cache.install(REPOSITORY, tree, &at, &server, &Progress::default()).await.map(|_| at) },
        )
    });
    for job in jobs {
        assert_eq!(contents(&job.await.unwrap().unwrap()), contents(build.path()));
    }
    let state = server.state();
    assert_eq!(state.chunks_served, state.chunks_received);
}

#[tokio::test]
async fn one_repository_gets_nothing_from_the_cache_of_another() {
    let (worker, fork) = (Server::new().worker(UNLIMITED), Server::new());
    let tree = worker.publish(&toolchain()).await.unwrap().tree;
    let (at, progress) = (worker.folder.join("sycl"), Progress::default());
    assert_fault(worker.cache.install("fork", tree, &at, &fork, &progress).await, "no such tree");

    fork.worker(UNLIMITED).publish(&toolchain()).await.unwrap();
    assert!(worker.cache.install("fork", tree, &at, &fork, &progress).await.unwrap().moved_bytes > 3 * MIB as u64);
    assert_bad_input(worker.cache.install("../fork", tree, &at, &fork, &progress).await, "can't name a store");
}

#[tokio::test]
async fn an_install_never_replaces_what_is_there() {
    let worker = Server::new().worker(UNLIMITED);
    let tree = worker.publish(&toolchain()).await.unwrap().tree;
    worker.folder.directory("taken");
    assert_fault(worker.install(tree, "taken").await, "taken\": File exists");
}

#[tokio::test]
async fn a_file_with_as_many_links_as_the_file_system_allows_still_installs() {
    let (worker, build) = (Server::new().worker(UNLIMITED), Folder::with("a", "same"));
    build.file("b", "same").file("c", "same").file("d", "same");
    let tree = worker.publish(&build).await.unwrap().tree;
    worker.install(tree, "first").await.unwrap();
    // Leaves room for two more on ext4, whose limit is 65,000.
    for link in worker.folder.metadata("first/a").nlink()..64_998 {
        fs::hard_link(worker.folder.join("first/a"), worker.folder.join(format!("first/{link}"))).unwrap();
    }
    for at in ["second", "third"] {
        worker.install(tree, at).await.unwrap();
        assert_eq!(contents(&worker.folder.join(at)), contents(build.path()));
    }
}

#[test]
fn two_workers_cannot_share_a_cache() {
    let worker = Server::new().worker(UNLIMITED);
    assert_fault(
        Cache::open(&worker.folder.join("cache"), UNLIMITED, Users::Jobs).map(drop),
        "in use by another process",
    );
}

#[tokio::test]
async fn a_changed_file_takes_over_its_older_version_only_while_no_job_has_that() {
    let server = Server::new();
    let (publisher, worker) = (server.worker(UNLIMITED), server.worker(UNLIMITED));
    let mut versions = Vec::new();
    for (stamp, length) in [(1, 5 * MIB + 9), (2, 4 * MIB + 7), (3, 6 * MIB)] {
        let mut content = noise(1, 6 * MIB)[..length].to_vec();
        content[MIB] = stamp;
        versions.push((publisher.publish(&Folder::with("clang", &content)).await.unwrap().tree, content));
    }
    let inode = |name: &str| std::os::unix::fs::MetadataExt::ino(&worker.folder.metadata(format!("{name}/clang")));
    worker.install(versions[0].0, "in use").await.unwrap();
    worker.install(versions[1].0, "job").await.unwrap();
    let idle = inode("job");
    assert_ne!(inode("in use"), idle);

    for (tree, content) in [&versions[2], &versions[1]] {
        std::fs::remove_dir_all(worker.folder.join("job")).unwrap();
        assert!(worker.install(*tree, "job").await.unwrap().moved_bytes < 4 * MIB as u64);
        assert!(worker.folder.read("job/clang") == *content && worker.folder.read("in use/clang") == versions[0].1);
        assert_eq!(inode("job"), idle);
    }
}

//! A bad network, a job that won't keep still, and a damaged disk.

use std::fs;
use std::path::Path;

use crate::folder::*;
use crate::server::{Mishap, Server, UNLIMITED};

fn build() -> Folder {
    Folder::with("bin/clang", noise(1, 3 * MIB))
}

#[tokio::test]
async fn cut_and_corrupt_answers_are_fetched_again() {
    let (server, build) = (Server::new(), build());
    let tree = server.worker(UNLIMITED).publish(&build).await.unwrap().tree;
    server.state().pack_mishaps.extend([Mishap::Cut, Mishap::Corrupt]);
    server.state().manifest_mishaps.extend([Mishap::Cut, Mishap::Corrupt]);
    let gpu = server.worker(UNLIMITED);
    gpu.install(tree, "sycl").await.unwrap();

    assert_eq!(contents(&gpu.folder.join("sycl")), contents(build.path()));
    assert!(server.state().pack_mishaps.is_empty());
}

#[tokio::test]
async fn a_failed_transfer_leaves_nothing_behind() {
    for (mishap, message) in [(Mishap::Corrupt, "arrived damaged 4 times"), (Mishap::Refuse, "connection refused")] {
        let server = Server::new();
        let tree = server.upload(&build()).await.unwrap().tree;
        server.state().pack_mishaps.extend([mishap; 8]);
        let (gpu, run) = (server.worker(UNLIMITED), Folder::with("bin/clang", "old"));
        assert_fault(gpu.install(tree, "sycl").await, message);
        assert_fault(server.download(tree, &run).await, message);

        assert!(!gpu.folder.join("sycl").exists());
        assert_eq!(file_bytes(gpu.folder.path()), 0);
        assert_eq!((run.paths().len(), run.read("bin/clang")), (2, b"old".to_vec()));
    }
}

#[tokio::test]
async fn the_server_keeps_nothing_of_a_damaged_upload() {
    for mishap in [Mishap::Cut, Mishap::Corrupt] {
        let server = Server::new();
        server.state().pack_mishaps.push_back(mishap);
        assert_fault(server.upload(&build()).await, "the pack is invalid");
        assert_eq!(file_bytes(server.folder.path()), 0);
    }
}

#[tokio::test]
async fn dropping_a_stalled_install_stops_it() {
    let server = Server::new();
    let (tree, gpu) = (server.upload(&build()).await.unwrap().tree, server.worker(UNLIMITED));
    server.state().pack_mishaps.push_back(Mishap::Stall);
    tokio::select! {
        outcome = gpu.install(tree, "dropped") => panic!("{outcome:?}"),
        () = server.stalled.notified() => {}
    }
    // This waits for the first one's turn to end.
    gpu.install(tree, "next").await.unwrap();
    assert!(!gpu.folder.join("dropped").exists());
    assert_eq!(fs::read_dir(gpu.folder.join("cache/v1/staging")).unwrap().count(), 0);
}

#[tokio::test]
async fn a_fifo_is_named_and_not_opened() {
    let build = build();
    make_fifo(&build.join("bin/pipe"));
    assert_bad_input(Server::new().upload(&build).await, "\"bin/pipe\" is a FIFO");
}

#[tokio::test]
async fn a_file_that_changes_after_hashing_is_stored_nowhere() {
    let changes: [fn(&Path); 6] = [
        |file| {
            let time = fs::metadata(file).unwrap().modified().unwrap();
            fs::write(file, noise(2, 3 * MIB)).unwrap();
            set_time(file, time);
        },
        |file| fs::write(file, "shorter").unwrap(),
        |file| fs::remove_file(file).unwrap(),
        |file| {
            fs::remove_file(file).unwrap();
            make_fifo(file);
        },
        |file| {
            fs::rename(file, file.with_extension("moved")).unwrap();
            std::os::unix::fs::symlink("clang.moved", file).unwrap();
        },
        |file| {
            // The very same file, but now outside the root.
            let bin = file.parent().unwrap();
            fs::rename(bin, bin.join("../../outside")).unwrap();
            std::os::unix::fs::symlink("../outside", bin).unwrap();
        },
    ];
    for change in changes {
        let (server, job) = (Server::new(), Folder::with("root/bin/clang", noise(1, 3 * MIB)));
        let (worker, file, root) = (server.worker(UNLIMITED), job.join("root/bin/clang"), job.dir().open_dir("root"));
        server.state().after_hashing = Some(Box::new(move || change(&file)));
        let outcome = worker.cache.publish("repository", root.unwrap(), &server, &Default::default()).await;
        assert_bad_input(outcome, "\"bin/clang\" changed");
        assert_eq!((file_bytes(server.folder.path()), file_bytes(worker.folder.path())), (0, 0));
    }
}

#[tokio::test]
async fn what_a_power_cut_left_half_written_is_fetched_again() {
    for damaged in ["file-", "tree-"] {
        let (server, build) = (Server::new(), build());
        let worker = server.worker(UNLIMITED);
        let tree = worker.publish(&build).await.unwrap().tree;
        let similar = server.worker(UNLIMITED).publish(&Folder::with("part", noise(1, 2 * MIB))).await.unwrap().tree;
        // Names, sizes and times reached the disk, and the content did not.
        for (path, metadata) in walk(worker.folder.path()) {
            if path.file_name().unwrap().to_str().unwrap().starts_with(damaged) {
                worker.folder.file(&path, vec![0; metadata.len() as usize]);
                set_time(&worker.folder.join(path), metadata.modified().unwrap());
            }
        }
        worker.folder.file("cache/v1/staging/leftover", "x");
        let worker = worker.restart(UNLIMITED);
        worker.install(similar, "similar").await.unwrap();
        worker.install(tree, "sycl").await.unwrap();

        assert!(worker.folder.read("similar/part") == noise(1, 2 * MIB));
        assert_eq!(contents(&worker.folder.join("sycl")), contents(build.path()));
        assert!(!worker.folder.join("cache/v1/staging/leftover").exists());
    }
}

#[tokio::test]
async fn an_edit_to_an_installed_file_does_not_reach_the_next_install() {
    let (worker, build) = (Server::new().worker(UNLIMITED), build());
    let tree = worker.publish(&build).await.unwrap().tree;
    worker.install(tree, "edited").await.unwrap();
    worker.folder.file("edited/bin/clang", "edited");
    worker.install(tree, "next").await.unwrap();
    assert_eq!(contents(&worker.folder.join("next")), contents(build.path()));
}

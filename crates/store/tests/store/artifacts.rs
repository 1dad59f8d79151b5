use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use lockstep_store::{MAX_DIGESTS_PER_CALL, Owner, Pick, Progress, download, upload};

use crate::folder::*;
use crate::server::Server;

#[tokio::test]
async fn modes_and_times_survive() {
    let (server, build, run) = (Server::new(), Folder::with("tests/a.out", noise(1, MIB + 1)), Folder::new());
    build.chmod("tests/a.out", 0o755).file("tests/a.txt", "").link("tests/b.out", "a.out").directory("empty");
    set_time(&build.join("tests/a.out"), UNIX_EPOCH + Duration::new(1_000_000_000, 123_456_789));
    set_time(&build.join("tests"), UNIX_EPOCH - Duration::from_secs(5));
    server.download(server.upload(&build).await.unwrap().tree, &run).await.unwrap();

    assert_eq!(contents(run.path()), contents(build.path()));
    assert_eq!(times(run.path()), times(build.path()));
}

#[tokio::test]
async fn the_job_owns_what_it_downloads_and_set_id_bits_are_dropped() {
    let (server, build, run) = (Server::new(), Folder::with("bin/tool", "x"), Folder::new());
    build.chmod("bin/tool", 0o6755).link("link", "bin/tool");
    // Only root can give files away.
    let me = run.metadata("");
    let owner = if me.uid() == 0 { Owner { uid: 1234, gid: 5678 } } else { Owner { uid: me.uid(), gid: me.gid() } };
    let tree = server.upload(&build).await.unwrap().tree;
    download(tree, run.dir(), Some(owner), &server, &Progress::default()).await.unwrap();

    let owners: Vec<_> = walk(run.path()).values().map(|file| Owner { uid: file.uid(), gid: file.gid() }).collect();
    assert_eq!(owners, [owner; 3]);
    assert_eq!(run.metadata("bin/tool").mode() & 0o7777, 0o755);
}

#[tokio::test]
async fn only_picked_paths_and_their_parents_are_kept() {
    let (server, build, run) = (Server::new(), Folder::with("deep/er/a.xml", "a"), Folder::new());
    build.file("deep/a.o", "o").file("objects/only/b.o", "o").file("hidden/b.xml", "b").directory("empty.xml");
    make_fifo(&build.join("deep/pipe"));
    let pick = |path: &Path, is_dir| match path.extension() {
        Some(extension) if extension == "xml" => Pick::Take,
        _ if is_dir && path == "hidden" => Pick::Skip,
        _ => Pick::Descend,
    };
    let tree = upload(build.dir(), pick, &server, &Progress::default()).await.unwrap().tree;
    server.download(tree, &run).await.unwrap();
    assert_eq!(run.paths(), ["deep", "deep/er", "deep/er/a.xml", "empty.xml"]);
}

#[tokio::test]
async fn a_download_merges_and_writes_through_no_link() {
    let (server, outside, run) =
        (Server::new(), Folder::with("secret", "untouched"), Folder::with("kept/mine", "mine"));
    run.link("was-link", outside.join("secret")).link("was-directory-link", outside.path()).file("was-file", "old");
    std::fs::hard_link(outside.join("secret"), run.join("kept/was-hard-link")).unwrap();
    make_fifo(&run.join("was-fifo"));
    let build = Folder::new();
    for path in ["was-link", "was-directory-link/secret", "was-file/now", "kept/was-hard-link", "was-fifo"] {
        build.file(path, "new");
    }
    let before = contents(outside.path());
    server.download(server.upload(&build).await.unwrap().tree, &run).await.unwrap();

    assert_eq!(contents(outside.path()), before);
    assert_eq!(contents(run.path()), contents(build.file("kept/mine", "mine").path()));
}

#[tokio::test]
async fn a_directory_in_the_way_is_named_and_nothing_changes() {
    let (server, run) = (Server::new(), Folder::with("z/precious", "x"));
    let tree = server.upload(Folder::with("a", "a").file("z", "z")).await.unwrap().tree;
    assert_bad_input(server.download(tree, &run).await, "\"z\" is a directory");
    assert_eq!(run.paths(), ["z", "z/precious"]);
}

#[tokio::test]
async fn more_files_than_one_call_can_name_arrive_with_their_progress() {
    let (server, build, run) = (Server::new(), Folder::new(), Folder::new());
    for file in 0..MAX_DIGESTS_PER_CALL + 10 {
        build.file(file.to_string(), file.to_string());
    }
    let (up, down) = (Progress::default(), Progress::default());
    let sent = tokio::spawn({
        let (root, server, up) = (build.dir(), server.clone(), up.clone());
        async move { upload(root, |_, _| Pick::Take, &server, &up).await.unwrap() }
    });
    let sent = sent.await.unwrap();
    download(sent.tree, run.dir(), None, &server, &down).await.unwrap();

    assert_eq!(contents(run.path()), contents(build.path()));
    assert_eq!([up.done(), up.total()], [2 * sent.bytes; 2], "hashed, then sent");
    assert_eq!([down.done(), down.total()], [sent.bytes; 2]);
}

#[tokio::test]
async fn the_fullest_pack_of_chunks_that_do_not_compress_fits() {
    let (server, build, run) = (Server::new(), Folder::new(), Folder::new());
    for (file, content) in noise(1, MAX_DIGESTS_PER_CALL * 1024).chunks(1024).enumerate() {
        build.file(file.to_string(), content);
    }
    server.download(server.upload(&build).await.unwrap().tree, &run).await.unwrap();
    assert_eq!(contents(run.path()), contents(build.path()));
}

#[tokio::test]
async fn trees_past_a_limit_are_refused_before_they_are_read() {
    let (server, deep, huge) = (Server::new(), Folder::new(), Folder::new());
    assert_bad_input(server.upload(deep.directory("d/".repeat(300))).await, "limit of 256 directories");
    std::fs::File::create(huge.join("sparse")).unwrap().set_len(300 << 30).unwrap();
    assert_bad_input(server.upload(&huge).await, "limit of 256 GiB");
}

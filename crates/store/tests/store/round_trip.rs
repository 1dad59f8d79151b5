use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::folder::*;
use crate::server::{Server, UNLIMITED, Worker};

#[derive(Clone, Debug)]
enum Node {
    /// Files of one seed share their first chunks.
    File {
        mode: u32,
        seed: u8,
        size: usize,
    },
    Link(OsString),
    Directory(u32, BTreeMap<OsString, Node>),
}

fn children(node: impl Strategy<Value = Node>) -> impl Strategy<Value = BTreeMap<OsString, Node>> {
    let name = vec(prop_oneof![1..=255u8, select(b"a.- \n".as_slice())], 1..6)
        .prop_filter("a file name", |name| !name.contains(&b'/') && name != b"." && name != b"..");
    btree_map(name.prop_map(OsString::from_vec), node, 0..5)
}

fn node() -> impl Strategy<Value = Node> {
    let size = prop_oneof![0..3usize, 0..5000usize, select(vec![MIB - 1, MIB, MIB + 1, 2 * MIB])];
    let leaf = prop_oneof![
        3 => (0..=0o777u32, 0..3u8, size).prop_map(|(mode, seed, size)| Node::File { mode: mode | 0o400, seed, size }),
        1 => vec(1..=255u8, 1..20).prop_map(|target| Node::Link(OsString::from_vec(target))),
    ];
    leaf.prop_recursive(4, 20, 4, |node| {
        (0..=0o77u32, children(node)).prop_map(|(mode, children)| Node::Directory(mode | 0o700, children))
    })
}

fn write(folder: &Folder, directory: &Path, children: &BTreeMap<OsString, Node>) {
    for (name, node) in children {
        let path = &directory.join(name);
        match node {
            Node::File { mode, seed, size } => _ = folder.file(path, noise(*seed, *size)).chmod(path, *mode),
            Node::Link(target) => _ = folder.link(path, target),
            Node::Directory(mode, children) => write(folder.directory(path).chmod(path, *mode), path, children),
        }
    }
}

async fn round_trip(server: &Server, gpu: &Worker, tree: &BTreeMap<OsString, Node>, at: &str) {
    let (build, run) = (Folder::new(), Folder::new());
    write(&build, Path::new(""), tree);
    let mut expected = contents(build.path());

    server.download(server.upload(&build).await.unwrap().tree, &run).await.unwrap();
    assert_eq!(contents(run.path()), expected);
    assert_eq!(times(run.path()), times(build.path()));

    gpu.install(server.worker(UNLIMITED).publish(&build).await.unwrap().tree, at).await.unwrap();
    for (mode, _) in expected.values_mut().filter(|(mode, _)| mode & 0o170000 != 0o120000) {
        *mode = *mode & !0o777 | if *mode & 0o111 == 0 { 0o644 } else { 0o755 };
    }
    assert_eq!(contents(&gpu.folder.join(at)), expected);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 32, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn any_tree_arrives_intact_whatever_came_before_it(first in children(node()), second in children(node())) {
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let server = Server::new();
            let gpu = server.worker(UNLIMITED);
            round_trip(&server, &gpu, &first, "first").await;
            round_trip(&server, &gpu, &second, "second").await;
        });
    }
}

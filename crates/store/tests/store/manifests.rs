//! Manifests as a hostile sender could write them.

use lockstep_store::{Digest, MAX_MANIFEST_BYTES, Remote, Tree};

use crate::folder::*;
use crate::server::{Server, UNLIMITED};

fn manifest(entries: &[Vec<u8>]) -> Vec<u8> {
    [b"LST1\0", &(entries.len() as u32).to_le_bytes()[..], &entries.concat()].concat()
}

fn entry(depth: u16, name: &str, kind: &[&[u8]]) -> Vec<u8> {
    [&depth.to_le_bytes()[..], &[name.len() as u8], name.as_bytes(), &kind.concat()].concat()
}

fn directory(depth: u16, name: &str) -> Vec<u8> {
    entry(depth, name, &[b"d", &0o755u16.to_le_bytes()])
}

fn link(depth: u16, name: &str, target: &str) -> Vec<u8> {
    entry(depth, name, &[b"l", &(target.len() as u16).to_le_bytes(), target.as_bytes()])
}

/// A file that claims `size`, and has one chunk: `hello`.
fn file(depth: u16, name: &str, size: u64) -> Vec<u8> {
    entry(depth, name, &[b"f", &0o644u16.to_le_bytes(), &size.to_le_bytes(), Digest::of(b"hello").as_bytes()])
}

fn sound() -> Vec<u8> {
    manifest(&[directory(0, "a"), file(1, "x", 5), link(1, "y", "x"), file(0, "b", 5)])
}

#[tokio::test]
async fn a_toolchain_is_encoded_as_documented() {
    let tree = Tree::decode(&sound()).unwrap();
    assert_eq!((tree.files(), tree.bytes(), tree.chunks()), (2, 10, vec![Digest::of(b"hello")]));
    let build = Folder::with("b", "hello");
    build.file("a/x", "hello").link("a/y", "x");
    assert_eq!(Server::new().worker(UNLIMITED).publish(&build).await.unwrap().tree, tree.digest());
}

#[test]
fn names_that_could_leave_the_tree_are_refused() {
    for name in ["..", ".", "", "/etc", "a/b", "a\0"] {
        assert_bad_input(Tree::decode(&manifest(&[directory(0, name)])), "is not a file name");
    }
}

#[test]
fn impossible_trees_are_refused() {
    let cases = [
        (vec![link(0, "a", "/etc"), file(1, "passwd", 5)], "beneath a link or a file"),
        (vec![file(0, "a", 5), file(1, "b", 5)], "beneath a link or a file"),
        (vec![link(0, "a", "/etc"), directory(0, "a")], "listed twice"),
        (vec![directory(0, "a"), file(1, "z", 5), link(0, "a", "/etc")], "listed twice"),
        (vec![directory(0, "b"), directory(0, "a")], "out of order"),
        (vec![directory(0, "a"), directory(2, "b")], "has no parent"),
        (vec![link(0, "a", "")], "target is not a path"),
        (vec![entry(0, "a", &[b"d", &0o4755u16.to_le_bytes()])], "bits beyond 777"),
        (vec![entry(0, "a", &[b"p"])], "unknown kind"),
        (vec![file(0, "a", 5), file(0, "b", 6)], "disagrees with its chunks"),
        (vec![file(0, "a", 2 * MIB as u64)], "cut short"),
        (vec![file(0, "a", 0)], "goes on after"),
        (vec![file(0, "a", u64::MAX)], "limit of 256 GiB"),
        ((0..300).map(|depth| directory(depth, "d")).collect(), "limit of 256 directories"),
        ((0..20).map(|depth| directory(depth, &"d".repeat(255))).collect(), "limit of 4095 bytes"),
    ];
    for (entries, expected) in cases {
        assert_bad_input(Tree::decode(&manifest(&entries)), expected);
    }
    assert_bad_input(Tree::decode(b"LST1\0\xff\xff\xff\xff"), "limit of 400000");
    assert_bad_input(Tree::decode(b"LST2\0\0\0\0\0"), "not in a format");
    assert_bad_input(Tree::decode(&vec![0; MAX_MANIFEST_BYTES + 1]), "past the limit");
}

#[test]
fn a_manifest_cut_anywhere_is_refused() {
    let sound = sound();
    for length in 0..sound.len() {
        assert_bad_input(Tree::decode(&sound[..length]), "the manifest is invalid");
    }
}

#[tokio::test]
async fn a_false_size_is_caught_whether_the_chunk_is_fetched_or_cached() {
    let server = Server::new();
    let worker = server.worker(UNLIMITED);
    worker.publish(&Folder::with("a", "hello")).await.unwrap();
    let lie = manifest(&[file(0, "a", 4)]);
    let tree = Digest::of(&lie);
    server.put_manifest(lie.into()).await.unwrap();
    assert_bad_input(worker.install(tree, "sycl").await, "disagrees with its chunks");
    assert_bad_input(server.download(tree, &Folder::new()).await, "disagrees with its chunks");
}

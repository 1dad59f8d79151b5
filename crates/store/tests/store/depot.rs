use bytes::Bytes;
use lockstep_store::{Depot, Digest, Location, MAX_DIGESTS_PER_CALL, MAX_PACK_BYTES, ObjectId, decode_digests};

use crate::folder::*;
use crate::server::{REPOSITORY, Server};

fn record(digest: Digest, frame: &[u8]) -> Vec<u8> {
    [digest.as_bytes(), &(frame.len() as u32).to_le_bytes()[..], frame].concat()
}

fn honest(content: &[u8]) -> Vec<u8> {
    record(Digest::of(content), &compress(content))
}

fn compress(content: &[u8]) -> Vec<u8> {
    zstd::bulk::compress(content, 3).unwrap()
}

fn pack(records: &[Vec<u8>]) -> Bytes {
    [b"LSP1", &(records.len() as u32).to_le_bytes()[..], &records.concat()].concat().into()
}

#[tokio::test]
async fn records_of_several_packs_come_back_as_stored_in_the_order_asked() {
    records_come_back(&Server::new().depot).await;
}

#[tokio::test]
#[ignore = "needs an S3 server; run scripts/test --real"]
async fn a_bucket_does_all_that_a_directory_does_and_refuses_a_wrong_key() {
    let endpoint = std::env::var("TEST_S3").expect("run the tests with scripts/test --real");
    let open = |key| {
        let settings =
            [("endpoint", &*endpoint), ("allow_http", "true"), ("access_key_id", "test"), ("secret_access_key", key)];
        Depot::s3(&format!("lockstep/{}", ObjectId::random()), &settings).unwrap()
    };
    records_come_back(&open("test-key")).await;
    objects_are_listed_and_deleted(&open("test-key")).await;
    assert_fault(open("wrong").put(REPOSITORY, "text".into()).await, "storage failed");

    let (mut server, source, copy) = (Server::new(), Folder::with("a", noise(1, 20 * MIB)), Folder::new());
    server.depot = open("test-key");
    server.download(server.upload(&source).await.unwrap().tree, &copy).await.unwrap();
    assert!(copy.read("a") == source.read("a"));
}

async fn records_come_back(depot: &Depot) {
    let first = depot.put_pack(REPOSITORY, pack(&[honest(b"a"), honest(b"b")])).await.unwrap();
    let second = depot.put_pack(REPOSITORY, pack(&[honest(b"c")])).await.unwrap();
    let asked = [first[1], second[0], first[0]];
    let answer = depot.get_pack(REPOSITORY, &asked).await.unwrap();
    assert_eq!(answer, pack(&[honest(b"b"), honest(b"c"), honest(b"a")]));
    assert_fault(depot.get_pack("fork", &asked).await, "storage failed");
}

#[tokio::test]
async fn dishonest_packs_are_refused_whole() {
    let server = Server::new();
    let skippable_frame = [&[0x50, 0x2a, 0x4d, 0x18, 200, 0, 0, 0][..], &[0; 200]].concat();
    let cases = [
        (pack(&[honest(b"a"), record(Digest::of(b"clang"), &compress(b"planted"))]), "does not match its digest"),
        (pack(&[honest(&vec![0; MIB + 1])]), "1 MiB or less"),
        (pack(&vec![honest(&vec![0; MIB]); 9]), "content is past the limit"),
        (pack(&vec![honest(b"a"); MAX_DIGESTS_PER_CALL + 1]), "limit of 4096 chunks"),
        (pack(&[record(Digest::of(b"a"), &[compress(b"a"), skippable_frame].concat())]), "is padded"),
        (pack(&[honest(b"a"), Vec::new()]), "cut short"),
        (pack(&[honest(b"a").repeat(2)]), "goes on after"),
        (vec![0; MAX_PACK_BYTES + 1].into(), "past the limit"),
        ("<html>".into(), "not in a format"),
    ];
    for (pack, expected) in cases {
        assert_bad_input(server.depot.put_pack(REPOSITORY, pack).await, expected);
    }
    assert_eq!(file_bytes(server.folder.path()), 0);
}

#[tokio::test]
async fn an_answer_larger_than_a_pack_is_refused() {
    let digest = Digest::of(b"");
    let chunks = [(digest, Location { pack: ObjectId([0; 16]), offset: 0, length: MIB as u64 }); 10];
    assert_bad_input(Server::new().depot.get_pack(REPOSITORY, &chunks).await, "past the limit");
}

#[tokio::test]
async fn a_pack_damaged_on_the_servers_disk_is_an_error_until_it_is_sent_again() {
    let (server, source) = (Server::new(), Folder::with("a", noise(1, 1000)));
    let tree = server.upload(&source).await.unwrap().tree;
    let path = format!("{REPOSITORY}/{}", server.state().index.values().next().unwrap().pack);
    let mut stored = server.folder.read(&path);
    server.folder.file(&path, &stored[..500]);
    assert_fault(server.download(tree, &Folder::new()).await, "storage failed");
    stored[500] ^= 1;
    server.folder.file(&path, &stored);
    assert_fault(server.download(tree, &Folder::new()).await, "does not match its digest");

    server.upload(&source).await.unwrap();
    assert_eq!(server.download(tree, &Folder::new()).await.unwrap().files, 1);
}

#[tokio::test]
async fn objects_belong_to_one_repository_and_can_be_listed_and_deleted() {
    objects_are_listed_and_deleted(&Server::new().depot).await;
}

async fn objects_are_listed_and_deleted(depot: &Depot) {
    let (first, second) =
        (depot.put(REPOSITORY, "same".into()).await.unwrap(), depot.put(REPOSITORY, "same".into()).await.unwrap());
    assert_eq!(depot.get("fork", first).await.unwrap(), None);
    assert_bad_input(depot.get("a/b", first).await, "can't name a store");

    depot.delete(REPOSITORY, first).await.unwrap();

    let left: Vec<_> = depot.list(REPOSITORY).await.unwrap().iter().map(|object| (object.id, object.bytes)).collect();
    assert_eq!(left, [(second, 4)]);
}

#[test]
fn digests_read_back_and_malformed_ones_are_refused() {
    let text = "af1349b9f5f9a1a6a0404dea36dcc9499bcb25c9adc112b7cc9a93cae41f3262";
    assert_eq!(Digest::of(b"").to_string(), text);
    assert_eq!(text.to_uppercase().parse::<Digest>().unwrap(), Digest::of(b""));
    assert_bad_input(text[1..].parse::<Digest>(), "64 hexadecimal digits");
    assert_bad_input(decode_digests(&[0; 33]), "cut short");
    assert_bad_input(decode_digests(&vec![0; 32 * (MAX_DIGESTS_PER_CALL + 1)]), "limit of 4096");
}

//! The server's side: packs and manifests on an object store. The caller keeps the index from chunk to [`Location`].

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};

use crate::error::{Doing, Fault, Result, within};
use crate::namespace::Namespace;
use crate::transfer::unblock;
use crate::{Digest, MAX_DIGESTS_PER_CALL, MAX_PACK_BYTES, Tree, pack};

const PARALLEL_READS: usize = 8;

/// Where a chunk's record lies in a stored pack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location {
    pub pack: Digest,
    pub offset: u64,
    pub length: u64,
}

/// Holds verified packs and manifests, with each repository's under its own `namespace`.
#[derive(Clone, Debug)]
pub struct Depot {
    objects: Arc<dyn ObjectStore>,
}

impl Depot {
    /// A depot in `directory`, which is created if need be. A put has reached the disk when it returns.
    pub fn local(directory: &std::path::Path) -> Result<Depot> {
        std::fs::create_dir_all(directory).doing("create", directory)?;
        let objects = LocalFileSystem::new_with_prefix(directory).map_err(Fault::Storage)?;
        Ok(Depot { objects: Arc::new(objects.with_fsync(true)) })
    }

    /// Verifies every chunk, then stores the pack as it came.
    pub async fn put_pack(&self, namespace: &str, pack: Bytes) -> Result<Vec<(Digest, Location)>> {
        let namespace = Namespace::new(namespace)?;
        let received = pack.clone();
        let (name, locations) = unblock(move || locate(&received)).await?;
        self.objects.put(&pack_path(&namespace, name), pack.into()).await.map_err(Fault::Storage)?;
        Ok(locations)
    }

    /// Joins stored records into a pack, in the order asked. The receiver verifies them.
    pub async fn get_pack(&self, namespace: &str, chunks: &[(Digest, Location)]) -> Result<Bytes> {
        let namespace = Namespace::new(namespace)?;
        within("the request", chunks.len(), MAX_DIGESTS_PER_CALL, "chunks")?;
        let mut size = pack::HEADER_BYTES;
        // For each stored pack, the ranges to read and where each goes in the answer.
        let mut reads: HashMap<Digest, (Vec<_>, Vec<usize>)> = HashMap::new();
        for (_, Location { pack, offset, length }) in chunks {
            let (ranges, positions) = reads.entry(*pack).or_default();
            ranges.push(*offset..offset.saturating_add(*length));
            positions.push(size);
            size = size.saturating_add(*length as usize);
        }
        within("the pack asked for", size, MAX_PACK_BYTES, "bytes")?;

        let mut answer = pack::header(chunks.len());
        answer.resize(size, 0);
        let mut reads = stream::iter(reads)
            .map(|(pack, (ranges, positions))| {
                let path = pack_path(&namespace, pack);
                async move { self.objects.get_ranges(&path, &ranges).await.map(|records| (records, positions)) }
            })
            .buffer_unordered(PARALLEL_READS);
        while let Some((records, positions)) = reads.try_next().await.map_err(Fault::Storage)? {
            for (record, position) in records.iter().zip(positions) {
                answer[position..][..record.len()].copy_from_slice(record);
            }
        }
        Ok(answer.into())
    }

    /// Stores a valid manifest and returns its [`Tree::digest`]. The caller checks that its chunks are here.
    pub async fn put_manifest(&self, namespace: &str, manifest: Bytes) -> Result<Digest> {
        let namespace = Namespace::new(namespace)?;
        let received = manifest.clone();
        let tree = unblock(move || Ok(Tree::decode(&received)?.digest())).await?;
        self.objects.put(&manifest_path(&namespace, tree), manifest.into()).await.map_err(Fault::Storage)?;
        Ok(tree)
    }

    pub async fn get_manifest(&self, namespace: &str, tree: Digest) -> Result<Option<Bytes>> {
        match self.objects.get(&manifest_path(&Namespace::new(namespace)?, tree)).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => Ok(Some(found.map_err(Fault::Storage)?.bytes().await.map_err(Fault::Storage)?)),
        }
    }
}

/// Verifies a pack, and gives its name and its chunks' places.
fn locate(pack: &[u8]) -> Result<(Digest, Vec<(Digest, Location)>)> {
    let mut reader = pack::Reader::new(pack)?;
    let name = Digest::of(pack);
    let mut locations = Vec::new();
    while let Some(pack::Record { digest, range, .. }) = reader.next()? {
        locations.push((digest, Location { pack: name, offset: range.start as u64, length: range.len() as u64 }));
    }
    Ok((name, locations))
}

fn pack_path(namespace: &Namespace, pack: Digest) -> Path {
    Path::from_iter([namespace.as_str(), "packs", &pack.to_string()])
}

fn manifest_path(namespace: &Namespace, tree: Digest) -> Path {
    Path::from_iter([namespace.as_str(), "trees", &tree.to_string()])
}

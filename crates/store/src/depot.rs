//! The server's side: packs and manifests on an object store. The caller keeps the index from chunk to [`Location`].

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{ObjectStore, ObjectStoreExt};

use crate::error::{Doing, Fault, Result, within};
use crate::namespace::Namespace;
use crate::transfer::unblock;
use crate::{Digest, MAX_DIGESTS_PER_CALL, MAX_PACK_BYTES, pack};

const PARALLEL_READS: usize = 8;

/// A stored pack's or manifest's name. It is random, not a digest: the same bytes that are sent again get a new one,
/// so deleting what nothing refers to can never hit a newer upload.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectId(pub [u8; 16]);

impl ObjectId {
    pub fn random() -> Self {
        Self(rand::random())
    }
}

impl std::str::FromStr for ObjectId {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self(u128::from_str_radix(text, 16)?.to_be_bytes()))
    }
}

impl std::fmt::Display for ObjectId {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{:032x}", u128::from_be_bytes(self.0))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Object {
    pub id: ObjectId,
    pub bytes: u64,
    pub stored_at: std::time::SystemTime,
}

/// Where a chunk's record lies in a stored pack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location {
    pub pack: ObjectId,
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

    /// A depot in an S3 bucket, with an optional prefix after a slash. `settings` go over the `AWS_*` variables.
    pub fn s3(place: &str, settings: &[(&str, &str)]) -> Result<Depot> {
        let (bucket, prefix) = place.split_once('/').unwrap_or((place, ""));
        // An error only means that a provider is installed already.
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, but is the one backend of all our clients"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut builder = AmazonS3Builder::from_env().with_bucket_name(bucket);
        for (key, value) in settings {
            builder = builder.with_config(key.parse::<AmazonS3ConfigKey>().map_err(Fault::Storage)?, *value);
        }
        let retry = object_store::RetryConfig { max_retries: 3, ..Default::default() };
        Ok(Depot {
            objects: Arc::new(PrefixStore::new(builder.with_retry(retry).build().map_err(Fault::Storage)?, prefix)),
        })
    }

    /// Verifies every chunk, then stores the pack as it came.
    pub async fn put_pack(&self, namespace: &str, pack: Bytes) -> Result<Vec<(Digest, Location)>> {
        let namespace = Namespace::new(namespace)?;
        let (received, id) = (pack.clone(), ObjectId::random());
        let locations = unblock(move || locate(&received, id)).await?;
        self.objects.put(&path(&namespace, id), pack.into()).await.map_err(Fault::Storage)?;
        Ok(locations)
    }

    /// Joins stored records into a pack, in the order asked. The receiver verifies them.
    pub async fn get_pack(&self, namespace: &str, chunks: &[(Digest, Location)]) -> Result<Bytes> {
        let namespace = Namespace::new(namespace)?;
        within("the request", chunks.len(), MAX_DIGESTS_PER_CALL, "chunks")?;
        let mut size = pack::HEADER_BYTES;
        // For each stored pack, the ranges to read and where each goes in the answer.
        let mut reads: HashMap<ObjectId, (Vec<_>, Vec<usize>)> = HashMap::new();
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
                let path = path(&namespace, pack);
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

    /// Reads stored records back, and returns the chunks whose record is gone or no longer right.
    pub async fn find_damage(&self, namespace: &str, chunks: &[(Digest, Location)]) -> Result<Vec<(Digest, Location)>> {
        let mut damaged = Vec::new();
        for run in chunks.chunk_by(|(_, a), (_, b)| a.pack == b.pack) {
            let (stored, run) = (self.get(namespace, run[0].1.pack).await?.unwrap_or_default(), run.to_vec());
            let is_damaged =
                move |(digest, place): &(Digest, Location)| !holds(&stored, *digest, place).unwrap_or(false);
            damaged.extend(unblock(move || Ok(run.into_iter().filter(is_damaged).collect::<Vec<_>>())).await?);
        }
        Ok(damaged)
    }

    /// Stores bytes as they are. This is for manifests, which the caller has decoded.
    pub async fn put(&self, namespace: &str, bytes: Bytes) -> Result<ObjectId> {
        let id = ObjectId::random();
        self.put_as(namespace, id, bytes).await.map(|()| id)
    }

    pub async fn put_as(&self, namespace: &str, id: ObjectId, bytes: Bytes) -> Result<()> {
        self.objects.put(&path(&Namespace::new(namespace)?, id), bytes.into()).await.map_err(Fault::Storage)?;
        Ok(())
    }

    pub async fn get(&self, namespace: &str, id: ObjectId) -> Result<Option<Bytes>> {
        match self.objects.get(&path(&Namespace::new(namespace)?, id)).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => Ok(Some(found.map_err(Fault::Storage)?.bytes().await.map_err(Fault::Storage)?)),
        }
    }

    pub async fn list(&self, namespace: &str) -> Result<Vec<Object>> {
        let listing = self.objects.list(Some(&Path::from(Namespace::new(namespace)?.as_str())));
        let describe = |meta: object_store::ObjectMeta| {
            let id = meta.location.filename()?.parse().ok()?;
            Some(Object { id, bytes: meta.size, stored_at: meta.last_modified.into() })
        };
        let objects = listing.try_filter_map(|meta| std::future::ready(Ok(describe(meta))));
        Ok(objects.try_collect().await.map_err(Fault::Storage)?)
    }

    pub async fn delete(&self, namespace: &str, id: ObjectId) -> Result<()> {
        match self.objects.delete(&path(&Namespace::new(namespace)?, id)).await {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            deleted => Ok(deleted.map_err(Fault::Storage)?),
        }
    }
}

/// Verifies a pack, and gives its chunks' places.
fn locate(pack: &[u8], id: ObjectId) -> Result<Vec<(Digest, Location)>> {
    let mut reader = pack::Reader::new(pack)?;
    let mut locations = Vec::new();
    while let Some(pack::Record { digest, range, .. }) = reader.next()? {
        locations.push((digest, Location { pack: id, offset: range.start as u64, length: range.len() as u64 }));
    }
    Ok(locations)
}

fn holds(stored: &[u8], digest: Digest, place: &Location) -> Option<bool> {
    let record = stored.get(place.offset as usize..)?.get(..place.length as usize)?;
    let alone = [&pack::header(1), record].concat();
    Some(pack::Reader::new(&alone).ok()?.next().ok()??.digest == digest)
}

fn path(namespace: &Namespace, id: ObjectId) -> Path {
    Path::from_iter([namespace.as_str(), &id.to_string()])
}

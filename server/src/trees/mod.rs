//! Toolchains, artifacts and caches, to and from workers. The depot holds the bytes; the database knows where.

mod caches;
mod collect;
mod index;
mod location;
mod publications;
mod retention;

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{FromRequestParts, State};
use axum::http::request::Parts;
use axum::routing::{get, post, put};
use lockstep_protocol::RepositoryId;
use lockstep_store::{Digest, Location, MAX_MANIFEST_BYTES, MAX_PACK_BYTES, Tree, decode_digests, encode_digests};
use serde::Deserialize;

pub use caches::save_caches;
pub use collect::collect;
pub use location::{StoreConfig, pair_with_store, try_store};
pub use publications::{publications_of, publish};
pub use retention::Retention;

use crate::access::Viewer;
use crate::http::{HttpError, HttpResult, Path, Routes, Shared, bearer_token};
use crate::queue::Leased;
use crate::{Service, hosted};

pub fn routes() -> Routes {
    let reading = Routes::new()
        .route("/chunks", post(get_pack))
        .route("/chunks/damaged", post(check_chunks))
        .route("/trees/{tree}", get(get_manifest));
    let writing = Routes::new()
        .route_with_limit("/chunks", put(put_pack), MAX_PACK_BYTES)
        .route("/chunks/missing", post(missing))
        .route_with_limit("/trees", put(put_manifest), MAX_MANIFEST_BYTES)
        .route("/cache", post(caches::find));
    Routes::new().nest("/lease", reading.clone().merge(writing)).nest("/repositories/{repository}", reading)
}

/// The repository whose trees a request may read: its job's, or one that its viewer may see.
struct Readable(RepositoryId);

#[derive(Deserialize)]
struct Address {
    repository: Option<RepositoryId>,
    tree: Option<Digest>,
}

impl FromRequestParts<Arc<Service>> for Readable {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, service: &Arc<Service>) -> HttpResult<Self> {
        let Path(address) = Path::<Address>::from_request_parts(parts, service).await?;
        let Some(id) = address.repository else {
            return Ok(Self(Writable::from_request_parts(parts, service).await?.0));
        };
        Ok(Self(Viewer::from_request_parts(parts, service).await?.repository(id).await?.id))
    }
}

/// The repository of a job: one of ours by its lease, or one on GitHub's runners by its pass.
struct Writable(RepositoryId);

impl FromRequestParts<Arc<Service>> for Writable {
    type Rejection = HttpError;

    async fn from_request_parts(parts: &mut Parts, service: &Arc<Service>) -> HttpResult<Self> {
        Ok(Self(match bearer_token(&parts.headers)? {
            token if hosted::is_pass(token) => hosted::holder_of(service, token).await?.repository_id,
            _ => Leased::from_request_parts(parts, service).await?.0.repository_id,
        }))
    }
}

fn refusal(error: lockstep_store::Error) -> HttpError {
    if error.is_bad_input() { HttpError::bad_request(error) } else { error.into() }
}

fn gone(what: &str) -> HttpError {
    HttpError::not_found(format!("{what} has expired, or was damaged on the server's disk; build it again"))
}

async fn missing(State(service): Shared, Writable(repository): Writable, body: Bytes) -> HttpResult<Bytes> {
    let mut digests = decode_digests(&body).map_err(refusal)?;
    let found = index::locate(&service, repository, &digests).await?;
    // A condemned chunk may go at any time, unless it is sent again.
    digests.retain(|digest| found.get(digest).is_none_or(|chunk| chunk.condemned_at.is_some()));
    Ok(encode_digests(&digests))
}

async fn put_pack(State(service): Shared, Writable(repository): Writable, pack: Bytes) -> HttpResult<()> {
    let chunks = service.depot.put_pack(&repository.to_string(), pack).await.map_err(refusal)?;
    Ok(index::add(&service, repository, chunks).await?)
}

async fn get_pack(State(service): Shared, Readable(repository): Readable, body: Bytes) -> HttpResult<Bytes> {
    let mut chunks = places(&service, repository, &body).await?;
    loop {
        let error = match service.depot.get_pack(&repository.to_string(), &chunks).await {
            Err(error) if !error.is_bad_input() => error,
            pack => return pack.map_err(refusal),
        };
        // The collector may have moved them meanwhile.
        let tried = std::mem::replace(&mut chunks, places(&service, repository, &body).await?);
        if tried == chunks {
            drop_damaged(&service, repository, chunks).await?;
            return Err(error.into());
        }
    }
}

async fn check_chunks(State(service): Shared, Readable(repository): Readable, body: Bytes) -> HttpResult<()> {
    drop_damaged(&service, repository, places(&service, repository, &body).await?).await
}

/// Forgets chunks that have rotted, or every later publisher would be told that there is no need to send them.
async fn drop_damaged(
    service: &Service,
    repository: RepositoryId,
    mut chunks: Vec<(Digest, Location)>,
) -> HttpResult<()> {
    chunks.sort_by_key(|(_, place)| place.pack);
    let damaged = service.depot.find_damage(&repository.to_string(), &chunks).await?;
    // One that has only moved to another pack is not forgotten.
    if index::forget(service, repository, &damaged).await? == 0 {
        return Ok(());
    }
    tracing::warn!(%repository, "the store has lost chunks; check the disk of its `data`");
    Err(gone("a part of the tree"))
}

async fn places(service: &Service, repository: RepositoryId, body: &[u8]) -> HttpResult<Vec<(Digest, Location)>> {
    let digests = decode_digests(body).map_err(refusal)?;
    let found = index::locate(service, repository, &digests).await?;
    let place = |digest: &Digest| Some((*digest, found.get(digest)?.place));
    digests.iter().map(place).collect::<Option<_>>().ok_or_else(|| gone("a part of the tree"))
}

/// A tree is accepted only when all of its content is here, so whatever has a manifest can be fetched whole.
async fn put_manifest(State(service): Shared, Writable(repository): Writable, manifest: Bytes) -> HttpResult<()> {
    let (tree, chunks) = chunks_of(manifest.clone()).await?.map_err(refusal)?;
    let absent = index::count_absent(&service, repository, &chunks).await?;
    if absent > 0 {
        return Err(HttpError::bad_request(format!(
            "{absent} of the tree's chunks were not uploaded; send them first"
        )));
    }
    let object = service.depot.put(&repository.to_string(), manifest).await?;
    Ok(index::add_tree(&service, repository, tree, object).await?)
}

async fn get_manifest(
    State(service): Shared,
    Readable(repository): Readable,
    Path(address): Path<Address>,
) -> HttpResult<Bytes> {
    let tree = address.tree.ok_or_else(|| HttpError::bad_request("name a tree"))?;
    manifest(&service, repository, tree).await?.ok_or_else(|| gone("the tree"))
}

/// There is none if it is unknown, or no longer what it was.
async fn manifest(service: &Service, repository: RepositoryId, tree: Digest) -> anyhow::Result<Option<Bytes>> {
    let Some(object) = index::find_tree(service, repository, tree).await? else { return Ok(None) };
    Ok(service.depot.get(&repository.to_string(), object).await?.filter(|manifest| Digest::of(manifest) == tree))
}

async fn chunks_of(manifest: Bytes) -> anyhow::Result<Result<(Digest, Vec<Digest>), lockstep_store::Error>> {
    Ok(tokio::task::spawn_blocking(move || Tree::decode(&manifest).map(|tree| (tree.digest(), tree.chunks()))).await?)
}

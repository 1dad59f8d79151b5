//! Toolchains and artifacts, to and from workers. The depot holds the bytes; the database knows where each chunk is.

use std::collections::HashMap;

use anyhow::Result;
use axum::Router;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::routing::{get, post, put};
use lockstep_protocol::RepositoryId;
use lockstep_store::{Digest, Location, MAX_MANIFEST_BYTES, MAX_PACK_BYTES, Tree, decode_digests, encode_digests};
use sqlx::AssertSqlSafe;

use crate::Service;
use crate::http::{HttpError, HttpResult, Routes, Shared};
use crate::queue::Leased;

/// Chunks to a statement. Both databases limit its parameters.
const BATCH: usize = 256;

pub fn routes() -> Routes {
    Router::new()
        .route("/lease/chunks", put(put_pack).post(get_pack))
        .route("/lease/chunks/missing", post(missing))
        .layer(DefaultBodyLimit::max(MAX_PACK_BYTES))
        .route("/lease/trees", put(put_manifest).layer(DefaultBodyLimit::max(MAX_MANIFEST_BYTES)))
        .route("/lease/trees/{digest}", get(get_manifest))
}

fn refusal(error: lockstep_store::Error) -> HttpError {
    if error.is_bad_input() { HttpError::bad_request(error) } else { error.into() }
}

async fn missing(State(service): Shared, Leased(caller): Leased, body: Bytes) -> HttpResult<Bytes> {
    let mut digests = decode_digests(&body).map_err(refusal)?;
    let found = locate(&service, caller.repository_id, &digests).await?;
    digests.retain(|digest| !found.contains_key(digest));
    Ok(encode_digests(&digests))
}

async fn put_pack(State(service): Shared, Leased(caller): Leased, pack: Bytes) -> HttpResult<()> {
    let repository = caller.repository_id;
    let mut chunks = service.depot.put_pack(&repository.to_string(), pack).await.map_err(refusal)?;
    // In one order, so that two uploads of the same chunks can't deadlock.
    chunks.sort_by_key(|(digest, _)| *digest);
    let mut write = service.database.write().await?;
    for batch in chunks.chunks(BATCH) {
        let row = |row| format!("($1, {})", placeholders(2 + row * 4, 4));
        let rows = (0..batch.len()).map(row).collect::<Vec<_>>().join(", ");
        let sql = format!(
            "INSERT INTO chunks (repository_id, digest, pack, start_byte, length) VALUES {rows} ON CONFLICT DO NOTHING"
        );
        let mut insert = sqlx::query(AssertSqlSafe(sql)).bind(repository);
        for (digest, place) in batch {
            insert = insert.bind(&digest.as_bytes()[..]).bind(&place.pack.as_bytes()[..]);
            insert = insert.bind(i64::try_from(place.offset)?).bind(i64::try_from(place.length)?);
        }
        insert.execute(&mut *write).await?;
    }
    Ok(write.commit().await?)
}

async fn get_pack(State(service): Shared, Leased(caller): Leased, body: Bytes) -> HttpResult<Bytes> {
    let digests = decode_digests(&body).map_err(refusal)?;
    let found = locate(&service, caller.repository_id, &digests).await?;
    let place = |digest: &Digest| match found.get(digest) {
        Some(place) => Ok((*digest, *place)),
        None => Err(HttpError::not_found(format!("the store has no chunk {digest}"))),
    };
    let chunks = digests.iter().map(place).collect::<HttpResult<Vec<_>>>()?;
    service.depot.get_pack(&caller.repository_id.to_string(), &chunks).await.map_err(refusal)
}

/// A tree is accepted only when all of its content is here, so whatever has a manifest can be fetched whole.
async fn put_manifest(State(service): Shared, Leased(caller): Leased, manifest: Bytes) -> HttpResult<()> {
    let encoded = manifest.clone();
    let chunks = tokio::task::spawn_blocking(move || Tree::decode(&encoded).map(|tree| tree.chunks())).await?;
    let chunks = chunks.map_err(refusal)?;
    let absent = chunks.len() - locate(&service, caller.repository_id, &chunks).await?.len();
    if absent > 0 {
        return Err(HttpError::bad_request(format!(
            "{absent} of the tree's chunks were not uploaded; send them first"
        )));
    }
    service.depot.put_manifest(&caller.repository_id.to_string(), manifest).await.map(drop).map_err(refusal)
}

async fn get_manifest(State(service): Shared, Leased(caller): Leased, Path(tree): Path<Digest>) -> HttpResult<Bytes> {
    let manifest = service.depot.get_manifest(&caller.repository_id.to_string(), tree).await.map_err(refusal)?;
    manifest.ok_or_else(|| HttpError::not_found(format!("the store has no tree {tree}")))
}

async fn locate(service: &Service, repository: RepositoryId, digests: &[Digest]) -> Result<HashMap<Digest, Location>> {
    let mut connection = service.database.read().await?;
    let mut found = HashMap::with_capacity(digests.len());
    for batch in digests.chunks(BATCH) {
        let sql = format!(
            "SELECT digest, pack, start_byte, length FROM chunks WHERE repository_id = $1 AND digest IN ({})",
            placeholders(2, batch.len())
        );
        let select = sqlx::query_as::<_, (Vec<u8>, Vec<u8>, i64, i64)>(AssertSqlSafe(sql)).bind(repository);
        let select = batch.iter().fold(select, |select, digest| select.bind(&digest.as_bytes()[..]));
        for (digest, pack, offset, length) in select.fetch_all(&mut *connection).await? {
            let pack = Digest::from_bytes(pack[..].try_into()?);
            let place = Location { pack, offset: offset.try_into()?, length: length.try_into()? };
            found.insert(Digest::from_bytes(digest[..].try_into()?), place);
        }
    }
    Ok(found)
}

fn placeholders(first: usize, count: usize) -> String {
    (first..first + count).map(|number| format!("${number}")).collect::<Vec<_>>().join(", ")
}

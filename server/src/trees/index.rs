//! Where in the depot each chunk and each manifest is.

use std::collections::HashMap;

use anyhow::Result;
use lockstep_protocol::RepositoryId;
use lockstep_store::{Digest, Location, ObjectId};
use sqlx::AssertSqlSafe;

use crate::Service;
use crate::database::{Millis, placeholders, rows};

/// Chunks to a statement. Both databases limit its parameters.
const BATCH: usize = 256;
const PAGE: i64 = 8192;
const COLUMNS: &str = "digest, pack, start_byte, length, condemned_at";

type Row = (Vec<u8>, Vec<u8>, i64, i64, Option<Millis>);

pub struct Chunk {
    pub digest: Digest,
    pub place: Location,
    /// When the collector found that no tree has it.
    pub condemned_at: Option<Millis>,
}

impl Chunk {
    fn read((digest, pack, offset, length, condemned_at): Row) -> Result<Self> {
        let place =
            Location { pack: ObjectId(pack[..].try_into()?), offset: offset.try_into()?, length: length.try_into()? };
        Ok(Self { digest: Digest::from_bytes(digest[..].try_into()?), place, condemned_at })
    }
}

pub async fn locate(service: &Service, repository: RepositoryId, digests: &[Digest]) -> Result<HashMap<Digest, Chunk>> {
    let mut connection = service.database.read().await?;
    let mut found = HashMap::with_capacity(digests.len());
    for batch in digests.chunks(BATCH) {
        let among = placeholders(2, batch.len());
        let sql = format!("SELECT {COLUMNS} FROM chunks WHERE repository_id = $1 AND digest IN ({among})");
        let select = sqlx::query_as(AssertSqlSafe(sql)).bind(repository);
        let select = batch.iter().fold(select, |select, digest| select.bind(&digest.as_bytes()[..]));
        for row in select.fetch_all(&mut *connection).await? {
            let chunk = Chunk::read(row)?;
            found.insert(chunk.digest, chunk);
        }
    }
    Ok(found)
}

/// `digests` are distinct.
pub async fn count_absent(service: &Service, repository: RepositoryId, digests: &[Digest]) -> Result<usize> {
    let mut absent = 0;
    for part in digests.chunks(16 * BATCH) {
        absent += part.len() - locate(service, repository, part).await?.len();
    }
    Ok(absent)
}

/// The next chunks in the order of their digests.
pub async fn page(service: &Service, repository: RepositoryId, after: Option<Digest>) -> Result<Vec<Chunk>> {
    let sql = format!("SELECT {COLUMNS} FROM chunks WHERE repository_id = $1 AND digest > $2 ORDER BY digest LIMIT $3");
    let after = after.map(|digest| digest.as_bytes().to_vec()).unwrap_or_default();
    let select = sqlx::query_as(AssertSqlSafe(sql)).bind(repository).bind(after).bind(PAGE);
    select.fetch_all(&mut *service.database.read().await?).await?.into_iter().map(Chunk::read).collect()
}

/// A chunk that is here already takes the new place, which also lifts its condemnation.
pub async fn add(service: &Service, repository: RepositoryId, mut chunks: Vec<(Digest, Location)>) -> Result<()> {
    // In one order, so that two writes of the same chunks can't deadlock.
    chunks.sort_by_key(|(digest, _)| *digest);
    chunks.dedup_by_key(|(digest, _)| *digest);
    let mut write = service.database.write().await?;
    for batch in chunks.chunks(BATCH) {
        let rows = rows(batch.len(), 1, 4);
        let sql = format!(
            "INSERT INTO chunks (repository_id, digest, pack, start_byte, length) VALUES {rows}
             ON CONFLICT (repository_id, digest) DO UPDATE
             SET pack = excluded.pack, start_byte = excluded.start_byte, length = excluded.length, condemned_at = NULL"
        );
        let mut insert = sqlx::query(AssertSqlSafe(sql)).bind(repository);
        for (digest, place) in batch {
            insert = insert.bind(&digest.as_bytes()[..]).bind(&place.pack.0[..]);
            insert = insert.bind(i64::try_from(place.offset)?).bind(i64::try_from(place.length)?);
        }
        insert.execute(&mut *write).await?;
    }
    write.commit().await
}

/// Deletes the rows that still name these places, and returns how many there were.
pub async fn forget(service: &Service, repository: RepositoryId, chunks: &[(Digest, Location)]) -> Result<u64> {
    let (mut write, mut deleted) = (service.database.write().await?, 0);
    for (digest, place) in chunks {
        let delete = sqlx::query("DELETE FROM chunks WHERE repository_id = $1 AND digest = $2 AND pack = $3");
        let delete = delete.bind(repository).bind(&digest.as_bytes()[..]).bind(&place.pack.0[..]);
        deleted += delete.execute(&mut *write).await?.rows_affected();
    }
    write.commit().await?;
    Ok(deleted)
}

/// Runs `statement`, in which `$1` is the repository and `$2` the time, on the rows of these chunks.
pub async fn change(
    service: &Service,
    repository: RepositoryId,
    statement: &'static str,
    time: Option<Millis>,
    digests: &[Digest],
) -> Result<()> {
    for batch in digests.chunks(BATCH) {
        let sql = format!("{statement} AND digest IN ({})", placeholders(3, batch.len()));
        let change = sqlx::query(AssertSqlSafe(sql)).bind(repository).bind(time);
        let mut write = service.database.write().await?;
        batch.iter().fold(change, |change, digest| change.bind(&digest.as_bytes()[..])).execute(&mut *write).await?;
        write.commit().await?;
    }
    Ok(())
}

pub async fn add_tree(service: &Service, repository: RepositoryId, tree: Digest, object: ObjectId) -> Result<()> {
    let mut write = service.database.write().await?;
    let insert = sqlx::query(
        "INSERT INTO trees (repository_id, digest, object, stored_at) VALUES ($1, $2, $3, $4)
         ON CONFLICT (repository_id, digest) DO UPDATE SET object = $3, stored_at = $4",
    );
    insert.bind(repository).bind(tree.to_string()).bind(&object.0[..]).bind(Millis::now()).execute(&mut *write).await?;
    write.commit().await
}

pub async fn find_tree(service: &Service, repository: RepositoryId, tree: Digest) -> Result<Option<ObjectId>> {
    let select = sqlx::query_scalar("SELECT object FROM trees WHERE repository_id = $1 AND digest = $2");
    let select = select.bind(repository).bind(tree.to_string());
    let object: Option<Vec<u8>> = select.fetch_optional(&mut *service.database.read().await?).await?;
    object.map(|object| Ok(ObjectId(object[..].try_into()?))).transpose()
}

/// In the order in which the pack has them.
pub async fn in_pack(service: &Service, repository: RepositoryId, pack: ObjectId) -> Result<Vec<(Digest, Location)>> {
    let sql = format!("SELECT {COLUMNS} FROM chunks WHERE repository_id = $1 AND pack = $2 ORDER BY start_byte");
    let select = sqlx::query_as(AssertSqlSafe(sql)).bind(repository).bind(&pack.0[..]);
    let rows = select.fetch_all(&mut *service.database.read().await?).await?;
    rows.into_iter().map(|row| Chunk::read(row).map(|chunk| (chunk.digest, chunk.place))).collect()
}

//! Fills an empty installation from a backup. The database takes all of it or nothing.

use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use sqlx::AssertSqlSafe;

use super::{END, HEADER, Header, Rows, Tally};
use crate::database::{Database, SCHEMA_VERSION, Write, tables};
use crate::server::DataDirectory;
use crate::{Config, trees};

const DAMAGED: &str = "it is damaged, or cut short";
/// Far above the largest row.
const MAX_ENTRY_BYTES: u64 = 2 << 30;

pub async fn restore(config: &Config, input: impl Read, progress: &dyn Fn(Tally)) -> Result<Tally> {
    let mut archive = tar::Archive::new(zstd::Decoder::new(input)?);
    let mut entries = archive.entries()?.map(|entry| {
        let (mut entry, mut bytes) = (entry?, Vec::new());
        ensure!(entry.size() <= MAX_ENTRY_BYTES, "an entry is too large");
        entry.read_to_end(&mut bytes)?;
        Ok((entry.path()?.to_string_lossy().into_owned(), bytes))
    });
    let first = entries.next().and_then(Result::ok).filter(|(path, _)| path == HEADER);
    let header: Header = serde_json::from_slice(&first.context("it is not a file of `lockstep backup`")?.1)?;
    ensure!(
        header.schema == SCHEMA_VERSION,
        "it was made by Lockstep {}; restore it with that version",
        header.version
    );

    let data = DataDirectory::take(config)?;
    let (database, depot) =
        (Database::open(config.database.as_ref(), &data.path).await?, config.store.open(&data.path)?);
    let owners = trees::try_store(&depot).await?;
    let (mut write, mut tally) = (database.write().await?, Tally::default());
    require_empty(&mut write).await?;
    // The store may be slow for longer than PostgreSQL lets a server's write rest.
    write.take_time().await?;
    loop {
        let (path, bytes) = entries.next().context(DAMAGED)?.context(DAMAGED)?;
        tally.bytes += bytes.len() as u64;
        match path.split('/').collect::<Vec<_>>()[..] {
            [END] => break,
            ["store", namespace, id] => {
                let id = id.parse().context(DAMAGED)?;
                // One that is there already may be in use, and the archive's checksum comes only at its end.
                if owners.is_empty() || depot.get(namespace, id).await?.is_none() {
                    depot.put_as(namespace, id, bytes.into()).await?;
                }
                tally.objects += 1;
            }
            ["tables", name, _] => {
                let table = tables().find(|table| table.name == name).context(DAMAGED)?;
                let Rows { columns, rows } = serde_json::from_slice(&bytes).context(DAMAGED)?;
                write.load(&table, &columns, &rows).await.with_context(|| format!("cannot fill the table {name}"))?;
                tally.rows += rows.len() as u64;
            }
            _ => bail!(DAMAGED),
        }
        progress(tally);
    }
    std::io::copy(&mut archive.into_inner(), &mut std::io::sink()).context(DAMAGED)?;
    write.resume_ids().await?;
    write.commit().await?;
    trees::pair_with_store(config, &database, &depot).await.map(|()| tally)
}

async fn require_empty(write: &mut Write) -> Result<()> {
    for table in tables() {
        let select = sqlx::query(AssertSqlSafe(format!("SELECT 1 FROM {} LIMIT 1", table.name)));
        let is_empty = select.fetch_optional(&mut **write).await?.is_none();
        ensure!(
            is_empty,
            "the database is not empty, and nothing is ever overwritten; name a new `database`, or a new `data`"
        );
    }
    Ok(())
}

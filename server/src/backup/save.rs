//! Writes a backup, beside running servers or without.

use std::collections::HashSet;
use std::io::Write;

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt};
use lockstep_store::{Depot, ObjectId};
use sqlx::{AssertSqlSafe, Column, Row};

use super::{END, HEADER, Header, Rows, Tally};
use crate::database::{Cell, Connection, Database, SCHEMA_VERSION, SQLITE_FILE, tables};
use crate::{Config, repositories};

const PART_BYTES: usize = 2 << 20;
const READS_AT_ONCE: usize = 8;

/// A repository's number, and an object of it.
type Name = (String, ObjectId);

struct Archive<'a, W: Write> {
    tar: tar::Builder<W>,
    tally: Tally,
    progress: &'a dyn Fn(Tally),
}

pub async fn save(config: &Config, with_store: bool, output: impl Write, progress: &dyn Fn(Tally)) -> Result<Tally> {
    let data = std::path::absolute(&config.data)?;
    ensure!(
        config.database.is_some() || data.join(SQLITE_FILE).exists(),
        "{} holds no database; check `data`",
        data.display()
    );
    let database = Database::open(config.database.as_ref(), &data).await?;
    let depot = with_store.then(|| config.store.open(&data)).transpose()?;
    let mut encoder = zstd::Encoder::new(output, 1)?;
    encoder.include_checksum(true)?;
    let mut archive = Archive { tar: tar::Builder::new(encoder), tally: Tally::default(), progress };
    let header = Header { schema: SCHEMA_VERSION, version: env!("CARGO_PKG_VERSION").to_owned() };
    archive.add(HEADER, &serde_json::to_vec(&header)?)?;

    // The long part comes before the snapshot, so that the collector has little time to move what that names.
    let mut copied = HashSet::new();
    if let Some(depot) = &depot {
        let all = repositories::all(&mut *database.read().await?).await?;
        for namespace in all.iter().map(|repository| repository.id.to_string()) {
            let listed = depot.list(&namespace).await?.into_iter().map(|object| (namespace.clone(), object.id));
            copied.extend(archive.add_objects(depot, listed.collect()).await?);
        }
    }
    let snapshot = &mut *database.snapshot().await?;
    if let Some(depot) = &depot {
        let mut newer = named_objects(snapshot).await?;
        newer.retain(|name| !copied.contains(name));
        archive.tally.lost = (newer.len() - archive.add_objects(depot, newer).await?.len()) as u64;
    }
    // Whichever store it is restored to becomes its own.
    for table in tables() {
        let source = if table.name == "installation" { "id, name, 0 * has_store AS has_store" } else { "*" };
        archive.add_table(snapshot, table.name, source).await?;
    }
    archive.add(END, &[])?;
    archive.tar.into_inner()?.finish()?.flush()?;
    Ok(archive.tally)
}

async fn named_objects(connection: &mut Connection) -> Result<Vec<Name>> {
    let select = sqlx::query_as("SELECT repository_id, pack FROM chunks UNION SELECT repository_id, object FROM trees");
    let rows: Vec<(i64, Vec<u8>)> = select.fetch_all(connection).await?;
    rows.into_iter().map(|(repository, id)| Ok((repository.to_string(), ObjectId(id[..].try_into()?)))).collect()
}

impl<W: Write> Archive<'_, W> {
    fn add(&mut self, path: &str, bytes: &[u8]) -> Result<()> {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o600);
        self.tar.append_data(&mut header, path, bytes).context("cannot write the backup")?;
        self.tally.bytes += bytes.len() as u64;
        (self.progress)(self.tally);
        Ok(())
    }

    /// Returns those that were still there.
    async fn add_objects(&mut self, depot: &Depot, names: Vec<Name>) -> Result<Vec<Name>> {
        let read = async |name: Name| depot.get(&name.0, name.1).await.map(|bytes| (name, bytes));
        let (mut reads, mut found) = (futures_util::stream::iter(names).map(read).buffered(READS_AT_ONCE), Vec::new());
        while let Some((name, bytes)) = reads.try_next().await? {
            let Some(bytes) = bytes else { continue };
            self.tally.objects += 1;
            self.add(&format!("store/{}/{}", name.0, name.1), &bytes)?;
            found.push(name);
        }
        Ok(found)
    }

    async fn add_table(&mut self, connection: &mut Connection, table: &str, columns: &str) -> Result<()> {
        let mut rows = sqlx::query(AssertSqlSafe(format!("SELECT {columns} FROM {table}"))).fetch(connection);
        for number in 1_u64.. {
            let (mut part, mut bytes) = (Rows::default(), 0);
            while bytes < PART_BYTES
                && let Some(row) = rows.try_next().await.with_context(|| format!("cannot read the table {table}"))?
            {
                if part.columns.is_empty() {
                    part.columns = row.columns().iter().map(|column| column.name().to_owned()).collect();
                }
                let cells = (0..row.len()).map(|column| Cell::of(&row, column)).collect::<Result<Vec<_>>>()?;
                bytes += cells.iter().map(Cell::size).sum::<usize>();
                part.rows.push(cells);
            }
            if !part.rows.is_empty() {
                self.tally.rows += part.rows.len() as u64;
                self.add(&format!("tables/{table}/{number}"), &serde_json::to_vec(&part)?)?;
            }
            if bytes < PART_BYTES {
                break;
            }
        }
        Ok(())
    }
}

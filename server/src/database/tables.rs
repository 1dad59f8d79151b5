//! Whole tables, as values that mean the same in both databases.

use anyhow::{Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Row, ValueRef};

use super::Connection;
use super::columns::ROWS_AT_ONCE;
use super::dialect::{MIGRATIONS, OWN_IDS};

pub struct Table {
    pub name: &'static str,
    pub(super) has_own_ids: bool,
}

/// Each comes after those that it refers to.
pub fn tables() -> impl Iterator<Item = Table> {
    let definitions = MIGRATIONS.iter().flat_map(|(_, _, sql)| sql.split("CREATE TABLE ").skip(1));
    definitions.filter_map(|sql| Some(Table { name: sql.split(' ').next()?, has_own_ids: sql.contains(OWN_IDS) }))
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum Cell {
    Null,
    Number(i64),
    Text(String),
    Bytes { base64: String },
}

impl Cell {
    pub fn of(row: &AnyRow, column: usize) -> Result<Self> {
        let value = row.try_get_raw(column)?;
        let is = |kind: sqlx::any::AnyTypeInfoKind| value.type_info().kind() == kind;
        Ok(if value.is_null() {
            Self::Null
        } else if is(sqlx::any::AnyTypeInfoKind::Text) {
            Self::Text(row.try_get(column)?)
        } else if is(sqlx::any::AnyTypeInfoKind::Blob) {
            Self::Bytes { base64: BASE64_STANDARD.encode(row.try_get::<&[u8], _>(column)?) }
        } else {
            Self::Number(row.try_get(column)?)
        })
    }

    /// Roughly, in bytes.
    pub fn size(&self) -> usize {
        match self {
            Self::Text(text) | Self::Bytes { base64: text } => text.len(),
            Self::Null | Self::Number(_) => 8,
        }
    }
}

impl Table {
    pub(super) async fn insert(
        &self,
        connection: &mut Connection,
        with_ids: &str,
        columns: &[String],
        rows: &[Vec<Cell>],
    ) -> Result<()> {
        if let Some(odd) = columns.iter().find(|name| !name.bytes().all(|it| it.is_ascii_lowercase() || it == b'_')) {
            bail!("{odd:?} is no column's name");
        }
        ensure!(rows.iter().all(|row| row.len() == columns.len()), "a row of {} does not fit its columns", self.name);
        for rows in rows.chunks(ROWS_AT_ONCE) {
            let mut bound = 0;
            // PostgreSQL wants a type for a NULL that is bound.
            let mut value = |cell: &Cell| match cell {
                Cell::Null => "NULL".to_owned(),
                Cell::Number(number) => number.to_string(),
                Cell::Text(_) | Cell::Bytes { .. } => {
                    bound += 1;
                    format!("${bound}")
                }
            };
            let values = Vec::from_iter(rows.iter().map(|row| Vec::from_iter(row.iter().map(&mut value)).join(",")));
            let sql =
                format!("INSERT INTO {} ({}) {with_ids} VALUES ({})", self.name, columns.join(","), values.join("),("));
            let mut insert = sqlx::query(AssertSqlSafe(sql)).persistent(false);
            for cell in rows.iter().flatten() {
                match cell {
                    Cell::Text(text) => insert = insert.bind(text.as_str()),
                    Cell::Bytes { base64 } => insert = insert.bind(BASE64_STANDARD.decode(base64)?),
                    Cell::Null | Cell::Number(_) => {}
                }
            }
            insert.execute(&mut *connection).await?;
        }
        Ok(())
    }
}

//! Bounds a search's work. One index gives candidates, newest first and in a few growing batches, and the other filters
//! are tried on those alone. What is left of the history is the next page's, so no mix of filters can be slow.

use std::fmt;
use std::time::Duration;

use anyhow::Result;
use lockstep_protocol::Paged;

use crate::database::{Binds, Connection, Millis, list};
use crate::http::{HttpError, HttpResult};

const BATCHES: [usize; 3] = [64, 192, 384];

/// Ids follow the clock, but for writes that overlap.
const DISORDER: Duration = Duration::from_mins(1);

/// Imported runs have the ids below zero.
const LOWEST: i64 = i32::MIN as i64;

/// A list goes on inside `id` from its `item`'s `row` on, and then with lower ids.
#[derive(Clone, Copy)]
pub struct Cursor {
    pub id: i64,
    pub item: i64,
    pub row: i64,
}

impl Cursor {
    pub fn after(id: i64) -> Self {
        Self { id, item: i64::MAX, row: 0 }
    }

    pub fn read(text: Option<&str>) -> HttpResult<Self> {
        let parse = |text: &str| {
            let mut numbers =
                text.split('.').zip([LOWEST, 0, 0]).map(|(part, least)| part.parse().ok().filter(|it| *it >= least));
            let (id, item, row) =
                (numbers.next()??, numbers.next().unwrap_or(Some(i64::MAX))?, numbers.next().unwrap_or(Some(0))?);
            Some(Self { id, item, row })
        };
        let cursor = text.map_or(Some(Self::after(i64::MAX)), parse);
        cursor.ok_or_else(|| HttpError::bad_parameter("cursor", "it is not one that was given out"))
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.item == i64::MAX { self.id.fmt(out) } else { write!(out, "{}.{}.{}", self.id, self.item, self.row) }
    }
}

pub struct Scan {
    column: &'static str,
    /// A table and a condition for which it has an index that ends in `column`.
    source: String,
    /// The candidates that are left.
    lowest: i64,
    highest: i64,
    weight: usize,
    batches: std::array::IntoIter<usize, 3>,
}

impl Scan {
    /// `weight` multiplies the batches, where a candidate is cheap to try or has several rows.
    pub fn new(column: &'static str, source: String, highest: i64, weight: usize) -> Self {
        Self { column, source, lowest: LOWEST, highest, weight, batches: BATCHES.into_iter() }
    }

    /// Narrows it to the rows of `table` that were created between two times, and adds the conditions that say so.
    pub async fn within(
        mut self,
        connection: &mut Connection,
        table: &str,
        (since, until): (Option<Millis>, Option<Millis>),
        conditions: &mut Vec<String>,
    ) -> Result<Self> {
        let mut nearest = async |side: String| {
            let select = format!("SELECT id AS n FROM {table} WHERE {side} LIMIT 1");
            anyhow::Ok(Binds::default().numbers(connection, &select).await?.pop())
        };
        if let Some(since) = since {
            let before =
                nearest(format!("id + 0 > 0 AND created_at < {} ORDER BY created_at DESC", since.minus(DISORDER).0))
                    .await?;
            let imported = nearest(format!("id < 0 AND created_at + 0 >= {} ORDER BY id", since.0)).await?;
            self.lowest = imported.unwrap_or(before.unwrap_or(0) + 1);
            conditions.push(format!("{table}.created_at >= {}", since.0));
        }
        if let Some(until) = until {
            let after =
                nearest(format!("id + 0 > 0 AND created_at > {} ORDER BY created_at", until.plus(DISORDER).0)).await?;
            self.highest = after.map_or(self.highest, |after| self.highest.min(after - 1));
            conditions.push(format!("{table}.created_at < {}", until.0));
        }
        Ok(self)
    }

    /// The next candidates, as a list for `IN`. There are none at the end of the history, or of this page's share.
    pub async fn next(&mut self, connection: &mut Connection, binds: &Binds) -> Result<Option<String>> {
        let Some(size) = self.batches.next().filter(|_| self.lowest <= self.highest) else { return Ok(None) };
        let Self { column, source, lowest, highest, weight, .. } = &*self;
        let limit = size * weight;
        let select = format!(
            "SELECT {column} AS n FROM {source} AND {column} BETWEEN {lowest} AND {highest} ORDER BY {column} DESC LIMIT {limit}"
        );
        let mut ids = binds.numbers(connection, &select).await?;
        let is_last = ids.len() < limit;
        ids.dedup();
        self.highest = ids.last().filter(|_| !is_last).map_or(LOWEST - 1, |last| last - 1);
        Ok((!ids.is_empty()).then(|| list(ids)))
    }

    /// `found` has more than `limit` if the page is full. `after` gives the cursor that follows an item.
    pub fn page<T>(&self, mut found: Vec<T>, limit: usize, after: impl Fn(&T) -> Cursor) -> Paged<T> {
        let next = match found.len() > limit {
            true => Some(after(&found[limit - 1])),
            false => (self.lowest <= self.highest).then(|| Cursor::after(self.highest + 1)),
        };
        found.truncate(limit);
        Paged { items: found, next: next.map(|cursor| cursor.to_string()) }
    }
}

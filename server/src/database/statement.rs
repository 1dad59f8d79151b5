//! Statements that are put together from a request's filters. Text is only ever bound.

use anyhow::Result;
use lockstep_protocol::{JobId, RepositoryId, RunId, Sha, TestStepId};
use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, FromRow};

use super::{Connection, Json, plain};

#[derive(Default)]
pub struct Binds(Vec<String>);

impl Binds {
    /// Returns its placeholder.
    pub fn text(&mut self, text: impl ToString) -> String {
        self.0.push(plain(&text.to_string()));
        format!("${}", self.0.len())
    }

    /// The condition that a column holds the text, in any letter case.
    pub fn holds(&mut self, column: &str, text: &str) -> String {
        let literal = text.replace('!', "!!").replace('%', "!%").replace('_', "!_");
        format!("LOWER({column}) LIKE LOWER({}) ESCAPE '!'", self.text(format!("%{literal}%")))
    }

    pub async fn rows<T>(&self, connection: &mut Connection, select: String) -> Result<Vec<T>>
    where
        T: for<'r> FromRow<'r, AnyRow> + Send + Unpin,
    {
        let select = sqlx::query_as(AssertSqlSafe(select)).persistent(false);
        Ok(self.0.iter().fold(select, |select, text| select.bind(text.as_str())).fetch_all(connection).await?)
    }

    /// The values of a selection's column `n`, highest first. They travel as one row, since each row costs
    /// the driver more than it costs the database.
    pub async fn numbers(&self, connection: &mut Connection, select: &str) -> Result<Vec<i64>> {
        let joined =
            format!("SELECT '[' || COALESCE(string_agg(CAST(n AS TEXT), ','), '') || ']' FROM ({select}) AS s");
        let rows: Vec<(Json<Vec<i64>>,)> = self.rows(connection, joined).await?;
        let mut numbers = Vec::from_iter(rows.into_iter().flat_map(|(Json(numbers),)| numbers));
        numbers.sort_unstable_by(|a, b| b.cmp(a));
        Ok(numbers)
    }
}

/// What is safe to write into a statement.
pub trait Literal {
    fn literal(&self) -> String;
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl Literal for $number {
            fn literal(&self) -> String {
                self.to_string()
            }
        }
    )*};
}
numbers!(i64, RepositoryId, RunId, JobId, TestStepId);

impl Literal for &Sha {
    fn literal(&self) -> String {
        format!("'{self}'")
    }
}

/// For `IN (…)`.
pub fn list(values: impl IntoIterator<Item = impl Literal>) -> String {
    let values = Vec::from_iter(values.into_iter().map(|value| value.literal()));
    if values.is_empty() { "NULL".to_owned() } else { values.join(",") }
}

/// All of the conditions, in a form for which no index is chosen. The caller has picked one that bounds the work,
/// and without statistics SQLite would often prefer another.
pub fn unindexed(conditions: &[String]) -> String {
    if conditions.is_empty() {
        "1 = 1".to_owned()
    } else {
        format!("CASE WHEN {} THEN 1 END = 1", conditions.join(" AND "))
    }
}

//! Reads and writes that work alike on SQLite and PostgreSQL. Each domain keeps its own queries.

mod columns;
mod dialect;
mod single_writer;
mod statement;

use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use lockstep_protocol::Secret;
use sqlx::pool::PoolConnection;
use sqlx::{Any, AnyPool};
use tokio::sync::watch;

pub use columns::{Flag, Json, Millis, Packed, ROWS_AT_ONCE, pack, placeholders, plain, rows};
pub use dialect::SQLITE_FILE;
use dialect::{Dialect, Transaction};
pub use statement::{Binds, list, unindexed};

pub type Connection = sqlx::AnyConnection;

/// What a write can wake up once it is committed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Topic {
    Inbox,
    Outbox,
    Queue,
    Cancellation,
    Turns,
    Tokens,
    Clock,
    Recovery,
    Progress,
}

type WakeUps = [watch::Sender<()>; Topic::Progress as usize + 1];

pub struct Database {
    pool: AnyPool,
    dialect: Dialect,
    wake_ups: Arc<WakeUps>,
}

impl Database {
    pub async fn open(url: Option<&Secret>, data: &Path) -> Result<Self> {
        let (pool, dialect) = dialect::open(url, data).await?;
        Ok(Self { pool, dialect, wake_ups: Arc::default() })
    }

    pub async fn read(&self) -> Result<PoolConnection<Any>> {
        self.pool.acquire().await.context("cannot reach the database")
    }

    /// Begins a write. On SQLite no other can go on meanwhile, so do nothing slow before its commit.
    pub async fn write(&self) -> Result<Write> {
        let transaction = self.dialect.begin(&self.pool).await.context("cannot begin a write to the database")?;
        Ok(Write { transaction, topics: Vec::new(), wake_ups: self.wake_ups.clone() })
    }

    /// Subscribe before looking, or a change between the look and the wait is missed.
    pub fn subscribe(&self, topic: Topic) -> watch::Receiver<()> {
        self.wake_ups[topic as usize].subscribe()
    }
}

/// A transaction. Dropping it undoes it.
pub struct Write {
    transaction: Transaction,
    topics: Vec<Topic>,
    wake_ups: Arc<WakeUps>,
}

impl Write {
    pub fn wake(&mut self, topic: Topic) {
        if !self.topics.contains(&topic) {
            self.topics.push(topic);
        }
    }

    /// `select`, made to hold its rows against other writes until this one ends.
    pub fn locking(&self, select: &'static str) -> sqlx::AssertSqlSafe<String> {
        self.transaction.locking(select)
    }

    /// Returns when the write is durable.
    pub async fn commit(self) -> Result<()> {
        // On a task of its own: a caller that hangs up must not cost the wake-ups of a write that went through.
        let commit = tokio::spawn(async move {
            self.transaction.commit().await.context("cannot commit to the database")?;
            self.topics.iter().for_each(|topic| self.wake_ups[*topic as usize].send_replace(()));
            Ok(())
        });
        commit.await?
    }
}

impl Deref for Write {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        match &self.transaction {
            Transaction::Sqlite(turn) => turn,
            Transaction::Postgres(transaction) => transaction,
        }
    }
}

impl DerefMut for Write {
    fn deref_mut(&mut self) -> &mut Connection {
        match &mut self.transaction {
            Transaction::Sqlite(turn) => turn,
            Transaction::Postgres(transaction) => transaction,
        }
    }
}

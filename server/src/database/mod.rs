//! Reads and writes that work alike on SQLite and PostgreSQL. Each domain keeps its own queries.

mod columns;
mod dialect;
mod peers;
mod single_writer;
mod statement;
mod tables;
mod wake_ups;

use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use lockstep_protocol::Secret;
use sqlx::pool::PoolConnection;
use sqlx::{Any, AnyPool};
use tokio::sync::watch;

pub use columns::{Flag, Json, Millis, Packed, ROWS_AT_ONCE, pack, placeholders, plain, rows};
use dialect::{Dialect, Transaction};
pub use dialect::{SCHEMA_VERSION, SQLITE_FILE};
use peers::{Monopoly, Peers};
pub use statement::{Binds, list, unindexed};
pub use tables::{Cell, Table, tables};
pub use wake_ups::Topic;
use wake_ups::{Topics, WakeUps};

pub type Connection = sqlx::AnyConnection;

pub struct Database {
    pool: AnyPool,
    dialect: Dialect,
    audience: Audience,
}

/// Who is told of a change.
#[derive(Clone)]
struct Audience {
    here: Arc<WakeUps>,
    /// SQLite has only one server.
    peers: Option<Peers>,
}

impl Audience {
    fn tell(&self, topics: Topics) {
        self.here.wake(topics);
        self.peers.iter().for_each(|peers| peers.tell(topics.for_other_servers()));
    }
}

impl Database {
    pub async fn open(url: Option<&Secret>, data: &Path) -> Result<Self> {
        let ((pool, dialect), here) = (dialect::open(url, data).await?, Arc::new(WakeUps::new()));
        let peers = url.map(|url| Peers::start(url.expose(), here.clone()));
        Ok(Self { pool, dialect, audience: Audience { here, peers } })
    }

    pub async fn read(&self) -> Result<PoolConnection<Any>> {
        self.pool.acquire().await.context("cannot reach the database")
    }

    /// All that is read through it is of one moment, however long it takes. It holds up no write.
    pub async fn snapshot(&self) -> Result<PoolConnection<Any>> {
        let mut connection = self.read().await?;
        connection.close_on_drop();
        sqlx::raw_sql(self.dialect.begin_snapshot()).execute(&mut *connection).await?;
        Ok(connection)
    }

    /// Begins a write. On SQLite no other can go on meanwhile, so do nothing slow before its commit.
    pub async fn write(&self) -> Result<Write> {
        let transaction = self.dialect.begin(&self.pool).await.context("cannot begin a write to the database")?;
        Ok(Write { transaction, topics: Topics::default(), audience: self.audience.clone() })
    }

    /// Subscribe before looking, or a change between the look and the wait is missed.
    pub fn subscribe(&self, topic: Topic) -> watch::Receiver<()> {
        self.audience.here.subscribe(topic)
    }

    /// For news that is no change to the database.
    pub fn wake(&self, topic: Topic) {
        self.audience.tell(Topics::default().with(topic));
    }

    /// There is none while another server has it.
    pub async fn monopoly(&self, topic: Topic, lane: i64) -> Option<Monopoly> {
        match &self.audience.peers {
            Some(peers) => peers.try_lock(i64::from(topic.number()) << 56 ^ lane).await,
            None => Some(Monopoly::default()),
        }
    }
}

/// A transaction. Dropping it undoes it.
pub struct Write {
    transaction: Transaction,
    topics: Topics,
    audience: Audience,
}

impl Write {
    pub fn wake(&mut self, topic: Topic) {
        self.topics = self.topics.with(topic);
    }

    /// The end of a SELECT that is to hold its rows, and leave out those that another write holds.
    pub fn skip_locked(&self) -> &'static str {
        self.transaction.skip_locked()
    }

    /// For a write that no server is waiting for.
    pub async fn take_time(&mut self) -> Result<()> {
        if matches!(self.transaction, Transaction::Postgres(_)) {
            sqlx::query(dialect::NO_TIME_LIMIT).execute(&mut **self).await?;
        }
        Ok(())
    }

    /// What an INSERT has to say if it brings its ids.
    pub fn with_own_ids(&self) -> &'static str {
        self.transaction.with_own_ids()
    }

    /// Adds rows as they are, with their ids.
    pub async fn load(&mut self, table: &Table, columns: &[String], rows: &[Vec<Cell>]) -> Result<()> {
        let with_ids = self.with_own_ids();
        table.insert(self, with_ids, columns, rows).await
    }

    /// After that, has each table's new ids follow those that it has.
    pub async fn resume_ids(&mut self) -> Result<()> {
        for table in tables().filter(|table| table.has_own_ids) {
            if let Some(statement) = self.transaction.resume_ids(table.name) {
                sqlx::query(sqlx::AssertSqlSafe(statement)).execute(&mut **self).await?;
            }
        }
        Ok(())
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
            self.audience.tell(self.topics);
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

//! All that differs between SQLite and PostgreSQL: connecting, ids, beginning a write, and row locks. Wake-ups
//! between servers are in `peers`.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use lockstep_protocol::Secret;
use sqlx::any::AnyPoolOptions;
use sqlx::migrate::{Migration, MigrationType, Migrator};
use sqlx::{Any, AnyPool, AssertSqlSafe, SqlSafeStr};

use super::single_writer::{SingleWriter, Turn};

pub const MIGRATIONS: [(i64, &str, &str); 1] = [(1, "initial", include_str!("../../../migrations/0001_initial.sql"))];

pub const SCHEMA_VERSION: usize = MIGRATIONS.len();
pub const OWN_IDS: &str = "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY";
/// A server that is cut off in the middle of a write would hold its runs for good.
const POSTGRES_SETTINGS: &str = "SET idle_in_transaction_session_timeout = '60s'";
pub const NO_TIME_LIMIT: &str = "SET LOCAL idle_in_transaction_session_timeout = 0";
pub const SQLITE_FILE: &str = "lockstep.db";
const SQLITE_SETTINGS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA busy_timeout = 30000";

pub enum Dialect {
    Sqlite(SingleWriter),
    Postgres,
}

pub enum Transaction {
    Sqlite(Turn),
    Postgres(sqlx::Transaction<'static, Any>),
}

pub async fn open(url: Option<&Secret>, data: &Path) -> Result<(AnyPool, Dialect)> {
    sqlx::any::install_default_drivers();
    match url {
        Some(url) => open_postgres(url.expose()).await,
        None => open_sqlite(&data.join(SQLITE_FILE)).await,
    }
}

async fn open_postgres(url: &str) -> Result<(AnyPool, Dialect)> {
    ensure!(
        url.starts_with("postgres://") || url.starts_with("postgresql://"),
        "`database` is not a postgres:// URL; leave it out to use SQLite in the data directory"
    );
    let pool = AnyPoolOptions::new()
        .after_connect(|connection, _| {
            Box::pin(async { sqlx::raw_sql(POSTGRES_SETTINGS).execute(connection).await.map(drop) })
        })
        .connect(url)
        .await
        .context("cannot connect to PostgreSQL; check `database`")?;
    migrate(&pool, str::to_owned).await?;
    Ok((pool, Dialect::Postgres))
}

async fn open_sqlite(file: &Path) -> Result<(AnyPool, Dialect)> {
    let file_url = url::Url::from_file_path(file).map_err(|()| anyhow!("{} is not absolute", file.display()))?;
    let pool = AnyPoolOptions::new()
        .max_connections(5)
        .test_before_acquire(false)
        .after_connect(|connection, _| {
            Box::pin(async { sqlx::raw_sql(SQLITE_SETTINGS).execute(connection).await.map(drop) })
        })
        .connect(&format!("sqlite://{}?mode=rwc", file_url.path()))
        .await
        .with_context(|| format!("cannot open the database {}", file.display()))?;
    let adapt = |sql: &str| sql.replace(OWN_IDS, "INTEGER PRIMARY KEY AUTOINCREMENT").replace("BYTEA", "BLOB");
    migrate(&pool, adapt).await?;
    Ok((pool.clone(), Dialect::Sqlite(SingleWriter::start(pool))))
}

async fn migrate(pool: &AnyPool, adapt: fn(&str) -> String) -> Result<()> {
    let migrations = MIGRATIONS.map(|(version, name, sql)| {
        Migration::new(version, name.into(), MigrationType::Simple, AssertSqlSafe(adapt(sql)).into_sql_str(), false)
    });
    Migrator::with_migrations(migrations.into())
        .run(pool)
        .await
        .context("cannot bring the database up to date; was it written by another version of Lockstep?")
}

impl Dialect {
    pub fn begin_snapshot(&self) -> &'static str {
        match self {
            Self::Sqlite(_) => "BEGIN",
            Self::Postgres => {
                "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL idle_in_transaction_session_timeout = 0"
            }
        }
    }

    pub async fn begin(&self, pool: &AnyPool) -> Result<Transaction> {
        Ok(match self {
            Self::Sqlite(writer) => Transaction::Sqlite(writer.turn().await?),
            Self::Postgres => Transaction::Postgres(pool.begin().await?),
        })
    }
}

impl Transaction {
    pub fn locking(&self, select: &'static str) -> AssertSqlSafe<String> {
        AssertSqlSafe(match self {
            Self::Sqlite(_) => select.to_owned(),
            // Plain FOR UPDATE would also stop every insert that merely refers to the row.
            Self::Postgres(_) => format!("{select} FOR NO KEY UPDATE"),
        })
    }

    pub fn skip_locked(&self) -> &'static str {
        if matches!(self, Self::Postgres(_)) { "FOR UPDATE SKIP LOCKED" } else { "" }
    }

    /// What an INSERT has to say if it brings its ids.
    pub fn with_own_ids(&self) -> &'static str {
        if matches!(self, Self::Postgres(_)) { "OVERRIDING SYSTEM VALUE" } else { "" }
    }

    pub fn resume_ids(&self, table: &str) -> Option<String> {
        matches!(self, Self::Postgres(_)).then(|| {
            format!("SELECT setval(pg_get_serial_sequence('{table}', 'id'), MAX(id)) FROM {table} WHERE id > 0")
        })
    }

    pub async fn commit(self) -> Result<()> {
        match self {
            Self::Sqlite(turn) => turn.commit().await,
            Self::Postgres(transaction) => Ok(transaction.commit().await?),
        }
    }
}

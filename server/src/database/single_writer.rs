//! SQLite's one writer. Waiting writes take turns inside one transaction, each under a savepoint, and share its
//! commit: one sync for all of them, and none of them spins on the database's lock.

use std::ops::{Deref, DerefMut};

use anyhow::{Context, Result, anyhow};
use sqlx::AnyPool;
use tokio::sync::{OwnedMutexGuard, mpsc, oneshot};

use super::Connection;

/// Bounds how long the first write of a batch waits for the last.
const MAX_BATCH: usize = 128;

type Shared = std::sync::Arc<tokio::sync::Mutex<sqlx::pool::PoolConnection<sqlx::Any>>>;
type Request = oneshot::Sender<Turn>;
type Receipt = oneshot::Sender<Result<(), String>>;

pub struct SingleWriter {
    requests: mpsc::UnboundedSender<Request>,
}

/// One write's use of the connection.
pub struct Turn {
    connection: OwnedMutexGuard<sqlx::pool::PoolConnection<sqlx::Any>>,
    keep: oneshot::Sender<Receipt>,
}

impl SingleWriter {
    pub fn start(pool: AnyPool) -> Self {
        let (requests, waiting) = mpsc::unbounded_channel();
        tokio::spawn(serve(pool, waiting));
        Self { requests }
    }

    pub async fn turn(&self) -> Result<Turn> {
        let (request, turn) = oneshot::channel();
        self.requests.send(request).map_err(|_| anyhow!("the database's writer has stopped"))?;
        turn.await.context("SQLite refused to begin; the server's log has the cause")
    }
}

impl Turn {
    pub async fn commit(self) -> Result<()> {
        let (receipt, committed) = oneshot::channel();
        drop(self.connection);
        let _ = self.keep.send(receipt);
        committed.await.context("the database's writer has stopped")?.map_err(anyhow::Error::msg)
    }
}

async fn serve(pool: AnyPool, mut waiting: mpsc::UnboundedReceiver<Request>) {
    let mut connection = None;
    while let Some(first) = waiting.recv().await {
        let mut receipts = Vec::new();
        let outcome = commit_batch(&pool, &mut connection, first, &mut waiting, &mut receipts).await;
        if let Err(error) = &outcome {
            tracing::error!("cannot write to SQLite: {error}");
            // Closing it is the one sure way to end whatever transaction it is still in.
            if let Some(broken) = connection.take() {
                broken.lock().await.close_on_drop();
            }
        }
        let outcome = outcome.map_err(|error| error.to_string());
        receipts.into_iter().for_each(|receipt| drop(receipt.send(outcome.clone())));
    }
}

async fn commit_batch(
    pool: &AnyPool,
    connection: &mut Option<Shared>,
    first: Request,
    waiting: &mut mpsc::UnboundedReceiver<Request>,
    receipts: &mut Vec<Receipt>,
) -> sqlx::Result<()> {
    let connection = match connection {
        Some(open) => open,
        None => connection.insert(Shared::new(pool.acquire().await?.into())),
    };
    let mut request = first;
    let mut before = "BEGIN IMMEDIATE; SAVEPOINT turn";
    for served in 1.. {
        let mut guard = connection.clone().lock_owned().await;
        sqlx::raw_sql(before).execute(&mut **guard).await?;
        let (keep, kept) = oneshot::channel();
        drop(request.send(Turn { connection: guard, keep }));
        match kept.await {
            Ok(receipt) => receipts.push(receipt),
            Err(_dropped) => _ = sqlx::raw_sql("ROLLBACK TO turn").execute(&mut **connection.lock().await).await?,
        }
        let Some(next) = (served < MAX_BATCH).then(|| waiting.try_recv().ok()).flatten() else { break };
        (request, before) = (next, "RELEASE turn; SAVEPOINT turn");
    }
    sqlx::raw_sql("COMMIT").execute(&mut **connection.lock().await).await.map(drop)
}

impl Deref for Turn {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.connection
    }
}

impl DerefMut for Turn {
    fn deref_mut(&mut self) -> &mut Connection {
        &mut self.connection
    }
}

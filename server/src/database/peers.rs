//! How the servers of one PostgreSQL database work together. Each has one session, on which it hears and sends
//! wake-ups, and holds the advisory locks of the work that only one may do at a time. A server that dies loses its
//! session, and so its locks.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use lockstep_protocol::Secret;
use sqlx::postgres::PgListener;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::wake_ups::{Topics, WakeUps};

const CHANNEL: &str = "lockstep";
/// A server notices that its session is dead within two of these, which is before the database gives its locks away.
const PATIENCE: Duration = Duration::from_secs(10);
const END_SILENT_SESSION: &str = "SET idle_session_timeout = '30s'";
const RECONNECT_PAUSE: Duration = Duration::from_millis(250);

enum Request {
    Tell(Topics),
    Lock(i64, oneshot::Sender<Monopoly>),
    /// The token says whether the session that took the lock has ended.
    Unlock(i64, CancellationToken),
}

#[derive(Clone)]
pub struct Peers(mpsc::UnboundedSender<Request>);

/// The right to do some work that no other server may do meanwhile.
#[derive(Default)]
pub struct Monopoly {
    lock: Option<(i64, Peers)>,
    lost: CancellationToken,
}

impl Monopoly {
    /// The work is dropped if the right is lost.
    pub async fn run(self, work: impl Future<Output = ()>) {
        self.lost.run_until_cancelled(work).await;
    }
}

impl Drop for Monopoly {
    fn drop(&mut self) {
        if let Some((key, peers)) = &self.lock {
            let _ = peers.0.send(Request::Unlock(*key, self.lost.clone()));
        }
    }
}

impl Peers {
    pub fn start(url: &str, wake_ups: Arc<WakeUps>) -> Self {
        let (sender, requests) = mpsc::unbounded_channel();
        let mut link = Link { name: Secret::random(), own: sender.downgrade(), requests, wake_ups };
        let url = url.to_owned();
        tokio::spawn(async move {
            while !link.requests.is_closed()
                && let Err(error) = link.serve(&url).await
            {
                tracing::warn!("cannot hear other servers for now: {error:#}");
                tokio::time::sleep(RECONNECT_PAUSE).await;
            }
        });
        Self(sender)
    }

    /// It is sent after the commit, since NOTIFY in a transaction makes all commits take turns.
    pub fn tell(&self, topics: Topics) {
        if topics != Topics::default() {
            let _ = self.0.send(Request::Tell(topics));
        }
    }

    pub async fn try_lock(&self, key: i64) -> Option<Monopoly> {
        let (answer, answered) = oneshot::channel();
        self.0.send(Request::Lock(key, answer)).ok()?;
        answered.await.ok()
    }
}

struct Link {
    name: Secret,
    own: mpsc::WeakUnboundedSender<Request>,
    requests: mpsc::UnboundedReceiver<Request>,
    wake_ups: Arc<WakeUps>,
}

impl Link {
    /// One session. It ends well only when the database is closed.
    async fn serve(&mut self, url: &str) -> Result<()> {
        let mut session = timeout(PATIENCE, connect(url)).await.context("PostgreSQL does not answer")??;
        let lost = CancellationToken::new();
        let _ends_with_session = lost.clone().drop_guard();
        // Anything may have happened since the last one.
        self.wake_ups.wake(Topics::ALL);
        loop {
            let mut requests = Vec::new();
            tokio::select! {
                heard = session.try_recv() => {
                    let heard = heard?.context("the connection was closed")?;
                    let news = heard.payload().split_once(' ').filter(|(sender, _)| *sender != self.name.expose());
                    self.wake_ups.wake(Topics(news.and_then(|(_, topics)| topics.parse().ok()).unwrap_or(0)));
                    continue;
                }
                count = timeout(PATIENCE, self.requests.recv_many(&mut requests, 1000)) => if count == Ok(0) {
                    return Ok(());
                },
            }
            timeout(PATIENCE, self.answer(&mut session, requests, &lost))
                .await
                .context("PostgreSQL does not answer")??;
        }
    }

    async fn answer(&self, session: &mut PgListener, requests: Vec<Request>, lost: &CancellationToken) -> Result<()> {
        if requests.is_empty() {
            sqlx::query("SELECT 1").execute(&mut *session).await?;
        }
        let mut news = 0;
        for request in requests {
            match request {
                Request::Tell(topics) => news |= topics.0,
                Request::Lock(key, answer) => {
                    if sqlx::query_scalar("SELECT pg_try_advisory_lock($1)").bind(key).fetch_one(&mut *session).await? {
                        let lock = self.own.upgrade().map(|sender| (key, Peers(sender)));
                        drop(answer.send(Monopoly { lock, lost: lost.clone() }));
                    }
                }
                Request::Unlock(_, session) if session.is_cancelled() => {}
                Request::Unlock(key, _) => {
                    _ = sqlx::query("SELECT pg_advisory_unlock($1)").bind(key).execute(&mut *session).await?
                }
            }
        }
        if news != 0 {
            let notify = sqlx::query("SELECT pg_notify($1, $2)").bind(CHANNEL);
            notify.bind(format!("{} {news}", self.name.expose())).execute(session).await?;
        }
        Ok(())
    }
}

async fn connect(url: &str) -> Result<PgListener> {
    let mut session = PgListener::connect(url).await?;
    session.eager_reconnect(false);
    session.listen(CHANNEL).await?;
    sqlx::query(END_SILENT_SESSION).execute(&mut session).await?;
    Ok(session)
}

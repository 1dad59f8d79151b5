use bytes::Bytes;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, RequestBuilder};

use super::{Client, ClientError, Patience, Store, decode, persist};
use crate::{CacheEntry, CacheQuery, Heartbeat, Report, Secret, ShardPlan, ShardQuery};

/// A worker's right to act for one attempt. Every call is safe to repeat, and is repeated while the server is away.
#[derive(Clone)]
pub struct Lease {
    /// The trees of the attempt's repository.
    pub store: Store,
    client: Client,
    token: Secret,
}

impl Lease {
    pub(super) fn new(client: &Client, token: Secret) -> Self {
        Self { store: Store::new(client, "lease", Some(token.clone())), client: client.clone(), token }
    }

    /// Renews the lease. Returns when the next renewal is due, or as soon as the job is cancelled.
    pub async fn heartbeat(&self, knows_of_cancel: bool) -> Result<Heartbeat, ClientError> {
        let path = format!("heartbeat?knows_of_cancel={knows_of_cancel}");
        decode(persist(Patience::Endless, || self.request(Method::POST, &path)).await?)
    }

    /// Adds a zstd frame to the log, whose text starts at byte `offset`.
    pub async fn append_log(&self, offset: u64, frame: Bytes) -> Result<(), ClientError> {
        let request = || self.request(Method::PUT, &format!("log/{offset}")).body(frame.clone());
        persist(Patience::Endless, request).await.map(drop)
    }

    pub async fn report(&self, report: &Report) -> Result<(), ClientError> {
        let body = Bytes::from(serde_json::to_vec(report)?);
        let request =
            || self.request(Method::PUT, "report").header(CONTENT_TYPE, "application/json").body(body.clone());
        persist(Patience::Endless, request).await.map(drop)
    }

    pub async fn find_cache(&self, query: &CacheQuery) -> Result<Option<CacheEntry>, ClientError> {
        decode(persist(Patience::WhileAway, || self.request(Method::POST, "cache").json(query)).await?)
    }

    pub async fn plan_shard(&self, query: &ShardQuery) -> Result<ShardPlan, ClientError> {
        decode(persist(Patience::WhileAway, || self.request(Method::POST, "shard").json(query)).await?)
    }

    /// Returns when the server answers.
    pub async fn reach_server(&self) -> Result<(), ClientError> {
        persist(Patience::WhileAway, || self.request(Method::GET, "git/info/refs")).await.map(drop)
    }

    /// The address from which git fetches the run's commit, and the header that lets it.
    pub fn git_remote(&self) -> (String, Secret) {
        (format!("{}/lease/git", self.client.api), format!("Authorization: Bearer {}", self.token.expose()).into())
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, &format!("lease/{path}")).bearer_auth(self.token.expose())
    }
}

use bytes::Bytes;
use lockstep_workflow::Revision;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, RequestBuilder};

use super::{Client, ClientError, Patience, Store, decode, persist};
use crate::{
    CacheEntry, CacheQuery, Credentials, Heartbeat, ImageQuery, PinnedCommit, Report, Secret, ShardPlan, ShardQuery,
    Source,
};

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

    /// The inner error says why the job can't have them.
    pub async fn credentials(&self) -> Result<Result<Credentials, String>, ClientError> {
        decode(persist(Patience::WhileAway, || self.request(Method::POST, "credentials")).await?)
    }

    /// The digest that the image has in this run, if it has one yet.
    pub async fn pin_image(&self, query: &ImageQuery) -> Result<Option<String>, ClientError> {
        decode(persist(Patience::WhileAway, || self.request(Method::POST, "image").json(query)).await?)
    }

    /// The commit that the revision is in this run, or why it can't be fetched.
    pub async fn pin_revision(&self, revision: &Revision) -> Result<Result<PinnedCommit, String>, ClientError> {
        decode(persist(Patience::WhileAway, || self.request(Method::POST, "revision").json(revision)).await?)
    }

    /// Returns when the server answers.
    pub async fn reach_server(&self) -> Result<(), ClientError> {
        persist(Patience::WhileAway, || self.request(Method::GET, "git/own/info/refs")).await.map(drop)
    }

    /// The address from which git fetches the server's commits, and the header that lets it.
    pub fn git_remote(&self, source: Source) -> (String, Secret) {
        (
            format!("{}/lease/git/{source}", self.client.api),
            format!("Authorization: Bearer {}", self.token.expose()).into(),
        )
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, &format!("lease/{path}")).bearer_auth(self.token.expose())
    }
}

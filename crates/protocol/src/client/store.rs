use bytes::Bytes;
use lockstep_store::{Digest, Remote, RemoteError, decode_digests, encode_digests};
use reqwest::Method;

use super::{Client, Patience, persist};
use crate::Secret;

/// One repository's trees on the server. Only a lease may write to them.
#[derive(Clone)]
pub struct Store {
    http: reqwest::Client,
    root: String,
    lease: Option<Secret>,
}

impl Store {
    pub(super) fn new(client: &Client, path: &str, lease: Option<Secret>) -> Self {
        Self { http: client.bulk.clone(), root: format!("{}/{path}", client.api), lease }
    }

    async fn call(&self, method: Method, path: &str, body: Bytes) -> Result<Bytes, RemoteError> {
        let request = || self.http.request(method.clone(), format!("{}/{path}", self.root)).body(body.clone());
        Ok(match &self.lease {
            Some(token) => persist(Patience::WhileAway, || request().bearer_auth(token.expose())).await?,
            None => persist(Patience::Brief, request).await?,
        })
    }
}

impl Remote for Store {
    async fn missing(&self, chunks: &[Digest]) -> Result<Vec<Digest>, RemoteError> {
        Ok(decode_digests(&self.call(Method::POST, "chunks/missing", encode_digests(chunks)).await?)?)
    }

    async fn put_pack(&self, pack: Bytes) -> Result<(), RemoteError> {
        self.call(Method::PUT, "chunks", pack).await.map(drop)
    }

    async fn get_pack(&self, chunks: &[Digest]) -> Result<Bytes, RemoteError> {
        self.call(Method::POST, "chunks", encode_digests(chunks)).await
    }

    async fn report_damage(&self, chunks: &[Digest]) -> Result<(), RemoteError> {
        self.call(Method::POST, "chunks/damaged", encode_digests(chunks)).await.map(drop)
    }

    async fn put_manifest(&self, manifest: Bytes) -> Result<(), RemoteError> {
        self.call(Method::PUT, "trees", manifest).await.map(drop)
    }

    async fn get_manifest(&self, tree: Digest) -> Result<Bytes, RemoteError> {
        self.call(Method::GET, &format!("trees/{tree}"), Bytes::new()).await
    }
}

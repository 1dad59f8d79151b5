use bytes::Bytes;
use lockstep_store::{Digest, Remote, RemoteError, decode_digests, encode_digests};
use reqwest::Method;

use super::{Client, Patience, authorised, persist};
use crate::Secret;

/// One repository's trees on the server. Only a lease may write to them.
#[derive(Clone)]
pub struct Store {
    http: reqwest::Client,
    root: String,
    token: Option<Secret>,
    patience: Patience,
}

impl Store {
    pub(super) fn new(client: &Client, path: &str, lease: Option<Secret>) -> Self {
        let patience = if lease.is_some() { Patience::WhileAway } else { Patience::Brief };
        let token = lease.or_else(|| client.token.clone());
        Self { http: client.bulk.clone(), root: format!("{}/{path}", client.api), token, patience }
    }

    async fn call(&self, method: Method, path: &str, body: Bytes) -> Result<Bytes, RemoteError> {
        let request = || self.http.request(method.clone(), format!("{}/{path}", self.root)).body(body.clone());
        Ok(persist(self.patience, || authorised(request(), self.token.as_ref())).await?)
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

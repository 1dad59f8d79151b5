//! The one client of the server's API.

use std::time::Duration;

use bytes::Bytes;
use lockstep_results::TestResult;
use lockstep_store::{Digest, Remote, RemoteError, decode_digests, encode_digests};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Method, RequestBuilder, StatusCode, Url};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Assignment, AttemptId, Claim, Heartbeat, Report, RunDetail, RunId, RunSummary, Secret, TestStepId};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than any wait that the server makes on purpose.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const FIRST_RETRY: Duration = Duration::from_millis(50);
const LAST_RETRY: Duration = Duration::from_secs(5);
/// About two minutes of tries: a transfer outlasts a server's restart, but not a broken store.
const TRANSFER_TRIES: usize = 30;

/// The body of every answer that is not a success.
#[derive(Debug, Serialize, Deserialize)]
pub struct ApiError {
    pub error: String,
}

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("{0:?} is not a server's address; give one such as https://ci.example.org")]
    Address(String),
    #[error("cannot reach the server")]
    Transport(#[from] reqwest::Error),
    #[error("the server answered {status}: {message}")]
    Refused { status: StatusCode, message: String },
    #[error("the server's answer is unreadable; is it a Lockstep server of this version?")]
    Unreadable(#[from] serde_json::Error),
}

impl ClientError {
    /// The attempt is no longer this worker's, and nothing more that it sends will count.
    pub fn is_lease_lost(&self) -> bool {
        matches!(self, Self::Refused { status: StatusCode::GONE, .. })
    }

    fn is_passing(&self) -> bool {
        match self {
            Self::Transport(error) => !error.is_builder(),
            Self::Refused { status, .. } => {
                status.is_server_error()
                    || matches!(*status, StatusCode::TOO_MANY_REQUESTS | StatusCode::REQUEST_TIMEOUT)
            }
            Self::Address(_) | Self::Unreadable(_) => false,
        }
    }
}

#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    api: String,
}

impl Client {
    pub fn new(server: &str) -> Result<Self, ClientError> {
        let url = Url::parse(server).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| ClientError::Address(server.to_owned()))?;
        // An error only means that a provider is installed already.
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, but is the one backend of all our clients"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut http = reqwest::Client::builder().connect_timeout(CONNECT_TIMEOUT).read_timeout(IDLE_TIMEOUT);
        if url.scheme() == "http" {
            // Tokens travel in the clear here, so never by way of a proxy; and loading root certificates is slow.
            http = http.no_proxy().tls_certs_only([]);
        }
        Ok(Self { http: http.build()?, api: format!("{}/api/v1", url.as_str().trim_end_matches('/')) })
    }

    /// The newest runs, newest first.
    pub async fn runs(&self) -> Result<Vec<RunSummary>, ClientError> {
        decode(send(self.request(Method::GET, "runs")).await?)
    }

    pub async fn run(&self, run: RunId) -> Result<RunDetail, ClientError> {
        decode(send(self.request(Method::GET, &format!("runs/{run}"))).await?)
    }

    pub async fn test_results(&self, step: TestStepId) -> Result<Vec<TestResult>, ClientError> {
        decode(send(self.request(Method::GET, &format!("test-steps/{step}/results"))).await?)
    }

    /// An attempt's log so far, from byte `offset` on.
    pub async fn log(&self, attempt: AttemptId, offset: u64) -> Result<Bytes, ClientError> {
        send(self.request(Method::GET, &format!("attempts/{attempt}/log?offset={offset}"))).await
    }

    /// The name of the pool that a token belongs to. Waits for the server to come up.
    pub async fn pool(&self, token: &Secret) -> Result<String, ClientError> {
        decode(persist(usize::MAX, || self.request(Method::GET, "pool").bearer_auth(token.expose())).await?)
    }

    /// Waits a while for a job of the token's pool.
    pub async fn claim(&self, token: &Secret, claim: &Claim) -> Result<Option<Assignment>, ClientError> {
        let request = || self.request(Method::POST, "pool/claims").bearer_auth(token.expose()).json(claim);
        decode(persist(usize::MAX, request).await?)
    }

    pub fn lease(&self, token: Secret) -> Lease {
        Lease { client: self.clone(), token }
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}/{path}", self.api))
    }
}

/// A worker's right to act for one attempt. Every call is safe to repeat, and is repeated while the server is away.
#[derive(Clone)]
pub struct Lease {
    client: Client,
    token: Secret,
}

impl Lease {
    /// Renews the lease. Returns when the next renewal is due, or as soon as the job is cancelled.
    pub async fn heartbeat(&self, knows_of_cancel: bool) -> Result<Heartbeat, ClientError> {
        let path = format!("heartbeat?knows_of_cancel={knows_of_cancel}");
        decode(self.call(usize::MAX, Method::POST, &path, Bytes::new()).await?)
    }

    /// Adds a zstd frame to the log, whose text starts at byte `offset`.
    pub async fn append_log(&self, offset: u64, frame: Bytes) -> Result<(), ClientError> {
        self.call(usize::MAX, Method::PUT, &format!("log/{offset}"), frame).await.map(drop)
    }

    pub async fn report(&self, report: &Report) -> Result<(), ClientError> {
        let body = Bytes::from(serde_json::to_vec(report)?);
        let request =
            || self.request(Method::PUT, "report").header(CONTENT_TYPE, "application/json").body(body.clone());
        persist(usize::MAX, request).await.map(drop)
    }

    /// The address from which git fetches the run's commit, and the header that lets it.
    pub fn git_remote(&self) -> (String, Secret) {
        (format!("{}/lease/git", self.client.api), format!("Authorization: Bearer {}", self.token.expose()).into())
    }

    async fn call(&self, tries: usize, method: Method, path: &str, body: Bytes) -> Result<Bytes, ClientError> {
        persist(tries, || self.request(method.clone(), path).body(body.clone())).await
    }

    async fn transfer(&self, method: Method, path: &str, body: Bytes) -> Result<Bytes, RemoteError> {
        Ok(self.call(TRANSFER_TRIES, method, path, body).await?)
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, &format!("lease/{path}")).bearer_auth(self.token.expose())
    }
}

impl Remote for Lease {
    async fn missing(&self, chunks: &[Digest]) -> Result<Vec<Digest>, RemoteError> {
        Ok(decode_digests(&self.transfer(Method::POST, "chunks/missing", encode_digests(chunks)).await?)?)
    }

    async fn put_pack(&self, pack: Bytes) -> Result<(), RemoteError> {
        self.transfer(Method::PUT, "chunks", pack).await.map(drop)
    }

    async fn get_pack(&self, chunks: &[Digest]) -> Result<Bytes, RemoteError> {
        self.transfer(Method::POST, "chunks", encode_digests(chunks)).await
    }

    async fn put_manifest(&self, manifest: Bytes) -> Result<(), RemoteError> {
        self.transfer(Method::PUT, "trees", manifest).await.map(drop)
    }

    async fn get_manifest(&self, tree: Digest) -> Result<Bytes, RemoteError> {
        self.transfer(Method::GET, &format!("trees/{tree}"), Bytes::new()).await
    }
}

fn decode<T: DeserializeOwned>(body: Bytes) -> Result<T, ClientError> {
    Ok(serde_json::from_slice(&body)?)
}

async fn send(request: RequestBuilder) -> Result<Bytes, ClientError> {
    let response = request.send().await?;
    let status = response.status();
    let body = response.bytes().await?;
    if status.is_success() {
        return Ok(body);
    }
    let message = match serde_json::from_slice::<ApiError>(&body) {
        Ok(answer) => answer.error,
        Err(_) => String::from_utf8_lossy(&body).chars().take(200).collect(),
    };
    Err(ClientError::Refused { status, message })
}

/// Sends a request until it is answered for good, `tries` times at most.
async fn persist(tries: usize, request: impl Fn() -> RequestBuilder) -> Result<Bytes, ClientError> {
    let mut pause = FIRST_RETRY;
    for _ in 1..tries {
        match send(request()).await {
            Err(error) if error.is_passing() => {
                tracing::warn!(error = &error as &dyn std::error::Error, "trying again in {pause:?}");
                tokio::time::sleep(pause).await;
                pause = LAST_RETRY.min(pause * 2);
            }
            answer => return answer,
        }
    }
    send(request()).await
}

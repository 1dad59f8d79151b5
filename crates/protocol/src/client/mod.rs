//! The one client of the server's API.

mod hosted;
mod lease;
mod store;

use std::time::Duration;

use bytes::Bytes;
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use hosted::Visit;
pub use lease::Lease;
pub use store::Store;

use crate::{
    Assignment, AttemptId, Claim, PROTOCOL, PROTOCOL_HEADER, Question, RepositoryId, RunDetail, RunId, RunQuery,
    RunSearch, RunSummary, Search, Secret, SickNote,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Longer than any wait that the server makes on purpose.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const FIRST_RETRY: Duration = Duration::from_millis(50);
const LAST_RETRY: Duration = Duration::from_secs(5);
const FEW_TRIES: usize = 5;
pub const DEFAULT_STALL_TIMEOUT: Duration = Duration::from_secs(60);

/// The body of every answer that is not a success.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ApiError {
    /// For a person.
    pub error: String,
    /// For a program: the status's name, such as `not_found`.
    pub code: String,
    /// The one that is wrong, if it is known.
    pub parameter: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("{0:?} is not a server's address; give one such as https://ci.example.org")]
    Address(String),
    #[error("{}", if .0.is_timeout() { "the connection to the server stalled" } else { "the connection to the server failed" })]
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

    /// The server is down, or its proxy says so.
    fn is_away(&self) -> bool {
        match self {
            Self::Transport(error) => error.is_connect(),
            Self::Refused { status, .. } => {
                matches!(*status, StatusCode::BAD_GATEWAY | StatusCode::SERVICE_UNAVAILABLE)
            }
            Self::Address(_) | Self::Unreadable(_) => false,
        }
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
    /// For trees, where no silence is on purpose.
    bulk: reqwest::Client,
    api: String,
    token: Option<Secret>,
}

impl Client {
    pub fn new(server: &str) -> Result<Self, ClientError> {
        Self::with_stall_timeout(server, DEFAULT_STALL_TIMEOUT)
    }

    /// A piece of a tree on which nothing arrives for `stall_timeout` is asked for again.
    pub fn with_stall_timeout(server: &str, stall_timeout: Duration) -> Result<Self, ClientError> {
        let url = Url::parse(server).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or_else(|| ClientError::Address(server.to_owned()))?;
        // An error only means that a provider is installed already.
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, but is the one backend of all our clients"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let build = |timeout| {
            let http = reqwest::Client::builder().connect_timeout(CONNECT_TIMEOUT).read_timeout(timeout);
            // Without TLS tokens travel in the clear, so never by way of a proxy; and loading root certificates is slow.
            if url.scheme() == "http" { http.no_proxy().tls_certs_only([]) } else { http }.build()
        };
        Ok(Self {
            http: build(IDLE_TIMEOUT)?,
            bulk: build(stall_timeout)?,
            api: format!("{}/api/v1", url.as_str().trim_end_matches('/')),
            token: None,
        })
    }

    /// Asks with a person's API token.
    pub fn with_token(self, token: Secret) -> Self {
        Self { token: Some(token), ..self }
    }

    /// It is sent once, since a second copy might do a second time what the first did.
    pub async fn ask<Q: Question>(&self, question: &Q) -> Result<Q::Answer, ClientError> {
        let mut fields: serde_json::Map<_, _> = serde_json::from_value(serde_json::to_value(question)?)?;
        fields.retain(|_, value| !value.is_null());
        let path = Q::PATH[1..].replace("{id}", &fields.remove("id").unwrap_or_default().to_string());
        let request = match Q::METHOD {
            "get" => self.request(Method::GET, &path).query(&fields),
            _ => self.request(Method::POST, &path).json(&fields),
        };
        decode(send(request).await?)
    }

    /// The newest runs, newest first.
    pub async fn runs(&self) -> Result<Vec<RunSummary>, ClientError> {
        Ok(self.ask(&RunSearch(Search::default())).await?.items)
    }

    pub async fn run(&self, id: RunId) -> Result<RunDetail, ClientError> {
        self.ask(&RunQuery { id }).await
    }

    /// A repository's trees, to read.
    pub fn store(&self, repository: RepositoryId) -> Store {
        Store::new(self, &format!("repositories/{repository}"), None)
    }

    /// An attempt's log so far, from byte `offset` on.
    pub async fn log(&self, attempt: AttemptId, offset: u64) -> Result<Bytes, ClientError> {
        Ok(self.open_log(attempt, offset).await?.bytes().await?)
    }

    /// The same, to be read piece by piece.
    pub async fn open_log(&self, attempt: AttemptId, offset: u64) -> Result<Response, ClientError> {
        open(self.request(Method::GET, &format!("attempts/{attempt}/log?offset={offset}"))).await
    }

    /// The name of the pool that a token belongs to. Waits for the server to come up.
    pub async fn pool(&self, token: &Secret) -> Result<String, ClientError> {
        decode(persist(Patience::Endless, || self.as_worker(Method::GET, "pool", token)).await?)
    }

    /// Waits a while for a job of the token's pool.
    pub async fn claim(&self, token: &Secret, claim: &Claim) -> Result<Option<Assignment>, ClientError> {
        let request = || self.as_worker(Method::POST, "pool/claims", token).json(claim);
        decode(persist(Patience::Endless, request).await?)
    }

    /// Waits a while, and says whether someone has released the worker meanwhile.
    pub async fn call_in_sick(&self, token: &Secret, note: &SickNote) -> Result<bool, ClientError> {
        decode(persist(Patience::Endless, || self.as_worker(Method::POST, "pool/sickness", token).json(note)).await?)
    }

    /// It is said once, and briefly: a worker that just falls silent is given up too, only later.
    pub async fn leave(&self, token: &Secret, worker: &str) -> Result<(), ClientError> {
        send(self.as_worker(Method::POST, "pool/departures", token).json(worker).timeout(Duration::from_secs(2)))
            .await
            .map(drop)
    }

    fn as_worker(&self, method: Method, path: &str, token: &Secret) -> RequestBuilder {
        let version = format!("{PROTOCOL} {}", env!("CARGO_PKG_VERSION"));
        self.request(method, path).bearer_auth(token.expose()).header(PROTOCOL_HEADER, version)
    }

    pub fn lease(&self, token: Secret) -> Lease {
        Lease::new(self, token)
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        authorised(self.http.request(method, format!("{}/{path}", self.api)), self.token.as_ref())
    }
}

fn authorised(request: RequestBuilder, token: Option<&Secret>) -> RequestBuilder {
    match token {
        Some(token) => request.bearer_auth(token.expose()),
        None => request,
    }
}

fn decode<T: DeserializeOwned>(body: Bytes) -> Result<T, ClientError> {
    Ok(serde_json::from_slice(&body)?)
}

async fn send(request: RequestBuilder) -> Result<Bytes, ClientError> {
    Ok(open(request).await?.bytes().await?)
}

async fn open(request: RequestBuilder) -> Result<Response, ClientError> {
    let response = request.send().await?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let body = response.bytes().await?;
    let message = match serde_json::from_slice::<ApiError>(&body) {
        Ok(answer) => answer.error,
        Err(_) => String::from_utf8_lossy(&body).chars().take(200).collect(),
    };
    Err(ClientError::Refused { status, message })
}

/// How long a request is repeated.
#[derive(Clone, Copy, PartialEq)]
enum Patience {
    /// Until it is answered for good. Nothing else can be done without it.
    Endless,
    /// For as long as the server is away, and a few times for any other passing fault.
    WhileAway,
    /// A few times. A person is waiting.
    Brief,
}

async fn persist(patience: Patience, request: impl Fn() -> RequestBuilder) -> Result<Bytes, ClientError> {
    let (mut pause, mut tries_left) = (FIRST_RETRY, FEW_TRIES);
    loop {
        let error = match send(request()).await {
            Err(error) if error.is_passing() => error,
            answer => return answer,
        };
        if patience == Patience::Brief || (patience == Patience::WhileAway && !error.is_away()) {
            tries_left -= 1;
        }
        if tries_left == 0 {
            return Err(error);
        }
        tracing::warn!(error = &error as &dyn std::error::Error, "trying again in {pause:?}");
        tokio::time::sleep(pause).await;
        pause = LAST_RETRY.min(pause * 2);
    }
}

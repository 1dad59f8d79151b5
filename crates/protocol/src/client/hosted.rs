//! The calls of a step in a job that GitHub Actions runs. None waits for a server that is away.

use bytes::Bytes;
use reqwest::Method;
use reqwest::header::CONTENT_TYPE;
use serde::Deserialize;

use super::{Client, ClientError, Patience, Store, decode, persist};
use crate::{Pass, Publication, Record, Secret};

pub struct Visit {
    pub pass: Pass,
    pub store: Store,
    client: Client,
}

impl Client {
    /// Asks the runner's own service, at `url`, for the job's OIDC token.
    pub async fn identity_token(url: &str, bearer: &Secret, audience: &str) -> Result<Secret, ClientError> {
        #[derive(Deserialize)]
        struct Issued {
            value: Secret,
        }
        let http = Self::new(url)?.http;
        let request = || http.get(url).query(&[("audience", audience)]).bearer_auth(bearer.expose());
        Ok(decode::<Issued>(persist(Patience::Brief, request).await?)?.value)
    }

    pub async fn visit(self, identity: &Secret) -> Result<Visit, ClientError> {
        let request = || self.request(Method::POST, "actions/passes").bearer_auth(identity.expose());
        let pass: Pass = decode(persist(Patience::Brief, request).await?)?;
        let client = self.with_token(pass.token.clone());
        Ok(Visit { pass, store: Store::new(&client, "lease", None), client })
    }
}

impl Visit {
    /// For a run stage, returns the watched features that its build stage lacked, if there is one.
    pub async fn record(&self, record: &Record) -> Result<Option<Vec<String>>, ClientError> {
        let body = Bytes::from(serde_json::to_vec(record)?);
        let request = || self.client.request(Method::POST, "actions/records").header(CONTENT_TYPE, "application/json");
        decode(persist(Patience::Brief, || request().body(body.clone())).await?)
    }

    /// The newest of that name in the job's own workflow run.
    pub async fn toolchain(&self, name: &str) -> Result<Publication, ClientError> {
        let request = || self.client.request(Method::GET, "actions/toolchain").query(&[("name", name)]);
        decode(persist(Patience::Brief, request).await?)
    }
}

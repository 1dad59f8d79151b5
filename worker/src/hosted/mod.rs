//! The built-in actions as steps of a job that GitHub Actions runs. What one step leaves for the next goes through
//! `GITHUB_ENV` and `GITHUB_PATH`.

mod summary;
mod test;
mod toolchain;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use indexmap::IndexMap;
use lockstep_protocol::{Client, Secret, Visit};
use serde::{Deserialize, Serialize};

use crate::job::{Environment, Toolchain, Variables};

const STATE: &str = "LOCKSTEP_TOOLCHAINS";

/// What earlier steps have installed.
#[derive(Default, Serialize, Deserialize)]
struct State {
    toolchains: IndexMap<String, Toolchain>,
    dropped: Vec<String>,
}

pub struct Runner {
    variables: Variables,
    state: State,
    server: Option<String>,
}

impl Runner {
    pub fn new(server: Option<String>) -> Result<Self> {
        let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            name.into_string().ok().zip(value.into_string().ok())
        };
        let variables: Variables = std::env::vars_os().filter_map(text).collect();
        let state =
            variables.get(STATE).filter(|text| !text.is_empty()).map(|text| serde_json::from_str(text)).transpose();
        let state = state.with_context(|| format!("{STATE} is not as `lockstep toolchain` left it; unset it"))?;
        let server = server.map(|url| url.trim().trim_end_matches('/').to_owned()).filter(|url| !url.is_empty());
        Ok(Self { variables, state: state.unwrap_or_default(), server })
    }

    fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// One of Lockstep's own, which the runner deletes with the job.
    fn directory(&self, name: &str) -> Result<PathBuf> {
        let temp = self
            .variable("RUNNER_TEMP")
            .context("RUNNER_TEMP is not set; this is a step for a job of GitHub Actions")?;
        let path = Path::new(temp).join("lockstep").join(name);
        std::fs::create_dir_all(&path)
            .and_then(|()| path.canonicalize())
            .with_context(|| format!("cannot create {}", path.display()))
    }

    fn environment(&self) -> Environment {
        Environment {
            toolchains: self.state.toolchains.clone(),
            dropped: self.state.dropped.clone(),
            ..Environment::default()
        }
    }

    /// The error is why the step has to do without the server.
    async fn visit(&self) -> Result<Visit> {
        let server = self.server.as_deref().context("no server is named in LOCKSTEP_SERVER")?;
        let (url, bearer) =
            (self.variable("ACTIONS_ID_TOKEN_REQUEST_URL").zip(self.variable("ACTIONS_ID_TOKEN_REQUEST_TOKEN")))
                .context("this job has no OIDC token: it is a fork's, or lacks `permissions: id-token: write`")?;
        let identity = Client::identity_token(url, &Secret::from(bearer.to_owned()), server).await;
        let identity = identity.context("GitHub gave the job no OIDC token")?;
        Ok(Client::new(server)?.visit(&identity).await?)
    }

    /// Adds to the file that the variable names, if the runner has set it.
    fn append(&self, variable: &str, text: &str) -> Result<()> {
        let Some(path) = self.variable(variable) else { return Ok(()) };
        let file = std::fs::File::options().append(true).create(true).open(path);
        file.and_then(|mut file| file.write_all(text.as_bytes()))
            .with_context(|| format!("cannot write to {variable}, {path}"))
    }

    /// For `GITHUB_ENV` and `GITHUB_OUTPUT`.
    fn set<'a>(&self, variable: &str, values: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<()> {
        let end = Secret::random();
        let entry = |(name, value)| format!("{name}<<{0}\n{value}\n{0}\n", end.expose());
        self.append(variable, &values.into_iter().map(entry).collect::<String>())
    }
}

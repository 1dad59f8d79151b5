//! The calls that read what GitHub Actions has run.

use std::fs::File;
use std::io::Seek;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use axum::body::Body;
use axum::http::{Method, Request, StatusCode};
use bytesize::ByteSize;
use futures_util::TryStreamExt;
use jiff::Timestamp;
use jsonwebtoken::jwk::JwkSet;
use lockstep_protocol::{EventKind, Sha};
use serde::Deserialize;
use tokio::io::AsyncWriteExt;

use super::events::{Pull, User};
use super::{GithubError, PAGE, Site, builder, call, escape, list};

#[derive(Clone, Deserialize)]
pub struct WorkflowRun {
    pub id: i64,
    path: String,
    event: String,
    pub head_sha: Sha,
    pub head_branch: Option<String>,
    pub head_repository: Option<HeadRepository>,
    #[serde(default)]
    pub display_title: String,
    pub actor: Option<User>,
    pub run_attempt: Option<i64>,
    status: Option<String>,
    pub conclusion: Option<String>,
    pub created_at: Timestamp,
    pub html_url: String,
}

#[derive(Clone, Deserialize)]
pub struct HeadRepository {
    pub id: i64,
    pub full_name: String,
}

impl WorkflowRun {
    pub fn file(&self) -> &str {
        let path = self.path.split('@').next().unwrap_or_default();
        path.rsplit('/').next().unwrap_or_default()
    }

    /// There is none for an event, such as `pull_request_target`, whose run does not test its commit.
    pub fn event(&self) -> Option<EventKind> {
        self.event.parse().ok()
    }

    /// One that waits for a maintainer's approval is listed as completed.
    pub fn has_ended(&self) -> bool {
        self.status.as_deref() == Some("completed") && self.conclusion.as_deref() != Some("action_required")
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct WorkflowJob {
    pub id: i64,
    pub run_id: i64,
    pub run_attempt: Option<i64>,
    pub name: String,
    pub status: String,
    pub conclusion: Option<String>,
    pub created_at: Timestamp,
    pub started_at: Timestamp,
    pub completed_at: Option<Timestamp>,
    pub labels: Vec<String>,
    pub runner_name: Option<String>,
    pub html_url: Option<String>,
    #[serde(default)]
    pub steps: Vec<WorkflowStep>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct WorkflowStep {
    pub name: String,
    pub conclusion: Option<String>,
    pub started_at: Option<Timestamp>,
    pub completed_at: Option<Timestamp>,
}

#[derive(Deserialize)]
pub struct Artifact {
    pub id: i64,
    pub name: String,
    pub size_in_bytes: u64,
}

#[derive(Deserialize)]
struct Runs {
    workflow_runs: Vec<WorkflowRun>,
}

pub async fn signing_keys(issuer: &str) -> Result<JwkSet> {
    let client = builder(issuer)?.build()?;
    Ok(call(&client, Method::GET, "/.well-known/jwks", None).await?)
}

impl Site {
    fn actions(&self, path: &str) -> String {
        format!("/repos/{}/actions/{path}", self.repository)
    }

    pub async fn workflow_run(&self, id: i64) -> Result<WorkflowRun, GithubError> {
        self.call(Method::GET, &self.actions(&format!("runs/{id}")), None).await
    }

    pub async fn workflow_runs_of(&self, head: &Sha) -> Result<Vec<WorkflowRun>, GithubError> {
        list(&self.client, &self.actions(&format!("runs?head_sha={head}")), |page: Runs| page.workflow_runs).await
    }

    /// Newest first, and whether the page is full.
    pub async fn workflow_runs_in(
        &self,
        since: Timestamp,
        until: Timestamp,
        page: u32,
    ) -> Result<(Vec<WorkflowRun>, bool), GithubError> {
        let created = escape(&format!("{since:.0}..{until:.0}"));
        let path = self.actions(&format!("runs?created={created}&per_page={PAGE}&page={page}"));
        let Runs { workflow_runs } = self.call(Method::GET, &path, None).await?;
        let is_full = workflow_runs.len() == PAGE;
        Ok((workflow_runs, is_full))
    }

    /// Of all its attempts.
    pub async fn workflow_jobs(&self, run: i64) -> Result<Vec<WorkflowJob>, GithubError> {
        #[derive(Deserialize)]
        struct Page {
            jobs: Vec<WorkflowJob>,
        }
        list(&self.client, &self.actions(&format!("runs/{run}/jobs?filter=all")), |page: Page| page.jobs).await
    }

    pub async fn artifacts(&self, run: i64) -> Result<Vec<Artifact>, GithubError> {
        #[derive(Deserialize)]
        struct Page {
            artifacts: Vec<Artifact>,
        }
        list(&self.client, &self.actions(&format!("runs/{run}/artifacts?")), |page: Page| page.artifacts).await
    }

    /// Open or closed, from a branch of that owner's.
    pub async fn pulls_from(&self, owner: &str, branch: &str) -> Result<Vec<Pull>, GithubError> {
        let path = format!("/repos/{}/pulls?state=all&head={}", self.repository, escape(&format!("{owner}:{branch}")));
        list(&self.client, &path, |page| page).await
    }

    pub async fn parents_of(&self, commit: &Sha) -> Result<Vec<Sha>, GithubError> {
        #[derive(Deserialize)]
        struct Commit {
            sha: Sha,
            #[serde(default)]
            parents: Vec<Commit>,
        }
        let path = format!("/repos/{}/git/commits/{commit}", self.repository);
        Ok(self.call::<Commit>(Method::GET, &path, None).await?.parents.into_iter().map(|it| it.sha).collect())
    }

    pub async fn job_log(&self, job: i64, directory: &Path, limit: ByteSize) -> Result<Option<File>> {
        self.download(&self.actions(&format!("jobs/{job}/logs")), directory, limit).await
    }

    pub async fn artifact(&self, artifact: i64, directory: &Path, limit: ByteSize) -> Result<Option<File>> {
        self.download(&self.actions(&format!("artifacts/{artifact}/zip")), directory, limit).await
    }

    /// Into a file with no name. There is none if GitHub has it no more, or not yet.
    async fn download(&self, path: &str, directory: &Path, limit: ByteSize) -> Result<Option<File>> {
        let call = || format!("GET {path}");
        let failed = |error| GithubError::from_octocrab(call(), error);
        let request = self.client.build_request(Request::builder().uri(path), None::<&()>).map_err(failed)?;
        let (head, body) = self.client.execute(request).await.map_err(failed)?.into_parts();
        if matches!(head.status, StatusCode::NOT_FOUND | StatusCode::GONE) {
            return Ok(None);
        } else if !head.status.is_success() {
            let text = axum::body::to_bytes(Body::new(body), 1 << 16).await.unwrap_or_default();
            let message = String::from_utf8_lossy(&text).chars().take(500).collect();
            return Err(GithubError::from_status(call(), head.status, &head.headers, message).into());
        }
        let file =
            tempfile::tempfile_in(directory).with_context(|| format!("cannot write in {}", directory.display()))?;
        let (mut file, mut pieces, mut bytes) =
            (tokio::fs::File::from_std(file), Body::new(body).into_data_stream(), 0);
        let cut = |error: axum::Error| GithubError::Unavailable { call: call(), cause: error.to_string() };
        while let Some(piece) = pieces.try_next().await.map_err(cut)? {
            bytes += piece.len() as u64;
            ensure!(bytes <= limit.as_u64(), TooLarge(limit));
            file.write_all(&piece).await?;
        }
        file.flush().await?;
        let mut file = file.into_std().await;
        file.rewind()?;
        Ok(Some(file))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("it is past the server's limit of {0}")]
pub struct TooLarge(ByteSize);

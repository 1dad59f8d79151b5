//! Git's smart HTTP protocol, through `git http-backend`.

use anyhow::{Context, Result};
use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, Path};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Extension, Router, middleware};
use base64::prelude::{BASE64_STANDARD, Engine};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio_util::io::ReaderStream;

use super::{Git, start};
use crate::app::Access;
use crate::faults::{self, Service};
use crate::rest::Refusal;
use crate::{FakeGithub, Repository, Visibility};

const LARGEST_PUSH_BYTES: usize = 2 << 30;

pub(crate) fn routes() -> Router {
    Router::new()
        .route("/{owner}/{name}/info/refs", get(serve))
        .route("/{owner}/{name}/git-upload-pack", post(serve))
        .route("/{owner}/{name}/git-receive-pack", post(serve))
        .route_layer(DefaultBodyLimit::max(LARGEST_PUSH_BYTES))
        .route_layer(middleware::from_fn_with_state(Service::Git, faults::inject))
}

async fn serve(
    Extension(github): Extension<FakeGithub>,
    Path((owner, name)): Path<(String, String)>,
    request: Parts,
    body: Bytes,
) -> Result<Response, Refusal> {
    let repository = github.repository(&owner, name.strip_suffix(".git").unwrap_or(&name));
    let repository = match admit(&github, repository, request.headers.get(header::AUTHORIZATION)) {
        Ok(repository) => repository,
        // Git sends its credentials only after this challenge.
        Err(status) => return Ok((status, [(header::WWW_AUTHENTICATE, "Basic realm=\"GitHub\"")]).into_response()),
    };
    let endpoint = request.uri.path().splitn(4, '/').last().unwrap_or_default();
    let answer = repository.git().http_backend(endpoint, &request, body);
    if endpoint != "git-receive-pack" {
        return Ok(answer.await?);
    }
    let push = async {
        // The refs are settled only once the whole report is written.
        let (head, report) = answer.await?.into_parts();
        Ok(Response::from_parts(head, axum::body::to_bytes(report, usize::MAX).await?.into()))
    };
    Ok(repository.push(push).await?)
}

/// Whoever may read may also push, since the stand-in's users have no passwords.
fn admit(
    github: &FakeGithub,
    repository: Option<Repository>,
    authorization: Option<&HeaderValue>,
) -> Result<Repository, StatusCode> {
    let is_public = |repository: &Repository| repository.hosted.settings().visibility == Visibility::Public;
    let Some(authorization) = authorization else {
        return repository.filter(is_public).ok_or(StatusCode::UNAUTHORIZED);
    };
    let grant = basic_token(authorization).and_then(|token| github.grant(&token)).ok_or(StatusCode::UNAUTHORIZED)?;
    repository
        .filter(|repository| {
            is_public(repository) || grant.covers(repository) && grant.allows("contents", Access::Read)
        })
        .ok_or(StatusCode::NOT_FOUND)
}

fn basic_token(authorization: &HeaderValue) -> Option<String> {
    let (_, encoded) = authorization.to_str().ok()?.split_once(' ').filter(|(s, _)| s.eq_ignore_ascii_case("basic"))?;
    let credentials = String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok()?;
    credentials.strip_prefix("x-access-token:").map(String::from)
}

impl Git {
    async fn http_backend(&self, endpoint: &str, request: &Parts, body: Bytes) -> Result<Response> {
        let mut command = self.command();
        command.arg("http-backend").stderr(std::process::Stdio::null()).env("GIT_PROJECT_ROOT", &self.directory).envs(
            [
                ("GIT_HTTP_EXPORT_ALL", "1"),
                ("PATH_INFO", &format!("/{endpoint}")),
                ("REQUEST_METHOD", request.method.as_str()),
                ("QUERY_STRING", request.uri.query().unwrap_or_default()),
                ("CONTENT_LENGTH", &body.len().to_string()),
            ],
        );
        for (header, variable) in [
            ("content-type", "CONTENT_TYPE"),
            ("content-encoding", "HTTP_CONTENT_ENCODING"),
            ("git-protocol", "GIT_PROTOCOL"),
        ] {
            if let Some(value) = request.headers.get(header) {
                command.env(variable, value.to_str()?);
            }
        }

        let stdout = start(&mut command, body.into())?.stdout.context("git has no standard output")?;
        let mut lines = BufReader::new(stdout).lines();
        let mut response = Response::builder();
        while let Some((name, value)) = lines.next_line().await?.as_deref().and_then(|line| line.split_once(": ")) {
            response = match name {
                "Status" => response.status(value.split(' ').next().unwrap_or_default()),
                _ => response.header(name, value),
            };
        }
        Ok(response.body(Body::from_stream(ReaderStream::with_capacity(lines.into_inner(), 1 << 16)))?)
    }
}

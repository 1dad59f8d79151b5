//! Serves a run's commits to its workers, over git's HTTP protocol: GitHub doesn't have a PR's merge commit.

use std::io::Read;
use std::process::Stdio;

use anyhow::Context;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::HeaderMap;
use axum::http::header::{CONTENT_ENCODING, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use lockstep_git::GitError;
use lockstep_protocol::Source;
use tokio::io::AsyncWriteExt;
use tokio::sync::OnceCell;
use tokio_util::io::ReaderStream;

use crate::http::{HttpError, HttpResult, Path, Routes, Shared};
use crate::queue::Leased;

const MAX_REQUEST_BYTES: u64 = 16 << 20;
/// Only version 2 lets a client ask for a commit that no ref names.
const PROTOCOL: (&str, &str) = ("GIT_PROTOCOL", "version=2");

pub fn routes() -> Routes {
    Routes::new()
        .route("/lease/git/{source}/info/refs", get(advertise))
        .route("/lease/git/{source}/git-upload-pack", post(upload_pack))
}

async fn advertise(State(service): Shared, Leased(caller): Leased) -> HttpResult<Response> {
    // Version 2 advertises what git can do, and nothing of the repository.
    static CAPABILITIES: OnceCell<Vec<u8>> = OnceCell::const_new();
    let ask_git = async || {
        let mirror = service.mirrors.open(&caller.repository_id.to_string()).await?;
        let arguments = ["upload-pack", "--stateless-rpc", "--advertise-refs"];
        lockstep_git::run(mirror.git().args(arguments).arg(mirror.path()).envs([PROTOCOL])).await
    };
    let capabilities = CAPABILITIES.get_or_try_init(ask_git).await?.as_slice();
    Ok(([(CONTENT_TYPE, "application/x-git-upload-pack-advertisement")], capabilities).into_response())
}

async fn upload_pack(
    State(service): Shared,
    Leased(caller): Leased,
    Path(source): Path<Source>,
    headers: HeaderMap,
    body: Bytes,
) -> HttpResult<Response> {
    let mut request = Vec::new();
    if headers.get(CONTENT_ENCODING).is_some_and(|encoding| encoding == "gzip") {
        let unzipped = flate2::read::GzDecoder::new(&body[..]).take(MAX_REQUEST_BYTES).read_to_end(&mut request);
        unzipped.map_err(|error| HttpError::bad_request(format!("the body is not gzip: {error}")))?;
    } else {
        request.extend(body);
    }
    let mirror = service.mirror_for_jobs(caller.run_id, caller.attempt.job_id, source).await?;
    let mut git = mirror.git();
    git.args(["upload-pack", "--stateless-rpc"]).arg(mirror.path()).envs([PROTOCOL]);
    let mut child = git.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().map_err(GitError::Start)?;
    let (mut input, output) = child.stdin.take().zip(child.stdout.take()).context("git has no pipes")?;
    // If the worker hangs up, git's output closes and it exits. The worker's git reports any failure.
    tokio::spawn(async move {
        let _ = input.write_all(&request).await;
        drop(input);
        child.wait().await
    });
    let pack = Body::from_stream(ReaderStream::with_capacity(output, 64 << 10));
    Ok(([(CONTENT_TYPE, "application/x-git-upload-pack-result")], pack).into_response())
}

//! Each attempt's log: appended in compressed frames while the job runs, and readable at any time.

mod lines;

use std::sync::LazyLock;

use anyhow::Result;
use axum::body::{Body, Bytes};
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::{get, put};
use lockstep_protocol::{AttemptId, LinesQuery, LogSearch, MAX_LOG_CHUNK_BYTES};
use regex::bytes::Regex;
use serde::Deserialize;

use crate::Service;
use crate::access::Viewer;
use crate::database::{Connection, Topic};
use crate::http::{HttpError, HttpResult, Path, Routes, Shared};
use crate::queue::{self, Attempt, Leased};

/// Room for the worker's own words after a log has reached its limit.
const SLACK_BYTES: u64 = 1 << 20;

/// How workflow commands, the worker, lit, ninja, CMake and compilers, plain or in colour, report an error.
#[expect(clippy::unwrap_used, reason = "the pattern is fixed")]
pub static ERROR: LazyLock<Regex> = LazyLock::new(|| {
    let starts = r"##\[error\]|Error: |FAIL: |FAILED: |XPASS: |TIMEOUT: |UNRESOLVED: |CMake Error|error: ";
    Regex::new(&format!(r"(?m-u)^(?:{starts})|(?:: |[0-9]m)(?:fatal )?error: ")).unwrap()
});

pub fn routes() -> Routes {
    let limit = zstd::zstd_safe::compress_bound(MAX_LOG_CHUNK_BYTES);
    Routes::new()
        .route_with_limit("/lease/log/{offset}", put(append), limit)
        .route("/attempts/{id}/log", get(read))
        .answer::<LinesQuery>()
        .answer::<LogSearch>()
}

async fn append(
    State(service): Shared,
    Leased(caller): Leased,
    Path(start): Path<i64>,
    frame: Bytes,
) -> HttpResult<()> {
    store(&service, caller.attempt.id, start, frame, caller.attempt.log_error.is_some()).await
}

/// Adds a zstd frame whose text starts at byte `start`. Once a log `has_error`, no later one is looked for.
pub async fn store(service: &Service, attempt: AttemptId, start: i64, frame: Bytes, has_error: bool) -> HttpResult<()> {
    let checked = frame.clone();
    let measure = move |text: Vec<u8>| {
        let error = if has_error { None } else { ERROR.find(&text) };
        (text.len(), line_feeds(&text), error.map(|error| 1 + line_feeds(&text[..error.start()])))
    };
    let text = tokio::task::spawn_blocking(move || decompress(&checked).map(measure)).await?;
    let (bytes, lines, error) =
        text.map_err(|error| HttpError::bad_request(format!("this is not a zstd frame of 4 MiB or less: {error}")))?;
    let end = start.saturating_add(i64::try_from(bytes)?);
    if end.unsigned_abs() > service.config.limits.log_size.as_u64().saturating_add(SLACK_BYTES) {
        return Err(HttpError::new(StatusCode::PAYLOAD_TOO_LARGE, "the log is past the server's `limits.log_size`"));
    }

    let mut write = service.database.write().await?;
    let select = sqlx::query_as(write.locking("SELECT log_bytes, log_lines FROM attempts WHERE id = $1"));
    let (length, earlier): (i64, i64) = select.bind(attempt).fetch_one(&mut *write).await?;
    if end <= length {
        // A repeat. Its answer still waits for the commit, which may be the one that holds the first copy.
        return Ok(write.commit().await?);
    }
    if start != length {
        return Err(HttpError::new(
            StatusCode::CONFLICT,
            format!("the log has {length} bytes, so can't go on at {start}"),
        ));
    }
    let insert = sqlx::query(
        "INSERT INTO log_chunks (attempt_id, start_byte, end_byte, end_line, frame) VALUES ($1, $2, $3, $4, $5)",
    );
    insert.bind(attempt).bind(start).bind(end).bind(earlier + lines).bind(&frame[..]).execute(&mut *write).await?;
    let update = sqlx::query(
        "UPDATE attempts SET log_bytes = $2, log_lines = $3, log_error = COALESCE(log_error, $4) WHERE id = $1",
    );
    let update = update.bind(attempt).bind(end).bind(earlier + lines);
    update.bind(error.map(|line| earlier + line)).execute(&mut *write).await?;
    write.wake(Topic::Progress);
    Ok(write.commit().await?)
}

#[derive(Deserialize)]
struct From {
    #[serde(default)]
    offset: u64,
}

async fn read(
    State(service): Shared,
    viewer: Viewer,
    Path(attempt): Path<AttemptId>,
    Query(from): Query<From>,
) -> HttpResult<impl IntoResponse> {
    if !attempt_for(&viewer, attempt).await?.log_kept {
        return Err(HttpError::new(StatusCode::GONE, "this log has outlived the server's `retention.logs`"));
    }
    // A frame at a time, so that neither memory nor a connection is held for a slow reader.
    let frames = futures_util::stream::try_unfold(i64::try_from(from.offset).unwrap_or(i64::MAX), move |offset| {
        let service = service.clone();
        async move { text_from(&mut *service.database.read().await?, attempt, offset).await }
    });
    Ok(([(CONTENT_TYPE, "text/plain; charset=utf-8")], Body::from_stream(frames)))
}

/// The log's last lines, as far as they fit into `max_bytes`.
pub async fn tail(connection: &mut Connection, attempt: &Attempt, max_bytes: i64) -> Result<String> {
    let start = (attempt.log_bytes - max_bytes).max(0);
    let (mut bytes, mut offset) = (Vec::new(), start);
    while let Some((text, next)) = text_from(connection, attempt.id, offset).await? {
        bytes.extend(text);
        offset = next;
    }
    let text = String::from_utf8_lossy(&bytes);
    let whole_lines = text.split_once('\n').filter(|_| start > 0).map_or(&*text, |(_, rest)| rest);
    Ok(whole_lines.to_owned())
}

/// The text from `offset` to the end of the frame that holds it, and the offset after that.
async fn text_from(connection: &mut Connection, attempt: AttemptId, offset: i64) -> Result<Option<(Bytes, i64)>> {
    let select = sqlx::query_as(
        "SELECT start_byte, end_byte, frame FROM log_chunks WHERE attempt_id = $1 AND end_byte > $2
         ORDER BY end_byte LIMIT 1",
    );
    let chunk: Option<(i64, i64, Vec<u8>)> = select.bind(attempt).bind(offset).fetch_optional(connection).await?;
    let Some((start, end, frame)) = chunk else { return Ok(None) };
    Ok(Some((Bytes::from(decompress(&frame)?).split_off(usize::try_from(offset - start)?), end)))
}

fn line_feeds(text: &[u8]) -> i64 {
    memchr::memchr_iter(b'\n', text).count() as i64
}

async fn attempt_for(viewer: &Viewer, id: AttemptId) -> HttpResult<Attempt> {
    let attempt = queue::find_attempt(&mut *viewer.service.database.read().await?, id).await?;
    viewer.run(attempt.as_ref().map(|attempt| attempt.run_id)).await?;
    attempt.ok_or_else(|| HttpError::not_found("there is no such attempt"))
}

fn decompress(frame: &[u8]) -> std::io::Result<Vec<u8>> {
    zstd::bulk::decompress(frame, MAX_LOG_CHUNK_BYTES)
}

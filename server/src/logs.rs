//! Each attempt's log: appended in compressed frames while the job runs, and readable at any time.

use anyhow::Result;
use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, Query, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::{get, put};
use lockstep_protocol::{AttemptId, MAX_LOG_CHUNK_BYTES, RunId};
use serde::Deserialize;

use crate::access::Viewer;
use crate::database::{Connection, Topic};
use crate::http::{HttpError, HttpResult, Path, Routes, Shared};
use crate::queue::{Attempt, Leased};

/// Room for the worker's own words after a log has reached its limit.
const SLACK_BYTES: u64 = 1 << 20;

pub fn routes() -> Routes {
    let limit = DefaultBodyLimit::max(zstd::zstd_safe::compress_bound(MAX_LOG_CHUNK_BYTES));
    Routes::new().route("/lease/log/{offset}", put(append).layer(limit)).route("/attempts/{id}/log", get(read))
}

async fn append(
    State(service): Shared,
    Leased(caller): Leased,
    Path(start): Path<i64>,
    frame: Bytes,
) -> HttpResult<()> {
    let checked = frame.clone();
    let text = tokio::task::spawn_blocking(move || decompress(&checked)).await?;
    let text =
        text.map_err(|error| HttpError::bad_request(format!("this is not a zstd frame of 4 MiB or less: {error}")))?;
    let end = start.saturating_add(i64::try_from(text.len())?);
    if end.unsigned_abs() > service.config.limits.log_size.as_u64().saturating_add(SLACK_BYTES) {
        return Err(HttpError::new(StatusCode::PAYLOAD_TOO_LARGE, "the log is past the server's `limits.log_size`"));
    }

    let mut write = service.database.write().await?;
    let select = sqlx::query_scalar(write.locking("SELECT log_bytes FROM attempts WHERE id = $1"));
    let length: i64 = select.bind(caller.attempt.id).fetch_one(&mut *write).await?;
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
    let insert =
        sqlx::query("INSERT INTO log_chunks (attempt_id, start_byte, end_byte, frame) VALUES ($1, $2, $3, $4)");
    insert.bind(caller.attempt.id).bind(start).bind(end).bind(&frame[..]).execute(&mut *write).await?;
    let update = sqlx::query("UPDATE attempts SET log_bytes = $2 WHERE id = $1");
    update.bind(caller.attempt.id).bind(end).execute(&mut *write).await?;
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
    let select = sqlx::query_scalar("SELECT run_id FROM jobs JOIN attempts ON job_id = jobs.id WHERE attempts.id = $1");
    let run: Option<RunId> = select.bind(attempt).fetch_optional(&mut *service.database.read().await?).await?;
    viewer.run(run).await?;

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

fn decompress(frame: &[u8]) -> std::io::Result<Vec<u8>> {
    zstd::bulk::decompress(frame, MAX_LOG_CHUNK_BYTES)
}

//! A log by its lines. Only the frames that hold the wanted ones are read, so its size doesn't count.

use std::ops::ControlFlow::{self, Break, Continue};

use anyhow::Result;
use lockstep_protocol::{
    AttemptId, AttemptState, LinesQuery, LogLine, LogSearch, LogWindow, MAX_LOG_CHUNK_BYTES, Paged,
};
use memchr::{memchr, memrchr};

use super::{attempt_for, decompress, line_feeds};
use crate::access::Viewer;
use crate::database::Connection;
use crate::history;
use crate::http::{Answer, HttpError, HttpResult};

const MAX_LINES: u32 = 5000;
const MAX_LINE_BYTES: usize = 4096;
const MAX_WINDOW_BYTES: usize = 4 << 20;

/// Of a line that spans frames, no more is searched.
const MAX_CARRIED_BYTES: usize = 1 << 20;
const MAX_MATCHES: usize = 200;
const MAX_SEARCHED_BYTES: usize = 256 << 20;

impl Answer for LinesQuery {
    async fn answer(self, viewer: &Viewer) -> HttpResult<LogWindow> {
        let limit = self.limit.unwrap_or(1000);
        if !(1..=MAX_LINES).contains(&limit) {
            return Err(HttpError::bad_parameter("limit", format!("it has to be from 1 to {MAX_LINES}")));
        }
        let attempt = attempt_for(viewer, self.id).await?;
        let connection = &mut *viewer.service.database.read().await?;
        // The last line may have no end yet.
        let from = self.from.map_or(attempt.log_lines + 2 - i64::from(limit), i64::from).max(1);
        let (mut lines, mut bytes) = (Vec::new(), 0);
        let take = |first: i64, block: &[u8]| {
            for (number, text) in (first..).zip(block.split_inclusive(|byte| *byte == b'\n')) {
                if lines.len() == limit as usize || bytes > MAX_WINDOW_BYTES {
                    return Break(());
                }
                bytes += text.len().min(MAX_LINE_BYTES);
                lines.push(line(number, text));
            }
            Continue(())
        };
        read(connection, attempt.id, from, take).await?;
        let mut job = history::job_row(connection, attempt.job_id).await?;
        let later_attempt = job.attempt.filter(|last| *last != attempt.id);
        (job.attempt, job.pool, job.worker) = (Some(attempt.id), Some(attempt.pool), Some(attempt.worker));
        Ok(LogWindow {
            job,
            total_lines: attempt.log_lines.max(lines.last().map_or(0, |line| line.number)),
            lines,
            bytes: attempt.log_bytes,
            first_error: attempt.log_error,
            loss: attempt.message,
            later_attempt,
            is_live: attempt.state == AttemptState::Running,
            has_expired: !attempt.log_kept,
        })
    }
}

impl Answer for LogSearch {
    async fn answer(self, viewer: &Viewer) -> HttpResult<Paged<LogLine>> {
        let from = self.cursor.as_deref().map_or(Ok(1), str::parse::<u32>);
        let from = from.map_err(|_| HttpError::bad_parameter("cursor", "it is not one that was given out"))?;
        let escaped: String = self.text.bytes().map(|byte| format!("\\x{byte:02x}")).collect();
        let wanted = regex::bytes::Regex::new(&format!("(?i-u){escaped}"))?;
        let attempt = attempt_for(viewer, self.id).await?;

        let (mut items, mut next, mut searched) = (Vec::new(), None, 0);
        let search = |first: i64, block: &[u8]| {
            // Colour codes stand in the midst of what a person reads as one phrase.
            let has_codes = memchr(0x1b, block).is_some();
            let lines = (has_codes || wanted.is_match(block)).then(|| block.split_inclusive(|byte| *byte == b'\n'));
            for (number, text) in (first..).zip(lines.into_iter().flatten()) {
                let is_coloured = has_codes && memchr(0x1b, text).is_some();
                if wanted.is_match(text)
                    || is_coloured && wanted.is_match(&anstream::adapter::strip_bytes(text).into_vec())
                {
                    if items.len() == MAX_MATCHES {
                        next = Some(number.to_string());
                        return Break(());
                    }
                    items.push(line(number, text));
                }
            }
            searched += block.len();
            next = (searched > MAX_SEARCHED_BYTES).then(|| (first + line_feeds(block)).to_string());
            if next.is_some() { Break(()) } else { Continue(()) }
        };
        read(&mut *viewer.service.database.read().await?, attempt.id, from.max(1).into(), search).await?;
        Ok(Paged { items, next })
    }
}

/// As a terminal would have left it: a progress bar writes over its own line.
fn line(number: i64, text: &[u8]) -> LogLine {
    let end = text.iter().rposition(|byte| !b"\r\n".contains(byte)).map_or(0, |last| last + 1);
    let text = &text[memrchr(b'\r', &text[..end]).map_or(0, |at| at + 1)..end];
    let shown = String::from_utf8_lossy(&text[..text.len().min(MAX_LINE_BYTES)]);
    LogLine { number, text: if text.len() > MAX_LINE_BYTES { format!("{shown}…") } else { shown.into_owned() } }
}

/// Hands over blocks of whole lines from line `from` on, each with its first line's number.
async fn read(
    connection: &mut Connection,
    attempt: AttemptId,
    from: i64,
    mut take: impl FnMut(i64, &[u8]) -> ControlFlow<()>,
) -> Result<()> {
    let select = sqlx::query_scalar(
        "SELECT start_byte FROM log_chunks WHERE attempt_id = $1 AND end_line >= $2 ORDER BY end_line, end_byte LIMIT 1",
    );
    let Some(mut offset): Option<i64> = select.bind(attempt).bind(from - 1).fetch_optional(&mut *connection).await?
    else {
        return Ok(());
    };
    let (mut number, mut carried, mut is_first) = (from, Vec::new(), true);
    loop {
        let select = sqlx::query_as(
            "SELECT end_byte, end_line, frame FROM log_chunks WHERE attempt_id = $1 AND end_byte > $2 AND end_byte <= $3
             ORDER BY end_byte LIMIT 500",
        );
        let select = select.bind(attempt).bind(offset).bind(offset + MAX_LOG_CHUNK_BYTES as i64);
        let chunks: Vec<(i64, i64, Vec<u8>)> = select.fetch_all(&mut *connection).await?;
        if chunks.is_empty() {
            _ = take(number, &carried);
            return Ok(());
        }
        for (end_byte, end_line, frame) in chunks {
            let text = decompress(&frame)?;
            let mut rest = &text[..];
            if std::mem::take(&mut is_first) {
                let unwanted = usize::try_from(from - 1 - (end_line - line_feeds(rest)))?;
                rest = &rest[memchr::memchr_iter(b'\n', rest).take(unwanted).last().map_or(0, |at| at + 1)..];
            }
            let (whole, open) = rest.split_at(memrchr(b'\n', rest).map_or(0, |at| at + 1));
            if !whole.is_empty() {
                carried.extend(whole);
                if take(number, &carried).is_break() {
                    return Ok(());
                }
                carried.clear();
            }
            carried.extend(&open[..open.len().min(MAX_CARRIED_BYTES.saturating_sub(carried.len()))]);
            (offset, number) = (end_byte, end_line + 1);
        }
    }
}

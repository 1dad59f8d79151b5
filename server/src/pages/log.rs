//! A window on a log: its colours, its steps and groups folded, a link for each line, and a search.

use anstream::adapter::WinconBytes;
use anstyle::{Effects, Style};
use axum::response::{IntoResponse, Redirect, Response};
use bytesize::ByteSize;
use lockstep_protocol::{AttemptId, LinesQuery, LogLine, LogSearch, LogWindow, Paged};
use maud::{Markup, html};
use serde::Deserialize;

use super::frame::page;
use super::parts::*;
use crate::access::Viewer;
use crate::gate::count;
use crate::http::{Answer, Asked, HttpResult};
use crate::logs::ERROR;

const WINDOW: u32 = 1000;
/// A shorter log that has ended opens at its top.
const SCREENFUL: usize = 60;
/// Shown before a line that is asked for.
const LEAD: u32 = 100;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct View {
    id: AttemptId,
    /// The window's first line, or one that it has to hold. With neither, it is at the log's end.
    from: Option<u32>,
    line: Option<u32>,
    #[serde(default)]
    error: bool,
    text: Option<String>,
    cursor: Option<String>,
}

pub async fn show(viewer: Viewer, Asked(view): Asked<View>) -> HttpResult<Response> {
    let (id, from) = (view.id, view.from.or(view.line.map(|line| line.saturating_sub(LEAD))));
    let limit = if view.text.is_some() { 1 } else { WINDOW };
    let log = LinesQuery { id, from, limit: Some(limit) }.answer(&viewer).await?;
    if let Some(line) = log.first_error.filter(|_| view.error) {
        return Ok(Redirect::to(&format!("/attempts/{id}{}", line_address(line))).into_response());
    }
    let content = match &view.text {
        Some(text) => matches(text, &LogSearch { id, text: text.clone(), cursor: view.cursor }.answer(&viewer).await?),
        None if log.has_expired => empty("This log has outlived the server's `retention.logs`."),
        None if log.bytes == 0 => empty("Nothing has been written yet."),
        None => window(&log, view.line.map(i64::from)),
    };
    let job = &log.job;
    let body = html! {
        h1 { @if log.loss.is_some() { (badge("lost")) } @else { (badge(job_state(job.state, job.conclusion))) } " " (job.name) }
        p.quiet {
            (job.run.repository) " · " (run_link(&job.run)) " · on " (job.worker.as_deref().unwrap_or_default())
            " · " (count(log.total_lines as usize, "line")) ", " (ByteSize(log.bytes.unsigned_abs()))
        }
        div.toolbar {
            form role="search" { input type="search" name="text" value=[&view.text] aria-label="Search the log" placeholder="Search the log"; button { "Search" } }
            @if let Some(line) = log.first_error { a.button #error href=(line_address(line)) { "First error" } }
            a.button href="?from=1" { "Start" }
            a.button href={ "/attempts/" (id) } { @if log.is_live { "Follow" } @else { "End" } }
            a.button href={ "/api/v1/attempts/" (id) "/log" } { "Raw" }
        }
        div #view data-follow[from.is_none() && view.text.is_none() && (log.is_live || log.lines.len() > SCREENFUL)] { (content) }
        @if let Some(cause) = &log.loss {
            p.notice {
                "This attempt was lost: " (cause) ". "
                @if let Some(later) = log.later_attempt { a href={ "/attempts/" (later) } { "The job's last attempt" } }
            }
        }
    };
    Ok(page(&format!("Log of {}", job.name), body)
        .live(
            (log.is_live || (job.conclusion.is_none() && log.later_attempt.is_none()))
                && from.is_none()
                && view.text.is_none(),
        )
        .into_response())
}

fn line_address(line: i64) -> String {
    format!("?line={line}#L{line}")
}

fn matches(text: &str, found: &Paged<LogLine>) -> Markup {
    html! {
        p role="status" { (count(found.items.len(), "line")) @if found.next.is_some() { " so far" } " with " q { (text) } }
        @if !found.items.is_empty() { div.log { @for found in &found.items { (line(found, html! { (coloured(&found.text)) })) } } }
        (more("Search further", found.next.as_ref().map(|cursor| address("", &[("text", text), ("cursor", cursor)]))))
    }
}

fn window(log: &LogWindow, wanted: Option<i64>) -> Markup {
    let (first, last) =
        (log.lines.first().map_or(log.total_lines + 1, |it| it.number), log.lines.last().map(|it| it.number));
    let is_step = |line: &LogLine| line.text.starts_with("== ");
    html! {
        (more("Earlier lines", (first > 1).then(|| format!("?from={}#L{}", (first - i64::from(WINDOW)).max(1), first - 1))))
        div.log {
            @for step in log.lines.chunk_by(|_, next| !is_step(next)) {
                @if is_step(&step[0]) { (fold("step", &step[0], &step[0].text[3..], true, groups(&step[1..], wanted, log.is_live))) }
                @else { (groups(step, wanted, log.is_live)) }
            }
        }
        (more("Later lines", last.filter(|last| *last < log.total_lines).map(|last| format!("?from={}", last + 1))))
    }
}

/// A group is open if it holds an error or the wanted line, or is still being written.
fn groups(lines: &[LogLine], wanted: Option<i64>, is_live: bool) -> Markup {
    let is_end = |line: &LogLine| line.text == "##[endgroup]";
    let own = |lines: &[LogLine]| html! { @for it in lines.iter().filter(|it| !is_end(it)) { (line(it, content(&it.text))) } };
    html! {
        @for part in lines.chunk_by(|before, next| !is_end(before) && !next.text.starts_with("##[group]")) {
            @if let Some(name) = part[0].text.strip_prefix("##[group]") {
                @let matters = part.iter().any(|it| Some(it.number) == wanted || ERROR.is_match(it.text.as_bytes()));
                (fold("group", &part[0], name, matters || (is_live && !part.iter().any(is_end)), own(&part[1..])))
            } @else { (own(part)) }
        }
    }
}

fn fold(class: &str, first: &LogLine, name: &str, is_open: bool, lines: Markup) -> Markup {
    html! { details class=(class) id={ "L" (first.number) } open[is_open] { summary { span.n { (first.number) } span { (coloured(name)) } } (lines) } }
}

/// The numbers are out of the tab order, or there would be a thousand stops between the toolbar and the next link.
fn line(line: &LogLine, content: Markup) -> Markup {
    html! {
        div id={ "L" (line.number) } class=[ERROR.is_match(line.text.as_bytes()).then_some("error")] {
            a.n href=(line_address(line.number)) tabindex="-1" data-item { (line.number) } span { (content) }
        }
    }
}

fn content(text: &str) -> Markup {
    let levels = [("##[error]", "Error: "), ("##[warning]", "Warning: "), ("##[notice]", "Notice: ")];
    match levels.iter().find_map(|(mark, word)| Some((word, text.strip_prefix(mark)?))) {
        Some((word, rest)) => html! { b { (word) } (coloured(rest)) },
        None => coloured(text),
    }
}

fn coloured(text: &str) -> Markup {
    if !text.contains('\x1b') {
        return html! { (text) };
    }
    // The policy allows no inline style, so every colour becomes the nearest of sixteen classes.
    let class = |style: Style| {
        let colour =
            style.get_fg_color().map(|colour| anstyle_lossy::color_to_ansi(colour, anstyle_lossy::palette::VGA));
        let bold = if style.get_effects().contains(Effects::BOLD) { " b" } else { "" };
        format!("{}{bold}", colour.map(|colour| format!("c{}", colour as u8 % 8)).unwrap_or_default())
    };
    html! { @for (style, piece) in WinconBytes::new().extract_next(text.as_bytes()) { span class=(class(style)) { (piece) } } }
}

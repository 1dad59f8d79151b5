//! What many pages are made of. A state is always a word or a sign as well as a colour.

use std::fmt::Display;

use jiff::Timestamp;
use lockstep_protocol::{Conclusion, EventKind, JobConclusion, JobState, Place, RunBrief, RunSummary, Sha, Stage};
use lockstep_results::Code;
use maud::{Markup, html};
use serde::Serialize;

/// A path with a query. Empty values are left out.
pub fn address(path: &str, fields: &[(&str, &str)]) -> String {
    address_of(path, &Vec::from_iter(fields.iter().filter(|(_, value)| !value.is_empty())))
}

pub fn address_of(path: &str, question: &impl Serialize) -> String {
    let query = serde_urlencoded::to_string(question).unwrap_or_default();
    if query.is_empty() { path.to_owned() } else { format!("{path}?{query}") }
}

/// A state's class and sign.
pub fn look(state: &str) -> (&'static str, &'static str) {
    match state {
        "success" | "PASS" | "FIXED" | "good" | "idle" | "found" => ("good", "✓"),
        "XFAIL" => ("good", "≈"),
        "appeared" => ("good", "+"),
        "vanished" => ("bad", "−"),
        "failure" | "blocking" | "FAIL" | "XPASS" | "UNRESOLVED" | "bad" | "breaking" | "refused" | "silent"
        | "quarantined" | "lost" => ("bad", "✕"),
        "timed_out" | "TIMEOUT" => ("bad", "T"),
        "action_required" | "approval" | "decision" | "unrelated" | "inconclusive" | "paused" | "drained"
        | "urgent" => ("wait", "!"),
        "FLAKYPASS" | "flaky" | "excused" | "waived" => ("wait", "~"),
        "running" | "busy" => ("live", "●"),
        "queued" | "held" => ("live", "○"),
        "cancelled" | "blocked" | "untestable" => ("none", "⊘"),
        _ => ("none", "–"),
    }
}

pub fn badge(state: impl Display) -> Markup {
    counted_badge(None, state)
}

pub fn counted_badge(number: Option<u64>, state: impl Display) -> Markup {
    let word = state.to_string();
    let (class, sign) = look(&word);
    html! {
        span class={ "badge " (class) } {
            span aria-hidden="true" { (sign) " " } @if let Some(number) = number { (number) " " } (word.replace('_', " "))
        }
    }
}

/// A state as one sign, for a grid.
pub fn cell(state: &str, link: &str, label: &str) -> Markup {
    let ((class, sign), label) = (look(state), format!("{label}: {}", state.replace('_', " ")));
    html! { a class={ "cell " (class) } href=(link) title=(label) aria-label=(label) { (sign) } }
}

pub fn legend(states: &[&str]) -> Markup {
    html! { p.legend { @for state in states { (badge(state)) " " } } }
}

pub fn run_badge(run: &RunSummary) -> Markup {
    match run.conclusion {
        None => badge("running"),
        Some(Conclusion::Success) if run.excused => badge("excused"),
        Some(conclusion) => badge(conclusion),
    }
}

pub fn job_state(state: JobState, conclusion: Option<JobConclusion>) -> String {
    conclusion.map_or_else(|| state.to_string(), |conclusion| conclusion.to_string())
}

pub fn code_badge(code: Option<Code>) -> Markup {
    code.map_or_else(|| html! { span.quiet { "absent" } }, badge)
}

/// It scrolls by itself where the screen is too narrow. A `list` wraps its rows instead.
pub fn table(class: &str, label: &str, headings: &[&str], rows: Markup) -> Markup {
    html! {
        div.scroll tabindex="0" role="group" aria-label=(label) {
            table class=(class) {
                thead { tr { @for heading in headings { th scope="col" { (heading) } } } }
                tbody { (rows) }
            }
        }
    }
}

pub fn empty(text: &str) -> Markup {
    html! { p.empty { (prose(text)) } }
}

/// `here` is one of the paths.
pub fn tabs(here: &str, links: &[(&str, &str)], question: &impl Serialize) -> Markup {
    html! {
        nav.tabs aria-label="Views" {
            @for (path, name) in links { a href=(address_of(path, question)) aria-current=[(*path == here).then_some("page")] { (name) } }
        }
    }
}

pub fn more(label: &str, link: Option<String>) -> Markup {
    html! { @if let Some(link) = link { p.more { a.button href=(link) rel="next" { (label) } } } }
}

pub fn cause(event: EventKind, pull: Option<i64>, branch: &str) -> Markup {
    html! {
        @match pull {
            Some(pull) if event == EventKind::MergeGroup => { "PR #" (pull) " in the merge queue of " }
            Some(pull) => { "PR #" (pull) " into " }
            None if event == EventKind::Schedule => "Scheduled on ",
            None if event == EventKind::WorkflowDispatch => "Started by hand on ",
            None => "Push to ",
        }
        code { (branch) }
    }
}

pub fn run_link(run: &RunBrief) -> Markup {
    html! { a href={ "/runs/" (run.id) } { "Run " (run.id) } " " span.quiet { (cause(run.event, run.pull, &run.branch)) } }
}

pub fn commit_link(repository: &str, commit: &Sha) -> Markup {
    html! { a.sha href=(address("/", &[("repository", repository), ("commit", &commit.as_str()[..12])])) { (commit.short()) } }
}

pub fn test_link(repository: &str, branch: &str, name: &str) -> Markup {
    html! { a.name href=(address("/test", &[("repository", repository), ("branch", branch), ("name", name)])) { (name) } }
}

/// A check's name without the event that nearly all of a branch's have.
pub fn job_label(check: &str) -> &str {
    check.trim_end_matches(" (push)")
}

pub fn place(place: &Place) -> Markup {
    html! { (job_label(&place.job)) div.quiet { (place.suite) @if place.stage != Stage::Full { ", " (place.stage) } " on " (place.pool) } }
}

/// Lockstep's own wording marks code with backticks.
pub fn prose(text: &str) -> Markup {
    html! { @for (index, part) in text.split('`').enumerate() { @if index % 2 == 1 { code { (part) } } @else { (part) } } }
}

pub fn time(at: Timestamp) -> Markup {
    html! { time datetime=(format!("{at:.0}")) { (at.strftime("%Y-%m-%d %H:%M UTC")) } }
}

pub fn ago(at: Timestamp) -> Markup {
    let text = match Timestamp::now().duration_since(at).as_secs() {
        ..60 => "just now".to_owned(),
        seconds @ ..3600 => format!("{} min ago", seconds / 60),
        seconds @ ..172_800 => format!("{} h ago", seconds / 3600),
        seconds @ ..2_592_000 => format!("{} days ago", seconds / 86_400),
        _ => at.strftime("%Y-%m-%d").to_string(),
    };
    html! { time datetime=(format!("{at:.0}")) title=(at.strftime("%Y-%m-%d %H:%M:%S UTC")) { (text) } }
}

pub fn duration(from: Timestamp, until: Option<Timestamp>) -> String {
    seconds(until.unwrap_or_else(Timestamp::now).duration_since(from).as_secs_f64())
}

pub fn seconds(seconds: f64) -> String {
    match (seconds.max(0.0), seconds as u64) {
        (exact @ ..0.9995, _) => format!("{:.0} ms", exact * 1000.0),
        (exact, ..60) => format!("{exact:.1} s"),
        (_, whole @ ..3600) => format!("{} min {} s", whole / 60, whole % 60),
        (_, whole @ ..172_800) => format!("{} h {} min", whole / 3600, whole % 3600 / 60),
        (_, whole) => format!("{} days", whole / 86_400),
    }
}

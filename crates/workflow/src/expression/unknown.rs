//! In a dry run, what only a real step could produce. It is text with a mark in it, so it passes through variables,
//! outputs and inputs like any other value, and whatever is computed from it is unknown too.

use serde_json::Value as Json;

use super::Contexts;

/// Invisible, and without meaning outside a dry run.
const MARK: &str = "\u{2063}";
/// A context that no expression can name. A run that has it is a dry run.
const DRY_RUN: &str = "dry run";

/// How the transcript starts of a job that may not run.
pub const JOB_IN_DOUBT: &str = "Whether this job runs is unknown";

pub fn begin_dry_run(contexts: &mut Contexts) {
    contexts.insert(DRY_RUN.to_owned(), Json::Null);
}

pub fn is_dry_run(contexts: &Contexts) -> bool {
    contexts.contains_key(DRY_RUN)
}

/// A value that is shown as unknown, under the name `what`.
pub fn value(what: &str) -> String {
    format!("{MARK}<unknown {what}>")
}

pub fn is_in(text: &str) -> bool {
    text.contains(MARK)
}

/// Makes a mapping one whose other keys are unknown, and not absent.
pub fn open(mut known: Json) -> Json {
    known[MARK] = unnamed();
    known
}

/// As a person should see it.
pub fn shown(text: &str) -> String {
    text.replace(MARK, "")
}

/// It takes the name of the expression that ends in it.
pub(crate) fn unnamed() -> Json {
    MARK.into()
}

pub(crate) fn is_open(json: &Json) -> bool {
    json.get(MARK).is_some()
}

pub(crate) fn is_anywhere_in(json: &Json) -> bool {
    match json {
        Json::String(text) => is_in(text),
        Json::Array(items) => items.iter().any(is_anywhere_in),
        Json::Object(entries) => entries.values().any(is_anywhere_in),
        _ => false,
    }
}

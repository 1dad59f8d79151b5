//! Which commits an approval is for. A comment names none by itself, and its writer may have read the pull request
//! before its last push. No I/O.

use std::time::Duration;

use lockstep_protocol::{Ruling, Sha};

use super::Plea;
use super::refusal::Refusal;
use crate::runs::Run;

pub const MIN_DIGITS: usize = 7;

/// `runs` are the pull request's, newest first. `named` are the first digits of commits.
pub fn approve(runs: &[Run], plea: &Plea, named: &[String], reading_time: Duration) -> Result<Ruling, Refusal> {
    let Some((newest, waiting)) =
        runs.first().map(|run| (run, &run.about.unapproved.0)).filter(|(_, it)| !it.is_empty())
    else {
        return Err(Refusal::NothingToApprove);
    };
    let (alike, earlier) = runs.split_at(runs.iter().take_while(|run| run.about.unapproved.0 == *waiting).count());
    let since = alike.last().unwrap_or(newest).created_at;
    let was_another = |digits: &str| {
        let mut others = earlier.iter().flat_map(|run| run.about.unapproved.iter().chain([&run.about.head_sha]));
        others.any(|other| other.as_str().starts_with(digits) && !waiting.contains(other))
    };
    let names = |digits: &String, commit: &Sha| {
        digits.len() >= MIN_DIGITS && commit.as_str().starts_with(digits) && !was_another(digits)
    };
    let is_named =
        |commit: &Sha| plea.commit.as_ref() == Some(commit) || named.iter().any(|digits| names(digits, commit));

    let means_another = named.iter().any(|digits| !waiting.iter().any(|commit| names(digits, commit)));
    let is_plain = since <= plea.written_at && (earlier.is_empty() || since.plus(reading_time) <= plea.written_at);
    if means_another || !(is_plain || waiting.iter().all(is_named)) {
        return Err(Refusal::NameTheCommit(approve_command(waiting)));
    }
    Ok(Ruling::Approval { commits: waiting.clone() })
}

/// With more digits than anyone could make a second commit share.
pub fn approve_command(commits: &[Sha]) -> String {
    format!("`/lockstep approve {}`", Vec::from_iter(commits.iter().map(|commit| &commit.as_str()[..16])).join(" "))
}

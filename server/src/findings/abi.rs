//! Compares a toolchain's watched libraries with its baseline's.

use lockstep_abi::{Change, ChangeKind, Library, Surface, Verdict};
use lockstep_protocol::{EventKind, Finding, FindingKind, Libraries, library_stem};

use super::baseline::Found;
use super::finding;
use crate::Policy;
use crate::runs::Run;

pub fn compare(
    policy: &Policy,
    run: &Run,
    toolchain: &str,
    libraries: &Libraries,
    found: Option<&Found>,
) -> Vec<Finding> {
    let Some(baseline) = found else {
        let is_pull = run.about.event == EventKind::PullRequest;
        return is_pull.then(|| no_baseline(run, toolchain, libraries.values().collect())).into_iter().collect();
    };
    let since = format!("{} at {}", run.about.branch, baseline.choice.commit.short());
    let mut findings = Vec::new();
    for (path, old) in baseline.model.watched.iter().filter(|(path, _)| policy.watches_library(path)) {
        let name = stem(path);
        match counterpart(libraries, path, old) {
            Some(new) => {
                let breaks =
                    lockstep_abi::diff(old, new).into_iter().filter(|change| change.verdict == Verdict::Breaking);
                findings.extend(breaks.map(|change| export_removed(&change, name, &since)));
            }
            None => {
                let message = format!("The toolchain \"{toolchain}\" no longer has this library, which {since} has.");
                findings.push(finding(FindingKind::AbiBreak, name, &[toolchain], message));
            }
        }
    }
    // The policy may have begun to watch a library after the baseline was read.
    let is_unread = |path: &str| {
        let same = |other: &String| stem(other) == stem(path);
        baseline.model.library_names.iter().any(same) && !baseline.model.watched.keys().any(same)
    };
    let unread: Vec<_> = libraries.iter().filter(|(path, _)| is_unread(path)).map(|(_, library)| library).collect();
    if !unread.is_empty() && run.about.event == EventKind::PullRequest {
        findings.push(no_baseline(run, toolchain, unread));
    }
    findings.retain(|finding| !baseline.accepted.contains(&finding.fingerprint));
    findings
}

/// The same library in the new toolchain, whose file name may carry another version.
fn counterpart<'a>(libraries: &'a Libraries, path: &str, old: &Library) -> Option<&'a Library> {
    let directory = |path| std::path::Path::new(path).parent();
    let namesakes = libraries.iter().filter(|(other, _)| stem(other) == stem(path));
    let likeness = |(other, new): &(&'a String, &'a Library)| {
        (*other == path, std::path::Path::new(other).parent() == directory(path), new.soname == old.soname)
    };
    namesakes.max_by_key(likeness).map(|(_, library)| library)
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// `lib/libur_loader.so.0.12.0` is `libur_loader.so`.
fn stem(path: &str) -> &str {
    let name = file_name(path);
    library_stem(name).unwrap_or(name)
}

fn export_removed(change: &Change, library: &str, since: &str) -> Finding {
    let surface = match change.surface {
        Surface::Stable => "stable",
        Surface::Experimental => "experimental",
    };
    let what = match change.kind {
        ChangeKind::VersionRemoved => "has this symbol version".to_owned(),
        ChangeKind::DataRemoved => format!("exports this {surface} variable"),
        _ => format!("exports this {surface} function"),
    };
    let message = format!("{library} no longer {what}, as it does on {since}.");
    finding(FindingKind::AbiBreak, &change.subject, &[library, &change.kind.to_string()], message)
}

fn no_baseline(run: &Run, toolchain: &str, libraries: Vec<&Library>) -> Finding {
    let unchecked = if libraries.is_empty() { "nothing could be compared with it" } else { "its ABI is unchecked" };
    let message = format!(
        "No commit of {} up to this pull request's base has a record of this toolchain's libraries, so {unchecked}. \
         A run on that branch gives later pushes a baseline.",
        run.about.branch
    );
    // An override accepts these exports unchecked, and no others.
    let exports = serde_json::json!(libraries).to_string();
    Finding { blocking: !libraries.is_empty(), ..finding(FindingKind::NoBaseline, toolchain, &[&exports], message) }
}

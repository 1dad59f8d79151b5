//! Compares a toolchain's libraries with its baseline's, and with those of the last release.

use std::path::Path;

use lockstep_abi::{Change, ChangeKind, Library, Rules};
use lockstep_protocol::{Finding, FindingKind, Libraries, ToolchainModel, library_stem};

use super::{Judgement, Promise, Record, identity};
use crate::Policy;
use crate::findings::{Found, finding};
use crate::runs::Run;

pub fn judge_libraries(
    policy: &Policy,
    run: &Run,
    toolchain: &str,
    libraries: &Libraries,
    baseline: Option<&Found>,
    release: Option<&ToolchainModel>,
) -> Judgement {
    let mut judgement = Judgement::default();
    let unchecked =
        libraries.iter().filter(|(path, _)| baseline.is_none_or(|baseline| was_not_read(&baseline.model, path)));
    let unchecked: Vec<_> = unchecked.map(|(_, library)| library).collect();
    if (baseline.is_none() || !unchecked.is_empty()) && !run.about.event.is_of_branch() {
        judgement.findings.push(no_baseline(run, toolchain, &unchecked));
    }
    let Some(baseline) = baseline else { return judgement };

    for (path, old) in &baseline.model.watched {
        let Some(surface) = policy.surfaces.iter().find(|surface| surface.has_library(path)) else { continue };
        let new = counterpart(libraries, path, old);
        let mut changes = compare(path, old, new, &surface.rules);
        changes.retain(|change| !baseline.accepted.contains(&identity(&surface.name, change).fingerprint));
        let since_release = release.filter(|model| !was_not_read(model, path)).map(|model| {
            counterpart(&model.watched, path, old)
                .map(|released| compare(path, released, new, &surface.rules))
                .unwrap_or_default()
        });
        let (source, since) = (stem(path).to_owned(), baseline.choice.commit.clone());
        judgement.add(
            surface,
            Record { surface: surface.name.clone(), source, since, changes },
            &Promise::of(run, since_release),
        );
    }
    judgement
}

fn compare(path: &str, old: &Library, new: Option<&Library>, rules: &Rules) -> Vec<Change> {
    let gone = || {
        Change::new(
            ChangeKind::LibraryRemoved,
            stem(path),
            lockstep_abi::Surface::Stable,
            "is no longer in the toolchain",
        )
    };
    new.map_or_else(|| vec![gone()], |new| lockstep_abi::diff(old, new, rules))
}

/// The policy may have begun to watch a library after an older toolchain was published.
fn was_not_read(model: &ToolchainModel, path: &str) -> bool {
    let same = |other: &String| stem(other) == stem(path);
    model.library_names.iter().any(same) && !model.watched.keys().any(same)
}

/// The same library in another toolchain, where its file name may carry another version.
fn counterpart<'a>(libraries: &'a Libraries, path: &str, old: &Library) -> Option<&'a Library> {
    let namesakes = libraries.iter().filter(|(other, _)| stem(other) == stem(path));
    let likeness = |(other, new): &(&'a String, &'a Library)| {
        (*other == path, Path::new(other).parent() == Path::new(path).parent(), new.soname == old.soname)
    };
    namesakes.max_by_key(likeness).map(|(_, library)| library)
}

fn stem(path: &str) -> &str {
    let name = path.rsplit('/').next().unwrap_or(path);
    library_stem(name).unwrap_or(name)
}

fn no_baseline(run: &Run, toolchain: &str, libraries: &[&Library]) -> Finding {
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

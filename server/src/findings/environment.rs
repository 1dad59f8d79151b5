//! Findings about the files that a test step would load, and the comparison of two steps' environments.

use std::collections::{BTreeMap, BTreeSet};

use lockstep_protocol::{EnvironmentRecord, Finding, FindingKind, Linking, library_stem};

use super::baseline::Found;
use super::{finding, job_finding};
use crate::queue::Job;
use crate::runs::Run;

/// The toolchain's libraries that resolve to files outside it.
pub fn strays(run: &Run, job: &Job, linking: &Linking) -> Vec<Finding> {
    let stray = |library: &lockstep_protocol::Resolution| {
        let (how, found) = library.led_astray.as_ref().zip(library.found.as_ref())?;
        let message =
            format!("In {} it resolves to {found}, and not to the toolchain's own {}, {how}.", job.name, library.own);
        let identity = [run.about.head_sha.as_str(), found];
        Some(Finding { job: Some(job.id), ..finding(FindingKind::Environment, &library.name, &identity, message) })
    };
    linking.libraries.iter().filter_map(stray).collect()
}

/// The libraries that the toolchain has lost since its baseline, and that the machine now supplies in its place.
pub fn stand_ins(job: &Job, toolchain: &str, linking: &Linking, baseline: &Found) -> Vec<Finding> {
    // A new version of a library is not a lost one.
    let mut seen: BTreeSet<_> = linking.libraries.iter().filter_map(|library| library_stem(&library.name)).collect();
    let mut findings = Vec::new();
    for name in &baseline.model.library_names {
        let Some((stem, supplied)) = library_stem(name).zip(linking.foreign.get(name)) else { continue };
        if seen.insert(stem) {
            let message = format!(
                "The toolchain \"{toolchain}\" had {name} at {}, and no longer has. In {} it now comes from {supplied}, \
                 so the tests ran with that copy.",
                baseline.choice.commit.short(),
                job.name
            );
            findings
                .push(Finding { job: Some(job.id), ..finding(FindingKind::Environment, stem, &[toolchain], message) });
        }
    }
    findings.retain(|finding| !baseline.accepted.contains(&finding.fingerprint));
    findings
}

pub fn cannot_start(run: &Run, job: &Job, toolchain: &str, cause: &str) -> Finding {
    let message = format!("This toolchain can't start on the worker of {}, so no test ran there.", job.name);
    Finding { evidence: cause.to_owned(), ..job_finding(FindingKind::Environment, toolchain, run, job, "", message) }
}

/// One line for each fact of an environment, by what it is about.
pub fn facts(record: &EnvironmentRecord) -> Vec<(String, String)> {
    let variables = &record.variables;
    let machine = [("Worker", &record.worker), ("Image", &record.image)];
    let lists = [("PATH", &variables.path), ("LD_LIBRARY_PATH", &variables.ld_library_path)];
    let mut facts: Vec<_> =
        machine.into_iter().chain(lists).map(|(what, value)| (what.to_owned(), value.clone())).collect();
    for device in &record.devices {
        let sizes: Vec<_> = device.sub_group_sizes.iter().map(ToString::to_string).collect();
        let known = [&device.name, &device.driver, &device.architecture.clone().unwrap_or_default(), &sizes.join("/")];
        let twins = facts.iter().filter(|(what, _)| what.starts_with(&format!("Device {}", device.selector))).count();
        let what = format!(
            "Device {}{}",
            device.selector,
            if twins > 0 { format!(" ({})", twins + 1) } else { String::new() }
        );
        facts.push((what, known.into_iter().filter(|part| !part.is_empty()).cloned().collect::<Vec<_>>().join(", ")));
    }
    facts.extend(variables.toolchains.iter().map(|(name, tree)| (format!("Toolchain {name}"), tree.to_string())));
    for library in &record.libraries {
        facts.push((library.name.clone(), library.found.clone().unwrap_or_else(|| "not found".to_owned())));
        if !library.other_copies.is_empty() {
            facts.push((format!("Other copies of {}", library.name), library.other_copies.join(", ")));
        }
    }
    facts
}

pub struct Difference {
    pub what: String,
    pub left: Option<String>,
    pub right: Option<String>,
}

pub fn differences(left: &EnvironmentRecord, right: &EnvironmentRecord) -> Vec<Difference> {
    let (left, right) = (facts(left), facts(right));
    let order: indexmap::IndexSet<String> = left.iter().chain(&right).map(|(what, _)| what.clone()).collect();
    let (mut left, mut right) = (BTreeMap::from_iter(left), BTreeMap::from_iter(right));
    let all = order.into_iter().map(|what| Difference { left: left.remove(&what), right: right.remove(&what), what });
    all.filter(|difference| difference.left != difference.right).collect()
}

#![allow(clippy::unwrap_used)]

mod calls;
mod command_files;
mod diagnostics;
mod expressions;
mod matrices;
mod planning;
mod properties;
mod steps;
mod triggers;
mod unknowns;

use std::collections::BTreeMap;

use lockstep_workflow::{Contexts, JobSpec, Plan, Planned, Scope, Severity, Workflow, parse};
use serde_json::{Value, json};

/// The least that a job needs, for a flow mapping.
const RUNS: &str = "runs-on: linux, steps: [run: make]";

fn workflow(source: &str) -> Workflow {
    parse("ci.yml", source.as_bytes()).unwrap()
}

fn errors(source: impl AsRef<[u8]>) -> Vec<String> {
    parse("ci.yml", source.as_ref())
        .unwrap_err()
        .iter()
        .filter(|it| it.severity == Severity::Error)
        .map(ToString::to_string)
        .collect()
}

/// A workflow whose one job, `build`, has `keys` on the third line.
fn one_job(keys: &str) -> String {
    format!("on: push\njobs:\n  build: {{ {keys} }}\n")
}

fn contexts(json: Value) -> Contexts {
    serde_json::from_value(json).unwrap()
}

fn scope(contexts: &Contexts) -> Scope<'_> {
    Scope::new(contexts)
}

fn push() -> Contexts {
    contexts(json!({"github": {"event_name": "push"}}))
}

fn first_jobs(source: &str) -> Vec<Planned> {
    workflow(source).next_jobs(&push(), &BTreeMap::new())
}

fn spec(planned: &Planned) -> &JobSpec {
    match &planned.plan {
        Plan::Run { spec, .. } => spec,
        other => panic!("{} does not run: {other:?}", planned.name),
    }
}

fn env(planned: &Planned) -> Value {
    let mut contexts = spec(planned).all_contexts(&push());
    contexts.insert("secrets".into(), json!({}));
    json!(spec(planned).env(&scope(&contexts)).unwrap())
}

#[track_caller]
fn assert_says(message: impl ToString, expected: &str) {
    let message = message.to_string();
    assert!(message.contains(expected), "{message:?} lacks {expected:?}");
}

//! What a job is told about itself and its machine, as contexts for expressions and as variables.

use anyhow::{Context, Result};
use lockstep_workflow::Contexts;
use serde_json::{Value, json};

use super::{Space, Variables};
use crate::Isolation;
use crate::worker::Machine;

/// Completes the server's contexts, and returns the variables that every step starts from.
pub fn describe_machine(contexts: &mut Contexts, machine: &Machine, space: &Space) -> Result<Variables> {
    let github = contexts.get_mut("github").and_then(Value::as_object_mut).context("the job has no github context")?;
    let event_path = space.control.join("event.json");
    let event = github.get("event").map(Value::to_string).unwrap_or_default();
    space.create_file(&event_path, &event).context("cannot write the event's file")?;
    github.insert("event_path".to_owned(), json!(event_path));
    github.insert("workspace".to_owned(), json!(space.workspace));
    let architecture = match std::env::consts::ARCH {
        "x86_64" => "X64",
        "aarch64" => "ARM64",
        other => other,
    };
    let runner = json!({
        "name": machine.config.name, "os": "Linux", "arch": architecture, "temp": space.temp, "environment": "self-hosted",
    });
    contexts.insert("runner".to_owned(), runner);
    contexts.insert("steps".to_owned(), json!({}));

    let mut variables: Variables = machine.variables.clone().into_iter().collect();
    variables.entry("HOME".to_owned()).or_insert_with(|| space.home.display().to_string());
    if machine.config.isolation != Isolation::Bubblewrap {
        // An inherited one would be read-only, or shared with other jobs.
        variables.insert("TMPDIR".to_owned(), space.tmp().display().to_string());
    }
    if let Some(directory) = &space.persistent {
        variables.insert("LOCKSTEP_PERSISTENT".to_owned(), directory.display().to_string());
        if !machine.config.env.contains_key("CCACHE_DIR") {
            variables.insert("CCACHE_DIR".to_owned(), directory.join("ccache").display().to_string());
        }
    }
    variables.extend(["CI", "LOCKSTEP"].map(|name| (name.to_owned(), "true".to_owned())));
    for context in ["github", "runner"] {
        for (name, value) in contexts[context].as_object().into_iter().flatten() {
            if let Some(text) = value.as_str() {
                variables.insert(format!("{context}_{name}").to_uppercase(), text.to_owned());
            }
        }
    }
    Ok(variables)
}

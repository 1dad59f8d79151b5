//! What a job is told about itself and its machine, as contexts for expressions and as variables.

use anyhow::{Context, Result};
use lockstep_workflow::Contexts;
use serde_json::{Value, json};

use super::environment::LISTS;
use super::{Space, Variables};
use crate::Isolation;
use crate::worker::Machine;

/// Completes the server's contexts.
pub fn describe_machine(contexts: &mut Contexts, machine: &Machine, space: &Space) -> Result<()> {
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
        "name": machine.config.name, "os": "Linux", "arch": architecture, "temp": space.temp,
        "tool_cache": space.tools, "workspace": space.workspace.parent(), "environment": "self-hosted",
    });
    contexts
        .extend([("runner", runner), ("steps", json!({})), ("job", json!({}))].map(|(name, it)| (name.to_owned(), it)));
    Ok(())
}

/// The variables that every step starts from. In a container, `image` has the image's own.
pub fn host_variables(machine: &Machine, space: &Space, image: Option<&Variables>) -> Variables {
    let mut variables: Variables = match image {
        None => machine.variables.clone().into_iter().collect(),
        Some(image) => {
            // The worker's two lists name the host's directories.
            let own = machine.config.env.iter().filter(|(name, _)| !LISTS.contains(&name.as_str()));
            own.chain(image).filter(|(name, _)| *name != "HOME").map(|(name, it)| (name.clone(), it.clone())).collect()
        }
    };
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
    variables.extend(["CI", "LOCKSTEP", "GITHUB_ACTIONS"].map(|name| (name.to_owned(), "true".to_owned())));
    variables
}

pub fn fixed_variables(contexts: &Contexts) -> Variables {
    let mut variables = Variables::new();
    for context in ["github", "runner"] {
        // As on GitHub, a step has the token only if it asks for it.
        for (name, value) in contexts[context]
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(name, _)| !matches!(name.as_str(), "token" | "repositoryUrl"))
        {
            if let Some(text) = value.as_str() {
                variables.insert(format!("{context}_{name}").to_uppercase(), text.to_owned());
            }
        }
    }
    variables
}

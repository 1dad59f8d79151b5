//! Finds the names that an expression looks up in vain. GitHub lets them pass as null, so they are only warnings.

use std::collections::HashMap;

use crate::Template;
use crate::diagnostic::{nearest, unknown};
use crate::template::Opening;

#[rustfmt::skip]
const GITHUB: &[&str] = &[
    "action", "action_path", "action_ref", "action_repository", "action_status", "actor", "actor_id", "api_url",
    "base_ref", "env", "event", "event_name", "event_path", "graphql_url", "head_ref", "job", "output", "path", "ref",
    "ref_name", "ref_type", "repository", "repository_id", "repository_owner", "repository_owner_id", "repositoryUrl",
    "run_attempt", "run_id", "run_number", "server_url", "sha", "state", "step_summary", "token", "triggering_actor",
    "workflow", "workflow_ref", "workflow_sha", "workspace",
];
const RUNNER: &[&str] = &["arch", "debug", "environment", "name", "os", "temp", "tool_cache", "workspace"];

/// The keys that contexts have at the place being read, as far as they are known.
#[derive(Default)]
pub(super) struct Names {
    pub inputs: Option<Vec<String>>,
    pub needs: Option<Vec<String>>,
    pub steps: Option<Vec<String>>,
    pub matrix: Vec<String>,
    /// By the job's id in lower case.
    pub outputs: HashMap<String, Vec<String>>,
}

impl Names {
    pub fn strays(&self, template: &Template) -> Vec<(Opening, String)> {
        template.lookups().filter_map(|(opening, path)| Some((opening, self.stray(&path)?))).collect()
    }

    /// Only the last name of `path`: the others are lookups of their own.
    fn stray(&self, path: &[&str]) -> Option<String> {
        let (kind, known) = match *path {
            ["inputs", _] => ("input", words(self.inputs.as_ref()?)),
            ["needs", _] => ("need", words(self.needs.as_ref()?)),
            ["needs", _, _] => ("key", vec!["outputs", "result"]),
            ["needs", job, "outputs", _] => ("output", words(self.outputs.get(&job.to_lowercase())?)),
            ["steps", _] => ("step", words(self.steps.as_ref()?)),
            ["steps", _, _] => ("key", vec!["outputs", "outcome", "conclusion"]),
            // Workflows often read a key that no leg has yet, and give a default for it.
            ["matrix", name] => ("matrix key", vec![nearest(name, &words(&self.matrix))?]),
            ["github", _] => ("key", GITHUB.to_vec()),
            ["runner", _] => ("key", RUNNER.to_vec()),
            ["job", _] => ("key", vec!["status"]),
            _ => return None,
        };
        let name = path.last()?;
        (!known.iter().any(|it| it.eq_ignore_ascii_case(name))).then(|| unknown(kind, name, &known))
    }
}

fn words(names: &[String]) -> Vec<&str> {
    names.iter().map(String::as_str).collect()
}

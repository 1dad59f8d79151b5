//! Registering the App, and checking an installation.

mod app;
mod doctor;
mod pools;
mod registration;
mod repositories;

pub use doctor::{Checkup, examine};
pub use registration::{Credentials, Manifest, Registration};

/// The least that the App can work with.
const PERMISSIONS: [(&str, &str); 7] = [
    ("checks", "write"),
    ("contents", "read"),
    // For reactions to commands.
    ("issues", "write"),
    ("members", "read"),
    ("merge_queues", "read"),
    ("metadata", "read"),
    ("pull_requests", "write"),
];

const EVENTS: [&str; 10] = [
    "check_run",
    "check_suite",
    "issue_comment",
    "member",
    "membership",
    "merge_group",
    "pull_request",
    "push",
    "repository",
    "team",
];

/// What it needs besides, where a policy follows GitHub Actions.
const ACTIONS_PERMISSION: (&str, &str) = ("actions", "read");
const ACTIONS_EVENTS: [&str; 2] = ["workflow_job", "workflow_run"];

fn webhook_url(public_url: &str) -> String {
    format!("{public_url}/webhooks/github")
}

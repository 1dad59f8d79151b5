//! A stateful stand-in for GitHub, for tests and the demo.
//!
//! One port serves the REST API under `/api/v3` (as GitHub Enterprise Server does), git's smart HTTP, and a page for
//! each pull request. [`Repository`] and [`Pull`] play the people. Each of their actions returns once its webhooks were
//! answered; a failed delivery is recorded, never retried, and is no error of the action.

mod accounts;
mod actions;
mod app;
mod buttons;
mod checks;
mod comments;
mod faults;
mod git;
mod github;
mod identity;
mod installations;
mod limits;
mod login;
mod merge_queue;
mod pages;
mod payloads;
mod protection;
mod pull;
mod pull_details;
mod pushes;
mod registration;
mod repository;
mod rest;
#[cfg(feature = "schemas")]
mod schemas;
mod webhooks;

pub use accounts::Membership;
pub use actions::{Occasion, WorkflowJob, WorkflowRun};
pub use app::App;
pub use checks::{Action, Annotation, CheckRun};
pub use comments::Comment;
pub use faults::Fault;
pub use git::Change;
pub use github::{FakeGithub, Options};
pub use limits::{Limits, Rate};
pub use merge_queue::MergeGroup;
pub use protection::Protection;
pub use pull::Pull;
pub use repository::{Repository, Visibility};
pub use rest::Call;
pub use webhooks::{Webhook, WebhookFormat, WebhookResponse};

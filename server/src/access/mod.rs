//! Who is asking, and what they may see and do. GitHub says who a person is and what rights they have.

mod cookies;
mod login;
mod rights;
mod sessions;
pub mod tokens;
mod viewer;

use lockstep_store::Digest;

pub use login::{callback_url, routes};
pub use rights::{Rights, Role};
pub use sessions::{CSRF_FIELD, Session, Submission, end_sessions_of};
pub use viewer::{Actor, Viewer};

/// A GitHub account. Its login can change hands; its id can't.
#[derive(Clone, Debug, serde::Deserialize, sqlx::FromRow)]
pub struct Person {
    pub id: i64,
    pub login: String,
}

/// Stands for a random secret without giving it away. What is made for one purpose is of no use for another.
fn digest(purpose: &str, secret: &str) -> String {
    Digest::of(format!("{purpose} {secret}").as_bytes()).to_string()
}

/// Comparing digests tells a timing attack nothing of the secret.
pub fn is_same_secret(secret: &str, given: &str) -> bool {
    Digest::of(secret.as_bytes()) == Digest::of(given.as_bytes())
}

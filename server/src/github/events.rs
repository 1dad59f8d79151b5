//! The webhooks that Lockstep acts on. GitHub keeps adding fields, so only those in use are named.

use jiff::Timestamp;
use lockstep_protocol::Sha;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

pub use super::pull::Pull;
use crate::Origin;

pub enum Event {
    OfRepository(Box<Envelope>, Kind),
    OfApp(AppEvent),
}

pub enum Kind {
    Pull(Box<PullEvent>),
    Group(GroupEvent),
    Push(PushEvent),
    Comment(CommentEvent),
    Click(ClickEvent),
    Actions(ActionsEvent),
    /// The repository was renamed, or made private or public.
    Repository,
}

pub enum AppEvent {
    /// The App was installed, suspended or removed somewhere, or its permissions have changed.
    Installation,
    /// Someone has joined or left a team or a repository.
    Rights,
    /// This person no longer lets the App log them in.
    Revoked { login: String },
}

impl Event {
    /// There is none for a kind of event that Lockstep doesn't use.
    pub fn parse(name: &str, payload: &Value) -> Result<Option<Self>, serde_json::Error> {
        let kind = match name {
            "pull_request" => Kind::Pull(Deserialize::deserialize(payload)?),
            "merge_group" => Kind::Group(Deserialize::deserialize(payload)?),
            "push" => Kind::Push(Deserialize::deserialize(payload)?),
            "issue_comment" => Kind::Comment(Deserialize::deserialize(payload)?),
            // Each of our own writes comes back as one of these, so only a person's clicks are kept.
            "check_run" | "check_suite" => match ClickEvent::deserialize(payload)? {
                event if event.click().is_some() => Kind::Click(event),
                _ => return Ok(None),
            },
            "workflow_run" | "workflow_job" => Kind::Actions(Deserialize::deserialize(payload)?),
            "repository" => Kind::Repository,
            "installation" | "installation_repositories" => return Ok(Some(Self::OfApp(AppEvent::Installation))),
            "membership" | "team" | "member" => return Ok(Some(Self::OfApp(AppEvent::Rights))),
            "github_app_authorization" => {
                return Ok(Some(Self::OfApp(AppEvent::Revoked {
                    login: User::deserialize(&payload["sender"])?.login,
                })));
            }
            _ => return Ok(None),
        };
        Ok(Some(Self::OfRepository(Deserialize::deserialize(payload)?, kind)))
    }

    pub fn is_used(name: &str) -> bool {
        !matches!(Self::parse(name, &Value::Null), Ok(None))
    }
}

#[derive(Deserialize)]
pub struct Envelope {
    pub repository: Repository,
    pub installation: Installation,
    pub sender: Option<User>,
}

impl Envelope {
    pub fn origin(&self) -> Origin {
        self.repository.origin(self.installation.id)
    }
}

impl Repository {
    pub fn origin(&self, installation: i64) -> Origin {
        Origin {
            key: format!("github:{}", self.id),
            name: self.full_name.clone(),
            url: self.clone_url.clone(),
            web_url: Some(self.html_url.clone()).filter(|url| url.starts_with("http")),
            default_branch: self.default_branch.clone(),
            private: self.private,
            installation: Some(installation),
        }
    }
}

#[derive(Deserialize)]
pub struct Repository {
    pub id: i64,
    pub full_name: String,
    clone_url: String,
    html_url: String,
    default_branch: String,
    private: bool,
}

#[derive(Deserialize)]
pub struct Installation {
    id: i64,
}

#[derive(Clone, Deserialize)]
pub struct User {
    pub login: String,
    #[serde(rename = "type")]
    kind: Option<String>,
}

/// GitHub's placeholder for an account that is gone.
pub const GHOST: &str = "ghost";

pub fn login(user: Option<&User>) -> &str {
    user.map_or(GHOST, |user| &user.login)
}

#[derive(Deserialize)]
pub struct PullEvent {
    pub action: String,
    pub number: i64,
    pub pull_request: Pull,
    /// The head before a push.
    pub before: Option<Sha>,
    changes: Option<Changes>,
}

#[derive(Deserialize)]
struct Changes {
    base: Option<IgnoredAny>,
}

impl PullEvent {
    pub fn is_retarget(&self) -> bool {
        self.changes.as_ref().is_some_and(|changes| changes.base.is_some())
    }
}

#[derive(Deserialize)]
pub struct GroupEvent {
    pub action: String,
    pub merge_group: Group,
}

#[derive(Deserialize)]
pub struct Group {
    pub head_sha: Sha,
    pub head_ref: String,
    pub base_sha: Sha,
    pub base_ref: String,
}

#[derive(Deserialize)]
pub struct ActionsEvent {
    #[serde(alias = "workflow_job")]
    pub workflow_run: OfCommit,
}

#[derive(Deserialize)]
pub struct OfCommit {
    pub head_sha: Sha,
}

#[derive(Deserialize)]
pub struct PushEvent {
    #[serde(rename = "ref")]
    pub git_ref: String,
    pub before: Sha,
    pub after: Sha,
}

#[derive(Deserialize)]
pub struct ClickEvent {
    action: String,
    #[serde(alias = "check_suite")]
    check_run: Clicked,
    requested_action: Option<Pressed>,
}

#[derive(Deserialize)]
struct Clicked {
    head_sha: Sha,
    external_id: Option<String>,
}

#[derive(Deserialize)]
struct Pressed {
    identifier: String,
}

pub struct Click {
    pub head: Sha,
    /// There is none for all of a commit's checks.
    pub external_id: Option<String>,
    /// There is none for GitHub's own "Re-run".
    pub button: Option<String>,
}

impl ClickEvent {
    pub fn click(&self) -> Option<Click> {
        matches!(self.action.as_str(), "rerequested" | "requested_action").then(|| Click {
            head: self.check_run.head_sha.clone(),
            external_id: self.check_run.external_id.clone(),
            button: self.requested_action.as_ref().map(|pressed| pressed.identifier.clone()),
        })
    }
}

#[derive(Deserialize)]
pub struct CommentEvent {
    pub action: String,
    pub issue: Issue,
    pub comment: Comment,
}

#[derive(Deserialize)]
pub struct Issue {
    pub number: i64,
    pub pull_request: Option<IgnoredAny>,
}

#[derive(Deserialize)]
pub struct Comment {
    pub id: i64,
    #[serde(default)]
    pub body: String,
    pub user: Option<User>,
    pub created_at: Timestamp,
}

impl Comment {
    pub fn is_by_bot(&self) -> bool {
        self.user.as_ref().is_some_and(|user| user.kind.as_deref() == Some("Bot"))
    }
}

//! An event as the planner takes it.

use lockstep_protocol::{EventKind, Secret, Sha};
use lockstep_workflow::Cron;
use serde_json::{Map, Value};

use super::{Earlier, Pairing};
use crate::Origin;
use crate::database::Json;
use crate::runs::About;

/// The action of a pull request that no event has just announced. It stands for all that announce a commit.
pub const CATCHING_UP: &str = "catching up";

#[derive(Clone, Debug)]
pub struct RunRequest {
    /// A request that repeats an earlier one's key starts no second run.
    pub key: String,
    pub origin: Origin,
    /// An HTTP header with which git may fetch from the origin.
    pub git_header: Option<Secret>,
    pub actor: String,
    /// Whoever wrote the code has write access.
    pub trusted: bool,
    pub trigger: Trigger,
    /// Becomes `github.event`.
    pub payload: Value,
    /// The one workflow to read: its path, or its file's name in the policy's directory.
    pub workflow: Option<String>,
    /// Runs a PR even if its head has been tested.
    pub rerun: bool,
    /// Its workers start nothing, and say what they would have started.
    pub is_dry_run: bool,
}

#[derive(Clone, Debug)]
pub enum Trigger {
    Pull(PullTrigger),
    Group(GroupTrigger),
    Push {
        git_ref: String,
        before: Option<Sha>,
        after: Sha,
    },
    /// The tip of a branch or tag, run for no change of its own.
    Start {
        git_ref: String,
        head: Sha,
        cause: Cause,
    },
}

#[derive(Clone, Debug)]
pub enum Cause {
    /// With no time, all workflows that have a schedule.
    Schedule(Option<Cron>),
    /// With the inputs that were given.
    Dispatch(Map<String, Value>),
}

/// Why a request can't become a run, for the person who made it.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

#[derive(Clone, Debug)]
pub struct PullTrigger {
    pub number: i64,
    pub action: String,
    pub head: Sha,
    pub head_branch: String,
    /// What to fetch as the base: a full ref, whose tip is then pinned, or a SHA.
    pub base: String,
    pub base_branch: String,
    pub title: String,
    pub author: String,
    /// It, or a pull request that it depends on.
    pub is_from_fork: bool,
    /// The commits of outsiders among those that no gatekeeper has approved.
    pub unapproved: Vec<Sha>,
    pub pairing: Pairing,
    pub earlier: Box<Earlier>,
}

/// What the merge queue wants tested: a PR's merge, on top of those ahead of it.
#[derive(Clone, Debug)]
pub struct GroupTrigger {
    pub git_ref: String,
    pub head: Sha,
    pub base: Sha,
    pub base_branch: String,
}

impl GroupTrigger {
    /// GitHub names it nowhere but in the ref, which ends in `pr-<number>-<SHA>`.
    fn pull(&self) -> Option<i64> {
        self.git_ref.rsplit('/').next()?.strip_prefix("pr-")?.split('-').next()?.parse().ok()
    }
}

impl Trigger {
    /// The branch that a PR targets, or the branch or tag that was pushed.
    pub(super) fn branch(&self) -> &str {
        match self {
            Self::Pull(pull) => &pull.base_branch,
            Self::Group(group) => &group.base_branch,
            Self::Push { git_ref, .. } | Self::Start { git_ref, .. } => {
                git_ref.splitn(3, '/').last().unwrap_or(git_ref)
            }
        }
    }

    /// Whether the event has nothing to add if the PR's head has a run already.
    pub(super) fn only_announces_commit(&self) -> bool {
        matches!(self, Self::Pull(pull) if matches!(pull.action.as_str(), "opened" | "synchronize" | CATCHING_UP))
    }
}

impl RunRequest {
    /// For trusted code in a repository that git can fetch with no token.
    pub fn new(key: String, origin: Origin, actor: &str, trigger: Trigger, payload: Value) -> Self {
        let (git_header, workflow, actor) = (None, None, actor.to_owned());
        Self {
            key,
            origin,
            git_header,
            actor,
            trusted: true,
            trigger,
            payload,
            workflow,
            rerun: false,
            is_dry_run: false,
        }
    }

    pub(crate) fn header(&self) -> Option<&str> {
        self.git_header.as_ref().map(Secret::expose)
    }

    /// What is known of the run before anything is fetched.
    pub(super) fn about(&self) -> About {
        let (event, pull, head, title, author) = match &self.trigger {
            Trigger::Pull(pull) => (EventKind::PullRequest, Some(pull.number), &pull.head, &pull.title, &pull.author),
            Trigger::Group(group) => (EventKind::MergeGroup, group.pull(), &group.head, &group.git_ref, &self.actor),
            Trigger::Push { git_ref, after, .. } => (EventKind::Push, None, after, git_ref, &self.actor),
            Trigger::Start { git_ref, head, cause } => {
                let event =
                    if matches!(cause, Cause::Schedule(_)) { EventKind::Schedule } else { EventKind::WorkflowDispatch };
                (event, None, head, git_ref, &self.actor)
            }
        };
        About {
            event,
            pull,
            git_ref: match &self.trigger {
                Trigger::Pull(pull) => format!("refs/pull/{}/merge", pull.number),
                Trigger::Group(GroupTrigger { git_ref, .. })
                | Trigger::Push { git_ref, .. }
                | Trigger::Start { git_ref, .. } => git_ref.clone(),
            },
            branch: self.trigger.branch().to_owned(),
            title: title.clone(),
            author: author.clone(),
            head_sha: head.clone(),
            base_sha: None,
            commit_sha: None,
            release: Json::default(),
            trusted: self.trusted,
            unapproved: Json::default(),
            pairing: Json(if let Trigger::Pull(pull) = &self.trigger {
                pull.pairing.clone()
            } else {
                Pairing::default()
            }),
            problems: Json::default(),
            warnings: Json::default(),
        }
    }
}

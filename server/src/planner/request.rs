//! An event as the planner takes it, and the `github` context that workflows get from it.

use lockstep_protocol::{EventKind, Secret, Sha};
use lockstep_workflow::Contexts;
use serde_json::{Value, json};

use crate::Origin;
use crate::database::Json;
use crate::runs::{About, Run};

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
    /// The path of the one workflow file to read, in place of the policy's directory.
    pub workflow: Option<String>,
    /// Runs a PR even if its head has been tested.
    pub rerun: bool,
}

#[derive(Clone, Debug)]
pub enum Trigger {
    Pull(PullTrigger),
    Group(GroupTrigger),
    Push { git_ref: String, before: Option<Sha>, after: Sha },
}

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
            Self::Push { git_ref, .. } => git_ref.splitn(3, '/').last().unwrap_or(git_ref),
        }
    }

    /// Whether the event has nothing to add if the PR's head has a run already.
    pub(super) fn only_announces_commit(&self) -> bool {
        matches!(self, Self::Pull(pull) if matches!(pull.action.as_str(), "opened" | "synchronize" | "closed"))
    }
}

impl RunRequest {
    pub(crate) fn header(&self) -> Option<&str> {
        self.git_header.as_ref().map(Secret::expose)
    }

    /// What is known of the run before anything is fetched.
    pub(super) fn about(&self) -> About {
        let (event, pull, head, title, author) = match &self.trigger {
            Trigger::Pull(pull) => (EventKind::PullRequest, Some(pull.number), &pull.head, &pull.title, &pull.author),
            Trigger::Group(group) => (EventKind::MergeGroup, group.pull(), &group.head, &group.git_ref, &self.actor),
            Trigger::Push { git_ref, after, .. } => (EventKind::Push, None, after, git_ref, &self.actor),
        };
        About {
            event,
            pull,
            git_ref: match &self.trigger {
                Trigger::Pull(pull) => format!("refs/pull/{}/merge", pull.number),
                Trigger::Group(GroupTrigger { git_ref, .. }) | Trigger::Push { git_ref, .. } => git_ref.clone(),
            },
            branch: self.trigger.branch().to_owned(),
            title: title.clone(),
            author: author.clone(),
            head_sha: head.clone(),
            base_sha: None,
            commit_sha: None,
            release: Json::default(),
            trusted: self.trusted,
            problems: Json::default(),
            warnings: Json::default(),
        }
    }

    pub(super) fn contexts(&self, run: &Run) -> Contexts {
        let git_ref = &run.about.git_ref;
        let (head_ref, base_ref) = match &self.trigger {
            Trigger::Pull(pull) => (&*pull.head_branch, &*pull.base_branch),
            Trigger::Group(_) | Trigger::Push { .. } => ("", ""),
        };
        let mut event = self.payload.clone();
        // Scripts compare against this commit, so it has to be the base that was merged, not the one GitHub last saw.
        if let Some(base) = event.pointer_mut("/pull_request/base").and_then(Value::as_object_mut) {
            base.insert("sha".to_owned(), json!(run.about.base_sha));
        }
        let github = json!({
            "actor": self.actor,
            "triggering_actor": self.actor,
            "base_ref": base_ref,
            "head_ref": head_ref,
            "event": event,
            "event_name": run.about.event,
            "ref": git_ref,
            "ref_name": git_ref.splitn(3, '/').last(),
            "ref_type": if git_ref.starts_with("refs/tags/") { "tag" } else { "branch" },
            "repository": self.origin.name,
            "repository_owner": self.origin.name.split('/').next(),
            "run_id": run.id.to_string(),
            "run_number": run.id.to_string(),
            "run_attempt": "1",
            "sha": run.about.commit_sha,
        });
        [("github", github), ("vars", json!({})), ("inputs", json!({}))]
            .into_iter()
            .map(|(name, context)| (name.to_owned(), context))
            .collect()
    }
}

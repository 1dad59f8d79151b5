//! Pull requests, the issues that they also are, and their comments.

use serde_json::{Value, json};

use super::Object;
use crate::accounts::{Account, AccountKind};
use crate::pull::{PullRecord, PullState};
use crate::{Comment, Pull, Webhook};

impl Pull {
    fn api_url(&self, collection: &str) -> String {
        format!("{}/{collection}/{}", self.repository.api_url(), self.number())
    }

    /// What a pull request shares with its issue.
    fn issue_object(&self, kind: &str, collection: &str, pull: &PullRecord) -> Object {
        let (state, closed_at) = match pull.state {
            PullState::Open => ("open", None),
            PullState::Closed { at, .. } => ("closed", Some(at)),
        };
        Object::new(kind, pull.id, self.api_url(collection), self.html_url())
            .with(json!({
                "number": pull.number,
                "title": pull.title,
                "user": self.repository.github.user_json(&pull.author),
                "state": state,
                "created_at": pull.created_at,
                "updated_at": pull.updated_at,
                "closed_at": closed_at,
                "comments": pull.comments.len(),
                "comments_url": format!("{}/comments", self.api_url("issues")),
                "author_association": "NONE",
            }))
            .with(json!({ "body": pull.body, "draft": pull.is_draft, "locked": false, "assignees": [] }))
            .all("labels", pull.labels.iter().map(|name| self.label_json(name)).collect::<Value>())
            .all("active_lock_reason assignee milestone", Value::Null)
    }

    pub(crate) fn label_json(&self, name: &str) -> Value {
        json!({
            "id": 1, "node_id": "L_1", "url": format!("{}/labels/1", self.repository.api_url()), "name": name,
            "description": "", "color": "ffffff", "default": false, "archived_at": null, "archived_by": null,
        })
    }

    pub(crate) fn reaction_json(&self, content: &str) -> Value {
        let user = self.repository.github.user_json(&crate::app::bot());
        json!({ "id": 1, "node_id": "R_1", "user": user, "content": content, "created_at": crate::github::now() })
    }

    pub(crate) fn json(&self) -> Value {
        let (pull, repository) = (self.record(), &self.repository);
        let side = |owner: &Account, branch: &str, sha: &str| {
            let (label, user) = (format!("{}:{branch}", owner.login), repository.github.user_json(owner));
            json!({ "label": label, "ref": branch, "sha": sha, "user": user, "repo": repository.json(owner) })
        };
        let mut head = match &pull.branch {
            Some(branch) => side(&repository.hosted.owner, branch, &pull.head),
            None => side(&pull.author, &format!("patch-{}", pull.number), &pull.head),
        };
        if pull.has_lost_fork {
            head["repo"] = Value::Null;
        }
        let (merged_at, merge_commit) = match &pull.state {
            PullState::Closed { at, merge_commit: Some(commit) } => (Some(at), Some(commit)),
            _ => (None, None),
        };
        let links = Object::default().all(
            "comments commits html issue review_comment review_comments self statuses",
            json!({ "href": self.api_url("pulls") }),
        );
        self.issue_object("PR", "pulls", &pull)
            .with(json!({
                "base": side(&repository.hosted.owner, &pull.base, &pull.base_sha),
                "head": head,
                "merged": merged_at.is_some(),
                "merged_at": merged_at,
                "merged_by": merged_at.map(|_| repository.github.user_json(&repository.maintainer())),
                "merge_commit_sha": merge_commit,
                "issue_url": self.api_url("issues"),
                // No test merge is made, so it always reads as still being computed.
                "mergeable": null,
                "mergeable_state": "unknown",
                "maintainer_can_modify": false,
                "auto_merge": null,
            }))
            .all("_links", links)
            .all("requested_reviewers requested_teams", json!([]))
            .all("additions changed_files commits deletions review_comments", 0)
            .links("commits diff patch review_comment review_comments statuses")
            .into()
    }

    pub(crate) fn comment_json(&self, comment: &Comment) -> Value {
        let github = &self.repository.github;
        let url = format!("{}/issues/comments/{}", self.repository.api_url(), comment.id);
        Object::new("IC", comment.id, url, format!("{}#issuecomment-{}", self.html_url(), comment.id))
            .with(json!({
                "body": comment.body,
                "user": github.user_json(&comment.author),
                "created_at": comment.created_at,
                "updated_at": comment.updated_at,
                "issue_url": self.api_url("issues"),
                "author_association": "NONE",
                "performed_via_github_app": (comment.author.kind == AccountKind::Bot).then(|| github.app_json()),
            }))
            .reactions()
            .into()
    }

    pub(crate) fn event(&self, action: &str, details: Value) -> Webhook {
        let pull = self.record();
        let sender = match pull.state {
            PullState::Closed { merge_commit: Some(_), .. } => self.repository.maintainer(),
            _ => pull.author,
        };
        self.event_by(&sender, action, details)
    }

    pub(crate) fn event_by(&self, sender: &Account, action: &str, details: Value) -> Webhook {
        let fields = json!({ "action": action, "number": self.number(), "pull_request": self.json() });
        self.repository.event("pull_request", sender, [fields, details])
    }

    pub(crate) fn comment_event(&self, action: &str, comment: &Comment, details: Value) -> Webhook {
        let issue = self
            .issue_object("I", "issues", &self.record())
            .all("pull_request", json!({ "url": self.api_url("pulls"), "html_url": self.html_url() }))
            .all("repository_url", self.repository.api_url())
            .links("events labels")
            .reactions();
        let fields = json!({ "action": action, "issue": Value::from(issue), "comment": self.comment_json(comment) });
        self.repository.event("issue_comment", &comment.author, [fields, details])
    }
}

//! Repositories, their check runs and their pushes.

use serde_json::{Value, json};

use super::{LONG_AGO, Object};
use crate::accounts::Account;
use crate::git::{Commit, DEFAULT_BRANCH};
use crate::github::now;
use crate::pushes::Push;
use crate::{CheckRun, Repository, Visibility, Webhook};

const NO_COMMIT: &str = "0000000000000000000000000000000000000000";

impl Repository {
    /// The repository as `owner` has it: the original, or else a fork, which is described but not served.
    pub(crate) fn json(&self, owner: &Account) -> Value {
        let (github, hosted) = (&self.github, &self.hosted);
        let settings = hosted.settings().clone();
        let (fork, private) = (owner.id != hosted.owner.id, settings.visibility == Visibility::Private);
        let id = if fork { hosted.id + owner.id } else { hosted.id };
        let full_name = format!("{}/{}", owner.login, settings.name);
        let html_url = format!("{}/{full_name}", github.shared.url);
        Object::new("R", id, format!("{}/repos/{full_name}", github.api_url()), html_url.clone())
            .with(json!({
                "name": settings.name,
                "full_name": full_name,
                "owner": github.user_json(owner),
                "fork": fork,
                "private": private,
                "visibility": if private { "private" } else { "public" },
                "default_branch": DEFAULT_BRANCH,
                "topics": [],
            }))
            .all("clone_url git_url ssh_url svn_url", format!("{html_url}.git"))
            .all("created_at updated_at pushed_at", LONG_AGO)
            .all("description homepage language license mirror_url", Value::Null)
            .all("archived disabled has_discussions has_downloads has_issues has_pages has_projects has_wiki", false)
            .all("forks forks_count open_issues open_issues_count size stargazers_count watchers watchers_count", 0)
            .links(
                "archive assignees blobs branches collaborators comments commits compare contents contributors
                 deployments downloads events forks git_commits git_refs git_tags hooks issue_comment issue_events
                 issues keys labels languages merges milestones notifications pulls releases stargazers statuses
                 subscribers subscription tags teams trees",
            )
            .into()
    }

    /// A webhook of the given parts, with the fields that all of a repository's events share.
    pub(crate) fn event(&self, event: &str, sender: &Account, parts: impl IntoIterator<Item = Value>) -> Webhook {
        let installation = self.installation_id();
        let shared = json!({
            "repository": self.json(&self.hosted.owner),
            "organization": self.github.organization_json(&self.hosted.owner),
            "sender": self.github.user_json(sender),
            "installation": { "id": installation, "node_id": format!("I_{installation}") },
        });
        Webhook::new(event, parts.into_iter().fold(Object::default(), Object::with).with(shared).into())
    }

    pub(crate) fn push_event(&self, push: &Push) -> Webhook {
        let [before, after] = [push.before, push.after].map(|id| id.unwrap_or(NO_COMMIT));
        let pusher = self.maintainer();
        let fields = json!({
            "ref": push.name,
            "before": before,
            "after": after,
            "created": push.before.is_none(),
            "deleted": push.after.is_none(),
            "forced": push.forced,
            "base_ref": null,
            "compare": format!("{}/compare/{before}...{after}", self.html_url()),
            "commits": push.commits.iter().map(|commit| self.commit_json(commit)).collect::<Value>(),
            "head_commit": push.head_commit.as_ref().map(|commit| self.commit_json(commit)),
            "pusher": { "name": pusher.login, "email": null },
        });
        let mut event = self.event("push", &pusher, [fields]);
        // In this event alone, GitHub gives it as a number.
        event.body["repository"]["pushed_at"] = now().as_second().into();
        event
    }

    fn commit_json(&self, commit: &Commit) -> Value {
        let person = |(name, email): &(String, String)| json!({ "name": name, "email": email });
        let paths = |letters: &str| -> Value {
            commit.files.iter().filter(|(letter, _)| letters.contains(letter)).map(|(_, path)| path.as_str()).collect()
        };
        json!({
            "id": commit.id,
            "tree_id": commit.tree,
            "distinct": true,
            "message": commit.message,
            "timestamp": commit.time,
            "url": format!("{}/commit/{}", self.html_url(), commit.id),
            "author": person(&commit.author),
            "committer": person(&commit.committer),
            "added": paths("A"),
            "removed": paths("D"),
            "modified": paths("MT"),
        })
    }

    /// As merge groups and check suites give it.
    pub(crate) fn brief_commit_json(commit: &Commit) -> Value {
        let person = |(name, email): &(String, String)| json!({ "name": name, "email": email });
        json!({
            "id": commit.id, "tree_id": commit.tree, "message": commit.message, "timestamp": commit.time,
            "author": person(&commit.author), "committer": person(&commit.committer),
        })
    }

    pub(crate) fn check_suite_json(&self, commit: &Commit) -> Value {
        let mut app = self.github.app_json();
        app.as_object_mut().map(|fields| fields.remove("events"));
        Object::new("CS", 1, format!("{}/check-suites/1", self.api_url()), self.html_url())
            .with(json!({
                "head_sha": commit.id,
                "head_commit": Self::brief_commit_json(commit),
                "status": "completed",
                "app": app,
                "pull_requests": [],
                "latest_check_runs_count": self.latest_check_runs(&commit.id).len(),
            }))
            .all("head_branch conclusion before after", Value::Null)
            .all("created_at updated_at", super::LONG_AGO)
            .links("check_runs")
            .into()
    }

    pub(crate) fn check_run_json(&self, run: &CheckRun) -> Value {
        let url = format!("{}/check-runs/{}", self.api_url(), run.id);
        let has_output = !run.title.is_empty();
        let output = json!({
            "title": has_output.then_some(&run.title),
            "summary": has_output.then_some(&run.summary),
            "text": run.text,
            "annotations_count": run.annotations.len(),
            "annotations_url": format!("{url}/annotations"),
        });
        // The App has one suite for each commit.
        let suite = run.head_sha.get(..12).and_then(|digits| u64::from_str_radix(digits, 16).ok());
        Object::new("CR", run.id, url, format!("{}/runs/{}", self.html_url(), run.id))
            .with(json!({
                "name": run.name,
                "head_sha": run.head_sha,
                "status": run.status,
                "conclusion": run.conclusion,
                "details_url": run.details_url,
                "external_id": run.external_id,
                "started_at": run.started_at,
                "completed_at": run.completed_at,
                "output": output,
                "check_suite": { "id": suite },
                "app": self.github.app_json(),
                "pull_requests": [],
            }))
            .into()
    }
}

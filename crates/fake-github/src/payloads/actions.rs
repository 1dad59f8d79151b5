//! Workflow runs, their jobs and their artifacts.

use serde_json::{Value, json};

use super::Object;
use crate::actions::{JobRecord, RunRecord};
use crate::{Repository, WorkflowRun};

impl WorkflowRun {
    fn object(&self, kind: &str, collection: &str, id: u64) -> Object {
        let url = |root: String| format!("{root}/actions/{collection}/{id}");
        Object::new(kind, id, url(self.repository.api_url()), url(self.repository.html_url()))
    }

    pub(crate) fn json(&self) -> Value {
        let (run, repository) = (self.read(|run| RunRecord { artifacts: Vec::new(), ..run.clone() }), &self.repository);
        self.object("WFR", "runs", run.id)
            .with(json!({
                "name": run.file, "path": format!(".github/workflows/{}", run.file), "event": run.event,
                "display_title": run.head.message.lines().next(), "head_sha": run.head.id, "head_branch": run.head_branch,
                "head_commit": Repository::brief_commit_json(&run.head), "run_attempt": run.attempt,
                "repository": repository.json(&repository.hosted.owner), "head_repository": repository.json(&run.head_owner),
                "status": if run.conclusion.is_some() { "completed" } else { "in_progress" }, "conclusion": run.conclusion,
                // As for any fork's.
                "pull_requests": [],
                "check_suite_node_id": "CS_1", "previous_attempt_url": null,
            }))
            .all("actor triggering_actor", repository.github.user_json(&run.actor))
            .all("run_number workflow_id check_suite_id", 1)
            .all("created_at updated_at run_started_at", run.created_at.to_string())
            .links("jobs logs check_suite cancel rerun artifacts workflow")
            .into()
    }

    pub(crate) fn job_json(&self, job: &JobRecord) -> Value {
        let (run, head, branch, file) =
            self.read(|run| (run.id, run.head.id.clone(), run.head_branch.clone(), run.file.clone()));
        let (completed_at, conclusion) = job.end.clone().unzip();
        let step = |(number, (name, conclusion)): (u64, &(String, String))| {
            json!({
                "number": number, "name": name, "status": "completed", "conclusion": conclusion,
                "started_at": job.started_at, "completed_at": completed_at,
            })
        };
        self.object("J", "jobs", job.id)
            .with(json!({
                "run_id": run, "run_attempt": job.attempt, "head_sha": head, "head_branch": branch, "workflow_name": file,
                "name": job.name, "labels": job.labels, "runner_name": format!("GitHub Actions {}", job.id),
                "status": if job.end.is_some() { "completed" } else { "in_progress" }, "conclusion": conclusion,
                "completed_at": completed_at, "steps": (1..).zip(&job.steps).map(step).collect::<Value>(),
            }))
            .all("created_at started_at", job.started_at.to_string())
            .all("runner_id runner_group_id runner_group_name", Value::Null)
            .links("run check_run")
            .into()
    }

    pub(crate) fn artifacts_json(&self) -> Vec<Value> {
        let all =
            self.read(|run| Vec::from_iter(run.artifacts.iter().map(|(id, name, zip)| (*id, name.clone(), zip.len()))));
        let describe = |(id, name, size)| {
            let fields = json!({ "name": name, "size_in_bytes": size, "expired": false });
            let object = self.object("A", "artifacts", id).with(fields).links("archive_download");
            object.all("created_at expires_at updated_at", Value::Null).into()
        };
        all.into_iter().map(describe).collect()
    }
}

impl Repository {
    pub(crate) fn git_commit_json(&self, commit: &crate::git::Commit, parents: &[String]) -> Value {
        let object = |sha: &str| json!({ "sha": sha, "url": format!("{}/git/commits/{sha}", self.api_url()), "html_url": self.html_url() });
        let person = |(name, email): &(String, String)| json!({ "name": name, "email": email, "date": commit.time });
        let verification =
            json!({ "verified": false, "reason": "unsigned", "signature": null, "payload": null, "verified_at": null });
        Object::default()
            .with(object(&commit.id))
            .with(json!({
                "node_id": "C_1", "message": commit.message, "tree": object(&commit.tree), "verification": verification,
                "author": person(&commit.author), "committer": person(&commit.committer),
                "parents": parents.iter().map(|parent| object(parent)).collect::<Value>(),
            }))
            .into()
    }
}

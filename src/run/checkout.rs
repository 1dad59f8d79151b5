//! The repository around the current directory, and the events that stand for its commits.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use lockstep_protocol::{Secret, Sha};
use lockstep_server::{Cause, Origin, PullTrigger, RunRequest, Trigger};
use serde_json::{Value, json};
use tokio::process::Command;

pub struct Checkout {
    pub head: Revision,
    pub is_dry_run: bool,
    root: PathBuf,
    workflow: Option<String>,
    workflow_directory: String,
}

pub struct Revision {
    pub commit: Sha,
    pub branch: String,
    message: String,
    parent: Option<Sha>,
}

impl Revision {
    async fn new(commit: Sha, branch: String) -> Result<Self> {
        let message = git(&["log", "--max-count=1", "--no-show-signature", "--format=%B", commit.as_str()]).await?;
        Ok(Self { parent: commit_of(&format!("{commit}^")).await.ok(), commit, branch, message })
    }
}

async fn git(arguments: &[&str]) -> Result<String> {
    Ok(lockstep_git::text(Command::new("git").args(arguments)).await?)
}

async fn commit_of(revision: &str) -> Result<Sha> {
    Ok(git(&["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{revision}^{{commit}}")])
        .await?
        .try_into()?)
}

impl Checkout {
    pub async fn find(workflow: Option<&Path>, workflow_directory: &str) -> Result<Self> {
        let root =
            PathBuf::from(git(&["rev-parse", "--show-toplevel"]).await.context("run this inside a git checkout")?);
        let commit =
            commit_of("HEAD").await.map_err(|_| anyhow!("the repository has no commit yet; make one first"))?;
        let branch = git(&["symbolic-ref", "--short", "HEAD"]).await.unwrap_or_else(|_| "HEAD".to_owned());
        let workflow = match workflow {
            Some(given) => Some(find_workflow(&root, workflow_directory, given).await?),
            None => None,
        };
        Ok(Self {
            head: Revision::new(commit, branch).await?,
            is_dry_run: false,
            root,
            workflow,
            workflow_directory: workflow_directory.to_owned(),
        })
    }

    pub async fn base(&self, name: &str) -> Result<Revision> {
        let commit = commit_of(name).await.map_err(|_| anyhow!("--base {name} names no commit in this repository"))?;
        let full_name = git(&["rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", name]).await?;
        let of_remote = full_name.strip_prefix("refs/remotes/").and_then(|rest| Some(rest.split_once('/')?.1));
        // Branch filters need a name. A bare commit is taken to be on the current branch.
        let branch = full_name.strip_prefix("refs/heads/").or(of_remote).unwrap_or(&self.head.branch);
        Revision::new(commit, branch.to_owned()).await
    }

    pub async fn has_changes(&self) -> Result<bool> {
        Ok(!git(&["--no-optional-locks", "status", "--porcelain", "--untracked-files=no"]).await?.is_empty())
    }

    pub fn push(&self, revision: &Revision) -> RunRequest {
        let git_ref = format!("refs/heads/{}", revision.branch);
        let head_commit = json!({ "id": revision.commit, "message": revision.message });
        let payload =
            json!({ "ref": git_ref, "before": revision.parent, "after": revision.commit, "head_commit": head_commit });
        self.request(Trigger::Push { git_ref, before: None, after: revision.commit.clone() }, payload)
    }

    pub fn pull(&self, base: &Revision) -> RunRequest {
        let title = self.head.message.lines().next().unwrap_or_default().to_owned();
        let repository = json!({ "full_name": self.name(), "fork": false });
        let side = |revision: &Revision| json!({ "ref": revision.branch, "sha": revision.commit, "repo": repository });
        let pull = json!({
            "number": 1, "title": title, "draft": false, "labels": [], "head": side(&self.head), "base": side(base),
            "user": { "login": user() },
        });
        let trigger = PullTrigger {
            number: 1,
            action: "opened".to_owned(),
            head: self.head.commit.clone(),
            head_branch: self.head.branch.clone(),
            base: base.commit.to_string(),
            base_branch: base.branch.clone(),
            title,
            author: user(),
            is_from_fork: false,
            unapproved: Vec::new(),
            earlier: Default::default(),
            pairing: Default::default(),
        };
        self.request(Trigger::Pull(trigger), json!({ "action": "opened", "number": 1, "pull_request": pull }))
    }

    pub fn start(&self, cause: Cause) -> RunRequest {
        let (git_ref, head) = (format!("refs/heads/{}", self.head.branch), self.head.commit.clone());
        self.request(Trigger::Start { git_ref, head, cause }, json!({}))
    }

    pub fn nothing_to_run(&self) -> anyhow::Error {
        let place = self.workflow.as_ref().unwrap_or(&self.workflow_directory);
        anyhow!(
            "HEAD has no workflow at {place} that this event starts on {}; commit one, name another file, \
             or choose another event with --base or --event",
            self.head.branch
        )
    }

    fn name(&self) -> String {
        format!("local/{}", self.root.file_name().map_or("repository".into(), |name| name.to_string_lossy()))
    }

    fn request(&self, trigger: Trigger, payload: Value) -> RunRequest {
        let url = self.root.display().to_string();
        let name = self.name();
        let origin = Origin {
            key: format!("local:{url}"),
            name,
            url,
            web_url: None,
            default_branch: self.head.branch.clone(),
            private: false,
            installation: None,
        };
        let (key, workflow) = (Secret::random().expose().to_owned(), self.workflow.clone());
        RunRequest {
            workflow,
            rerun: true,
            is_dry_run: self.is_dry_run,
            ..RunRequest::new(key, origin, &user(), trigger, payload)
        }
    }
}

fn user() -> String {
    std::env::var("USER").unwrap_or_else(|_| "local".to_owned())
}

/// Its path in the repository.
async fn find_workflow(root: &Path, directory: &str, given: &Path) -> Result<String> {
    let on_disk = given.canonicalize().ok().filter(|path| path.is_file());
    let by_path = on_disk.and_then(|path| Some(path.strip_prefix(root).ok()?.display().to_string()));
    let by_name = ["", ".yml", ".yaml"].map(|ending| format!("{directory}/{}{ending}", given.display()));
    for path in by_path.into_iter().chain(by_name) {
        if git(&["cat-file", "-e", &format!("HEAD:{path}")]).await.is_ok() {
            return Ok(path);
        }
    }
    bail!("HEAD has no workflow {}, as a path or in {directory}; commit it first", given.display())
}

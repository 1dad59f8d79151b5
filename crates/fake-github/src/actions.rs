//! GitHub Actions' records of its runs. Nothing is run here: a test plays the runner, and says how each job went.

use anyhow::Result;
use jiff::Timestamp;
use serde_json::json;

use crate::accounts::Account;
use crate::git::{Commit, branch_ref};
use crate::github::now;
use crate::{Pull, Repository};

/// What a workflow is run for.
#[derive(Clone, Copy)]
pub enum Occasion<'a> {
    Pull(&'a Pull),
    /// The tip of that branch, as is the next.
    Push(&'a str),
    Schedule(&'a str),
}

#[derive(Clone)]
pub(crate) struct RunRecord {
    pub id: u64,
    pub repository: u64,
    pub file: String,
    pub event: &'static str,
    pub head: std::sync::Arc<Commit>,
    pub head_branch: String,
    pub head_owner: Account,
    /// What its jobs check out, and under which ref.
    pub checkout: (String, String),
    pub base_branch: String,
    pub actor: Account,
    pub attempt: u64,
    pub conclusion: Option<String>,
    pub created_at: Timestamp,
    pub jobs: Vec<JobRecord>,
    /// Each with its id, its name and its zip.
    pub artifacts: Vec<(u64, String, Vec<u8>)>,
}

#[derive(Clone)]
pub(crate) struct JobRecord {
    pub id: u64,
    pub attempt: u64,
    pub name: String,
    pub labels: Vec<String>,
    pub started_at: Timestamp,
    pub end: Option<(Timestamp, String)>,
    /// Each with its conclusion.
    pub steps: Vec<(String, String)>,
    pub log: Option<String>,
}

#[derive(Clone)]
pub struct WorkflowRun {
    pub(crate) repository: Repository,
    index: usize,
}

pub struct WorkflowJob {
    pub run: WorkflowRun,
    index: usize,
}

impl Repository {
    pub async fn start_workflow(&self, file: &str, occasion: Occasion<'_>) -> Result<WorkflowRun> {
        let (owner, actor) = (self.hosted.owner.clone(), self.maintainer());
        let (event, head, head_branch, head_owner, checkout, base_branch, actor) = match occasion {
            Occasion::Pull(pull) => {
                let pull = pull.record();
                let merge = self.git().merge(&pull.base_sha, &pull.head, &self.signature(&actor)).await?;
                let git_ref = format!("refs/pull/{}/merge", pull.number);
                self.git().set_ref(&git_ref, &merge).await?;
                let of_fork = (format!("patch-{}", pull.number), pull.author.clone());
                let (branch, owner) = pull.branch.map_or(of_fork, |branch| (branch, owner));
                ("pull_request", pull.head, branch, owner, (merge, git_ref), pull.base, pull.author)
            }
            Occasion::Push(branch) | Occasion::Schedule(branch) => {
                let (event, tip) =
                    (if matches!(occasion, Occasion::Push(_)) { "push" } else { "schedule" }, self.tip(branch).await?);
                (event, tip.clone(), branch.to_owned(), owner, (tip, branch_ref(branch)), String::new(), actor)
            }
        };
        let head = self.git().commit_at(&head).await?.ok_or_else(|| anyhow::anyhow!("{head} is no commit"))?.into();
        let index = self.github.update(|state| {
            let (id, repository, file, (conclusion, jobs, artifacts)) =
                (state.next_id(), self.id(), file.to_owned(), Default::default());
            state.workflow_runs.push(RunRecord {
                id,
                repository,
                file,
                event,
                head,
                head_branch,
                head_owner,
                checkout,
                base_branch,
                actor,
                attempt: 1,
                conclusion,
                created_at: now(),
                jobs,
                artifacts,
            });
            state.workflow_runs.len() - 1
        });
        let run = WorkflowRun { repository: self.clone(), index };
        run.announce("requested").await;
        Ok(run)
    }

    /// Newest first.
    pub(crate) fn workflow_runs(&self) -> Vec<WorkflowRun> {
        let state = self.github.state();
        let mut own =
            Vec::from_iter(state.workflow_runs.iter().enumerate().filter(|(_, run)| run.repository == self.id()));
        own.sort_by_key(|(_, run)| std::cmp::Reverse((run.created_at, run.id)));
        own.into_iter().map(|(index, _)| WorkflowRun { repository: self.clone(), index }).collect()
    }
}

impl WorkflowRun {
    pub fn id(&self) -> u64 {
        self.read(|run| run.id)
    }

    /// What its jobs check out: for a pull request, GitHub's own merge.
    pub fn commit(&self) -> String {
        self.read(|run| run.checkout.0.clone())
    }

    pub fn set_time(&self, created_at: Timestamp) {
        self.change(|run| run.created_at = created_at);
    }

    pub async fn start_job(&self, name: &str, labels: &[&str]) -> WorkflowJob {
        let (id, labels) =
            (self.repository.github.state().next_id(), labels.iter().map(|&label| label.into()).collect());
        let index = self.change(|run| {
            let (end, steps, log) = Default::default();
            run.jobs.push(JobRecord {
                id,
                attempt: run.attempt,
                name: name.into(),
                labels,
                started_at: now(),
                end,
                steps,
                log,
            });
            run.jobs.len() - 1
        });
        WorkflowJob { run: self.clone(), index }
    }

    /// Returns the artifact's id.
    pub fn upload(&self, name: &str, zip: Vec<u8>) -> u64 {
        let id = self.repository.github.state().next_id();
        self.change(|run| run.artifacts.push((id, name.into(), zip)));
        id
    }

    /// Each with its name and its zip.
    pub fn artifacts(&self) -> Vec<(String, Vec<u8>)> {
        self.read(|run| run.artifacts.iter().map(|(_, name, zip)| (name.clone(), zip.clone())).collect())
    }

    pub async fn end(&self, conclusion: &str) {
        self.change(|run| run.conclusion = Some(conclusion.into()));
        self.announce("completed").await;
    }

    /// Begins a new attempt, which lists the jobs that have passed again, under new ids.
    pub async fn rerun(&self, keeps_passed: bool) {
        let has_passed = |job: &&JobRecord| keeps_passed && job.end.as_ref().is_some_and(|(_, end)| end == "success");
        let passed = self.read(|run| {
            Vec::from_iter(run.jobs.iter().filter(|job| job.attempt == run.attempt).filter(has_passed).cloned())
        });
        let ids = Vec::from_iter(passed.iter().map(|_| self.repository.github.state().next_id()));
        self.change(|run| {
            (run.attempt, run.conclusion) = (run.attempt + 1, None);
            run.jobs.extend(passed.into_iter().zip(ids).map(|(job, id)| JobRecord { id, attempt: run.attempt, ..job }));
        });
        self.announce("in_progress").await;
    }

    async fn announce(&self, action: &str) {
        let fields = json!({ "action": action, "workflow": null, "workflow_run": self.json() });
        let event = self.repository.event("workflow_run", &self.read(|run| run.actor.clone()), [fields]);
        self.repository.github.announce(vec![event]).await;
    }

    pub(crate) fn read<T>(&self, read: impl FnOnce(&RunRecord) -> T) -> T {
        read(&self.repository.github.state().workflow_runs[self.index])
    }

    fn change<T>(&self, change: impl FnOnce(&mut RunRecord) -> T) -> T {
        self.repository.github.update(|state| change(&mut state.workflow_runs[self.index]))
    }
}

impl WorkflowJob {
    /// `steps` are names with their conclusions. Each line of the log gets a timestamp.
    pub async fn end(self, conclusion: &str, steps: &[(&str, &str)], log: &str) {
        let stamp = now().strftime("%Y-%m-%dT%H:%M:%S.0000000Z").to_string();
        let log = format!("\u{feff}{}", log.lines().map(|line| format!("{stamp} {line}\n")).collect::<String>());
        let (job, actor) = self.run.change(|run| {
            let job = &mut run.jobs[self.index];
            job.steps = steps.iter().map(|&(name, conclusion)| (name.into(), conclusion.into())).collect();
            (job.end, job.log) = (Some((now(), conclusion.into())), (!steps.is_empty()).then_some(log));
            (job.clone(), run.actor.clone())
        });
        let repository = &self.run.repository;
        let event = repository.event(
            "workflow_job",
            &actor,
            [json!({ "action": "completed", "workflow_job": self.run.job_json(&job) })],
        );
        repository.github.announce(vec![event]).await;
    }
}

//! Pull requests, from opening to merging.

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde_json::json;

use crate::accounts::Account;
use crate::git::{Refs, branch_ref};
use crate::github::now;
use crate::{Change, Comment, Repository, Webhook};

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum PullState {
    Open,
    Closed { at: Timestamp, merge_commit: Option<String> },
}

#[derive(Clone)]
pub(crate) struct PullRecord {
    pub id: u64,
    pub repository: u64,
    pub number: u64,
    pub author: Account,
    pub title: String,
    pub base: String,
    /// As on GitHub, this is the base's tip when the pull request last changed, and doesn't follow the branch.
    pub base_sha: String,
    pub head: String,
    /// The head's branch, if it is in this repository and not in the author's fork.
    pub branch: Option<String>,
    pub state: PullState,
    pub body: Option<String>,
    pub labels: Vec<String>,
    pub is_draft: bool,
    pub has_lost_fork: bool,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    pub comments: Vec<Comment>,
}

#[derive(Clone)]
pub struct Pull {
    pub(crate) repository: Repository,
    index: usize,
}

enum Source<'a> {
    Changes(&'a [Change]),
    Commit(&'a str),
    Branch(&'a str),
}

fn head_ref(number: u64) -> String {
    format!("refs/pull/{number}/head")
}

impl Repository {
    /// Opens a pull request from the author's fork: one commit on the base's tip, which only `refs/pull/N/head` reaches.
    pub async fn open_pull(&self, author: &str, base: &str, title: &str, changes: &[Change]) -> Result<Pull> {
        self.act(self.open(author, base, title, Source::Changes(changes))).await
    }

    /// Opens a pull request from the author's fork, at a commit that exists.
    pub async fn open_pull_at(&self, author: &str, base: &str, title: &str, head_sha: &str) -> Result<Pull> {
        self.act(self.open(author, base, title, Source::Commit(head_sha))).await
    }

    /// Opens a pull request from a branch of this repository. It follows every push to that branch.
    pub async fn open_pull_from(&self, author: &str, base: &str, title: &str, branch: &str) -> Result<Pull> {
        ensure!(branch != base, "a pull request needs two different branches, but both are `{base}`");
        self.act(self.open(author, base, title, Source::Branch(branch))).await
    }

    async fn open(&self, author: &str, base: &str, title: &str, source: Source<'_>) -> Result<(Vec<Webhook>, Pull)> {
        let (author, base_sha) = (self.github.user(author), self.tip(base).await?);
        let number = self.pulls().len() as u64 + 1;
        let name = head_ref(number);
        let (head, branch) = match source {
            Source::Changes(changes) => {
                (self.git().commit(&name, Some(&base_sha), &self.signature(&author), title, changes).await?, None)
            }
            Source::Commit(sha) => (self.git().resolve(sha).await?, None),
            Source::Branch(branch) => (self.tip(branch).await?, Some(branch.into())),
        };
        self.git().set_ref(&name, &head).await?;
        let index = self.github.update(|state| {
            let id = state.next_id();
            state.pulls.push(PullRecord {
                id,
                repository: self.id(),
                number,
                author,
                title: title.into(),
                base: base.into(),
                base_sha,
                head,
                branch,
                state: PullState::Open,
                body: None,
                labels: Vec::new(),
                is_draft: false,
                has_lost_fork: false,
                created_at: now(),
                updated_at: now(),
                comments: Vec::new(),
            });
            state.pulls.len() - 1
        });
        let pull = Pull { repository: self.clone(), index };
        Ok((vec![pull.event("opened", json!({}))], pull))
    }

    pub(crate) fn pulls(&self) -> Vec<Pull> {
        let state = self.github.state();
        let own = state.pulls.iter().enumerate().filter(|(_, pull)| pull.repository == self.id());
        own.map(|(index, _)| Pull { repository: self.clone(), index }).collect()
    }

    pub(crate) fn pull(&self, number: u64) -> Option<Pull> {
        let index =
            self.github.state().pulls.iter().position(|pull| (pull.repository, pull.number) == (self.id(), number))?;
        Some(Pull { repository: self.clone(), index })
    }
}

impl Pull {
    pub fn number(&self) -> u64 {
        self.read(|pull| pull.number)
    }

    pub fn head(&self) -> String {
        self.read(|pull| pull.head.clone())
    }

    pub fn is_open(&self) -> bool {
        self.read(|pull| pull.state == PullState::Open)
    }

    pub fn html_url(&self) -> String {
        format!("{}/pull/{}", self.repository.html_url(), self.number())
    }

    /// Adds a commit, and returns its SHA.
    pub async fn push(&self, message: &str, changes: &[Change]) -> Result<String> {
        self.push_as(&self.record().author.login, message, changes).await
    }

    /// A fork's owner can let anyone push to it.
    pub async fn push_as(&self, pusher: &str, message: &str, changes: &[Change]) -> Result<String> {
        let repository = &self.repository;
        if let Some(branch) = self.while_open()?.branch {
            return repository.commit(&branch, message, changes).await;
        }
        let push = async {
            let pull = self.while_open()?;
            let (base_sha, by) = (repository.tip(&pull.base).await?, repository.signature(&pull.author));
            let head = repository.git().commit(&head_ref(pull.number), Some(&pull.head), &by, message, changes).await?;
            Ok((vec![self.synchronize(&repository.github.user(pusher), &head, &base_sha)], head))
        };
        repository.act(push).await
    }

    pub async fn retarget(&self, base: &str) -> Result<()> {
        let retarget = async {
            let old = self.while_open()?;
            let base_sha = self.repository.tip(base).await?;
            self.change(|pull| (pull.base, pull.base_sha) = (base.into(), base_sha));
            let changes = json!({ "base": { "ref": { "from": old.base }, "sha": { "from": old.base_sha } } });
            Ok((vec![self.event("edited", json!({ "changes": changes }))], ()))
        };
        self.repository.act(retarget).await
    }

    pub async fn close(&self) -> Result<()> {
        self.repository.act(async { self.while_open().map(|_| (vec![self.end(None)], ())) }).await
    }

    pub async fn reopen(&self) -> Result<()> {
        let reopen = async {
            let PullRecord { state, number, base, branch, mut head, .. } = self.record();
            let can_reopen = matches!(state, PullState::Closed { merge_commit: None, .. });
            ensure!(can_reopen, "pull request {number} is open or merged, so it cannot be reopened");
            let base_sha = self.repository.tip(&base).await?;
            if let Some(branch) = branch {
                head = self.repository.tip(&branch).await?;
                self.repository.git().set_ref(&head_ref(number), &head).await?;
            }
            self.change(|pull| (pull.state, pull.base_sha, pull.head) = (PullState::Open, base_sha, head));
            Ok((vec![self.event("reopened", json!({}))], ()))
        };
        self.repository.act(reopen).await
    }

    /// Squashes it onto its base, whatever its checks say, and returns the new commit. Sends `push`, then `closed`.
    pub async fn merge(&self) -> Result<String> {
        let (repository, git) = (&self.repository, self.repository.git());
        let squash = async {
            let pull = self.while_open()?;
            let (base, message) = (repository.tip(&pull.base).await?, format!("{} (#{})", pull.title, pull.number));
            let commit = git.squash(&base, &pull.head, &repository.signature(&pull.author), &message).await?;
            git.set_ref(&branch_ref(&pull.base), &commit).await?;
            Ok((self.end(Some(commit.clone())), commit))
        };
        let (closed, commit) = repository.push(squash).await?;
        repository.github.announce(vec![closed]).await;
        Ok(commit)
    }

    /// After a push: moves with its own branch, and closes if that or its base is gone.
    pub(crate) async fn follow_branches(&self, refs: &Refs) -> Result<Option<Webhook>> {
        let Ok(pull) = self.while_open() else { return Ok(None) };
        let head = pull.branch.map_or(Some(&pull.head), |branch| refs.get(&branch_ref(&branch)));
        let Some((head, base_sha)) = head.zip(refs.get(&branch_ref(&pull.base))) else {
            return Ok(Some(self.end(None)));
        };
        if *head == pull.head {
            return Ok(None);
        }
        self.repository.git().set_ref(&head_ref(pull.number), head).await?;
        Ok(Some(self.synchronize(&self.repository.maintainer(), head, base_sha)))
    }

    pub(crate) fn record(&self) -> PullRecord {
        self.read(PullRecord::clone)
    }

    pub(crate) fn read<T>(&self, read: impl FnOnce(&PullRecord) -> T) -> T {
        read(&self.repository.github.state().pulls[self.index])
    }

    pub(crate) fn change<T>(&self, change: impl FnOnce(&mut PullRecord) -> T) -> T {
        self.repository.github.update(|state| {
            let pull = &mut state.pulls[self.index];
            pull.updated_at = now();
            change(pull)
        })
    }

    fn while_open(&self) -> Result<PullRecord> {
        let pull = self.record();
        ensure!(pull.state == PullState::Open, "pull request {} is closed", pull.number);
        Ok(pull)
    }

    fn synchronize(&self, pusher: &Account, head: &str, base_sha: &str) -> Webhook {
        let moved = json!({ "before": self.head(), "after": head });
        self.change(|pull| (pull.head, pull.base_sha) = (head.into(), base_sha.into()));
        self.event_by(pusher, "synchronize", moved)
    }

    fn end(&self, merge_commit: Option<String>) -> Webhook {
        self.change(|pull| pull.state = PullState::Closed { at: now(), merge_commit });
        self.event("closed", json!({}))
    }
}

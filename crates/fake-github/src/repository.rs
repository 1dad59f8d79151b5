//! Repositories, and what their maintainer does to them.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use crate::accounts::{Account, AccountKind};
use crate::git::{DEFAULT_BRANCH, Git, Signature, branch_ref};
use crate::{Change, FakeGithub, Webhook};

/// The user behind every push, tag and merge.
const MAINTAINER: &str = "maintainer";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Visibility {
    Public,
    /// Git needs an installation token. The pages have no login, so they stay open.
    Private,
}

pub(crate) struct Hosted {
    pub id: u64,
    pub owner: Account,
    pub settings: std::sync::Mutex<Settings>,
    git: Git,
    writing: tokio::sync::Mutex<()>,
}

#[derive(Clone)]
pub(crate) struct Settings {
    pub name: String,
    pub visibility: Visibility,
}

impl Hosted {
    pub fn settings(&self) -> std::sync::MutexGuard<'_, Settings> {
        self.settings.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}

#[derive(Clone)]
pub struct Repository {
    pub(crate) github: FakeGithub,
    pub(crate) hosted: Arc<Hosted>,
}

impl FakeGithub {
    /// Creates an empty repository, whose default branch is `main`, in an organisation that has the App installed.
    pub async fn create_repository(&self, full_name: &str, visibility: Visibility) -> Result<Repository> {
        let is_name = |name: &str| {
            !matches!(name, "" | "." | "..") && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let (owner, name) = (full_name.split_once('/').filter(|(owner, name)| is_name(owner) && is_name(name)))
            .with_context(|| format!("`{full_name}` is not a repository's name: write it as owner/name"))?;
        let key = full_name.to_lowercase();
        let git = Git::init(self.shared.directory.join(format!("{key}.git"))).await?;
        let mut state = self.state();
        let hosted = Arc::new(Hosted {
            id: state.next_id(),
            owner: state.account(owner, AccountKind::Organization),
            settings: Settings { name: name.into(), visibility }.into(),
            git,
            writing: tokio::sync::Mutex::default(),
        });
        state.repositories.insert(key, hosted.clone());
        Ok(Repository { github: self.clone(), hosted })
    }

    pub(crate) fn repository(&self, owner: &str, name: &str) -> Option<Repository> {
        let hosted = self.state().repositories.get(&format!("{owner}/{name}").to_lowercase())?.clone();
        Some(Repository { github: self.clone(), hosted })
    }
}

impl Repository {
    pub fn id(&self) -> u64 {
        self.hosted.id
    }

    /// The App's installation on this repository's owner.
    pub fn installation_id(&self) -> u64 {
        self.hosted.owner.id
    }

    pub fn html_url(&self) -> String {
        format!("{}/{}", self.github.shared.url, self.full_name())
    }

    pub fn clone_url(&self) -> String {
        format!("{}.git", self.html_url())
    }

    /// Pushes one commit, and returns its SHA. A new branch starts from `main`.
    pub async fn commit(&self, branch: &str, message: &str, changes: &[Change]) -> Result<String> {
        self.push(async {
            let (name, refs) = (branch_ref(branch), self.git().branches_and_tags().await?);
            let parent = refs.get(&name).or(refs.get(&branch_ref(DEFAULT_BRANCH))).map(String::as_str);
            self.git().commit(&name, parent, &self.signature(&self.maintainer()), message, changes).await
        })
        .await
    }

    /// Pushes an annotated tag, so the event's `after` is the tag object and not the commit.
    pub async fn tag(&self, name: &str, sha: &str) -> Result<()> {
        let commit = self.git().resolve(sha).await?;
        self.push(self.git().tag(name, &commit, &self.signature(&self.maintainer()))).await
    }

    pub fn grant_write_access(&self, login: &str) {
        let account = self.github.user(login);
        self.github.state().writers.insert((self.id(), account.id));
    }

    pub async fn delete_branch(&self, branch: &str) -> Result<()> {
        ensure!(branch != DEFAULT_BRANCH, "the default branch cannot be deleted");
        self.tip(branch).await?;
        self.push(self.git().delete_ref(&branch_ref(branch))).await
    }

    /// Runs `action` as the only writer, so that its events describe it alone, and then delivers them.
    pub(crate) async fn act<T>(&self, action: impl Future<Output = Result<(Vec<Webhook>, T)>>) -> Result<T> {
        let writing = self.hosted.writing.lock().await;
        let (events, result) = action.await?;
        let delivery = self.github.announce(events);
        drop(writing);
        delivery.await;
        Ok(result)
    }

    pub(crate) fn full_name(&self) -> String {
        format!("{}/{}", self.hosted.owner.login, self.hosted.settings().name)
    }

    pub(crate) fn api_url(&self) -> String {
        format!("{}/repos/{}", self.github.api_url(), self.full_name())
    }

    pub(crate) fn git(&self) -> &Git {
        &self.hosted.git
    }

    pub(crate) async fn tip(&self, branch: &str) -> Result<String> {
        let tip = self.git().branches_and_tags().await?.remove(&branch_ref(branch));
        tip.with_context(|| format!("{} has no branch `{branch}`: commit to it first", self.full_name()))
    }

    pub(crate) fn maintainer(&self) -> Account {
        self.github.user(MAINTAINER)
    }

    /// No two signatures share a second, or the same change made twice would be one commit.
    pub(crate) fn signature(&self, account: &Account) -> Signature {
        let mut state = self.github.state();
        state.last_commit_time = Timestamp::now().as_second().max(state.last_commit_time + 1);
        Signature { login: account.login.clone(), time: state.last_commit_time }
    }
}

//! A repository's commits as people name them, along first parents, and the runs that stand for each.

use std::sync::Arc;

use anyhow::{Context, Result};
use jiff::Timestamp;
use lockstep_git::{Mirror, text};
use lockstep_protocol::{Commit, Conclusion, EventKind, RepositoryId, RunId, Secret, Sha};

use crate::Service;
use crate::database::{Binds, Connection, Flag, list, plain};
use crate::http::{HttpError, HttpResult};
use crate::repositories::Repository;

const MAX_COMMITS: usize = 50_000;
const MIN_DIGITS: usize = 7;

pub struct Commits<'a> {
    pub service: &'a Service,
    pub repository: &'a Repository,
    mirror: Arc<Mirror>,
}

pub struct Range {
    pub from: Sha,
    pub to: Sha,
    /// Those after `from`, oldest first.
    pub commits: Vec<Sha>,
}

impl<'a> Commits<'a> {
    pub async fn of(service: &'a Service, repository: &'a Repository) -> Result<Self> {
        Ok(Self { service, repository, mirror: service.mirrors.open(&repository.id.to_string()).await? })
    }

    /// The branch's commit as its newest run found it or, if it has none, its newest pull request.
    pub async fn tip(&self, branch: &str) -> Result<Option<Sha>> {
        if let Some(tip) = self.last_run_of(&format!("refs/heads/{branch}")).await? {
            return Ok(Some(tip));
        }
        let select = sqlx::query_scalar(
            "SELECT base_sha FROM runs WHERE branch = $2
               AND CASE WHEN repository_id = $1 AND event = 'pull_request' AND base_sha IS NOT NULL THEN 1 END = 1
             ORDER BY id DESC LIMIT 1",
        );
        let select = select.bind(self.repository.id).bind(plain(branch));
        let base = select.fetch_optional(&mut *self.service.database.read().await?).await?;
        self.mirrored(branch, base).await
    }

    async fn last_run_of(&self, git_ref: &str) -> Result<Option<Sha>> {
        let select = sqlx::query_scalar(
            "SELECT commit_sha FROM runs WHERE repository_id = $1 AND git_ref = $2 AND commit_sha IS NOT NULL
             ORDER BY id DESC LIMIT 1",
        );
        let select = select.bind(self.repository.id).bind(plain(git_ref));
        let commit = select.fetch_optional(&mut *self.service.database.read().await?).await?;
        self.mirrored(git_ref.trim_start_matches("refs/heads/"), commit).await
    }

    async fn mirrored(&self, branch: &str, commit: Option<Sha>) -> Result<Option<Sha>> {
        self.service.mirror_with(self.repository, branch, &Vec::from_iter(&commit)).await.map(|_| commit)
    }

    /// A tag, branch or commit. GitHub is asked only of what can't be known here.
    pub async fn resolve(&self, name: &str) -> HttpResult<Sha> {
        // A commit's first digits mean something only once it is here.
        self.tip(&self.repository.default_branch).await?;
        if let Some(tagged) = self.last_run_of(&format!("refs/tags/{name}")).await? {
            return Ok(tagged);
        } else if let Some(commit) = self.known(name).await {
            return Ok(commit);
        }
        let (repository, url) = (self.repository, &self.repository.url);
        let header =
            if repository.private { Some(self.service.github()?.at(repository)?.git_header().await?) } else { None };
        let header = header.as_ref().map(Secret::expose);
        let refs = self.mirror.remote_refs(url, header, &["--tags", "--heads"]).await?;
        let named = ["tags", "heads"].iter().find_map(|kind| refs.get(&format!("refs/{kind}/{name}")));
        let whole = named.map_or(name, String::as_str);
        if let (Ok(commit), None) = (Sha::try_from(whole.to_owned()), self.known(whole).await) {
            // If it can't be had, the look-up below says so.
            drop(self.mirror.fetch(url, header, &[commit.to_string()]).await);
        }
        let absent = || HttpError::not_found(format!("{} has no tag, branch or commit {name:?}", repository.name));
        self.known(whole).await.ok_or_else(absent)
    }

    async fn known(&self, digits: &str) -> Option<Sha> {
        let is_commit = digits.len() >= MIN_DIGITS && digits.bytes().all(|digit| digit.is_ascii_hexdigit());
        if is_commit { self.mirror.commit(digits).await.ok()?.try_into().ok() } else { None }
    }

    pub async fn range(&self, older: &str, newer: &str) -> HttpResult<Range> {
        let (from, to) = tokio::try_join!(self.resolve(older), self.resolve(newer))?;
        let commits = self.between(&from, &to, &[]).await?;
        if commits.len() > MAX_COMMITS {
            let message = format!("there are over {MAX_COMMITS} commits between the two; ask for a part");
            return Err(HttpError::bad_request(message));
        } else if commits.is_empty() && from != to {
            return Err(HttpError::bad_request(format!("{newer} comes before {older}; name the older one first")));
        }
        Ok(Range { from, to, commits })
    }

    /// Oldest first. With `paths`, only the commits that change one of them.
    pub async fn between(&self, from: &Sha, to: &Sha, paths: &[String]) -> Result<Vec<Sha>> {
        let (range, limit) = (format!("{from}..{to}"), format!("--max-count={}", MAX_COMMITS + 1));
        let arguments = ["rev-list", "--first-parent", "--reverse", &limit, &range, "--"];
        let listing = text(self.mirror.git().args(arguments).args(paths)).await?;
        listing.lines().map(|line| Ok(line.to_owned().try_into()?)).collect()
    }

    /// Up to `limit` of a branch's commits, newest first, and the one after them.
    pub async fn page(
        &self,
        branch: &str,
        cursor: Option<Sha>,
        limit: usize,
    ) -> HttpResult<(Vec<Commit>, Option<Sha>)> {
        let tip = self.tip(branch).await?;
        let start = match cursor {
            Some(cursor) => self.known(cursor.as_str()).await.map(Some),
            None => Some(tip),
        };
        let Some(start) = start.ok_or_else(|| HttpError::bad_parameter("cursor", "there is no such commit"))? else {
            let cause = format!("nothing has run for a branch {branch:?} of {}", self.repository.name);
            let is_new = branch == self.repository.default_branch;
            return if is_new { Ok((Vec::new(), None)) } else { Err(HttpError::bad_parameter("branch", cause)) };
        };
        let mut commits = self.log(&start, limit + 1).await?;
        let next = commits.drain(limit.min(commits.len())..).next().map(|commit| commit.sha);
        Ok((commits, next))
    }

    /// `start` and its ancestors, newest first.
    pub async fn log(&self, start: &Sha, limit: usize) -> Result<Vec<Commit>> {
        let (limit, format) = (format!("--max-count={limit}"), "--format=%H%x00%ct%x00%an%x00%s");
        let listing = text(self.mirror.git().args(["log", "--first-parent", &limit, format, start.as_str()])).await?;
        let commit = |line: &str| {
            let [sha, time, author, title] = line.splitn(4, '\0').collect::<Vec<_>>().try_into().ok()?;
            let time = time.parse().ok().and_then(|time| Timestamp::from_second(time).ok()).unwrap_or_default();
            let short = |text: &str| text.chars().take(256).collect();
            Some(Commit {
                sha: sha.to_owned().try_into().ok()?,
                title: short(title),
                author: short(author),
                time,
                pull: None,
            })
        };
        let mut commits: Vec<_> =
            listing.split('\n').map(commit).collect::<Option<_>>().context("git's log is unreadable")?;
        let select = format!(
            "SELECT merges.commit_sha, pull FROM merges JOIN runs ON runs.id = run_id
             WHERE merges.repository_id = {} AND merges.commit_sha IN ({})",
            self.repository.id,
            list(commits.iter().map(|commit| &commit.sha))
        );
        let merged: Vec<(Sha, i64)> = Binds::default().rows(&mut *self.service.database.read().await?, select).await?;
        for commit in &mut commits {
            commit.pull = merged.iter().find(|(sha, _)| *sha == commit.sha).map(|(_, pull)| *pull);
        }
        Ok(commits)
    }
}

/// A run that stands for a commit: one of its own, or the last of the pull request that it merged.
#[derive(sqlx::FromRow)]
pub struct Standing {
    #[sqlx(rename = "stands_for")]
    pub commit: Sha,
    pub id: RunId,
    pub event: EventKind,
    pub pull: Option<i64>,
    pub conclusion: Option<Conclusion>,
    #[sqlx(try_from = "Flag")]
    pub excused: bool,
    #[sqlx(try_from = "Flag")]
    pub is_cancelled: bool,
}

impl Standing {
    pub fn is_merged_pull(&self) -> bool {
        self.event == EventKind::PullRequest
    }

    /// It tested that very commit, and with no inputs that might have had it build something else.
    pub fn is_exact(&self) -> bool {
        !matches!(self.event, EventKind::PullRequest | EventKind::WorkflowDispatch)
    }
}

/// Oldest first.
pub async fn runs_for(connection: &mut Connection, repository: RepositoryId, commits: &[Sha]) -> Result<Vec<Standing>> {
    const COLUMNS: &str = "id, event, pull, conclusion, excused, CAST(CASE WHEN cancelled IS NULL THEN 0 ELSE 1 END AS BIGINT) AS is_cancelled";
    let mut runs: Vec<Standing> = Vec::new();
    for commits in commits.chunks(2000).map(list) {
        let select = format!(
            "SELECT merges.commit_sha AS stands_for, {COLUMNS} FROM merges JOIN runs ON runs.id = run_id
             WHERE merges.repository_id = {repository} AND merges.commit_sha IN ({commits})
             UNION ALL SELECT head_sha, {COLUMNS} FROM runs
             WHERE repository_id = {repository} AND head_sha IN ({commits}) AND event <> 'pull_request'"
        );
        runs.extend(Binds::default().rows(connection, select).await?);
    }
    runs.sort_by_key(|run| run.id);
    Ok(runs)
}

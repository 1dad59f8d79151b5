//! What the planner asks of git: pinning, the run's one merge commit and changed paths.

use anyhow::{Context, Result};
use lockstep_git::{GitError, Mirror, text};
use lockstep_protocol::Sha;
use lockstep_store::Digest;

use super::{GroupTrigger, RunRequest, Trigger};

const CONFLICTS_SHOWN: usize = 20;
const MAX_DIFF_BYTES: usize = 4000;

pub struct Pinned {
    pub head: Sha,
    pub base: Option<Sha>,
    /// What the jobs check out, or why head and base can't be merged.
    pub commit: Result<Sha, String>,
    /// What `commit` is compared with. Unknown for a new branch, as are the changes.
    pub before: Option<Sha>,
    pub changes: Option<Vec<Change>>,
}

pub struct Change {
    pub path: String,
    /// Its mode and blob afterwards.
    pub new_state: String,
}

pub async fn pin(mirror: &Mirror, request: &RunRequest) -> Result<Pinned> {
    let header = request.header();
    let url = &request.origin.url;
    let tip = tip_of(request.trigger.branch());
    match &request.trigger {
        Trigger::Pull(pull) => {
            let (base, commit) = merge_into(mirror, (url, header), &pull.head, &pull.base, &pull.base_branch).await?;
            let changes = match &commit {
                Ok(merge) => Some(changes(mirror, &base, merge).await?),
                Err(_) => None,
            };
            Ok(Pinned { head: pull.head.clone(), before: Some(base.clone()), base: Some(base), commit, changes })
        }
        Trigger::Group(GroupTrigger { head, base, .. }) => {
            drop(mirror.fetch(url, header, &[format!("+{base}:{tip}"), head.to_string()]).await?);
            let changes = Some(changes(mirror, base, head).await?);
            Ok(Pinned {
                head: head.clone(),
                base: Some(base.clone()),
                before: Some(base.clone()),
                commit: Ok(head.clone()),
                changes,
            })
        }
        Trigger::Start { head, .. } => {
            drop(mirror.fetch(url, header, &[format!("+{head}:{tip}")]).await?);
            Ok(Pinned { commit: Ok(head.clone()), head: head.clone(), base: None, before: None, changes: None })
        }
        Trigger::Push { before, after, .. } => {
            drop(mirror.fetch(url, header, &[format!("+{after}:{tip}")]).await?);
            // `after` is the tag's own object when an annotated tag is pushed.
            let head = commit_of(mirror, after.as_str()).await?;
            // What a force push replaced may be unknown here. Then every path filter passes.
            let changes = match before {
                Some(before) => changes(mirror, before, &head).await.ok(),
                None => None,
            };
            Ok(Pinned { commit: Ok(head.clone()), head, base: None, before: before.clone(), changes })
        }
    }
}

/// A ref for each branch lets the next fetch of it ask only for what is new. Hashing keeps `a` and `a/b` apart.
fn tip_of(branch: &str) -> String {
    format!("refs/tips/{}", Digest::of(branch.as_bytes()))
}

/// Fetches `base` and `head`. Returns the base's commit, and their merge or why there is none.
pub async fn merge_into(
    mirror: &Mirror,
    (url, header): (&str, Option<&str>),
    head: &Sha,
    base: &str,
    branch: &str,
) -> Result<(Sha, Result<Sha, String>)> {
    let tip = tip_of(branch);
    let still = mirror.fetch(url, header, &[format!("+{base}:{tip}"), head.to_string()]).await?;
    let base = commit_of(mirror, &tip).await?;
    drop(still);
    let commit = merge(mirror, head, branch, &base).await?;
    Ok((base, commit))
}

/// `start` and its ancestors along first parents, nearest first.
pub async fn first_parents(mirror: &Mirror, start: &Sha, limit: usize) -> Result<Vec<Sha>> {
    let count = format!("--max-count={limit}");
    let listing = text(mirror.git().args(["rev-list", "--first-parent", &count, start.as_str()])).await?;
    listing.lines().map(|line| Ok(line.to_owned().try_into()?)).collect()
}

pub async fn subject(mirror: &Mirror, commit: &Sha) -> Result<String> {
    let subject = text(mirror.git().args(["log", "--max-count=1", "--format=%s", commit.as_str()])).await?;
    Ok(subject.chars().take(256).collect())
}

async fn commit_of(mirror: &Mirror, revision: &str) -> Result<Sha> {
    Ok(mirror.commit(revision).await?.try_into()?)
}

/// The same head and base always give the same commit: its author is fixed and its date is its newer parent's.
pub async fn merge(mirror: &Mirror, head: &Sha, branch: &str, base: &Sha) -> Result<Result<Sha, String>> {
    let mut merge_tree = mirror.git();
    merge_tree.args(["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", base.as_str(), head.as_str()]);
    let mut newest_date = mirror.git();
    newest_date.args(["log", "--no-walk", "--format=%ct", base.as_str(), head.as_str()]);
    let (output, dates) = tokio::join!(merge_tree.output(), text(&mut newest_date));
    let output = output.map_err(GitError::Start)?;
    let listing = String::from_utf8_lossy(&output.stdout);
    let mut listing = listing.split('\0').filter(|field| !field.is_empty());
    let tree = match (output.status.code(), listing.next()) {
        (Some(0), Some(tree)) => tree,
        (Some(1), Some(_)) => return Ok(Err(describe_conflict(branch, base, listing.collect()))),
        _ if String::from_utf8_lossy(&output.stderr).contains("unrelated histories") => {
            return Ok(Err(format!("This pull request shares no history with {branch}; rebase it and push again.")));
        }
        _ => return Err(GitError::from_output(&merge_tree, &output).into()),
    };

    let date = format!("@{} +0000", dates?.lines().next().context("git printed no date for the commits")?);
    let mut commit = mirror.git();
    for role in ["AUTHOR", "COMMITTER"] {
        commit.env(format!("GIT_{role}_NAME"), "Lockstep").env(format!("GIT_{role}_EMAIL"), "lockstep@localhost");
        commit.env(format!("GIT_{role}_DATE"), &date);
    }
    let message = format!("Merge {head} into {base}");
    commit.args(["commit-tree", "-p", base.as_str(), "-p", head.as_str(), "-m", &message, tree]);
    Ok(Ok(text(&mut commit).await?.try_into()?))
}

fn describe_conflict(branch: &str, base: &Sha, paths: Vec<&str>) -> String {
    let mut text = format!(
        "This pull request conflicts with {branch} at {}, so nothing was tested. \
         Merge or rebase on {branch}, and push again. The conflicts are in:",
        base.short()
    );
    paths.iter().take(CONFLICTS_SHOWN).for_each(|path| text += &format!("\n  {path}"));
    if paths.len() > CONFLICTS_SHOWN {
        text += &format!("\n  and {} more", paths.len() - CONFLICTS_SHOWN);
    }
    text
}

/// A rename counts as both of its paths.
pub async fn changes(mirror: &Mirror, from: &Sha, to: &Sha) -> Result<Vec<Change>> {
    let listing =
        text(mirror.git().args(["diff-tree", "-r", "-z", "--no-renames", from.as_str(), to.as_str()])).await?;
    let fields: Vec<_> = listing.split('\0').collect();
    // Each entry is ":old-mode new-mode old-blob new-blob status", then the path.
    let change = |entry: &[&str]| Change {
        path: entry[1].to_owned(),
        new_state: entry[0].split(' ').skip(1).step_by(2).collect::<Vec<_>>().join(" "),
    };
    Ok(fields.chunks_exact(2).map(change).collect())
}

/// The start of one file's changes, from its first hunk on.
pub async fn diff(mirror: &Mirror, from: &Sha, to: &Sha, path: &str) -> Result<String> {
    let mut diff = mirror.git();
    // git calls a file past this size binary, and prints none of it.
    diff.args([
        "-c",
        "core.bigFileThreshold=1m",
        "diff-tree",
        "-p",
        "--no-renames",
        from.as_str(),
        to.as_str(),
        "--",
        path,
    ]);
    let patch = text(diff.env("GIT_LITERAL_PATHSPECS", "1")).await?;
    let hunks = &patch[patch.find("\n@@").map_or(patch.len(), |start| start + 1)..];
    let shown = &hunks[..hunks.floor_char_boundary(MAX_DIFF_BYTES)];
    Ok(if shown.len() < hunks.len() {
        format!("{shown}\n… and more: read the whole change on GitHub")
    } else {
        shown.to_owned()
    })
}

//! Whose code a pull request is, and whether it may run. Trust follows the person who pushed, whatever repository they
//! pushed to. Only the push's own event says who that was, so each is kept; a commit with none is an outsider's.

use std::collections::HashSet;

use anyhow::Result;
use lockstep_protocol::{Ruling, Sha};

use crate::database::{Json, Millis, plain};
use crate::github::events::{Pull, PullEvent, login};
use crate::github::{Membership, Site};
use crate::repositories::Repository;
use crate::{Policy, Service};

/// How many pushes by members may lie between a commit and the approved one that it builds on.
const MAX_PUSHES_ON_TOP: usize = 50;

pub async fn record_push(service: &Service, repository: &Repository, event: &PullEvent, sender: &str) -> Result<()> {
    let pull = &event.pull_request;
    // Whoever reopens a pull request has not thereby pushed its head.
    if !matches!(event.action.as_str(), "opened" | "synchronize") {
        return Ok(());
    }
    let mut write = service.database.write().await?;
    let insert = sqlx::query(
        "INSERT INTO pushes (repository_id, pull, head_sha, pusher, before_sha, created_at)
         VALUES ($1, $2, $3, $4, $5, $6)
         ON CONFLICT DO NOTHING",
    );
    let insert =
        insert.bind(repository.id).bind(pull.number).bind(&pull.head.sha).bind(plain(sender)).bind(&event.before);
    insert.bind(Millis::now()).execute(&mut *write).await?;
    write.commit().await
}

/// The repository on whose pools the code would run.
pub struct Judge<'a> {
    pub service: &'a Service,
    pub repository: &'a Repository,
    pub site: &'a Site,
    pub policy: &'a Policy,
}

impl Judge<'_> {
    pub async fn is_member(&self, login: &str) -> Result<bool> {
        let mut is_member = self.site.may_write(login).await?;
        for team in self.policy.members.iter().chain(&self.policy.gatekeepers) {
            is_member = is_member || self.site.membership(team, login).await? == Membership::Active;
        }
        Ok(is_member)
    }

    /// Whether members alone answer for the head of a pull request, which may be in another repository, `of`.
    pub async fn trusts(&self, of: &Repository, pull: &Pull) -> Result<bool> {
        let author = login(pull.user.as_ref());
        if pull.has_lost_fork() || !self.is_member(author).await? {
            return Ok(false);
        }
        if self.is_own_branch(of, pull) {
            return Ok(true);
        }
        // A push on top of an outsider's, such as "Update branch", vouches for nothing.
        let Some(pushers) = self.all_pushers(of, pull).await? else { return Ok(false) };
        for pusher in pushers.iter().filter(|pusher| *pusher != author) {
            if !self.is_member(pusher).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// There are none unless every push has been announced.
    async fn all_pushers(&self, of: &Repository, pull: &Pull) -> Result<Option<HashSet<String>>> {
        let select =
            sqlx::query_as("SELECT head_sha, pusher, before_sha FROM pushes WHERE repository_id = $1 AND pull = $2");
        let pushes: Vec<(Sha, String, Option<Sha>)> =
            select.bind(of.id).bind(pull.number).fetch_all(&mut *self.service.database.read().await?).await?;
        let known = HashSet::<_>::from_iter(pushes.iter().map(|(head, ..)| head));
        let gaps = pushes.iter().filter_map(|(.., before)| before.as_ref()).filter(|before| !known.contains(before));
        // The first push that the server saw of an older pull request can't have a known one before it.
        let is_whole =
            known.contains(&pull.head.sha) && gaps.count() <= usize::from(of.was_first_seen_after(pull.created_at));
        Ok(is_whole.then(|| pushes.into_iter().map(|(_, pusher, _)| pusher).collect()))
    }

    /// Only those with write access can push there.
    fn is_own_branch(&self, of: &Repository, pull: &Pull) -> bool {
        of.id == self.repository.id && !pull.is_from_fork()
    }

    /// Whether its trust turns on a push's webhook, which may be on its way.
    pub async fn awaits_push(&self, of: &Repository, pull: &Pull) -> Result<bool> {
        let is_unknown =
            !pull.has_lost_fork() && !self.is_own_branch(of, pull) && self.all_pushers(of, pull).await?.is_none();
        Ok(is_unknown && self.is_member(login(pull.user.as_ref())).await?)
    }

    /// Whether a gatekeeper has approved the head of `pull`, or only members have pushed since one that they did.
    pub async fn has_cleared(&self, approved: &HashSet<Sha>, of: &Repository, pull: &Pull) -> Result<bool> {
        let mut commit = pull.head.sha.clone();
        for _ in 0..MAX_PUSHES_ON_TOP {
            if approved.is_empty() || approved.contains(&commit) {
                return Ok(!approved.is_empty());
            }
            match self.push_of(of, pull, &commit).await? {
                Some((pusher, Some(before))) if self.is_member(&pusher).await? => commit = before,
                _ => break,
            }
        }
        Ok(false)
    }

    /// The commits that have been approved on a pull request, under the policy of its present base.
    pub async fn approved_on(&self, pull: &Pull) -> Result<HashSet<Sha>> {
        let select =
            sqlx::query_scalar("SELECT ruling FROM decisions WHERE repository_id = $1 AND pull = $2 AND branch = $3");
        let select = select.bind(self.repository.id).bind(pull.number).bind(plain(&pull.base.branch));
        let rulings: Vec<Json<Ruling>> = select.fetch_all(&mut *self.service.database.read().await?).await?;
        let commits = |Json(ruling)| if let Ruling::Approval { commits } = ruling { commits } else { Vec::new() };
        Ok(rulings.into_iter().flat_map(commits).collect())
    }

    /// Who pushed it, and what the head was before.
    async fn push_of(&self, of: &Repository, pull: &Pull, head: &Sha) -> Result<Option<(String, Option<Sha>)>> {
        let select = sqlx::query_as(
            "SELECT pusher, before_sha FROM pushes WHERE repository_id = $1 AND pull = $2 AND head_sha = $3",
        );
        Ok(select
            .bind(of.id)
            .bind(pull.number)
            .bind(head)
            .fetch_optional(&mut *self.service.database.read().await?)
            .await?)
    }
}

//! Brings Lockstep up to date with one pull request. Deliveries come late, twice, out of order or never, so the pull
//! request as it is now decides, and every event about it takes this one path.

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::dispatch::Dispatch;
use super::{pairing, remind};
use crate::github::events::{Pull, PullEvent, login};
use crate::planner::{self, CATCHING_UP, Earlier, PullTrigger, Trigger};
use crate::runs;
use crate::trust::{self, Judge};

/// How often to wait for GitHub's API and its webhooks to tell the same story.
const TRIES_FOR_LAG: i64 = 4;

impl Dispatch<'_> {
    pub(super) async fn pull(&self, event: PullEvent) -> Result<()> {
        trust::record_push(self.service, &self.repository, &event, &self.sender).await?;
        let current = self.site.pull(event.number).await?;
        let pull = Pull::deserialize(&current)?;
        let lags = event.before.as_ref() == Some(&pull.head.sha) || event.pull_request.is_open() != pull.is_open();
        ensure!(!lags || self.delivery.tries >= TRIES_FOR_LAG, "GitHub's API does not show the PR's change yet");

        let is_news = event.pull_request.head.sha == pull.head.sha && event.action != "closed" && !event.is_retarget();
        self.follow(current, if is_news { &event.action } else { CATCHING_UP }, false).await?;
        let paired = runs::paired(&mut *self.service.database.read().await?).await?;
        for run in paired.iter().filter(|run| run.depends_on(&self.repository.name, pull.number)) {
            remind(self.service, run.repository_id, run.about.pull.unwrap_or_default()).await?;
        }
        Ok(())
    }

    /// With `anew`, it gets a new run even if it has one.
    pub(super) async fn catch_up(&self, number: i64, anew: bool) -> Result<()> {
        self.follow(self.site.pull(number).await?, CATCHING_UP, anew).await
    }

    async fn follow(&self, current: Value, action: &str, anew: bool) -> Result<()> {
        let (service, repository, pull) = (self.service, &self.repository, Pull::deserialize(&current)?);
        let policy = service.config.policy_for(&repository.name, &pull.base.branch);
        let Some(policy) = policy.filter(|_| pull.is_open()) else {
            let reason = match (pull.is_open(), pull.merged_as()) {
                (true, _) => "The pull request was moved to a branch that no policy covers.",
                (_, Some(_)) => "The pull request was merged.",
                (_, None) => "The pull request was closed.",
            };
            return planner::close_pull(service, repository, pull.number, pull.merged_as(), reason).await;
        };

        let judge = Judge { service, repository, site: &self.site, policy };
        let (pairing, others) = pairing::resolve(&judge, &pull).await?;
        let (mut trusted, mut unapproved, mut is_from_fork) = (true, Vec::new(), false);
        for (of, part) in [(repository, &pull)].into_iter().chain(others.iter().map(|(of, other)| (of, other))) {
            is_from_fork |= part.is_from_fork();
            let waits = self.delivery.tries < TRIES_FOR_LAG && judge.awaits_push(of, part).await?;
            ensure!(!waits, "no webhook has said yet who pushed {}, or a commit before it", part.head.sha.short());
            if !judge.trusts(of, part).await? {
                trusted = false;
                let is_cleared = judge.has_cleared(&judge.approved_on(&pull).await?, of, part).await?;
                unapproved.extend((!is_cleared).then(|| part.head.sha.clone()));
            }
        }

        let mut payload = match action {
            CATCHING_UP => json!({
                "action": "synchronize", "number": pull.number, "repository": current["base"]["repo"], "sender": current["user"],
            }),
            _ => self.delivery.payload.0.clone(),
        };
        let earlier = self.earlier_runs(&pull).await?;
        // An approval or a refresh runs what the last event asked for.
        if let Some(last) = earlier.events.last().filter(|_| action == CATCHING_UP) {
            last.apply_to(&mut payload);
        }
        payload["pull_request"] = current;
        let trigger = PullTrigger {
            number: pull.number,
            action: action.to_owned(),
            head: pull.head.sha,
            head_branch: pull.head.branch,
            base: format!("refs/heads/{}", pull.base.branch),
            base_branch: pull.base.branch,
            title: pull.title,
            author: login(pull.user.as_ref()).to_owned(),
            is_from_fork,
            unapproved,
            pairing,
            earlier: earlier.into(),
        };
        let actor = if action == CATCHING_UP { trigger.author.clone() } else { self.sender.clone() };
        let request = self.request(Trigger::Pull(trigger), payload).await?;
        self.plan(&planner::RunRequest { trusted, rerun: anew, actor, ..request }).await
    }

    async fn earlier_runs(&self, pull: &Pull) -> Result<Earlier> {
        let connection = &mut *self.service.database.read().await?;
        match runs::latest_of_pull(connection, self.repository.id, pull.number).await? {
            Some(run) if run.about.head_sha == pull.head.sha && run.about.branch == pull.base.branch => {
                Earlier::up_to(connection, &run).await
            }
            _ => Ok(Earlier::default()),
        }
    }
}

//! What each webhook leads to. All of it is safe to repeat.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use super::{Delivery, TRIES};
use crate::Service;
use crate::database::Millis;
use crate::gate::{self, Plea};
use crate::github::Site;
use crate::github::events::{CommentEvent, Envelope, Event, GroupEvent, Kind, Pull, PullEvent, PushEvent, login};
use crate::planner::{self, GroupTrigger, PullTrigger, RunRequest, Trigger};
use crate::repositories::{self, Repository};

/// How often to wait for GitHub's API to show what its webhook has already said.
const TRIES_FOR_LAG: i64 = 4;

struct Dispatch<'a> {
    service: &'a Service,
    delivery: &'a Delivery,
    envelope: Envelope,
    repository: Repository,
    site: Site,
}

pub(super) async fn act_on(service: &Service, delivery: &Delivery) -> Result<()> {
    let event = Event::parse(&delivery.event, &delivery.payload.0)?.context("the event is of an unknown kind")?;
    let repository = repositories::register(&service.database, &event.envelope.origin()).await?;
    let site = service.github()?.at(&repository)?;
    let dispatch = Dispatch { service, delivery, envelope: event.envelope, repository, site };
    match event.kind {
        Kind::Pull(event) => dispatch.pull(event).await,
        Kind::Group(event) => dispatch.group(event).await,
        Kind::Push(event) => dispatch.push(event).await,
        Kind::Comment(event) => dispatch.comment(event).await,
        Kind::Repository => Ok(()),
    }
}

impl Dispatch<'_> {
    async fn pull(&self, event: PullEvent) -> Result<()> {
        // Deliveries come late and out of order, so the PR as it is now decides, not the PR as the event saw it.
        let current = self.site.pull(event.number).await?;
        let pull = Pull::deserialize(&current)?;
        let lags = event.before.as_ref() == Some(&pull.head.sha) || event.pull_request.is_open() != pull.is_open();
        ensure!(!lags || self.delivery.tries >= TRIES_FOR_LAG, "GitHub's API does not show the PR's change yet");
        if !pull.is_open() {
            return planner::close_pull(self.service, &self.repository, event.number, pull.merged_as()).await;
        }

        let mut payload = self.delivery.payload.0.clone();
        payload["pull_request"] = current;
        let trigger = PullTrigger {
            number: event.number,
            is_from_fork: pull.is_from_fork(),
            action: if event.is_retarget() { "synchronize".to_owned() } else { event.action },
            head: pull.head.sha,
            head_branch: pull.head.branch,
            base: format!("refs/heads/{}", pull.base.branch),
            base_branch: pull.base.branch,
            title: pull.title,
            author: login(pull.user.as_ref()).to_owned(),
        };
        // Others than its author can push to a PR's branch.
        let pusher = Some(login(self.envelope.sender.as_ref()))
            .filter(|sender| trigger.action == "synchronize" && *sender != trigger.author);
        let mut trusted = true;
        for person in [trigger.author.as_str()].into_iter().chain(pusher) {
            trusted = trusted && self.site.may_write(person).await?;
        }
        self.plan(Trigger::Pull(trigger), payload, trusted).await
    }

    async fn group(&self, GroupEvent { action, merge_group: group }: GroupEvent) -> Result<()> {
        let base_branch = group.base_ref.trim_start_matches("refs/heads/").to_owned();
        let trigger = GroupTrigger { git_ref: group.head_ref, head: group.head_sha, base: group.base_sha, base_branch };
        match action.as_str() {
            "checks_requested" => self.plan(Trigger::Group(trigger), self.delivery.payload.0.clone(), true).await,
            "destroyed" => planner::close_group(self.service, &self.repository, &trigger.git_ref).await,
            _ => Ok(()),
        }
    }

    async fn push(&self, event: PushEvent) -> Result<()> {
        if event.after.is_zero() || event.git_ref.starts_with("refs/heads/gh-readonly-queue/") {
            return Ok(());
        }
        let before = Some(event.before).filter(|before| !before.is_zero());
        let trigger = Trigger::Push { git_ref: event.git_ref, before, after: event.after };
        self.plan(trigger, self.delivery.payload.0.clone(), true).await
    }

    async fn plan(&self, trigger: Trigger, payload: serde_json::Value, trusted: bool) -> Result<()> {
        let (key, actor) = (self.delivery.guid.clone(), login(self.envelope.sender.as_ref()));
        let request = RunRequest::new(key, self.envelope.origin(), actor, trigger, payload);
        let request = RunRequest { git_header: Some(self.site.git_header().await?), trusted, ..request };
        match planner::plan(self.service, &request).await {
            // Say so on the commit, or its author would wait for a check that never comes.
            Err(error) if self.delivery.tries + 1 >= TRIES => planner::give_up(self.service, &request, &error).await,
            planned => planned.map(drop),
        }
    }

    async fn comment(&self, event: CommentEvent) -> Result<()> {
        let comment = &event.comment;
        if event.action != "created" || event.issue.pull_request.is_none() || comment.is_by_bot() {
            return Ok(());
        }
        let Some(command) = gate::read_command(&comment.body) else { return Ok(()) };
        // GitHub rounds its times down to the second. Our own clock bounds it, in case GitHub's runs ahead.
        let written = Millis::from(comment.created_at).plus(Duration::from_secs(1));
        let plea = Plea {
            comment: comment.id,
            pull: event.issue.number,
            actor: login(comment.user.as_ref()).to_owned(),
            written_at: if written < self.delivery.received_at { written } else { self.delivery.received_at },
            command,
        };
        gate::decide(self.service, &self.repository, &self.site, plea).await
    }
}

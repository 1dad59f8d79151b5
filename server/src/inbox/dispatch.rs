//! What each webhook leads to. All of it is safe to repeat.

use std::time::Duration;

use anyhow::{Context, Result};
use lockstep_protocol::{EventKind, Ruling};
use serde::Deserialize;
use serde_json::Value;

use super::{Delivery, REMINDER, Reminder, TRIES};
use crate::database::{Millis, Topic};
use crate::gate::{self, Plea, Source};
use crate::github::events::{ActionsEvent, AppEvent, CommentEvent, Event, GroupEvent, Kind, PushEvent, login};
use crate::github::{GithubError, Site};
use crate::planner::{self, GroupTrigger, RunRequest, Trigger};
use crate::repositories::{self, Origin, Repository};
use crate::{Service, hosted, queue, runs};

pub(super) struct Dispatch<'a> {
    pub service: &'a Service,
    pub delivery: &'a Delivery,
    pub sender: String,
    pub repository: Repository,
    pub site: Site,
}

pub(super) async fn act_on(service: &Service, delivery: &Delivery) -> Result<()> {
    let about = |repository: Repository, sender: &str| {
        anyhow::Ok(Dispatch {
            service,
            delivery,
            sender: sender.to_owned(),
            site: service.github()?.at(&repository)?,
            repository,
        })
    };
    if delivery.event == REMINDER {
        let Reminder { repository, pull, anew } = Deserialize::deserialize(&delivery.payload.0)?;
        let repository = repositories::get(&mut *service.database.read().await?, repository).await?;
        return about(repository, login(None))?.catch_up(pull, anew).await;
    }
    let (envelope, kind) =
        match Event::parse(&delivery.event, &delivery.payload.0)?.context("the event is of an unknown kind")? {
            Event::OfRepository(envelope, kind) => (envelope, kind),
            Event::OfApp(AppEvent::Installation) => {
                service.database.wake(Topic::Recovery);
                return Ok(());
            }
            Event::OfApp(AppEvent::Rights) => {
                service.database.wake(Topic::Rights);
                return Ok(());
            }
            Event::OfApp(AppEvent::Revoked { login }) => return crate::access::end_sessions_of(service, &login).await,
        };
    let dispatch = about(register(service, envelope.origin()).await?, login(envelope.sender.as_ref()))?;
    match kind {
        Kind::Pull(event) => dispatch.pull(*event).await,
        Kind::Group(event) => dispatch.group(event).await,
        Kind::Push(event) => dispatch.push(event).await,
        Kind::Comment(event) => dispatch.comment(event).await,
        Kind::Click(event) => dispatch.click(event).await,
        Kind::Actions(event) => dispatch.actions(event).await,
        Kind::Repository => Ok(()),
    }
}

/// An event may be an old one, delivered late. So only GitHub's API can say that a private repository is public again.
async fn register(service: &Service, mut origin: Origin) -> Result<Repository> {
    let known = repositories::find(&mut *service.database.read().await?, &origin).await?;
    if !origin.private && known.is_some_and(|known| known.private) {
        origin.private = true;
        service.database.wake(Topic::Recovery);
    }
    repositories::register(&service.database, &origin).await
}

impl Dispatch<'_> {
    async fn group(&self, GroupEvent { action, merge_group: group }: GroupEvent) -> Result<()> {
        let base_branch = group.base_ref.trim_start_matches("refs/heads/").to_owned();
        let git_ref = group.head_ref.clone();
        let trigger = GroupTrigger { git_ref: group.head_ref, head: group.head_sha, base: group.base_sha, base_branch };
        match action.as_str() {
            "checks_requested" => {
                let request = self.request(Trigger::Group(trigger), self.delivery.payload.0.clone()).await?;
                // Its end may have been delivered first.
                let mirror = self.service.mirrors.open(&self.repository.id.to_string()).await?;
                let branches = mirror.remote_refs(&self.repository.url, request.header(), &["--heads"]).await?;
                if branches.contains_key(&git_ref) { self.plan(&request).await } else { Ok(()) }
            }
            "destroyed" => planner::close_group(self.service, &self.repository, &git_ref).await,
            _ => Ok(()),
        }
    }

    async fn actions(&self, event: ActionsEvent) -> Result<()> {
        // A workflow's start or end can change the gate. Its jobs send news far faster than the API may be asked.
        let is_pressing = self.delivery.event == "workflow_run";
        let due = Millis::now().plus(if is_pressing { Duration::ZERO } else { self.service.config.timing.gather });
        let mut write = self.service.database.write().await?;
        hosted::watch(&mut write, self.repository.id, &event.workflow_run.head_sha, due).await?;
        write.commit().await
    }

    async fn push(&self, event: PushEvent) -> Result<()> {
        if event.git_ref.starts_with("refs/heads/gh-readonly-queue/") {
            return Ok(());
        }
        if event.after.is_zero() {
            let mut write = self.service.database.write().await?;
            let pushes = runs::of_head(&mut write, self.repository.id, &event.before, EventKind::Push).await?;
            for run in pushes.iter().rev().filter(|run| run.about.git_ref == event.git_ref) {
                let run = runs::lock(&mut write, run.id).await?;
                queue::cancel_run(&mut write, run, "Its branch or tag was deleted.").await?;
            }
            return write.commit().await;
        }
        let before = Some(event.before).filter(|before| !before.is_zero());
        let trigger = Trigger::Push { git_ref: event.git_ref, before, after: event.after };
        self.plan(&self.request(trigger, self.delivery.payload.0.clone()).await?).await
    }

    pub(super) async fn request(&self, trigger: Trigger, payload: Value) -> Result<RunRequest> {
        let request =
            RunRequest::new(self.delivery.guid.clone(), self.repository.origin(), &self.sender, trigger, payload);
        Ok(RunRequest { git_header: Some(self.site.git_header().await?), ..request })
    }

    pub(super) async fn plan(&self, request: &RunRequest) -> Result<()> {
        match planner::plan(self.service, request).await {
            // Say so on the commit, or its author would wait for a check that never comes.
            Err(error) if self.delivery.tries + 1 >= TRIES && GithubError::of(&error).is_none() => {
                planner::give_up(self.service, request, &error).await
            }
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
            source: Source::Comment(comment.id),
            pull: event.issue.number,
            actor: login(comment.user.as_ref()).to_owned(),
            written_at: if written < self.delivery.received_at { written } else { self.delivery.received_at },
            commit: None,
            command,
        };
        self.plead(plea).await
    }

    pub(super) async fn plead(&self, plea: Plea) -> Result<()> {
        let pull = plea.pull;
        match gate::decide(self.service, &self.repository, &self.site, plea).await?.0 {
            Ruling::Approval { .. } => self.catch_up(pull, false).await,
            Ruling::Refresh => self.catch_up(pull, true).await,
            _ => Ok(()),
        }
    }
}

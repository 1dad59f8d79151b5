//! Decisions that come from the dashboard or the API. On a pull request each is the command that it stands for.

use anyhow::Result;
use axum::http::StatusCode;
use jiff::Timestamp;
use lockstep_protocol::{Act, AuditEntry, Decide, DecisionId, EventKind, JobId, Ruling};

use super::command::Target;
use super::refusal::Refusal;
use super::wording::URGENCY;
use super::{Command, Plea, Source, Verb, count, decide};
use crate::Service;
use crate::access::Viewer;
use crate::access::tokens::Scope;
use crate::audit::{self, Deed};
use crate::database::Millis;
use crate::github::{GithubError, Membership, Site};
use crate::http::{Answer, HttpError, HttpResult};
use crate::policy::Period;
use crate::queue::{self, Again};
use crate::repositories::Repository;
use crate::runs::{self, Run};
use crate::trust::Judge;

impl Answer for Decide {
    async fn answer(self, viewer: &Viewer) -> HttpResult<AuditEntry> {
        let (service, (actor, covered)) = (&*viewer.service, viewer.actor(Scope::Decide).await?);
        let run = runs::find(&mut *service.database.read().await?, self.run).await?;
        let repository = covered.iter().find(|it| run.as_ref().is_some_and(|run| run.repository_id == it.id));
        let (run, repository) =
            run.zip(repository).ok_or_else(|| HttpError::not_found("there is no such run, or you may not see it"))?;
        let (reason, site) = (audit::reason(&self.reason)?, service.github()?.at(repository)?);
        if reason.is_empty() && [Act::Override, Act::WaiveJob, Act::WaiveTest, Act::WaivePool].contains(&self.action) {
            return Err(HttpError::missing("reason", "a decision needs one, which goes on record"));
        }
        let verb = verb(&self, service, &run, &reason).await?;

        let outcome = match (run.about.pull.filter(|_| run.about.event == EventKind::PullRequest), verb) {
            (Some(pull), verb) => {
                let plea = Plea {
                    source: Source::Direct { via: actor.via, run: run.id, findings: self.findings },
                    pull,
                    actor: actor.person.login,
                    written_at: self.seen_at.map_or_else(Millis::now, Millis::from),
                    commit: Some(run.about.head_sha),
                    command: Command { verb, reason },
                };
                decide(service, repository, &site, plea).await.map(|decided| match decided {
                    (Ruling::Refusal { cause }, _) => Err(cause),
                    (_, entry) => Ok(entry.unwrap_or_default()),
                })
            }
            (None, verb @ (Verb::Again(_) | Verb::Cancel)) => {
                let again = if let Verb::Again(again) = &verb { Some(again) } else { None };
                steer(service, repository, &site, &run, again, Deed::by(&actor, Some(repository.id), &reason)).await
            }
            (None, Verb::Urgent) => {
                hurry(service, repository, &site, &run, Deed::by(&actor, Some(repository.id), &reason)).await
            }
            (None, _) => Ok(Err("That can be done only on a pull request's own run.".to_owned())),
        };
        match outcome {
            Ok(Ok(entry)) => Ok(audit::entry(&mut *service.database.read().await?, entry).await?),
            Ok(Err(cause)) => Err(HttpError::new(StatusCode::CONFLICT, cause)),
            Err(error) if GithubError::of(&error).is_some() => {
                tracing::warn!("cannot decide on a run: {error:#}");
                Err(HttpError::new(StatusCode::BAD_GATEWAY, "GitHub did not answer, so nothing was done; try again"))
            }
            Err(error) => Err(error.into()),
        }
    }
}

async fn verb(asked: &Decide, service: &Service, run: &Run, reason: &str) -> HttpResult<Verb> {
    let given = |name, value: &Option<String>| {
        let value = value.as_deref().map(str::trim).filter(|value| (1..=2000).contains(&value.len()));
        value.map(str::to_owned).ok_or_else(|| HttpError::bad_parameter(name, format!("{} needs it", asked.action)))
    };
    let subject = || given("subject", &asked.subject);
    let number = || subject()?.parse().map_err(|_| HttpError::bad_parameter("subject", "it has to be a number"));
    let until = || {
        let period = Period::future(&given("until", &asked.until)?, Timestamp::now());
        period.map_err(|cause| HttpError::bad_parameter("until", cause))
    };
    Ok(match asked.action {
        Act::Approve => Verb::Approve(run.about.unapproved.iter().map(ToString::to_string).collect()),
        Act::Override if asked.findings.as_ref().is_some_and(Vec::is_empty) => {
            return Err(HttpError::bad_parameter("findings", "choose at least one"));
        }
        Act::Override => Verb::Override,
        Act::WaiveJob => {
            let (wanted, jobs) =
                (JobId(number()?), queue::jobs_of(&mut *service.database.read().await?, run.id).await?);
            let job = jobs.iter().find(|job| job.id == wanted);
            let job = job.ok_or_else(|| HttpError::bad_parameter("subject", "the run has no job of that number"))?;
            Verb::Waive(Target::Job(format!("{} {reason}", job.check_name)))
        }
        Act::WaiveTest => Verb::Waive(Target::Test(subject()?, until()?)),
        Act::WaivePool => Verb::Waive(Target::Pool(subject()?, until()?)),
        Act::Revoke => Verb::Revoke(asked.subject.is_some().then(number).transpose()?.map(DecisionId)),
        Act::Retry => Verb::Again(Again::Failed),
        Act::Rerun => Verb::Again(Again::All),
        Act::Refresh => Verb::Refresh,
        Act::Cancel => Verb::Cancel,
        Act::Urgent => Verb::Urgent,
        other => return Err(HttpError::bad_parameter("action", format!("{other} is not something to do to a run"))),
    })
}

/// Runs jobs of a run that is no pull request's again or, without `again`, cancels it. Returns the entry in the
/// audit, or why nothing was done.
pub async fn steer(
    service: &Service,
    repository: &Repository,
    site: &Site,
    run: &Run,
    again: Option<&Again>,
    deed: Deed,
) -> Result<Result<i64, String>> {
    let judge = Judge { service, repository, site, policy: service.policy_of(repository, run) };
    if !judge.is_member(&deed.actor).await? {
        return Ok(Err(Refusal::NoWriteAccess.to_string()));
    }
    let mut write = service.database.write().await?;
    let locked = runs::lock(&mut write, run.id).await?;
    let (action, summary) = match again {
        Some(again) => match queue::run_again(&mut write, &service.config, locked, again).await? {
            Ok(jobs) => (
                if *again == Again::All { Act::Rerun } else { Act::Retry },
                format!("had {} run again", count(jobs, "job")),
            ),
            Err(cause) => return Ok(Err(cause)),
        },
        None if locked.conclusion.is_some() => return Ok(Err("It has ended already.".to_owned())),
        None => {
            queue::cancel_run(&mut write, locked, &format!("`{}` cancelled it.", deed.actor)).await?;
            (Act::Cancel, "cancelled the run".to_owned())
        }
    };
    let entry = deed.on(run).record(&mut write, action, &summary).await?;
    write.commit().await.map(|()| Ok(entry))
}

/// For a run that is no pull request's.
async fn hurry(
    service: &Service,
    repository: &Repository,
    site: &Site,
    run: &Run,
    deed: Deed,
) -> Result<Result<i64, String>> {
    let Some(team) = &service.policy_of(repository, run).gatekeepers else {
        return Ok(Err(Refusal::NoTeam.to_string()));
    };
    if site.membership(team, &deed.actor).await? != Membership::Active {
        return Ok(Err(Refusal::NotAMember(team.to_string()).to_string()));
    }
    let mut write = service.database.write().await?;
    let locked = runs::lock(&mut write, run.id).await?;
    queue::hurry(&mut write, &locked).await?;
    let entry = deed.on(run).record(&mut write, Act::Urgent, URGENCY).await?;
    write.commit().await.map(|()| Ok(entry))
}

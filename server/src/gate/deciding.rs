//! Grants or refuses a command from a PR comment. Either way it goes on record, and gets a reply.

use anyhow::Result;
use lockstep_protocol::{Ruling, RunId};
use serde::Deserialize;

use super::Facts;
use super::command::{Command, Verb};
use super::decisions::NewDecision;
use super::refusal::Refusal;
use super::rulings::{Case, Standing};
use crate::database::{Millis, Write};
use crate::findings::findings_of;
use crate::github::events::{GHOST, Pull, login};
use crate::github::{Membership, Site};
use crate::outbox::{self, Subject};
use crate::repositories::{self, Repository};
use crate::runs::{self, Run};
use crate::{Policy, Service, Team, queue};

pub struct Plea {
    pub comment: i64,
    pub pull: i64,
    pub actor: String,
    pub written_at: Millis,
    pub command: Command,
}

pub async fn decide(service: &Service, repository: &Repository, site: &Site, plea: Plea) -> Result<()> {
    let pull = Pull::deserialize(site.pull(plea.pull).await?)?;
    let policy = service.policy_for(repository, &pull.base.branch);
    let standing = standing(policy, site, &plea, &pull).await?;

    let mut write = service.database.write().await?;
    repositories::lock(&mut write, repository.id).await?;
    let latest = runs::latest_of_pull(&mut write, repository.id, plea.pull).await?;
    let run = latest.as_ref().map(|run| run.id);
    let (ruling, shared_until) = match (standing, latest.filter(|run| run.tests(&pull.head.sha, &pull.base.branch))) {
        (Err(refusal), _) => Err(refusal),
        (Ok(_), None) => Err(Refusal::NotTestedYet(pull.head.sha.clone())),
        (Ok(standing), Some(run)) => rule(&mut write, service, policy, &plea, &standing, run).await?,
    }
    .unwrap_or_else(|refusal| (Ruling::Refusal { cause: refusal.to_string() }, None));

    let new = NewDecision { repository: repository.id, plea: &plea, pull: &pull, run, ruling: &ruling, shared_until };
    // A comment that is delivered twice is decided once.
    let Some(decision) = new.insert(&mut write).await? else { return Ok(()) };
    if !matches!(ruling, Ruling::Refusal { .. }) {
        for run in affected_runs(&mut write, repository, &pull.base.branch, plea.pull, shared_until.is_some()).await? {
            let run = runs::lock(&mut write, run).await?;
            queue::advance(&mut write, &service.config, &run).await?;
        }
    }
    outbox::touch(&mut write, repository.id, &Subject::Reply(decision)).await?;
    write.commit().await?;
    tracing::info!(repository.name, plea.pull, plea.actor, %decision, "decided on a command");
    Ok(())
}

/// What the writer may decide, or why they may decide nothing.
async fn standing(policy: &Policy, site: &Site, plea: &Plea, pull: &Pull) -> Result<Result<Standing, Refusal>> {
    let membership = async |team: &Team| match plea.actor.as_str() {
        GHOST => Ok(Membership::None),
        actor => site.membership(team, actor).await,
    };
    let mut standing = Standing { is_gatekeeper: false, owns: Vec::new() };
    match &plea.command.verb {
        Verb::Malformed(usage) => return Ok(Err(Refusal::Malformed(usage.clone()))),
        _ if !pull.is_open() => return Ok(Err(Refusal::Closed)),
        Verb::Repeat { .. } => {
            let may_write = plea.actor != GHOST && site.may_write(&plea.actor).await?;
            return Ok(if may_write { Ok(standing) } else { Err(Refusal::NoWriteAccess) });
        }
        Verb::Override | Verb::Revoke(_) | Verb::Waive(_) => {}
    }
    let Some(team) = &policy.gatekeepers else { return Ok(Err(Refusal::NoTeam)) };
    for owners in policy.owners() {
        if membership(owners).await? == Membership::Active {
            standing.owns.push(owners.to_string());
        }
    }
    let is_own = plea.actor.eq_ignore_ascii_case(login(pull.user.as_ref()));
    let only_revokes = matches!(plea.command.verb, Verb::Revoke(_));
    let membership = membership(team).await?;
    standing.is_gatekeeper = membership == Membership::Active;
    let team = team.to_string();
    Ok(match membership {
        Membership::TeamHidden if standing.owns.is_empty() => Err(Refusal::TeamHidden(team)),
        Membership::None if standing.owns.is_empty() => Err(Refusal::NotAMember(team)),
        Membership::Pending if standing.owns.is_empty() => Err(Refusal::InvitationPending(team)),
        _ if only_revokes => Ok(standing),
        _ if is_own && !policy.allow_self_override => Err(Refusal::OwnPull(team)),
        _ if plea.command.reason.is_empty() => Err(Refusal::NoReason),
        _ => Ok(standing),
    })
}

async fn rule(
    write: &mut Write,
    service: &Service,
    policy: &Policy,
    plea: &Plea,
    standing: &Standing,
    run: Run,
) -> Result<Result<(Ruling, Option<Millis>), Refusal>> {
    let run = runs::lock(write, run.id).await?;
    let facts = Facts::load(write, Run::clone(&run)).await?;
    let case = Case { config: &service.config, policy, standing, facts: &facts, written_at: plea.written_at };
    let ruling = match &plea.command.verb {
        Verb::Override => case.override_shown(&findings_of(write, run.id, Some(plea.written_at)).await?),
        Verb::Revoke(decision) => case.revoke(plea.pull, *decision),
        Verb::Waive(target) => case.waive(target),
        Verb::Repeat { test, times, pool } => {
            let job = queue::repeat(write, &service.config, &run, test, *times, pool).await?;
            job.map(|job| Ruling::Repeat { job }).map_err(Refusal::CannotRepeat)
        }
        Verb::Malformed(usage) => Err(Refusal::Malformed(usage.clone())),
    };
    Ok(ruling.map(|ruling| {
        let shared_until = case.shared_until(&ruling);
        (ruling, shared_until)
    }))
}

/// The PR's own run and the merge queue's or, for a decision on all PRs, those of all. In the order of their locks.
async fn affected_runs(
    write: &mut Write,
    repository: &Repository,
    branch: &str,
    pull: i64,
    all: bool,
) -> Result<Vec<RunId>> {
    let select = sqlx::query_scalar(
        "SELECT id FROM runs WHERE repository_id = $1 AND branch = $2 AND retired_at IS NULL AND pull IS NOT NULL
         AND (pull = $3 OR event = 'merge_group' OR ($4 = 1 AND (excused = 1 OR COALESCE(conclusion, '') <> 'success')))
         ORDER BY id",
    );
    let select = select.bind(repository.id).bind(crate::database::plain(branch)).bind(pull).bind(i64::from(all));
    Ok(select.fetch_all(&mut **write).await?)
}

//! Grants or refuses a command on a pull request, whether it was a comment, a click, a form or a call of the API.

use anyhow::Result;
use lockstep_protocol::{Ruling, RunId};
use serde::Deserialize;

use super::command::{Target, Verb};
use super::decisions::{self, NewDecision};
use super::refusal::Refusal;
use super::rulings::{Case, Standing};
use super::{Facts, Plea, Source, approval};
use crate::database::{Millis, Write};
use crate::findings::findings_of;
use crate::github::events::{Pull, login};
use crate::github::{Membership, Site};
use crate::outbox::{self, Subject};
use crate::repositories::{self, Repository};
use crate::runs::{self, Run};
use crate::trust::Judge;
use crate::{Policy, Service, Team, inbox, queue, triage};

/// Returns the ruling and, if this call put it on record, its entry in the audit.
pub async fn decide(
    service: &Service,
    repository: &Repository,
    site: &Site,
    plea: Plea,
) -> Result<(Ruling, Option<i64>)> {
    let pull = Pull::deserialize(site.pull(plea.pull).await?)?;
    let policy = service.policy_for(repository, &pull.base.branch);
    let standing = standing(&Judge { service, repository, site, policy }, &plea, &pull).await?;

    let mut write = service.database.write().await?;
    repositories::lock(&mut write, repository.id).await?;
    // A comment that is delivered twice is decided once.
    if let Some(ruling) = decisions::ruling_on(&mut write, repository.id, plea.source.key()).await? {
        return Ok((ruling, None));
    }
    let latest = runs::latest_of_pull(&mut write, repository.id, plea.pull).await?;
    let (run, head) = (latest.as_ref().map(|run| run.id), &pull.head.sha);
    let waiver = shared_waiver(&mut write, repository, &plea, &pull).await?;
    let is_stale = matches!(plea.source, Source::Direct { run: seen, .. } if run != Some(seen));
    let (ruling, shared_until) = match (standing, latest.filter(|run| run.tests(head, &pull.base.branch))) {
        (Err(refusal), _) => Err(refusal),
        // It is no one pull request's, so the one on which it was made may have moved on, or closed.
        _ if waiver.is_some() => waiver.ok_or(Refusal::Closed),
        _ if !pull.is_open() && plea.command.verb != Verb::Help => Err(Refusal::Closed),
        (_, Some(newer)) if is_stale && plea.commit.as_ref() == Some(head) => Err(Refusal::Replaced(newer.id)),
        _ if is_stale => Err(Refusal::Outdated(head.clone())),
        _ if plea.commit.as_ref().is_some_and(|clicked| clicked != head) => Err(Refusal::Outdated(head.clone())),
        _ if plea.command.verb == Verb::Help => Ok((Ruling::Help, None)),
        // It needs no run, so it also serves a pull request that is older than the server.
        (Ok(_), None) if plea.command.verb == Verb::Refresh => Ok((Ruling::Refresh, None)),
        (Ok(_), None) => Err(Refusal::NotTestedYet(head.clone())),
        (Ok(standing), Some(run)) => rule(&mut write, service, policy, &plea, &standing, run).await?,
    }
    .unwrap_or_else(|refusal| (Ruling::Refusal { cause: refusal.to_string() }, None));

    // Whoever asked directly is there to hear of a refusal, and nobody else needs to.
    if plea.source.key().is_none() && matches!(ruling, Ruling::Refusal { .. }) {
        return Ok((ruling, None));
    }
    let new = NewDecision { repository: repository.id, plea: &plea, pull: &pull, run, ruling: &ruling, shared_until };
    let decision = new.insert(&mut write).await?;
    let entry = plea.audit(&mut write, repository.id, decision).await?;
    if plea.source.key().is_none() && matches!(ruling, Ruling::Approval { .. } | Ruling::Refresh) {
        inbox::add_reminder(&mut write, repository.id, plea.pull, ruling == Ruling::Refresh).await?;
    }
    if matches!(
        ruling,
        Ruling::Override { .. } | Ruling::Waiver { .. } | Ruling::Revocation { .. } | Ruling::Repeat { .. }
    ) {
        for run in affected_runs(&mut write, repository, &pull.base.branch, plea.pull, shared_until.is_some()).await? {
            let run = runs::lock(&mut write, run).await?;
            queue::advance(&mut write, &service.config, &run).await?;
        }
    }
    if matches!(plea.source, Source::Comment(_)) {
        outbox::touch(&mut write, repository.id, &Subject::Reaction(decision)).await?;
    }
    // The checks show what these have done.
    if !matches!(
        ruling,
        Ruling::Approval { .. } | Ruling::Again { .. } | Ruling::Refresh | Ruling::Cancellation | Ruling::Urgency
    ) {
        outbox::touch(&mut write, repository.id, &Subject::Reply(decision)).await?;
    }
    write.commit().await?;
    tracing::info!(repository.name, plea.pull, plea.actor, %decision, "decided on a command");
    Ok((ruling, entry))
}

/// The revocation of a waiver for all pull requests, if that is what the plea asks for.
async fn shared_waiver(
    write: &mut Write,
    repository: &Repository,
    plea: &Plea,
    pull: &Pull,
) -> Result<Option<(Ruling, Option<Millis>)>> {
    let Verb::Revoke(Some(id)) = plea.command.verb else { return Ok(None) };
    let open = decisions::open_waivers(write, repository.id).await?;
    Ok(open.into_iter().find_map(|(branch, waiver)| match waiver.ruling {
        Ruling::Waiver { until, .. } if waiver.id == id && branch == pull.base.branch => {
            Some((Ruling::Revocation { of: vec![id] }, until.map(Millis::from)))
        }
        _ => None,
    }))
}

/// What the writer may decide, or why they may decide nothing.
async fn standing(judge: &Judge<'_>, plea: &Plea, pull: &Pull) -> Result<Result<Standing, Refusal>> {
    let (policy, verb) = (judge.policy, &plea.command.verb);
    let membership = async |team: &Team| judge.site.membership(team, &plea.actor).await;
    let mut standing = Standing { is_gatekeeper: false, owns: Vec::new() };
    match verb {
        Verb::Malformed(usage) => return Ok(Err(Refusal::Malformed(usage.clone()))),
        Verb::Help => return Ok(Ok(standing)),
        _ if !pull.is_open() && !matches!(verb, Verb::Revoke(Some(_))) => return Ok(Err(Refusal::Closed)),
        Verb::Repeat { .. } | Verb::Again(_) | Verb::Refresh | Verb::Cancel => {
            return Ok(if judge.is_member(&plea.actor).await? { Ok(standing) } else { Err(Refusal::NoWriteAccess) });
        }
        Verb::Approve(_) | Verb::Urgent | Verb::Override | Verb::Revoke(_) | Verb::Waive(_) => {}
    }
    let Some(team) = &policy.gatekeepers else { return Ok(Err(Refusal::NoTeam)) };
    for owners in policy.owners().filter(|_| !matches!(verb, Verb::Approve(_) | Verb::Urgent)) {
        if membership(owners).await? == Membership::Active {
            standing.owns.push(owners.to_string());
        }
    }
    let is_own = plea.actor.eq_ignore_ascii_case(login(pull.user.as_ref()));
    let membership = membership(team).await?;
    standing.is_gatekeeper = membership == Membership::Active;
    let team = team.to_string();
    Ok(match membership {
        Membership::TeamHidden if standing.owns.is_empty() => Err(Refusal::TeamHidden(team)),
        Membership::None if standing.owns.is_empty() => Err(Refusal::NotAMember(team)),
        Membership::Pending if standing.owns.is_empty() => Err(Refusal::InvitationPending(team)),
        // None of these lets anything merge.
        _ if matches!(verb, Verb::Revoke(_) | Verb::Approve(_) | Verb::Urgent) => Ok(standing),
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
        Verb::Approve(named) => {
            let all = runs::of_pull(write, run.repository_id, plea.pull).await?;
            approval::approve(&all, plea, named, service.config.timing.reading)
        }
        Verb::Again(_) | Verb::Refresh | Verb::Cancel | Verb::Repeat { .. } if run.created_at > plea.written_at => {
            Err(Refusal::Outdated(run.about.head_sha.clone()))
        }
        Verb::Again(_) if !run.about.unapproved.is_empty() => Err(Refusal::Cannot(format!(
            "It waits for a gatekeeper's {}.",
            approval::approve_command(&run.about.unapproved)
        ))),
        Verb::Again(again) => {
            let jobs = queue::run_again(write, &service.config, run, again).await?;
            jobs.map(|jobs| Ruling::Again { jobs }).map_err(Refusal::Cannot)
        }
        Verb::Cancel if run.conclusion.is_some() => Err(Refusal::Cannot("Its run has ended already.".to_owned())),
        Verb::Cancel => {
            let reason = format!("`{}` cancelled it. `/lockstep retry` goes on from here.", plea.actor);
            queue::cancel_run(write, run, &reason).await.map(|()| Ok(Ruling::Cancellation))?
        }
        Verb::Refresh => Ok(Ruling::Refresh),
        Verb::Urgent => {
            queue::hurry(write, &run).await?;
            let groups = sqlx::query_scalar(
                "SELECT id FROM runs WHERE repository_id = $1 AND pull = $2 AND event = 'merge_group' AND retired_at IS NULL",
            );
            for group in groups.bind(run.repository_id).bind(plea.pull).fetch_all(&mut **write).await? {
                let group = runs::lock(write, group).await?;
                queue::hurry(write, &group).await?;
            }
            Ok(Ruling::Urgency)
        }
        Verb::Help => Ok(Ruling::Help),
        Verb::Override => {
            let mut shown = findings_of(write, run.id, Some(plea.written_at)).await?;
            if let Source::Direct { findings: Some(chosen), .. } = &plea.source {
                if !chosen.iter().all(|id| facts.findings.iter().any(|finding| finding.fingerprint == *id)) {
                    let blocking = facts.verdict().blocking.into_iter().map(|finding| finding.fingerprint.clone());
                    return Ok(Err(Refusal::NoSuch("finding", blocking.collect())));
                }
                shown.retain(|finding| chosen.contains(&finding.fingerprint));
            }
            case.override_shown(&shown)
        }
        Verb::Revoke(decision) => case.revoke(plea.pull, *decision),
        Verb::Waive(Target::Test(name, _))
            if triage::catalogues::is_unheard_of(write, &run, &facts.findings, name).await? =>
        {
            Err(Refusal::Cannot(
                "No test of that name has ever run here. Give its name as the gate shows it.".to_owned(),
            ))
        }
        Verb::Waive(target) => case.waive(target),
        Verb::Repeat { test, times, pool } => {
            let job = queue::repeat(write, &service.config, &run, test, *times, pool).await?;
            job.map(|job| Ruling::Repeat { job }).map_err(Refusal::Cannot)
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

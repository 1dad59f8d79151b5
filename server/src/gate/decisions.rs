//! Grants or refuses a command from a PR comment. Either way it goes on record, and gets a reply.

use anyhow::Result;
use lockstep_protocol::{Decision, DecisionId, RunId, Sha};
use serde::Deserialize;

use super::command::Command;
use super::wording::Refusal;
use super::{Facts, settle};
use crate::database::{Connection, Json, Millis, Write, plain};
use crate::findings::findings_of;
use crate::github::events::{GHOST, Pull, login};
use crate::github::{Membership, Site};
use crate::outbox::{self, Subject};
use crate::repositories::{self, Repository};
use crate::runs::{self, LockedRun, Run};
use crate::{Policy, Service};

pub struct Plea {
    pub comment: i64,
    pub pull: i64,
    pub actor: String,
    pub written_at: Millis,
    pub command: Command,
}

pub async fn decide(service: &Service, repository: &Repository, site: &Site, plea: Plea) -> Result<()> {
    let pull = Pull::deserialize(site.pull(plea.pull).await?)?;
    let policy = service.config.policy_for(&repository.name, &pull.base.branch);
    let refusal = refusal_of_person(policy, site, &plea, &pull).await?;

    let mut write = service.database.write().await?;
    repositories::lock(&mut write, repository.id).await?;
    let latest = runs::latest_of_pull(&mut write, repository.id, plea.pull).await?;
    let latest_id = latest.as_ref().map(|run| run.id);
    let run = match latest.filter(|run| run.tests(&pull.head.sha, &pull.base.branch)) {
        Some(run) => Some(runs::lock(&mut write, run.id).await?),
        None => None,
    };
    let ruling = match (refusal, &run) {
        (Some(refusal), _) => Err(refusal),
        (None, None) => Err(Refusal::NotTestedYet(&pull.head.sha)),
        (None, Some(run)) => shown_findings(&mut write, run, plea.written_at).await?,
    };
    // A comment that is delivered twice is decided once.
    let Some(decision) = record(&mut write, repository, &plea, &pull, latest_id, &ruling).await? else { return Ok(()) };
    if let (Ok(_), Some(run)) = (&ruling, &run) {
        settle(&mut write, run).await?;
    }
    outbox::touch(&mut write, repository.id, &Subject::Reply(decision)).await?;
    write.commit().await?;
    tracing::info!(repository.name, plea.pull, plea.actor, granted = ruling.is_ok(), "decided on a command");
    Ok(())
}

async fn refusal_of_person<'a>(
    policy: Option<&'a Policy>,
    site: &Site,
    plea: &Plea,
    pull: &Pull,
) -> Result<Option<Refusal<'a>>> {
    let Command::Override { reason } = &plea.command else { return Ok(Some(Refusal::UnknownCommand)) };
    let Some((policy, team)) = policy.and_then(|policy| Some((policy, policy.gatekeepers.as_ref()?))) else {
        return Ok(Some(Refusal::NoTeam));
    };
    let membership = if plea.actor == GHOST { Membership::None } else { site.membership(team, &plea.actor).await? };
    let is_own = plea.actor.eq_ignore_ascii_case(login(pull.user.as_ref()));
    Ok(match membership {
        Membership::TeamHidden => Some(Refusal::TeamHidden(team)),
        Membership::None => Some(Refusal::NotAMember(team)),
        Membership::Pending => Some(Refusal::InvitationPending(team)),
        Membership::Active if is_own && !policy.allow_self_override => Some(Refusal::OwnPull(team)),
        Membership::Active if reason.is_empty() => Some(Refusal::NoReason),
        Membership::Active => (!pull.is_open()).then_some(Refusal::Closed),
    })
}

/// The fingerprints of the blocking findings that the writer can have seen. A comment names no commit, so its time
/// is what keeps it from covering a push that raced with it.
async fn shown_findings<'a>(
    write: &mut Write,
    run: &'a LockedRun,
    written_at: Millis,
) -> Result<Result<Vec<String>, Refusal<'a>>> {
    let mut facts = Facts::load(write, Run::clone(run)).await?;
    let verdict = facts.verdict();
    let head = &run.about.head_sha;
    let refusal = if !verdict.blocking.is_empty() {
        Refusal::FoundAfterComment(head)
    } else if verdict.blocking_jobs.is_empty() && run.about.problems.is_empty() {
        Refusal::NothingBlocks(head)
    } else {
        Refusal::OnlyJobsBlock(head)
    };
    facts.findings = findings_of(write, run.id, Some(written_at)).await?;
    let shown: Vec<_> = facts.verdict().blocking.iter().map(|finding| finding.fingerprint.clone()).collect();
    Ok(if shown.is_empty() { Err(refusal) } else { Ok(shown) })
}

async fn record(
    write: &mut Write,
    repository: &Repository,
    plea: &Plea,
    pull: &Pull,
    run: Option<RunId>,
    ruling: &Result<Vec<String>, Refusal<'_>>,
) -> Result<Option<DecisionId>> {
    let (Command::Override { reason: words } | Command::Unknown { words }) = &plea.command;
    let insert = sqlx::query_scalar(
        "INSERT INTO decisions (repository_id, pull, comment_id, actor, reason, head_sha, fingerprints, refusal,
                                created_at, branch, run_id)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11) ON CONFLICT DO NOTHING RETURNING id",
    )
    .bind(repository.id)
    .bind(plea.pull)
    .bind(plea.comment)
    .bind(plain(&plea.actor))
    .bind(plain(words))
    .bind(&pull.head.sha)
    .bind(Json(ruling.as_deref().unwrap_or_default()))
    .bind(ruling.as_ref().err().map(Refusal::to_string))
    .bind(Millis::now())
    .bind(plain(&pull.base.branch))
    .bind(run);
    Ok(insert.fetch_optional(&mut **write).await?)
}

#[derive(sqlx::FromRow)]
struct Row {
    id: DecisionId,
    pull: i64,
    run_id: Option<RunId>,
    actor: String,
    reason: String,
    head_sha: Sha,
    fingerprints: Json<Vec<String>>,
    refusal: Option<String>,
    created_at: Millis,
}

impl From<Row> for Decision {
    fn from(row: Row) -> Self {
        let Row { id, actor, reason, head_sha: head, refusal, .. } = row;
        Self { id, actor, reason, head, fingerprints: row.fingerprints.0, refusal, created_at: row.created_at.into() }
    }
}

/// The decisions on a run's PR, up to the next run. One that was made for another base branch, under that branch's
/// policy, does not count.
pub(super) async fn decisions_for(connection: &mut Connection, run: &Run) -> Result<Vec<Decision>> {
    let Some(pull) = run.about.pull else { return Ok(Vec::new()) };
    let select = sqlx::query_as(
        "SELECT * FROM decisions WHERE repository_id = $1 AND pull = $2 AND branch = $3 AND COALESCE(run_id, 0) <= $4
         ORDER BY id",
    );
    let select = select.bind(run.repository_id).bind(pull).bind(&run.about.branch).bind(run.id);
    let rows: Vec<Row> = select.fetch_all(connection).await?;
    Ok(rows.into_iter().map(Decision::from).collect())
}

/// A decision, with its PR's number and the run that it was made on.
pub async fn get_decision(connection: &mut Connection, id: DecisionId) -> Result<(Decision, i64, Option<RunId>)> {
    let row: Row = sqlx::query_as("SELECT * FROM decisions WHERE id = $1").bind(id).fetch_one(connection).await?;
    let (pull, run) = (row.pull, row.run_id);
    Ok((row.into(), pull, run))
}

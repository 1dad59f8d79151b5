//! The one check that speaks for a whole commit.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::{Context, Result};
use lockstep_protocol::{
    Baseline, Blame, Conclusion, Decision, Dependency, EventKind, FindingKind, JobId, RepositoryId, Sha,
};

use super::describe_blame;
use super::markdown::{Document, block, code, describe, text};
use crate::gate::{Facts, Verdict, count, describe_decision};
use crate::github::{Button, Check};
use crate::runs::{self, Run};
use crate::{Policy, Service, findings, queue, repositories, triage};

pub async fn load(service: &Service, repository: RepositoryId, event: EventKind, head: &Sha) -> Result<Check> {
    let connection = &mut *service.database.read().await?;
    let runs = runs::of_head(connection, repository, head, event).await?;
    let run = worst(&runs).with_context(|| format!("commit {head} has no run"))?;
    let policy = service.policy_of(&repositories::get(connection, repository).await?, run);
    let facts = Facts::load(connection, run.clone()).await?;
    let baselines = findings::baselines_of(connection, run.id).await?;
    let blames = triage::blames_of(connection, run.id).await?;
    let unmatched = queue::unmatched(connection, &service.config, &facts.jobs).await?;
    let verdict = facts.verdict();
    let is_stuck = if unmatched.is_empty() { "" } else { "; no worker matches some of its jobs" };
    let is_shared = runs.iter().any(|other| other.retired_at.is_none() && other.about.pull != run.about.pull);
    // What is posted is the stored answer, which `worst` chose by. If the facts are newer, so is the outbox's row.
    let conclusion = run.conclusion.map(|conclusion| match conclusion {
        Conclusion::Success => "success",
        Conclusion::ActionRequired => "action_required",
        Conclusion::Cancelled => "cancelled",
        Conclusion::Failure => "failure",
    });
    let details_url = service.run_url(run.id);
    Ok(Check {
        name: name(event).to_owned(),
        head: head.clone(),
        status: if conclusion.is_some() { "completed" } else { "in_progress" },
        conclusion,
        title: verdict.headline() + is_stuck,
        summary: summary(service, &verdict, policy, (&baselines, &blames, &unmatched), is_shared),
        annotations: Vec::new(),
        buttons: buttons(&verdict),
        news: Some(format!(
            "{} {}{is_stuck} {} {:?}",
            run.id,
            verdict.headline(),
            verdict.excused.len(),
            Vec::from_iter(waits(&verdict))
        )),
        details_url,
    })
}

/// The jobs of GitHub Actions that hold the answer up, each with why.
fn waits<'a>(verdict: &Verdict<'a>) -> impl Iterator<Item = (&'a String, &'a String)> {
    let awaited = verdict.facts.jobs.iter().filter(|job| job.is_hosted() && job.is_awaited());
    awaited.filter_map(|job| Some((&job.name, job.message.as_ref()?)))
}

fn buttons(verdict: &Verdict) -> Vec<Button> {
    let (run, jobs) = (&verdict.facts.run, &verdict.facts.jobs);
    let is_waiting = !run.about.unapproved.is_empty();
    let may_retry =
        run.cancelled.is_some() || jobs.iter().any(|job| job.has_failed() && !job.is_stand_in() && !job.is_hosted());
    let offers = [
        (is_waiting, "Approve", "Let this commit run", "approve"),
        (may_retry, "Retry", "Run the failed jobs again", "retry"),
        (
            !is_waiting && run.about.event == EventKind::PullRequest,
            "Refresh",
            "Start a new run on today's base",
            "refresh",
        ),
    ];
    let offered = offers.into_iter().filter(|(is_offered, ..)| *is_offered && run.retired_at.is_none());
    offered.map(|(_, label, description, identifier)| Button { label, description, identifier }).collect()
}

fn name(event: EventKind) -> &'static str {
    match event {
        EventKind::PullRequest | EventKind::MergeGroup => "lockstep / gate",
        EventKind::Push => "lockstep / branch",
        EventKind::Schedule => "lockstep / schedule",
        EventKind::WorkflowDispatch => "lockstep / dispatch",
    }
}

/// One commit can head several PRs, or be pushed to several branches, and has one check for all of them.
/// `runs` are newest first.
fn worst(runs: &[Run]) -> Option<&Run> {
    let is_newest_of_its_kind = |run: &&Run| {
        // The title of a run that no commit announced says which workflows it has.
        let is_announced = !matches!(run.about.event, EventKind::Schedule | EventKind::WorkflowDispatch);
        let same = |other: &&Run| {
            (other.about.pull, &other.about.branch) == (run.about.pull, &run.about.branch)
                && (is_announced || other.about.title == run.about.title)
        };
        runs.iter().find(same).is_some_and(|newest| newest.id == run.id)
    };
    // Not knowing yet is worse than a pass, and better than any other answer.
    let badness = |run: &&Run| (run.conclusion.unwrap_or(Conclusion::Success), run.conclusion.is_none());
    runs.iter()
        .filter(|run| run.retired_at.is_none())
        .filter(is_newest_of_its_kind)
        .max_by_key(badness)
        .or(runs.first())
}

fn summary(
    service: &Service,
    verdict: &Verdict,
    policy: &Policy,
    (baselines, blames, unmatched): (&[Baseline], &[Blame], &BTreeMap<JobId, String>),
    is_shared: bool,
) -> String {
    let about = &verdict.facts.run.about;
    let mut document = Document::new(&service.public_url);
    document.paragraph(&format!("**{}**", verdict.headline()));
    if let Some(advice) = verdict.advice(policy) {
        document.paragraph(&advice);
    }
    if let Some(pull) = about.pull.filter(|_| is_shared && verdict.conclusion != Some(Conclusion::Success)) {
        document.paragraph(&format!("This commit heads several pull requests, which share one gate. This is the answer for pull request #{pull}: act there, or close it."));
    }

    if verdict.blocking.iter().any(|finding| finding.triage.is_some()) && about.event == EventKind::PullRequest {
        let fetch = format!("lockstep toolchain fetch --server {} run:{}", service.public_url, verdict.facts.run.id);
        document.paragraph(&format!(
            "To reproduce a failure, run `eval \"$({fetch})\"` in your checkout, then the command under it. With no such \
             device, comment `/lockstep repeat <test> <times> <pool>`."
        ));
    }
    let stuck = verdict
        .facts
        .jobs
        .iter()
        .filter_map(|job| Some(format!("{}: {}", code(&job.name), text(unmatched.get(&job.id)?))));
    document.section("Jobs that no worker matches", stuck);
    document.section(
        "Waiting for GitHub Actions",
        waits(verdict).map(|(job, why)| format!("{}: {}", code(job), text(why))),
    );
    document.section("Since when", blames.iter().map(|blame| text(&describe_blame(blame))));
    document.section("Set-up errors", about.problems.iter().map(|problem| block(problem)));
    let jobs = verdict.blocking_jobs.iter();
    let failed =
        jobs.map(|job| format!("{}: {}", code(&job.name), text(job.message.as_deref().unwrap_or("It was stopped."))));
    document.section("Jobs that block the merge", failed);
    abi_tables(&mut document, verdict);
    let others = verdict.blocking.iter().copied().filter(|finding| finding.abi.is_none());
    document.findings(if about.event.is_of_branch() { "Findings" } else { "Findings that block the merge" }, others);
    let why = |decision: &Decision| {
        let (actor, deed) = (code(&decision.actor), text(&describe_decision(decision)));
        format!("{actor} {deed} (decision {}): {}", decision.id, code(&decision.reason))
    };
    let findings = verdict.excused.iter().map(|(finding, decision)| format!("{} {}", describe(finding), why(decision)));
    let jobs = verdict.excused_jobs.iter().map(|(job, decision)| format!("{}: {}", code(&job.name), why(decision)));
    document.section("Excused, not passed", jobs.chain(findings));
    document.findings("For information", verdict.facts.findings.iter().filter(|finding| !finding.blocking));
    document.section("Notes on the workflows", about.warnings.iter().map(|warning| code(warning)));

    if let (Some(base), Some(commit), EventKind::PullRequest) = (&about.base_sha, &about.commit_sha, about.event) {
        let (head, base, commit, branch) = (about.head_sha.short(), base.short(), commit.short(), code(&about.branch));
        document.paragraph(&format!("The run is of `{commit}`, the merge of `{head}` into {branch} at `{base}`."));
        document.paragraph(&match verdict
            .facts
            .findings
            .iter()
            .any(|finding| finding.kind == FindingKind::PipelineChanged)
        {
            true => format!("The workflows are those of `{commit}`, **with this pull request's changes**."),
            false => format!("The workflows are the base's, at `{base}`."),
        });
    }
    document.section("Depends on", about.pairing.dependencies.iter().map(describe_dependency));
    for baseline in baselines {
        let distance = match usize::try_from(baseline.distance) {
            Ok(distance @ 1..) => format!(", {} further back", count(distance, "commit")),
            _ => String::new(),
        };
        let (name, commit) = (code(&baseline.toolchain), baseline.commit.short());
        document.paragraph(&format!("The toolchain {name} was compared with that of `{commit}`{distance}."));
    }
    document.finish("The whole run", &service.run_url(verdict.facts.run.id))
}

fn describe_dependency(Dependency { repository, pull, branch, head, commit, merged, .. }: &Dependency) -> String {
    let state = if *merged { "has been merged" } else { "has to be merged first" };
    let tested = commit.as_ref().map(|commit| {
        format!(
            " A job that checks out {} gets `{}`, its merge into {}.",
            code(repository),
            commit.short(),
            code(branch)
        )
    });
    format!("{} at `{}` {state}.{}", code(&format!("{repository}#{pull}")), head.short(), tested.unwrap_or_default())
}

/// One table for each surface, release and team that has to decide.
fn abi_tables(document: &mut Document, verdict: &Verdict) {
    let mut tables = BTreeMap::<_, Vec<_>>::new();
    for (finding, abi) in verdict.blocking.iter().filter_map(|finding| Some((finding, finding.abi.as_ref()?))) {
        tables
            .entry((Reverse(&finding.owners), Reverse(&abi.release), &abi.surface))
            .or_default()
            .push(abi.change.clone());
    }
    for ((Reverse(owners), Reverse(release), surface), changes) in tables {
        let release = release.as_ref().map(|tag| format!(", as released in {}", code(tag))).unwrap_or_default();
        let owners = owners.as_ref().map(|team| format!(". Needs {}", code(team))).unwrap_or_default();
        document.changes(&format!("Breaks of the ABI of {}{release}{owners}", text(surface)), &changes);
    }
}

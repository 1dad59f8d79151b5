//! Brings one workflow's jobs in one of our runs up to date.

use anyhow::Result;
use lockstep_protocol::{JobConclusion, JobState};

use super::Reader;
use super::standing::{Standing, standing};
use crate::database::{Millis, Write};
use crate::github::WorkflowRun;
use crate::policy::{Actions, names_job};
use crate::queue::{self, Hosted, Job};
use crate::runs::{self, LockedRun, Run};

const NOT_STARTED: &str = "GitHub has not started it yet.";

/// What the row that stands for a whole workflow has to say: its conclusion, if it has one, and why.
type Word = (Option<JobConclusion>, String);

/// For a new run: its answer waits for the workflows that its event starts, which for a gate are the required ones.
pub async fn expect(write: &mut Write, run: &LockedRun, actions: &Actions, started: &[String]) -> Result<()> {
    for file in
        started.iter().filter(|file| run.about.event.is_of_branch() || actions.required_of(file).next().is_some())
    {
        queue::await_workflow(write, run, file, Hosted { counts: true, ..Hosted::default() }, NOT_STARTED).await?;
    }
    super::watch(write, run.repository_id, &run.about.head_sha, Millis::now()).await
}

fn ids_of(job: &Job) -> Option<(i64, i64, i64)> {
    job.terms.hosted.as_ref()?.ids
}

fn link(url: Option<&String>) -> Option<String> {
    url.filter(|url| url.starts_with("http")).cloned()
}

impl Reader<'_> {
    /// `theirs` are oldest first. Says whether anything is still to come.
    pub async fn workflow(&self, run: &Run, file: &str, theirs: &[WorkflowRun]) -> Result<bool> {
        let (service, workflow) = (self.service, queue::hosted_workflow(file));
        let actions = &service.policy_of(self.repository, run).actions;
        let own = |jobs: Vec<Job>| Vec::from_iter(jobs.into_iter().filter(|job| job.workflow == workflow));
        let stored = own(queue::jobs_of(&mut *service.database.read().await?, run.id).await?);
        let newest = theirs.iter().map(|it| (it.id, it.run_attempt.unwrap_or(1))).max();
        let has_newest = stored.iter().filter_map(ids_of).any(|(run, attempt, _)| Some((run, attempt)) == newest);
        if has_newest && theirs.iter().all(WorkflowRun::has_ended) && stored.iter().all(|job| job.conclusion.is_some())
        {
            return Ok(false);
        }
        let mut listed = Vec::new();
        for theirs in theirs {
            listed.extend(self.site.workflow_jobs(theirs.id).await?);
        }
        let current = standing(listed);
        // A branch has no gate, and any job that fails on it is news.
        let counts = |job: Option<&str>| {
            let mut required = actions.required_of(file);
            run.about.event.is_of_branch()
                || required.any(|name| name.zip(job).is_none_or(|(name, job)| names_job(name, job)))
        };

        let mut write = service.database.write().await?;
        let locked = runs::lock(&mut write, run.id).await?;
        let (whole, mut stored): (Vec<_>, Vec<_>) =
            own(queue::jobs_of(&mut write, run.id).await?).into_iter().partition(Job::is_hosted_workflow);
        for gone in stored.extract_if(.., |job| current.iter().all(|it| Some(it.ids()) != ids_of(job))) {
            gone.give_way(&mut write, &locked).await?;
        }
        let mut ended = Vec::new();
        for it in &current {
            let mut job = match stored.iter().find(|job| ids_of(job) == Some(it.ids())) {
                Some(job) if job.conclusion.is_some() => continue,
                Some(job) => job.clone(),
                None => {
                    let hosted = Hosted {
                        ids: Some(it.ids()),
                        url: link(it.job.html_url.as_ref()),
                        counts: counts(Some(&it.name)),
                    };
                    queue::add_hosted(&mut write, &locked, file, &it.name, &it.job.labels, hosted).await?
                }
            };
            let has_begun = it.job.status == "in_progress" || it.conclusion.is_some();
            if job.message.is_none() {
                job.wait(&mut write, &locked, if has_begun { JobState::Running } else { JobState::Queued }, None)
                    .await?;
            }
            ended.extend(it.conclusion.map(|conclusion| (job, it, conclusion)));
        }
        let is_overdue = run.created_at.plus(service.config.timing.queue_timeout) < Millis::now();
        // One that nobody requires may just be disabled.
        let is_forgotten = theirs.is_empty()
            && actions.required_of(file).next().is_none()
            && run.created_at.plus(service.config.timing.reconcile) < Millis::now();
        let word = word_on(theirs, &current, actions.required_of(file).flatten(), is_overdue).filter(|_| !is_forgotten);
        let hosted = Hosted { ids: None, url: link(theirs.last().map(|it| &it.html_url)), counts: counts(None) };
        say(&mut write, &locked, file, hosted, whole.first(), word.as_ref()).await?;
        queue::advance(&mut write, &service.config, &locked).await?;
        write.commit().await?;

        let mut is_unfinished = word.is_some_and(|(conclusion, _)| conclusion.is_none());
        // In that order, a build stage is on record before the run stages that are compared with it.
        ended.sort_by_key(|(_, it, _)| (it.job.completed_at, it.job.id));
        for (job, it, conclusion) in ended {
            is_unfinished |= !self.finish(run, job, it, conclusion).await?;
        }
        // Nothing waits for what GitHub never came to.
        Ok(is_unfinished && !is_overdue || theirs.iter().any(|it| it.conclusion.is_none()))
    }
}

fn word_on<'a>(
    theirs: &[WorkflowRun],
    jobs: &[Standing],
    mut required: impl Iterator<Item = &'a str>,
    is_overdue: bool,
) -> Option<Word> {
    let failure = |why: String| Some((Some(JobConclusion::Failure), why));
    let Some(newest) = theirs.last() else {
        return match is_overdue {
            true => failure(
                "GitHub has not started it in time. It may be disabled, or the commit may say to skip CI.".to_owned(),
            ),
            false => Some((None, NOT_STARTED.to_owned())),
        };
    };
    let conclusion = newest.conclusion.as_deref().unwrap_or_default();
    if conclusion == "action_required" {
        Some((
            is_overdue.then_some(JobConclusion::Failure),
            "It waits for a maintainer's approval on GitHub.".to_owned(),
        ))
    } else if theirs.iter().any(|it| it.conclusion.is_none()) {
        Some((None, "It is running on GitHub.".to_owned()))
    } else if !matches!(conclusion, "success" | "skipped" | "neutral") && !jobs.iter().any(Standing::has_failed) {
        failure(format!("On GitHub it has ended as {conclusion}. Run it again there."))
    } else {
        let lacks = |name: &&str| {
            !jobs.iter().any(|job| {
                names_job(name, &job.name)
                    || job.conclusion == Some(JobConclusion::Skipped) && names_job(&job.name, name)
            })
        };
        failure(format!("The policy requires its job {:?}, and it has none of that name.", required.find(lacks)?))
    }
}

async fn say(
    write: &mut Write,
    run: &LockedRun,
    file: &str,
    hosted: Hosted,
    said: Option<&Job>,
    word: Option<&Word>,
) -> Result<()> {
    let holds = |(job, (conclusion, why)): (&Job, &Word)| match job.conclusion {
        Some(JobConclusion::Waived) => conclusion.is_none(),
        own => (own, job.message.as_ref()) == (*conclusion, Some(why)),
    };
    if said.zip(word).is_some_and(holds) {
        return Ok(());
    }
    if let Some(job) = said {
        job.give_way(write, run).await?;
    }
    let Some((conclusion, why)) = word else { return Ok(()) };
    let mut job = queue::await_workflow(write, run, file, hosted, why).await?;
    match conclusion {
        Some(conclusion) => job.conclude(write, run, *conclusion, Some(why.clone()), false).await,
        None => Ok(()),
    }
}

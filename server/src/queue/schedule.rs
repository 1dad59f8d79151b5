//! Moves a run on after any change: creates the jobs whose needs have ended, queues them, and settles the gate.

use std::collections::BTreeMap;

use anyhow::Result;
use lockstep_protocol::{JobConclusion, JobState};
use lockstep_workflow::{Ended, Plan, Planned, Progress, Workflow, unknown};

use super::Terms;
use super::jobs::{self, Job, NewJob, Outcome};
use super::required;
use super::turns::Turns;
use crate::database::Write;
use crate::planner::Pipeline;
use crate::runs::LockedRun;
use crate::{Config, bisect, findings, gate, toolchains, triage};

/// Call it in the write that made the change, so that a run with no unfinished job is always a finished run.
pub async fn advance(write: &mut Write, config: &Config, run: &LockedRun) -> Result<()> {
    let jobs = jobs::jobs_of(write, run.id).await?;
    bisect::advance(write, config, run, &jobs).await?;
    let turns = Turns::of(write, run, &jobs).await?;
    if run.cancelled.is_some() {
        turns.finish(write, &jobs).await?;
    } else {
        let pipeline = Pipeline::load(write, run.id).await?;
        let waivers = gate::Facts::decisions_only(write, run).await?;
        let mut schedule = Schedule { write, config, run, jobs, turns };
        // Lockstep's own jobs, if they are run again.
        schedule.release().await?;
        for workflow in pipeline.workflows()?.iter() {
            loop {
                schedule.give_way().await?;
                schedule.fail_fast().await?;
                // A leg that has ended at once makes room for the next.
                while schedule.release().await? | schedule.stop_waived(&waivers).await? {
                    schedule.fail_fast().await?;
                }
                let next = workflow.next_jobs(&pipeline.contexts, &progress(&schedule.jobs, &workflow.path));
                if next.is_empty() {
                    break;
                }
                for planned in next {
                    schedule.create(workflow, &pipeline, planned).await?;
                }
            }
        }
        let Schedule { jobs, turns, .. } = schedule;
        turns.finish(write, &jobs).await?;
        if run.conclusion.is_none() && !jobs.iter().any(Job::is_awaited) {
            triage::check_shards(write, run, &jobs).await?;
            required::add_missing(write, run, &pipeline, &jobs).await?;
        }
    }
    gate::settle(write, run).await
}

/// Stops whatever is unfinished. A run that has ended keeps its answer.
pub async fn cancel_run(write: &mut Write, mut run: LockedRun, reason: &str) -> Result<()> {
    if run.conclusion.is_none() {
        run.mark_cancelled(write, reason).await?;
        let mut jobs = jobs::jobs_of(write, run.id).await?;
        for job in &mut jobs {
            job.cancel(write, &run, reason).await?;
        }
        Turns::of(write, &run, &jobs).await?.finish(write, &jobs).await?;
    }
    gate::settle(write, &run).await
}

struct Schedule<'a> {
    write: &'a mut Write,
    config: &'a Config,
    run: &'a LockedRun,
    jobs: Vec<Job>,
    turns: Turns,
}

impl Schedule<'_> {
    async fn create(&mut self, workflow: &Workflow, pipeline: &Pipeline, planned: Planned) -> Result<()> {
        let (contexts, mut required) = (&pipeline.contexts, pipeline.requirements.iter().flat_map(|all| &all.jobs));
        let is_required = required.any(|required| required.is(&workflow.path, &planned.key));
        let mut terms = Terms { ancestors: planned.ancestors, ..Terms::default() };
        let (spec, outcome) = match planned.plan {
            Plan::Run { terms: written, spec } => {
                let lockstep_workflow::Terms {
                    labels,
                    fail_fast,
                    max_parallel,
                    continue_on_error,
                    turns,
                    calling_legs,
                } = written;
                let obstacle = if unknown::is_dry_run(contexts) {
                    None
                } else {
                    toolchains::borrow_for(self.write, self.run, &spec, contexts).await?
                };
                let continue_on_error = continue_on_error && !is_required;
                // A dry run has nobody to wait for.
                let turns = if unknown::is_dry_run(contexts) { Vec::new() } else { turns };
                terms = Terms { labels, fail_fast, max_parallel, continue_on_error, turns, calling_legs, ..terms };
                (Some(spec), obstacle.map(|message| Outcome::new(JobConclusion::Failure, message)))
            }
            Plan::Skipped => (None, Some(Outcome::new(JobConclusion::Skipped, None))),
            Plan::Blocked { by } => {
                let message = format!("It did not run, because {} did not succeed.", by.join(" and "));
                (None, Some(Outcome::new(JobConclusion::Blocked, message)))
            }
            Plan::Invalid { message } => (None, Some(Outcome::new(JobConclusion::Failure, message))),
        };
        let check_name = &self.check_name(&workflow.name, &planned.name);
        let (key, name, spec) = (&planned.key, &planned.name, spec.as_ref());
        let new = NewJob { workflow: &workflow.path, key, name, check_name, terms, spec };
        let mut job = jobs::insert(self.write, self.run, new).await?;
        if let Some(outcome) = outcome {
            job.end(self.write, self.run, outcome).await?;
        }
        self.jobs.push(job);
        Ok(())
    }

    /// GitHub keeps one list of names for each commit. The event at the end keeps a PR's checks apart from a push's,
    /// and any job's apart from the gate's.
    fn check_name(&self, workflow: &str, job: &str) -> String {
        let event = self.run.about.event;
        let stem: String = format!("{workflow} / {job}").chars().take(200).collect();
        let mut name = format!("{stem} ({event})");
        for copy in 2.. {
            if self.jobs.iter().all(|other| other.check_name != name) {
                break;
            }
            name = format!("{stem} ({event}, {copy})");
        }
        name
    }

    /// Stops the jobs whose place in a concurrency group another has taken.
    async fn give_way(&mut self) -> Result<()> {
        for job in self.jobs.iter_mut().filter(|job| job.conclusion.is_none()) {
            if let Some(reason) = self.turns.cancellation(job) {
                job.cancel(self.write, self.run, reason).await?;
            }
        }
        Ok(())
    }

    async fn fail_fast(&mut self) -> Result<()> {
        let stops_matrix = |job: &&Job| job.has_failed() && !job.terms.continue_on_error;
        let failed: Vec<Job> = self.jobs.iter().filter(stops_matrix).cloned().collect();
        for culprit in failed {
            let is_under_way = |job: &Job| culprit.fails_fast_with(job) && job.conclusion.is_none();
            // Tests that fail on the base as well must not cost the change its other legs.
            if !self.jobs.iter().any(is_under_way)
                || (culprit.explained && !findings::any_blocks(self.write, self.run.id, culprit.id).await?)
            {
                continue;
            }
            let reason = format!("{} failed, and its matrix has fail-fast on.", culprit.name);
            for leg in self.jobs.iter_mut().filter(|job| culprit.fails_fast_with(job)) {
                leg.cancel(self.write, self.run, &reason).await?;
            }
        }
        Ok(())
    }

    /// Nothing waits for a job that is waived, or for a pool that is. Says whether a job has ended.
    async fn stop_waived(&mut self, waivers: &gate::Facts) -> Result<bool> {
        let (excuses, mut has_ended_one) = (waivers.excuses(), false);
        for job in self.jobs.iter_mut().filter(|job| matches!(job.state, JobState::Queued | JobState::Running)) {
            let Some((decision, _)) = excuses.of_job(job) else { continue };
            let reason =
                format!("It was not run to its end: {} {}.", decision.actor, gate::describe_decision(decision));
            let can_end = job.state == JobState::Queued || job.is_hosted();
            has_ended_one |= can_end;
            match can_end {
                true => job.end(self.write, self.run, Outcome::new(JobConclusion::Waived, reason)).await?,
                false => job.cancel(self.write, self.run, &reason).await?,
            }
        }
        Ok(has_ended_one)
    }

    /// Queues the held jobs for which their matrix has room, once it is their turn. Says whether one has failed instead.
    async fn release(&mut self) -> Result<bool> {
        let mut has_ended_one = false;
        for index in 0..self.jobs.len() {
            let job = &self.jobs[index];
            // An earlier leg that waits for its turn has taken its room already.
            let is_active = |leg: &&Job| {
                leg.conclusion.is_none()
                    && (leg.state != JobState::Held || leg.id < job.id)
                    && leg.is_leg_of_same_matrix(job)
            };
            let has_room = |limit: u32| self.jobs.iter().filter(is_active).count() < limit as usize;
            if job.state == JobState::Held
                && job.terms.max_parallel.is_none_or(has_room)
                && self.turns.admit(self.write, self.run, job).await?
            {
                requeue(self.write, self.config, self.run, &mut self.jobs[index]).await?;
                has_ended_one |= self.jobs[index].conclusion.is_some();
            }
        }
        Ok(has_ended_one)
    }
}

pub(super) async fn requeue(write: &mut Write, config: &Config, run: &LockedRun, job: &mut Job) -> Result<()> {
    let (_, labels) = job.terms.split_labels();
    let mut pools = config.pools_for(&labels);
    pools.retain(|pool| job.terms.pool.as_ref().is_none_or(|only| only == pool));
    let fitting = pools.join(", ");
    pools.retain(|pool| run.about.trusted || config.pools[*pool].outsiders);
    let message = match (pools.is_empty(), fitting.is_empty()) {
        (false, _) => return job.enqueue(write, config, run, &pools).await,
        (true, true) => no_pool(config, &labels),
        (true, false) => {
            format!(
                "This is an outsider's commit, and no pool that fits is open to outsiders: {fitting}. A member can take it over in a pull request of their own."
            )
        }
    };
    job.end(write, run, Outcome::new(JobConclusion::Failure, message)).await
}

pub(super) fn progress(jobs: &[Job], workflow: &str) -> BTreeMap<String, Progress> {
    let mut legs = BTreeMap::<&str, Vec<Option<Ended>>>::new();
    for job in jobs.iter().filter(|job| job.workflow == workflow) {
        legs.entry(&job.key).or_default().push(job.as_need());
    }
    let combined = |legs: Vec<Option<Ended>>| match legs.into_iter().collect::<Option<Vec<_>>>() {
        Some(ended) => Progress::Ended(Ended::combine(ended)),
        None => Progress::Unfinished,
    };
    legs.into_iter().map(|(key, legs)| (key.to_owned(), combined(legs))).collect()
}

fn no_pool(config: &Config, labels: &[String]) -> String {
    let pools = config.pools.iter().map(|(name, pool)| format!("{name} [{}]", pool.labels.join(", ")));
    let pools = pools.reduce(|all, pool| format!("{all}, {pool}")).unwrap_or_else(|| "none".to_owned());
    let labels = labels.join(", ");
    format!("No pool has the labels [{labels}]. Correct runs-on, or add a pool to the server. Its pools are: {pools}.")
}

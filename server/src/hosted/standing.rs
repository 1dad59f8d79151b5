//! Which of a workflow's jobs speak for a commit, where it has run several times. No I/O.

use lockstep_protocol::JobConclusion::{self, Blocked, Cancelled, Failure, Skipped, Success, TimedOut};

use crate::github::WorkflowJob;

#[derive(Clone, Debug)]
pub struct Standing {
    /// GitHub's, with a number if a job before it has the same.
    pub name: String,
    pub conclusion: Option<JobConclusion>,
    pub job: WorkflowJob,
}

impl Standing {
    pub fn ids(&self) -> (i64, i64, i64) {
        (self.job.run_id, self.job.run_attempt.unwrap_or(1), self.job.id)
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.conclusion, Some(Failure | TimedOut | Cancelled))
    }

    pub fn has_run(&self) -> bool {
        !self.job.steps.is_empty() && !matches!(self.conclusion, Some(Skipped | Blocked))
    }

    /// A job that never ran is listed before its matrix and its name are expanded.
    fn may_stand_for(&self, other: &Self) -> bool {
        match self.job.name.split_once("${{") {
            Some((start, _)) => other.job.name.starts_with(start),
            None => crate::policy::names_job(&self.job.name, &other.job.name),
        }
    }

    /// An attempt lists the jobs that it has not run again as well, under new ids.
    fn is_copy_of(&self, old: &Self) -> bool {
        let facts = |it: &Self| (it.job.run_id, it.job.started_at, it.job.completed_at, it.job.conclusion.clone());
        self.name == old.name && old.has_run() && old.conclusion.is_some() && facts(self) == facts(old)
    }
}

/// The newest attempt's jobs. One that it skips leaves the earlier result standing, or a label that starts a run with
/// nothing to do would turn a red gate green.
pub fn standing(mut jobs: Vec<WorkflowJob>) -> Vec<Standing> {
    jobs.sort_by_key(|job| (job.run_id, job.run_attempt, job.id));
    let mut earlier: Vec<Standing> = Vec::new();
    for attempt in jobs.chunk_by(|a, b| (a.run_id, a.run_attempt) == (b.run_id, b.run_attempt)) {
        let mut now = judge(attempt);
        now.retain(|new| !earlier.iter().any(|old| new.is_copy_of(old)));
        let skipped = Vec::from_iter(now.iter().filter(|new| new.conclusion == Some(Skipped)).cloned());
        earlier.retain(|old| {
            let is_left_out = old.conclusion != Some(Skipped) && skipped.iter().any(|new| new.may_stand_for(old));
            let is_redone = now.iter().any(|new| match old.has_run() {
                _ if new.conclusion == Some(Skipped) => new.name == old.name && !is_left_out,
                true => new.name == old.name,
                false => old.may_stand_for(new),
            });
            !is_redone && (is_left_out || old.job.run_id == attempt[0].run_id)
        });
        now.retain(|new| new.conclusion != Some(Skipped) || !earlier.iter().any(|old| new.may_stand_for(old)));
        earlier.extend(now);
    }
    earlier
}

fn judge(attempt: &[WorkflowJob]) -> Vec<Standing> {
    let conclusion = |job: &WorkflowJob| match job.conclusion.as_deref().filter(|_| job.status == "completed")? {
        "success" | "neutral" => Some(Success),
        "skipped" => Some(Skipped),
        "cancelled" => Some(Cancelled),
        "timed_out" => Some(TimedOut),
        _ => Some(Failure),
    };
    let failed = attempt.iter().filter(|job| matches!(conclusion(job), Some(Failure | TimedOut | Cancelled)));
    let first_failure = failed.filter_map(|job| job.completed_at).min();
    let judge_one = |(index, job): (usize, &WorkflowJob)| {
        let name = match attempt[..index].iter().filter(|other| other.name == job.name).count() {
            0 => job.name.clone(),
            namesakes => format!("{} ({})", job.name, namesakes + 1),
        };
        // GitHub does not say why it has skipped a job.
        let follows_failure = first_failure.is_some_and(|time| job.completed_at.is_none_or(|own| time <= own));
        let conclusion = conclusion(job).map(|it| if it == Skipped && follows_failure { Blocked } else { it });
        Standing { name, conclusion, job: job.clone() }
    };
    attempt.iter().enumerate().map(judge_one).collect()
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;

    /// Each attempt is its run's id and its jobs, which end in that order.
    fn outcome(attempts: &[(i64, &[(&str, &str)])]) -> Vec<String> {
        let mut jobs = Vec::new();
        for (number, (run_id, attempt)) in (1..).zip(attempts) {
            for (name, conclusion) in *attempt {
                let id = jobs.len() as i64;
                jobs.push(WorkflowJob {
                    id,
                    run_id: *run_id,
                    run_attempt: Some(number),
                    name: (*name).to_owned(),
                    status: "completed".to_owned(),
                    conclusion: Some((*conclusion).to_owned()),
                    completed_at: Some(Timestamp::constant(id, 0)),
                    steps: Vec::from_iter((*conclusion != "skipped").then(Default::default)),
                    ..WorkflowJob::default()
                });
            }
        }
        standing(jobs).iter().map(|it| format!("{}: {}", it.name, it.conclusion.unwrap())).collect()
    }

    #[test]
    fn a_later_run_that_skips_a_job_leaves_its_failure_standing() {
        let first: &[_] = &[("build", "success"), ("e2e (cuda)", "failure")];
        for name in ["e2e", "e2e (${{ matrix.pool }})"] {
            let all = outcome(&[(1, first), (2, &[("build", "skipped"), (name, "skipped")])]);
            assert_eq!(all, ["build: success", "e2e (cuda): failure"]);
        }
    }

    #[test]
    fn a_job_that_passes_hides_no_namesake_that_failed() {
        assert_eq!(outcome(&[(1, &[("a", "failure"), ("a", "success")])]), ["a: failure", "a (2): success"]);
    }

    #[test]
    fn what_was_skipped_after_a_failure_is_blocked_until_it_runs() {
        let first: &[_] = &[("docs", "skipped"), ("lint", "failure"), ("build", "failure"), ("e2e", "skipped")];
        assert_eq!(outcome(&[(1, first)]), ["docs: skipped", "lint: failure", "build: failure", "e2e: blocked"]);
        let all = outcome(&[(1, first), (1, &[("build", "success"), ("e2e (cuda)", "success")])]);
        assert_eq!(all, ["docs: skipped", "lint: failure", "build: success", "e2e (cuda): success"]);
    }

    #[test]
    fn a_new_run_takes_the_place_of_one_that_was_cancelled() {
        let all =
            outcome(&[(1, &[("a", "cancelled"), ("b", "skipped")]), (2, &[("a", "success"), ("b (1)", "success")])]);
        assert_eq!(all, ["a: success", "b (1): success"]);
    }
}

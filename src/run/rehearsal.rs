//! A dry run as text or JSON: each job with the commands that it would start.

use anyhow::Result;
use lockstep_protocol::{Client, JobConclusion, JobDetail, RunDetail};
use lockstep_workflow::unknown;
use serde::Serialize;

#[derive(Serialize)]
pub struct Rehearsal {
    problems: Vec<String>,
    warnings: Vec<String>,
    jobs: Vec<Job>,
}

#[derive(Serialize)]
struct Job {
    id: String,
    name: String,
    workflow: String,
    labels: Vec<String>,
    plan: Plan,
    /// Why it can't run.
    message: Option<String>,
    transcript: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Plan {
    Runs,
    /// That depends on what only a real step could give.
    MayRun,
    Skipped,
    /// It fails whatever its commands do, or a job that it needs does.
    Fails,
}

impl Rehearsal {
    pub async fn of(client: &Client, run: RunDetail) -> Result<Self> {
        let mut jobs = Vec::new();
        for JobDetail { id, name, workflow, labels, conclusion, message, attempts, .. } in run.jobs {
            let log = match attempts.last() {
                Some(attempt) => client.log(attempt.id, 0).await?,
                None => Default::default(),
            };
            let plan = match conclusion {
                Some(JobConclusion::Success) if log.starts_with(unknown::JOB_IN_DOUBT.as_bytes()) => Plan::MayRun,
                Some(JobConclusion::Success) => Plan::Runs,
                Some(JobConclusion::Skipped) => Plan::Skipped,
                _ => Plan::Fails,
            };
            jobs.push(Job {
                id,
                name,
                workflow,
                labels,
                plan,
                message,
                transcript: String::from_utf8_lossy(&log).into_owned(),
            });
        }
        Ok(Self { problems: run.problems, warnings: run.warnings, jobs })
    }

    pub fn is_sound(&self) -> bool {
        self.problems.is_empty() && self.jobs.iter().all(|job| job.plan != Plan::Fails)
    }

    pub fn render(&self, as_json: bool) -> Result<String> {
        if as_json {
            return Ok(unknown::shown(&serde_json::to_string_pretty(self)?));
        }
        let mut lines = [self.problems.clone(), self.warnings.clone()].concat();
        for job in &self.jobs {
            lines.push(match job.plan {
                Plan::Runs => format!("\nJob {} runs on [{}]", job.name, job.labels.join(", ")),
                Plan::MayRun => format!("\nJob {} may run on [{}]", job.name, job.labels.join(", ")),
                Plan::Skipped => format!("\nJob {} is skipped", job.name),
                Plan::Fails => format!("\nJob {} fails: {}", job.name, job.message.as_deref().unwrap_or_default()),
            });
            lines.extend(job.transcript.lines().map(|line| format!("  {line}")));
        }
        lines
            .push("\nNothing was started. This is the course that the run takes if every command succeeds.".to_owned());
        Ok(unknown::shown(lines.join("\n").trim_start()))
    }
}
